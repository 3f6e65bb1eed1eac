"""A gateway's books: a loss is never put down to load, and a bill is due only once it is told."""

import threading
from collections import Counter
from itertools import count
from uuid import uuid4

import pytest

from support.gateway import ADMIN, Gateway
from support.shop import ask

WHILE_UNBILLED = ({"do": "balance"}, {"intent": "rival"})


def test_a_correct_gateway_passes(bench, gateway):
    bench.sweep().assert_passed()


def test_a_bill_that_is_lost_once_is_a_finding_though_it_never_recurs(bench, gateway):
    book, bills = gateway.book, count(1)
    gateway.book = lambda account, cost: next(bills) == 3 or book(account, cost)
    ran = bench.replay({})
    ran.assert_broke("unbilled-effect")
    assert ran.report["findings"][0]["reproduced"] == 0


@pytest.mark.usefixtures("unshrunk")
def test_bills_that_are_lost_only_under_load_are_a_finding(bench, gateway):
    run, book, busy = gateway.run, gateway.book, {}

    def tracked(request):
        busy[threading.get_ident()] = request.json["account"]
        try:
            return run(request)
        finally:
            del busy[threading.get_ident()]

    def erased_by_other_accounts(account, cost):
        if {*busy.copy().values()} == {account}:
            book(account, cost)

    gateway.routes["POST /jobs"], gateway.book = tracked, erased_by_other_accounts
    bench.replay().assert_passed()
    ran = bench.sweep("--fail-fast")
    assert ran.status == 1, ran.output
    assert "unbilled-effect" in ran.broken


@pytest.mark.parametrize(("extra", "broken"), [(0, []), (100, ["wrong-amount"])])
def test_the_books_are_read_again_when_work_ends_late(bench, gateway, unshrunk, extra, broken):
    run, polls, done = gateway.run, Counter(), {}

    def accept(request):
        status, reply = run(request)
        done[request.headers["idempotency-key"]] = request.json["account"], reply
        return (202, {}) if status == 201 else (status, reply)

    def poll(request):
        account, reply = done[key := request.query["key"]]
        polls[key] += 1
        gateway.spent[account] += extra * (polls[key] == 7 and len(done) > 1)
        return (202, {}) if polls[key] < 7 else (200, reply)

    gateway.routes |= {"POST /jobs": accept, "GET /jobs": poll}
    bench.file["operations"]["get"] = {"request": "GET /jobs?key={key}"}
    assert bench.replay({}).broken == broken


def bill_by_lookup(bench, gateway):
    def recover(request):
        job = gateway.jobs[request.headers["idempotency-key"]]
        if job.reply[0] == 201:
            gateway.hear(job, ask(f"{gateway.provider}/bills/{job.reply[1]['id']}"))
        return job.reply

    gateway.routes["POST /recover"] = recover
    headers = bench.act["headers"]
    bench.file["operations"]["recover"] = {"request": "POST /recover", "headers": headers}
    bill = {"id": "{id}", "cost": "{cost}"}
    bench.file["witness"]["lookup"] = {"request": "GET /bills/{job}", "reply": bill}
    return {}, *WHILE_UNBILLED, {"do": "recover"}


def bill_by_webhook(bench, gateway):
    def webhook(request):
        for job in gateway.jobs.copy().values():
            if job.order["reference"] == request.json["reference"]:
                gateway.hear(job, request.json)
        return 200, {}

    gateway.routes["POST /webhooks"] = webhook
    bill = {"reference": "{ref}", "cost": "{cost}"}
    bench.file["witness"]["callback"] = {"request": "POST /webhooks", "json": bill}
    return {"fault": "callback", "variant": "late"}, *WHILE_UNBILLED


@pytest.mark.parametrize("bill", [bill_by_lookup, bill_by_webhook])
def test_a_hold_is_kept_until_the_bill_comes_and_no_longer(bench, gateway, bill):
    del bench.file["witness"]["effect"]["reply"]["cost"]
    steps = bill(bench, gateway)
    bench.replay(*steps).assert_passed()
    gateway.hear = lambda job, made: None
    bench.replay(*steps).assert_broke("leaked-hold")


def test_an_approval_that_is_refused_with_a_200_is_judged_by_the_books(bench, gateway):
    step = {"do": "fund", "by": "unprivileged", "amount": 30}
    gateway.routes["POST /approvals"] = lambda request: (200, {"ok": gateway.approve(request)[0]})
    bench.replay(step).assert_passed()

    def lets_anyone_approve(request):
        request.headers["authorization"] = ADMIN
        return gateway.approve(request)

    gateway.routes["POST /approvals"] = lets_anyone_approve
    bench.replay(step).assert_broke("unauthorized")


def test_an_account_may_be_made_by_one_request_and_funded_by_another(bench, gateway):
    made, approve = [], gateway.approve

    def make(_):
        made.append(name := uuid4().hex)
        return 201, {"id": name}

    gateway.routes["POST /accounts"] = make
    gateway.routes["POST /approvals"] = lambda r: (
        approve(r) if r.json["account"] in made else (404, {})
    )
    read = {"account": "$response.body#/id"}
    bench.file["setup"] = {"open": {"request": "POST /accounts", "per": "account", "read": read}}
    bench.replay({}, {"do": "fund", "amount": 30}, {"intent": "b"}).assert_passed()
    bench.file["setup"]["open"]["json"] = {"funds": "{amount}"}
    ran = bench.check()
    assert (ran.status, "with [operations.fund]" in ran.output) == (2, True)


def test_a_set_up_that_names_what_no_reply_gave_is_a_set_up_error(bench, gateway):
    gateway.routes["POST /approvals"] = lambda _: (200, {"id": "ledger-1"})
    read = {name: f"$response.body#/{name}" for name in ("id", "room")}
    bench.file["operations"]["fund"]["read"] = read
    bench.file["setup"] = {"join": {"request": "POST /rooms/{room}", "per": "account"}}
    ran = bench.check()
    assert (ran.status, "names {room}" in ran.output) == (2, True), ran.output


def test_a_pooled_account_may_still_have_what_a_defect_left_in_it(bench, gateway):
    gateway.fits = lambda order, _: Gateway.fits(gateway, order, [])
    gateway.approved.update({f"p{n}": 2000 for n in range(4)})
    del bench.file["operations"]["fund"]
    bench.file["operations"]["balance"]["read"] = {"spent": "$response.body#/spent"}
    bench.file["accounts"] = {"pool": {"pattern": "p{n}", "count": 4}}
    bench.file["terms"] = {"hold-factor": 0}
    ran = bench.replay({"fault": "provider-reply-lost"}, intents={"a": {"amount": "2"}})
    assert ran.broken == ["unbilled-effect"], ran.output
    replays = {event["plan"] for event in ran.events("began") if event.get("origin")}
    # No replay was charged, so the fullest account may be as full for the last as for the first.
    most = [float(event["amount"]) for event in ran.events("funded") if event["plan"] in replays]
    assert len(most) > 8
    assert max(most[-4:]) == pytest.approx(max(most), abs=0.3)


def test_top_ups_of_an_account_that_was_made_first_have_a_reference_each(bench, gateway):
    seen = set()

    def deposit(request):
        with gateway.lock:
            if request.json["reference"] not in seen:
                seen.add(request.json["reference"])
                gateway.approved[request.json["account"]] += request.json["total"]
        return 200, {}

    gateway.routes |= {
        "POST /approvals": deposit,
        "POST /open": lambda _: (201, {"id": uuid4().hex}),
    }
    opening = {"request": "POST /open", "per": "account", "read": {"account": "$response.body#/id"}}
    bench.file |= {"setup": {"open": opening}, "terms": {"cumulative": False}}
    bench.file["operations"]["fund"]["json"]["reference"] = "{order}"
    bench.replay({"do": "fund", "intent": "more", "amount": "10"}, {}).assert_passed()


def test_the_jobs_of_an_audit_add_nothing_to_what_a_success_promises(bench, gateway):
    bench.file["terms"] = {"effects-per-intent": 3}
    bench.replay().assert_passed()
    assert "✗" not in bench.check().output
