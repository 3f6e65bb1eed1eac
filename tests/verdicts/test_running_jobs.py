"""Jobs that run for a while at the provider, which bills them however they end."""

import time
from uuid import uuid4

import pytest

from chargeproof.engine import phases
from support.gateway import Job
from support.shop import ask

WORDS = {"pending": "running", "succeeded": "done", "failed": "errored", "voided": "aborted"}
FAILS = ({"fault": "provider-fails-later"},)
CANCELLED = ({"fault": "provider-slow"}, {"do": "cancel"})


class Farm:
    """The gateway, made to follow each job by asking its provider whenever it is asked itself."""

    def __init__(self, gateway):
        self.gateway, self.shown, self.began = gateway, {}, {}
        self.free, self.holds_last = set(), float("inf")  # the defects
        gateway.routes |= {"POST /jobs": self.run, "GET /jobs": self.get}
        gateway.routes["POST /cancel"] = self.cancel

    def run(self, request):
        gateway, order, key = self.gateway, request.json, request.headers["idempotency-key"]
        if key not in gateway.jobs:
            since = time.monotonic() - self.holds_last
            held = [gateway.jobs[k] for k, began in self.began.items() if began > since]
            if not gateway.fits(order, [j for j in held if j.order["account"] == order["account"]]):
                return 402, {}
            gateway.jobs[key], self.began[key] = Job(order, order["ceiling"]), time.monotonic()
            return self.note(key, ask(f"{gateway.provider}/effects", order))
        return self.get(request)

    def get(self, request):
        if (key := request.headers["idempotency-key"]) not in self.shown:
            return 404, {}
        return self.note(key, ask(f"{self.gateway.provider}/effects/{self.shown[key]['id']}"))

    def cancel(self, request):
        key = request.headers["idempotency-key"]
        url = f"{self.gateway.provider}/effects/{self.shown[key]['id']}/abort"
        return self.note(key, ask(url, {}))

    def note(self, key, made):
        self.shown[key] = made
        if made["status"] in self.free:
            self.gateway.hear(self.gateway.jobs[key], {"cost": 0})
        elif made["status"] not in ("running", "aborting"):
            self.gateway.hear(self.gateway.jobs[key], made)
        return 200, made


@pytest.fixture
def farm(bench, gateway, unshrunk):
    headers, witness = bench.act["headers"], bench.file["witness"]
    bench.act["read"]["state"] = "$response.body#/status"
    bench.act["states"] = {
        "committed": "done",
        "accepted": ["running", "aborting"],
        "failed": ["errored", "aborted"],
    }
    bench.file["operations"] |= {
        "get": {"request": "GET /jobs", "headers": headers},
        "cancel": {"request": "POST /cancel", "headers": headers},
    }
    bench.file["terms"] = {"job-within": "1s"}
    bench.target["lease"] = "1s"
    witness["effect"] |= {"statuses": WORDS, "bills-failed": True}
    witness["effect"]["reply"]["status"] = "{status}"
    witness["lookup"] = {"request": "GET /effects/{job}", "as-made": True, "may-lie": False}
    witness["void"] = {"request": "POST /effects/{job}/abort", "as-made": True}
    witness["void"]["refusals"] = {"wrong-state": {"status": 200, "reply": "{object}"}}
    return Farm(gateway)


@pytest.mark.parametrize(("steps", "word"), [(FAILS, "errored"), (CANCELLED, "aborted")])
def test_a_job_that_did_not_succeed_is_charged_what_it_was_billed(bench, farm, steps, word):
    bench.replay(*steps).assert_passed()
    assert any(made["status"] == word and made["cost"] for made in farm.shown.values())
    farm.free = {word}
    ran = bench.replay(*steps)
    ran.assert_broke("unbilled-effect")
    assert "all the same" in ran.output


def test_a_job_may_fail_and_be_billed_within_its_call(bench, farm):
    bench.file["witness"]["effect"]["completes"] = "at-once"
    bench.replay(*FAILS).assert_passed()
    farm.free = {"errored"}
    bench.replay(*FAILS).assert_broke("unbilled-effect")


def test_a_gateway_may_bear_the_cost_of_what_fails(bench, farm):
    bench.file["terms"]["refunds"], farm.free = True, {"errored"}
    bench.replay(*FAILS).assert_passed()


def test_an_abort_that_is_under_way_frees_nothing(bench, farm):
    bench.file["witness"]["void"] |= {"statuses": {"pending": "aborting"}, "completes": "later"}
    bench.replay(*CANCELLED).assert_passed()
    farm.free = {"aborting"}
    ran = bench.replay(*CANCELLED)
    assert ran.status == 1, ran.output
    assert {*ran.broken} <= {"early-release", "unbilled-effect"}


@pytest.mark.parametrize(("holds_last", "status"), [(float("inf"), 0), (0.4, 1)])
def test_the_sweep_sends_a_rival_late_in_a_long_job(bench, farm, monkeypatch, holds_last, status):
    def late(*given, every=phases.workflows):
        slow = (w for w in every(*given) if w.plan.steps[0].fault == "provider-slow")
        return [each for each in slow if each.plan.steps[0].variant == "long"]

    monkeypatch.setattr(phases, "workflows", late)
    monkeypatch.setattr(phases.scenarios, "shipped", lambda _: [])
    farm.holds_last = holds_last
    ran = bench.sweep(faults="provider-slow")
    assert len(ran.broken) == status, ran.output
    assert {*ran.broken} <= {"early-release", "overspend"}


def test_check_shows_a_decline_a_failure_and_a_cancel(bench, farm, gateway):
    def run(request):
        try:
            return farm.run(request)
        except OSError:
            gateway.hear(gateway.jobs[request.headers["idempotency-key"]], {"cost": 0})
            return 200, {"id": uuid4().hex, "status": "errored"}

    gateway.routes["POST /jobs"] = run
    ran = bench.check()
    assert ran.status == 0, ran.output
    for phrase in ("[witness.effect] declines:", "job fails:", "gets a `cancel`:", '"aborted"'):
        assert phrase in ran.output
    assert "did not reach" not in ran.output


def test_check_names_a_state_that_only_a_failure_brings_out(bench, farm):
    bench.act["states"]["failed"] = "aborted"
    ran = bench.check()
    assert (ran.status, 'the state "errored", which has no meaning' in ran.output) == (3, True)


def test_one_word_for_pending_and_done_is_refused(bench, farm):
    bench.file["witness"]["effect"]["statuses"] = WORDS | {"pending": "done"}
    ran = bench.check()
    assert (ran.status, "pending and succeeded are the same" in ran.output) == (2, True)
