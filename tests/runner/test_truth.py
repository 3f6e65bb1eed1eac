"""Probes, replies alone, forwarding, no marker, and several effectful operations."""

import json
from pathlib import Path
from uuid import uuid4

import pytest

READ = {"id": "$response.body#/id", "amount": "$response.body#/amount"}
LIST = {"request": "GET /charges", "items": "$response.body#/data", "read": READ}


def assert_told_apart(bench, shop, run):
    """The correct shop passes, and one that forgets its keys does not."""
    correct = run()
    assert correct.status == 0, correct.output
    shop.forget_keys()
    broken = run()
    assert broken.status == 1, broken.output
    assert "double-effect" in broken.broken
    return correct


@pytest.fixture
def unwitnessed(bench, shop):
    del bench.file["witness"]
    shop.provider = ""
    shop.effects += [{"id": f"older-{n}", "amount": 1} for n in range(3)]
    return shop


def paged(shop, reply):
    """Two effects a page. `reply` is given them, and where the next page starts, if anywhere."""

    def route(request):
        ids = [effect["id"] for effect in shop.effects]
        after = request.query.get("after")
        start = ids.index(after) + 1 if after else int(request.query.get("from", 0))
        return reply(shop.effects[start : start + 2], start + 2 if start + 2 < len(ids) else None)

    shop.routes["GET /charges"] = route


def link_header(data, more):
    links = [
        '</charges?from=0>; rel="first"',
        *[f'</charges?from={more}>; rel="next"'] * bool(more),
    ]
    return 200, {"data": data}, {"Link": ", ".join(links)}


@pytest.mark.parametrize(
    ("settings", "reply"),
    [
        (
            {"next": "$response.body#/next", "cursor": "from"},
            lambda data, more: (200, {"data": data, "next": more}),
        ),
        (
            {"next": "$response.body#$.data[-1].id", "cursor": "after"},
            lambda data, _: (200, {"data": data}),
        ),
        (
            {"next": "$response.body#/next"},
            lambda data, more: (200, {"data": data, "next": more and f"?from={more}"}),
        ),
        ({"next": "$response.header.Link"}, link_header),
    ],
    ids=["a cursor", "the last id", "a relative URL", "a Link header"],
)
def test_a_probe_reads_every_page(bench, unwitnessed, settings, reply):
    paged(unwitnessed, reply)
    bench.file["probe"] = LIST | settings
    assert assert_told_apart(bench, unwitnessed, bench.replay).report["truth"] == "probe"


def test_a_probe_reads_on_past_an_empty_page(bench, unwitnessed):
    def route(request):
        first = "from" not in request.query
        return 200, {"data": [], "next": 1} if first else {"data": unwitnessed.effects}

    unwitnessed.routes["GET /charges"] = route
    bench.file["probe"] = LIST | {"next": "$response.body#/next", "cursor": "from"}
    assert bench.replay().status == 0


def test_a_probe_by_marker_serves_a_whole_sweep(bench, unwitnessed):
    def route(request):
        wanted = request.query["reference"]
        return 200, {"data": [e for e in unwitnessed.effects if e.get("reference") == wanted]}

    unwitnessed.routes["GET /charges"] = route
    bench.file["probe"] = LIST | {"query": {"reference": "{ref}"}}
    ran = bench.sweep(faults="reply-lost,burst")
    assert ran.status == 0, ran.output
    assert "Provider faults" in ran.report["notes"][0]


def test_a_filter_that_the_api_ignores_is_no_false_alarm(bench, unwitnessed):
    unwitnessed.routes["GET /charges"] = lambda _: (200, {"data": unwitnessed.effects})
    bench.file["probe"] = LIST | {"query": {"reference": "{ref}"}}
    assert_told_apart(bench, unwitnessed, bench.replay)


def test_a_command_can_be_the_probe(bench, unwitnessed):
    def charge(request):
        reply, ref = unwitnessed.charge(request), request.json["reference"]
        Path(ref).write_text(json.dumps([e for e in unwitnessed.effects if ref in e.values()]))
        return reply

    unwitnessed.routes["POST /charges"] = charge
    bench.file["probe"] = {"command": ["sh", "-c", 'cat "$0" || echo []', "{ref}"], "read": READ}
    assert_told_apart(bench, unwitnessed, bench.replay)


@pytest.mark.parametrize(
    ("reply", "phrase"),
    [
        ((404, {}), "The probe failed: 404"),
        ((200, {"results": []}), 'finds no list at $response.body#/data in {"results": []}'),
        ((200, {"data": [{"name": "x"}]}), "read.id finds nothing"),
        ((200, {"data": []}), "The probe lists no such effect"),
    ],
)
def test_a_probe_that_does_not_work_is_a_set_up_fault(bench, unwitnessed, reply, phrase):
    unwitnessed.routes["GET /charges"] = lambda _: reply
    bench.file["probe"] = LIST | {"next": "$response.body#/next"}
    ran = bench.check()
    assert ran.status == 2
    assert phrase in ran.output


def test_a_next_page_on_another_origin_is_not_followed(bench, unwitnessed, serve):
    other = serve()
    unwitnessed.routes["GET /charges"] = lambda _: (200, {"data": [], "next": other.url})
    bench.file["probe"] = LIST | {"next": "$response.body#/next"}
    ran = bench.check()
    assert (ran.status, other.seen) == (2, [])
    assert "on another host" in ran.output


def test_replies_alone_are_inconclusive_until_the_file_accepts_them(bench, unwitnessed):
    ran = bench.sweep()
    assert ran.status == 3
    assert 'truth = "replies"' in ran.reasons
    bench.file["truth"] = "replies"
    ran = bench.sweep()
    assert (ran.status, ran.report["truth"]) == (0, "replies")
    assert {"id": "double-effect", "status": "not-applicable"}.items() <= next(
        rule for rule in ran.report["rules"] if rule["id"] == "double-effect"
    ).items()
    unwitnessed.forget_keys()
    assert bench.replay().broken == ["unstable-replay"]


@pytest.fixture
def sandbox(bench, shop, serve):
    sandbox = serve()
    sandbox.routes["POST /v1/effects"] = lambda _: (201, {"id": f"ch_{uuid4().hex}"})
    bench.file["witness"]["forward"] = f"{sandbox.url}/v1/"
    del bench.file["witness"]["effect"]["reply"]
    return sandbox


def test_the_witness_forwards_to_a_sandbox_and_judges_by_its_ids(bench, shop, sandbox):
    ran = assert_told_apart(bench, shop, bench.replay)
    assert [event["effect"] for event in ran.events("committed")] == [
        effect["id"] for effect in shop.effects[:2]
    ]
    assert sandbox.seen[0].json["amount"] == 1200


def test_a_forwarded_call_can_be_faulted(bench, shop, sandbox):
    ran = bench.replay(
        {"fault": "provider-reply-lost"}, {"intent": "b", "fault": "provider-decline"}
    )
    assert ran.status == 0, ran.output
    assert len(sandbox.seen) == len(ran.events("committed")) == len(shop.effects) + 1
    assert [e["answer"] for e in ran.events("answered") if "answer" in e] == [
        "dropped",
        "declined",
    ]


def test_a_request_with_no_route_is_forwarded_too(bench, shop, sandbox):
    sandbox.routes["POST /v1/customers"] = lambda _: (200, {})
    effect = shop.effect
    shop.effect = lambda charge: (shop.ask_provider("/customers", {}), effect(charge))[1]
    assert bench.check().status == 0
    assert [request.line for request in sandbox.seen] == [
        "POST /v1/customers",
        "POST /v1/effects",
        "POST /v1/customers",
    ]


def test_a_sandbox_that_hangs_up_is_a_set_up_fault(bench, shop, sandbox):
    sandbox.routes["POST /v1/effects"] = lambda _: []
    ran = bench.check()
    assert ran.status == 2
    assert "could not forward" in ran.output


def test_a_target_with_no_marker_field_is_judged_one_plan_at_a_time(bench, shop):
    del bench.act["json"]["reference"]
    assert_told_apart(bench, shop, lambda: bench.sweep("--fail-fast"))


def test_a_marker_that_never_reaches_the_provider_is_no_false_alarm(bench, shop):
    effect = shop.effect
    shop.effect = lambda charge: effect({"amount": charge["amount"]})
    ran = bench.sweep(faults="reply-lost,provider-decline,burst")
    assert ran.status == 0, ran.output


def test_one_key_is_tried_across_two_effectful_operations(bench, shop):
    bench.file["operations"]["payout"] = bench.act | {"kind": "act", "request": "POST /payouts"}
    shop.routes["POST /payouts"] = shop.charge
    ran = bench.sweep()
    assert ran.status == 0, ran.output

    def blind_to_the_operation(request):
        request.line = "POST /charges"
        return shop.charge(request)

    shop.routes["POST /payouts"] = blind_to_the_operation
    ran = bench.replay({}, {"change": "operation"})
    assert ran.status == 1, ran.output


def test_a_probed_effect_is_not_put_down_to_the_latest_call(bench, unwitnessed):
    def fails_on_other_content(request):
        reply = unwitnessed.charge(request)
        return (500, {}) if reply[0] == 422 else reply

    unwitnessed.routes["POST /charges"] = fails_on_other_content
    unwitnessed.routes["GET /charges"] = lambda _: (200, {"data": unwitnessed.effects})
    bench.file["probe"] = LIST | {"read": {"id": READ["id"]}}
    assert bench.replay({}, {"change": "amount"}).broken == []
