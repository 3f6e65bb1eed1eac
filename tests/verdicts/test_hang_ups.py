"""A caller can hang up only on a call that comes to the provider while the caller waits."""

import threading
import time

import pytest

from chargeproof.engine import phases, sweep
from chargeproof.model.plan import Plan, Step
from chargeproof.planning.workflows import Workflow


@pytest.fixture
def changed(monkeypatch):
    """Set from when the one workflow has been traced until its missed plans are tried again."""
    flag, plans_at, try_again = threading.Event(), sweep.plans_at, sweep.Sweep.try_missed_again
    root = Workflow(Plan(steps=(Step(),)), is_root=True)
    other_content = Workflow(Plan(steps=(Step(), Step(change="amount"))))
    monkeypatch.setattr(phases, "workflows", lambda *_: [root, other_content])
    monkeypatch.setattr(phases.scenarios, "shipped", lambda _: [])
    monkeypatch.setattr(sweep, "plans_at", lambda *given: flag.set() or plans_at(*given))
    monkeypatch.setattr(sweep.Sweep, "try_missed_again", lambda it: flag.clear() or try_again(it))
    return flag


def test_a_hang_up_is_tried_again_once_a_breaker_has_closed(bench, shop, changed):
    def routed(charge):
        return shop.ask_provider("/backup" if changed.is_set() else "/effects", charge)["id"]

    shop.effect = routed
    routes = bench.file["witness"]
    routes["backup"] = routes["effect"] | {"kind": "effect", "request": "POST /backup"}
    ran = bench.sweep(faults="client-abort")
    ran.assert_passed()
    assert ran.report["faults"]["client-abort"]


def test_no_hang_up_is_due_if_the_target_then_answers_before_it_calls(bench, shop, changed):
    busy, workers, bodies = threading.Event(), {}, {}

    def work(request):
        time.sleep(0.3)
        shop.charge(request)

    def answers_early_when_busy(request):
        key = shop.key_of(request)
        is_new = key not in bodies
        if bodies.setdefault(key, request.body) != request.body:
            return 422, {}
        if changed.is_set():
            busy.set()
        if busy.is_set() and is_new:
            workers[key] = threading.Thread(target=work, args=[request])
            workers[key].start()
        worker = workers.get(key)
        return (202, {}) if worker and worker.is_alive() else shop.charge(request)

    shop.routes["POST /charges"] = answers_early_when_busy
    bench.act["outcomes"] = [{"is": "accepted", "status": 202}]
    ran = bench.sweep(faults="client-abort")
    ran.assert_passed()
    assert not ran.report["faults"]["client-abort"]
