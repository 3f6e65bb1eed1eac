"""Gateways with several acts on one budget, and with a charge of their own."""

import json
from dataclasses import replace
from uuid import uuid4

import pytest


@pytest.mark.parametrize("has_key", [True, False], ids=["keyed", "keyless"])
def test_a_second_act_spends_from_the_same_budget(bench, gateway, has_key):
    def other(request):
        key = "other " + request.headers.get("idempotency-key", uuid4().hex)
        return gateway.run(replace(request, headers=request.headers | {"idempotency-key": key}))

    gateway.routes["POST /others"] = other
    second = bench.act | {"kind": "act", "request": "POST /others"}
    bench.file["operations"]["other"] = second | ({} if has_key else {"headers": {}})
    ran = bench.sweep(faults="provider-reply-lost,burst")
    ran.assert_passed()
    assert gateway.requests_for("POST /others")


def test_every_act_needs_a_key_where_the_contract_does(bench, shop):
    bench.file["operations"]["other"] = bench.act | {"kind": "act", "headers": {}}
    ran = bench.check()
    assert (ran.status, "operations.other" in ran.output, "no {key}" in ran.output) == (2, 1, 1)


@pytest.mark.parametrize(("kept", "broken"), [(0, []), (100, ["wrong-amount"])])
def test_a_failed_job_may_show_a_price_that_was_given_back(bench, gateway, unshrunk, kept, broken):
    def run(request):
        status, reply = gateway.run(request)
        job = gateway.jobs.get(request.headers["idempotency-key"])
        if status == 502:
            is_later = sum(each.reply[0] == 200 for each in gateway.jobs_of(job.order["account"]))
            gateway.hear(job, {"cost": kept if is_later else 0})
            job.reply = status, reply = 200, {"state": "failed", "charge": job.order["ceiling"]}
        return status, {"charge": job.cost} | reply if status == 201 else reply

    gateway.routes["POST /jobs"] = run
    bench.act["read"] |= {"charge": "$response.body#/charge"}
    bench.act["outcomes"] = [{"is": "failed", "when": {"$response.body#/state": "failed"}}]
    bench.file["terms"] = {"charges": "reported"}
    ran = bench.replay(*({"intent": name, "fault": "provider-decline"} for name in "ab"))
    assert (ran.status, ran.broken) == (len(broken), broken), ran.output


def test_a_mistake_in_a_second_act_is_no_finding(bench, shop):
    bench.file["operations"]["other"] = bench.act | {"kind": "act", "request": "POST /misspelt"}
    ran = bench.sweep()
    assert (ran.status, "Check [operations.other]" in ran.output) == (2, True), ran.output


def test_check_shows_each_act(bench, shop):
    shop.routes["POST /others"] = shop.charge
    bench.file["operations"]["other"] = bench.act | {"kind": "act", "request": "POST /others"}
    assert "caller   → POST /others" in bench.check().output


def test_the_ceiling_may_be_given_to_a_quote(bench, gateway):
    def run(request):
        order = request.json | {"ceiling": int(request.json["quote"])}
        return gateway.run(replace(request, body=json.dumps(order).encode()))

    gateway.routes |= {"POST /jobs": run, "POST /quotes": lambda r: (200, {"id": r.json["most"]})}
    quote = {"per": "intent", "request": "POST /quotes", "json": {"most": "{amount}"}}
    bench.file["setup"] = {"quote": quote | {"read": {"offer": "$response.body#/id"}}}
    bench.act["json"] = {"account": "{account}", "quote": "{offer}", "reference": "{ref}"}
    ran = bench.sweep(faults="request-lost")
    ran.assert_passed()
    assert ran.statuses["overspend"] == ran.statuses["ceiling-exceeded"] == "passed"
