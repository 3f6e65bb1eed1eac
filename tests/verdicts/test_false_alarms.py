"""Correct services that the harness's own doings must not turn into findings."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest

from chargeproof.model import faults
from support.shop import ask

SESSIONS = """
import uuid, shop
server, sessions = shop.from_environment(), set()

def log_in(_):
    sessions.add(name := uuid.uuid4().hex)
    return 200, {"session": name}

def charge(request):
    known = request.headers.get("x-session") in sessions
    return server.charge(request) if known else (404, {"error": "no such session"})

server.routes |= {"POST /sessions": log_in, "POST /charges": charge}
server.serve_forever()
"""
SIGN = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    request["json"]["signature"] = "signed " + request["json"]["reference"]
    print(json.dumps(request), flush=True)
"""
CHARGE = {
    "type": "object",
    "required": ["amount", "reference"],
    "properties": {"amount": {"type": "integer", "minimum": 1}, "reference": {"type": "string"}},
}
DOCUMENT = {
    "openapi": "3.0.3",
    "info": {"title": "Shop", "version": "1"},
    "paths": {
        "/charges": {
            "post": {
                "requestBody": {"content": {"application/json": {"schema": CHARGE}}},
                "responses": {"default": {"description": ""}},
            }
        }
    },
}


def test_a_breaker_that_our_faults_trip_is_waited_out(bench, shop):
    bench.target["recovers-within"], open_until, refused = "20s", [0], []
    bench.file["callers"].append({"headers": {"Authorization": "Bearer second-tenant"}})

    def behind_a_breaker(request):
        if time.time() < open_until[0]:
            refused.append(request)
            return 503, {"error": "the breaker is open"}
        reply = shop.charge(request)
        if reply[0] == 502 and not open_until[0]:
            open_until[0] = time.time() + 2
        return reply

    shop.routes["POST /charges"] = behind_a_breaker
    bench.sweep(faults="provider-reply-lost").assert_passed()
    assert refused


def test_a_session_that_a_crash_ends_is_opened_again(bench):
    bench.start_the_shop(start=["{python}", "-Sc", SESSIONS])
    read = {"session": "$response.body#/session"}
    bench.file["setup"] = {"session": {"request": "POST /sessions", "read": read}}
    bench.act["headers"]["X-Session"] = "{session}"
    bench.write()
    ran = bench.reporting("run", "--faults", "crash", "--plans", "3", "--seed", "1")
    ran.assert_passed()
    assert ran.report["faults"]["crash"] > 1


@pytest.mark.parametrize(
    "spoilt", [{"set": {"/json/signature": "forged"}}, {"remove": "/json/signature"}]
)
def test_a_rewrite_does_not_repair_an_invalid_request(bench, shop, spoilt):
    def checks_the_signature(request):
        signed = request.json.get("signature") == "signed " + request.json["reference"]
        return shop.charge(request) if signed else (400, {})

    bench.act["json"]["signature"] = "unsigned"
    bench.act |= {"rewrite": ["{python}", "-Sc", SIGN], "rewrite-stays": True}
    bench.act["invalid"] = {"bad-signature": spoilt}
    shop.routes["POST /charges"] = checks_the_signature
    bench.replay({"invalid": "bad-signature"}).assert_passed()
    shop.routes["POST /charges"] = shop.charge
    bench.replay({"invalid": "bad-signature"}).assert_broke("invalid-accepted")


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)], ids=["after", "before"])
@pytest.mark.parametrize("change", [{"/json/note": "new"}, {"/json/amount": 7}], ids=str)
def test_a_scenario_may_patch_an_intent_that_is_also_sent_whole(bench, shop, change, order):
    bench.replay(*({}, {"patch": {"set": change}})[order]).assert_passed()


def test_a_patched_request_that_is_refused_and_still_charged_is_a_finding(bench, shop):
    def charges_first(request):
        reply = shop.charge(request)
        return (400, {}) if "note" in request.json else reply

    shop.routes["POST /charges"] = charges_first
    bench.replay({"patch": {"set": {"/json/note": "new"}}}).assert_broke("invalid-accepted")


def test_a_fuzzed_amount_that_is_echoed_says_nothing_of_the_money_format(bench, shop):
    Path("openapi.json").write_text(json.dumps(DOCUMENT))
    bench.file["openapi"] = "openapi.json"
    patch = {"set": {"/json/amount": "much"}, "invalid": "the amount is no integer"}
    ran = bench.replay({"patch": patch})
    assert (ran.status, ran.broken) == (0, ["lax-validation"]), ran.output


def test_a_control_on_a_shared_balance_uses_an_account_of_its_own_tenant(bench, gateway):
    owners = {}

    def run(request):
        tenant = request.headers["authorization"]
        if owners.setdefault(request.json["account"], tenant) != tenant:
            trespasses.append(request)
            return 404, {}
        reply, tries = gateway.run(request), [r for r in gateway.seen if r.body == request.body]
        return (500, {}) if len(tries) < 3 and request.json["ceiling"] == 777 else reply

    trespasses, gateway.routes["POST /jobs"] = [], run
    bench.file["callers"].insert(1, {"headers": {"Authorization": "Bearer second-tenant"}})
    bench.file["accounts"] = {"shared-balance": True}
    steps = {}, {"intent": "b", "by": "stranger"}
    ran = bench.replay(*steps, intents={"b": {"amount": "7.77"}})
    ran.assert_passed()
    assert any(each.get("control") for each in ran.events("sent")) and not trespasses


@pytest.mark.parametrize("by", ["anonymous", "intruder"])
@pytest.mark.parametrize("header", ["Authorization", "X-Admin-Token"])
def test_an_outsider_lacks_the_credential_that_an_operation_holds(bench, gateway, by, header):
    def books(request):
        is_admin = request.headers.get(header.lower()) == "the-admin"
        return gateway.books(request) if is_admin else (403, {})

    gateway.routes["GET /books"] = books
    bench.file["operations"]["balance"]["headers"] = {header: "the-admin"}
    bench.file["callers"].append({"headers": {"Authorization": "Bearer second-tenant"}})
    bench.replay({}, {"do": "balance", "by": by}).assert_passed()


STREAMS = """
import shop
server = shop.from_environment()

def stream(request):
    yield b"HTTP/1.0 200 OK\\r\\nContent-Type: text/event-stream\\r\\n\\r\\n"
    yield b'data: {"id": "begun"}\\n\\n'
    status, reply = server.charge(request)
    yield b"data: %s\\n\\n" % shop.json.dumps(reply if status == 201 else {"error": 1}).encode()

server.routes["POST /charges"] = stream
server.serve_forever()
"""


def test_a_stream_that_a_crash_ends_is_no_success(bench):
    bench.start_the_shop(start=["{python}", "-Sc", STREAMS])
    bench.act["outcomes"] = [{"is": "unknown", "has": "$response.body#/error"}]
    ran = bench.replay({"fault": "crash", "park": "before-commit"})
    ran.assert_passed()
    assert any("went down" in each.get("error", "") for each in ran.events("replied"))


def test_a_tenant_who_has_spent_all_at_a_flat_price_is_not_blocked_by_another(bench, gateway):
    def at_a_flat_price(request):
        order = json.dumps(request.json | {"ceiling": 100}).encode()
        tenant = request.headers.get("authorization")
        key = {"idempotency-key": f"{tenant} {request.headers['idempotency-key']}"}
        return gateway.run(replace(request, body=order, headers=request.headers | key))

    gateway.routes["POST /jobs"] = at_a_flat_price
    gateway.hear = lambda job, made: type(gateway).hear(gateway, job, {"cost": 100})
    del bench.act["json"]["ceiling"]
    bench.file["witness"]["effect"] |= {"read": {}, "reply": {"id": "{id}"}}
    bench.file["callers"].append({"headers": {"Authorization": "Bearer second-tenant"}})
    bench.file["prices"] = {"call": "1"}
    spending = ({"intent": name} for name in "abcde")
    ran = bench.replay(*spending, {"intent": "e", "by": "stranger"})
    ran.assert_passed()
    assert any(each.get("status") == 402 for each in ran.events("replied"))


def test_a_resend_that_the_provider_may_deduplicate_breaks_no_ledger_rule(bench, gateway):
    def resending(url, order):
        key = {"Idempotency-Key": order["reference"]}
        try:
            return ask(url, order, key)
        except OSError:
            return ask(url, order, key)

    with patch("support.gateway.ask", resending):
        ran = bench.replay({"fault": "provider-reply-lost"}, intents={"a": {"billing": "greedy"}})
    assert (ran.status, ran.broken, "deduplicates" in ran.reasons) == (3, [], True), ran.output


def test_two_tenants_do_not_order_a_name_that_the_provider_sells_once(bench, shop):
    bench.file["callers"].append({"headers": {"Authorization": "Bearer second-tenant"}})
    route = bench.file["witness"]["effect"]
    route["read"]["reference"], route["unique-reference"] = "$request.body#/reference", True
    ran = bench.replay({}, {"by": "stranger"})
    ran.assert_passed()
    assert ran.statuses["cross-caller"] == "passed"


def test_a_provider_that_announces_only_failures_leaves_no_webhook_fault_owed(bench, shop):
    shop.routes["POST /returns"] = lambda _: (200, {})
    callback = {"request": "POST /returns", "on": "failed", "json": {"id": "{id}"}}
    bench.file["witness"]["callback"] = callback
    bench.write()
    others = [name for name in faults.ALL if not name.startswith("callback")]
    ran = bench.reporting("run", "--phases", "sweep", "--skip-faults", ",".join(others))
    assert "never fired, so" not in ran.output
    assert "callback" in ran.report["faults"]


def test_a_call_that_carries_earlier_turns_belongs_to_the_newest(bench, shop):
    earlier, effect = [], shop.effect

    def with_history(charge):
        earlier.append(charge["reference"])
        return effect({"history": earlier[-3:-1], **charge})

    shop.effect = with_history
    bench.replay({}, {"intent": "b"}, {"intent": "c"}).assert_passed()


def test_a_batch_stops_the_run_and_is_no_finding(bench, shop):
    waiting, charge, lock = [], shop.charge, threading.Lock()

    def batching_the_small_ones(request):
        if request.json["amount"] != 100:
            return charge(request)
        with lock, suppress(OSError):
            waiting.append(request.json)
            if len(waiting) == 2:
                shop.ask_provider("/effects", {"amount": 100, "all": waiting})
        return 202, {}

    shop.routes["POST /charges"] = batching_the_small_ones
    small = {name: {"amount": "1"} for name in "ab"}
    bench.file["terms"] = {"job-within": "200ms"}
    ran = bench.replay({}, {"intent": "b"}, intents=small)
    assert (ran.status, ran.broken, "batch size" in ran.reasons) == (3, [], True), ran.output


def test_a_capture_keeps_the_promise_of_its_authorization(bench, shop):
    def book(charge):
        hold = shop.ask_provider("/holds", charge)["id"]
        room = shop.ask_provider("/effects", charge)["id"]
        shop.ask_provider(f"/holds/{hold}/capture", {})
        return room

    shop.effect, reply = book, {"id": "{id}"}
    bench.file["terms"] = {"effects-per-intent": 2}
    bench.file["witness"] |= {
        "authorize": {"request": "POST /holds", "reply": reply},
        "capture": {"request": "POST /holds/{hold}/capture", "reply": reply},
    }
    bench.replay().assert_passed()


def test_a_ceiling_of_many_budgets_may_be_too_large_to_take(bench, gateway):
    run = gateway.run
    gateway.routes["POST /jobs"] = lambda r: (400, {}) if r.json["ceiling"] > 9000 else run(r)
    bench.replay({"do": "fund", "amount": 200}, {}).assert_passed()
    assert any(each.json["ceiling"] > 9000 for each in gateway.requests_for("POST /jobs"))
