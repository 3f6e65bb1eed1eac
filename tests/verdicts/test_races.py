"""Races whose windows are narrow, unless the harness holds them open."""

import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler

import pytest

from chargeproof.engine import phases
from support.shop import ask


@pytest.mark.parametrize(("is_stale", "broken"), [(False, []), (True, ["overspend"])])
def test_a_burst_outruns_funds_that_are_read_before_the_body(
    bench, gateway, unshrunk, monkeypatch, is_stale, broken
):
    parse, fits, own = BaseHTTPRequestHandler.parse_request, gateway.fits, threading.local()

    def authenticating(handler):
        is_parsed, own.known = parse(handler), list(gateway.jobs.values())
        return is_parsed

    def by_what_was_known(order, others):
        return fits(order, [job for job in others if any(job is each for each in own.known)])

    monkeypatch.setattr(BaseHTTPRequestHandler, "parse_request", authenticating)
    gateway.fits = by_what_was_known if is_stale else fits
    ran = bench.replay({"fault": "burst", "variant": "rivals"})
    assert ran.broken == broken, ran.output
    assert all(each["reproduced"] for each in ran.report["findings"])


@pytest.mark.parametrize("is_guarded", [True, False])
def test_a_poll_and_a_slow_decline_must_not_both_give_the_money_back(
    bench, gateway, unshrunk, monkeypatch, is_guarded
):
    run, refunds = gateway.run, Counter()

    def give_back(key):
        with gateway.lock:
            job, refunds[key] = gateway.jobs[key], refunds[key] + 1
            job.hold, job.reply = 0, (200, {"state": "failed"})
            gateway.spent[job.order["account"]] -= 100 * (refunds[key] > 1 and not is_guarded)
        return job.reply

    def start(request):
        key = request.headers["idempotency-key"]
        if (job := gateway.jobs.get(key)) and job.reply[0] == 409:
            found = ask(f"{gateway.provider}/effects?reference={job.order['reference']}")
            return give_back(key) if "no" in json.dumps(found) else job.reply
        reply = run(request)
        return give_back(key) if reply[0] == 502 else reply

    def slow_answers(*given, every=phases.workflows):
        return [each for each in every(*given) if each.plan.steps[0].variant == "slow"]

    monkeypatch.setattr(phases, "workflows", slow_answers)
    monkeypatch.setattr(phases.scenarios, "shipped", lambda _: [])
    gateway.routes["POST /jobs"], bench.target["provider-timeout"] = start, "1s"
    bench.act["outcomes"] = [{"is": "failed", "when": {"$response.body#/state": "failed"}}]
    witness = bench.file["witness"]
    witness["effect"] |= {"keeps-declined": True, "statuses": {"failed": "no"}}
    witness["lookup"] = {"request": "GET /effects", "item": "{status}", "reply": "{items}"}
    ran = bench.sweep(faults="provider-decline,overlap")
    assert (ran.status == 1, max(refunds.values())) == (not is_guarded, 2), ran.output
