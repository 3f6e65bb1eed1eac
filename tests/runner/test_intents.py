"""Intents as real APIs have them. Each kind passes a correct shop, and fails a broken one."""

import hmac
import threading
import time
from uuid import uuid4

import pytest

RETRIES = "reply-lost,burst"


@pytest.fixture
def orders(bench, shop):
    """An order is made first, and then paid with no key. Its marker is in the order alone."""
    made = {}

    def make(request):
        made[name := uuid4().hex] = request.json
        return 201, {"order": name}

    effect = shop.effect
    shop.routes["POST /orders"] = make
    shop.key_of, shop.effect = lambda r: r.json["order"], lambda body: effect(made[body["order"]])
    read = {"order": "$response.body#/order"}
    order = {"request": "POST /orders", "per": "intent", "json": bench.act["json"], "read": read}
    bench.file["setup"] = {"order": order}
    bench.act |= {"json": {"order": "{order}"}, "headers": {}}
    del bench.act["read"]["amount"]
    return made


@pytest.mark.usefixtures("orders")
def test_an_order_with_no_key_is_paid_once(bench, shop):
    bench.sweep(faults=RETRIES).assert_passed()
    shop.forget_keys()
    ran = bench.replay()
    ran.assert_broke("double-effect")
    assert "one order, two provider commits" in ran.output


@pytest.mark.usefixtures("orders")
@pytest.mark.parametrize("status", [400, 409])
def test_a_paid_order_may_refuse_its_repeat(bench, shop, status):
    paid, lock = set(), threading.Lock()

    def pays_once(request):
        with lock:
            is_new = request.json["order"] not in paid
            paid.add(request.json["order"])
        return shop.charge(request) if is_new else (status, {"error": "already paid"})

    shop.routes["POST /charges"] = pays_once
    bench.sweep(faults=RETRIES).assert_passed()


@pytest.mark.usefixtures("orders")
def test_a_paid_order_may_say_so_to_another_card(bench, shop):
    bench.act["json"]["card"] = "{ref}"
    results = {}
    shop.routes["POST /charges"] = lambda request: results.setdefault(
        request.json["order"], results.get(request.json["order"]) or shop.charge(request)
    )
    bench.replay({}, {"change": "ref"}).assert_passed()


@pytest.mark.usefixtures("orders")
def test_a_nonce_in_place_of_a_key_does_not_protect_an_order(bench, shop):
    bench.act["headers"] = {"Idempotency-Key": "{nonce}"}
    bench.replay().assert_passed()
    del shop.key_of
    bench.replay().assert_broke("double-effect")


@pytest.fixture
def keyed_orders(bench, shop, orders):
    bench.act["headers"] = {"Idempotency-Key": "{key}"}
    del shop.key_of
    return orders


@pytest.mark.usefixtures("keyed_orders")
@pytest.mark.parametrize("doubt_unlocks", [False, True])
def test_an_order_that_keeps_a_new_key_out_must_do_so_in_doubt_too(bench, shop, doubt_unlocks):
    holders = {}

    def pays_once(request):
        order, key = request.json["order"], shop.key_of(request)
        if holders.setdefault(order, key) != key:
            return 409, {"error": "the order is taken"}
        reply = shop.charge(request)
        if reply[0] == 502 and doubt_unlocks:
            holders.pop(order, None)
        return reply

    shop.routes["POST /charges"] = pays_once
    ran = bench.sweep(faults="provider-reply-lost,overlap,burst")
    ran.assert_broke("double-effect") if doubt_unlocks else ran.assert_passed()
    assert ("one order, two provider commits" in ran.output) == doubt_unlocks


@pytest.mark.usefixtures("keyed_orders")
def test_two_keys_race_for_one_order(bench, shop):
    holders = {}

    def checks_then_claims(request):
        order, key = request.json["order"], shop.key_of(request)
        if holders.get(order, key) != key:
            return 409, {"error": "the order is taken"}
        time.sleep(0.05)
        holders[order] = key
        return shop.charge(request)

    shop.routes["POST /charges"] = checks_then_claims
    bench.sweep(faults="burst").assert_broke("double-effect")


@pytest.mark.usefixtures("keyed_orders")
def test_what_a_new_key_pays_again_with_no_fault_is_no_order(bench):
    ran = bench.sweep(faults="provider-reply-lost")
    ran.assert_passed()
    assert any("paid again under a new key" in note for note in ran.report["notes"])


def test_a_nonce_and_the_time_are_new_on_each_send_and_are_no_other_content(bench, shop):
    bench.act["headers"] |= {"X-Nonce": "{nonce}", "X-Time": "{now}"}
    began = int(time.time())
    ran = bench.sweep(faults=RETRIES)
    ran.assert_passed()
    assert len({request.headers["x-nonce"] for request in shop.seen}) == len(shop.seen) > 20
    assert all(began <= int(request.headers["x-time"]) <= time.time() for request in shop.seen)
    shop.forget_keys()
    assert bench.replay().report["findings"][0]["message"] == "one key, two provider commits"


def test_another_spelling_of_an_intent_must_not_run_again(bench, shop):
    bench.act["variants"] = {"upper": {"is": "same-intent", "upper": ["/headers/Idempotency-Key"]}}
    bench.sweep("--fail-fast").assert_broke("double-effect")
    shop.key_of = lambda request: request.headers["idempotency-key"].lower()
    bench.sweep().assert_passed()


def test_a_variant_with_other_content_must_not_get_the_first_result(bench, shop):
    bench.act["headers"]["X-Payee"] = "ann"
    bench.act["variants"] = {"bob": {"is": "other-content", "set": {"/headers/X-Payee": "bob"}}}
    bench.sweep("--fail-fast").assert_broke("changed-content")

    def compares_the_payee(request):
        request.line += request.headers["x-payee"]
        return shop.charge(request)

    shop.routes["POST /charges"] = compares_the_payee
    bench.sweep().assert_passed()


def test_digits_mark_an_intent_where_only_numbers_reach_the_provider(bench, shop):
    bench.act["json"]["reference"] = "+254{digits}"
    ran = bench.sweep(faults="burst")
    ran.assert_passed()
    assert "take turns" not in ran.output and ran.statuses["changed-content"] == "passed"
    bench.act["json"]["reference"] = "+254700111222"
    assert "Plans take turns" in bench.check().output


def test_no_job_is_smaller_than_the_gateway_takes(bench, gateway):
    run = gateway.routes["POST /jobs"]
    ceiling = next(name for name, value in bench.act["json"].items() if value == "{amount}")
    gateway.routes["POST /jobs"] = lambda r: (422, {}) if r.json[ceiling] < 300 else run(r)
    nearly_all = {"a": {"amount": "19", "cost": "19"}}
    bench.file.setdefault("terms", {})["min-ceiling"] = 3
    bench.replay({}, intents=nearly_all).assert_passed()
    del bench.file["terms"]["min-ceiling"]
    assert bench.replay({}, intents=nearly_all).status in (1, 3)


def test_a_variant_with_other_content_may_have_another_price_if_it_comes_first(bench, shop):
    bench.act["variants"] = {"dearer": {"is": "other-content", "set": {"/json/amount": 5000}}}
    bench.replay({"form": "dearer"}, {}, {"intent": "b"}).assert_passed()


@pytest.mark.usefixtures("unshrunk")
def test_a_variant_on_the_same_account_spends_the_same_budget(bench, gateway):
    bench.act["json"]["room"] = "first"
    bench.act["variants"] = {"second": {"is": "same-account", "set": {"/json/room": "second"}}}
    bench.replay({"park": "after-commit"}, {"intent": "b", "form": "second"}).assert_passed()
    fits = gateway.fits
    gateway.fits = lambda order, jobs: fits(
        order, [j for j in jobs if j.order["room"] == order["room"]]
    )
    bench.sweep("--fail-fast", faults="overlap").assert_broke("overspend")


def test_each_caller_keeps_its_own_cookies(bench, shop):
    def log_in(request):
        return 200, {}, {"Set-Cookie": f"session={request.json['user']}-{uuid4().hex}; HttpOnly"}

    shop.routes["POST /sessions"] = log_in
    shop.tenant_of = lambda request: request.headers.get("cookie")
    bench.file["callers"] = [{"values": {"user": name}} for name in ("ann", "bob")]
    login = {"request": "POST /sessions", "per": "caller", "json": {"user": "{user}"}}
    bench.file["setup"] = {"login": login}
    ran = bench.sweep()
    ran.assert_passed()
    assert ran.statuses["cross-caller"] == "passed"
    cookies = {request.headers["cookie"] for request in shop.requests_for("POST /charges")}
    assert sorted(each[:11] for each in cookies) == ["session=ann", "session=bob"]
    assert not any(each[12:] in ran.everything_written() for each in cookies)


def test_the_cookies_of_a_set_up_for_one_intent_belong_to_it(bench, shop):
    shop.routes["POST /carts"] = lambda r: (200, {}, {"Set-Cookie": f"cart={r.json['for']}"})
    bench.file["setup"] = {"cart": {"request": "POST /carts", "per": "intent"}}
    bench.file["setup"]["cart"]["json"] = {"for": "{ref}"}
    bench.replay({}, {"intent": "b"}, {}, {"intent": "b"}).assert_passed()
    for request in shop.requests_for("POST /charges"):
        assert request.headers["cookie"] == f"cart={request.json['reference']}"


@pytest.mark.parametrize("figure", ["count", "total"])
@pytest.mark.parametrize("query", [{}, {"ref": "{ref}"}], ids=["shared", "for each intent"])
def test_a_counter_can_be_the_truth(bench, shop, figure, query):
    def figures(request):
        wanted = request.query.get("ref")
        amounts = [e["amount"] for e in shop.effects if wanted in (None, e["reference"])]
        return 200, {"count": 7 + len(amounts), "total": 700 + sum(amounts)}

    del bench.file["witness"]
    shop.provider, shop.routes["GET /figures"] = "", figures
    read = {figure: f"$response.body#/{figure}"}
    bench.file["probe"] = {"request": "GET /figures", "query": query, "read": read}
    bench.sweep(faults=RETRIES).assert_passed()
    shop.forget_keys()
    bench.replay().assert_broke("double-effect")


def test_a_success_may_promise_no_effect_but_never_has_two(bench, shop):
    effect = shop.effect
    shop.effect = lambda charge: effect(charge) if charge["amount"] >= 1000 else None
    small = {"intents": {"a": {"amount": 5}}}
    bench.act["read"]["id"] = "$response.body#/reference"
    bench.replay(**small).assert_broke("invented-success")
    bench.file["terms"] = {"effect-optional": True}
    bench.replay(**small).assert_passed()
    shop.effect = lambda charge: effect(charge) if charge["amount"] >= 1000 else "made-up"
    bench.replay(**small).assert_broke("invented-success")
    shop.forget_keys()
    bench.replay().assert_broke("double-effect")


def test_the_act_can_be_a_signed_inbound_webhook(bench, shop):
    def consume(request):
        signature = hmac.new(b"shared-secret", request.body, "sha256").hexdigest()
        if request.headers.get("x-signature") != signature and shop.verifies:
            return 400, {}
        status, _ = shop.charge(request)
        return (200, {"received": True}) if status in (201, 422) else (status, {})

    shop.routes["POST /events"], shop.verifies = consume, True
    shop.tenant_of, shop.key_of = lambda _: "the sender", lambda request: request.json["event"]
    del bench.file["callers"]
    bench.file["terms"] = {"other-content": "replays"}
    bench.file["operations"]["act"] = {
        "request": "POST /events",
        "json": {"event": "evt_{key}", **bench.act["json"]},
        "sign": {"scheme": "hmac-sha256", "secret": "shared-secret"},
        "outcomes": [{"is": "committed", "status": 200}],
        "invalid": {"forged": {"set": {"/headers/X-Signature": "0" * 64}}},
    }
    bench.sweep(faults=RETRIES).assert_passed()
    shop.verifies = False
    bench.replay({"invalid": "forged"}).assert_broke("invalid-accepted")
    shop.forget_keys()
    bench.replay().assert_broke("double-effect")


def test_a_currency_can_be_sent_in_capitals(bench, shop):
    bench.file["money"], bench.act["json"]["currency"] = {"capitals": True}, "{currency}"
    bench.replay().assert_passed()
    assert {request.json["currency"] for request in shop.seen if request.body} == {"USD"}
