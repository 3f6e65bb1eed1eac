"""Accepted work of other shapes than Siglume's: a platform's own queue, and a poll by GET."""

import threading
import time

import pytest

from chargeproof.engine import phases
from chargeproof.model.plan import Plan, Step
from chargeproof.planning.workflows import Workflow
from support.shop import PROVIDER_ERRORS

STATES = {"committed": "done", "accepted": "queued", "failed": "refunded"}


@pytest.fixture
def queue(bench, shop):
    """A service that answers at once, and then tries its provider as often as `shop.tries`."""
    orders, shop.tries, shop.in_doubt = {}, 3, "queued"

    def work(key, order):
        for _ in range(shop.tries):
            try:
                made = shop.ask_provider("/effects", order, {"Idempotency-Key": key})
            except PROVIDER_ERRORS:
                continue
            orders[key] |= {"state": "done", "id": made["id"]}
            return
        orders[key]["state"] = shop.in_doubt

    def accept(request):
        if (key := shop.key_of(request)) not in orders:
            orders[key] = {"state": "queued", "amount": 1200}
            threading.Timer(0.05, work, (key, request.json)).start()
        return 200, orders[key]

    shop.routes |= {"POST /charges": accept, "GET /orders": lambda r: (200, orders[r.query["key"]])}
    bench.act["json"]["amount"] = 1200
    bench.act |= {"states": STATES, "read": bench.act["read"] | {"state": "$response.body#/state"}}
    bench.file["operations"]["poll"] = {"request": "GET /orders?key={key}"}
    bench.file["witness"]["effect"]["deduplicates"] = True
    bench.file |= {"contract": "platform", "terms": {"price": 1200, "refunds": True}}
    bench.file["terms"]["job-within"] = "500ms"
    return shop


@pytest.mark.parametrize(
    ("tries", "in_doubt", "broken"),
    [(3, "queued", []), (1, "queued", ["lost-work"]), (1, "refunded", ["invented-failure"])],
)
def test_a_platforms_own_queue_must_end_in_the_truth(
    bench, queue, unshrunk, tries, in_doubt, broken
):
    queue.tries, queue.in_doubt = tries, in_doubt
    ran = bench.replay({"fault": "provider-reply-lost"})
    assert (ran.broken, ran.status) == (broken, int(bool(broken))), ran.output


@pytest.mark.parametrize(("fee", "broken"), [(None, False), ("$response.body#/amount", True)])
def test_a_poll_that_shows_the_receipt_has_no_price(bench, queue, unshrunk, fee, broken):
    bench.file |= {"contract": "prepay", "terms": {}}
    bench.file["operations"]["poll"]["read"] = {"price": fee} if fee else {}
    ran = bench.replay({}, {"do": "poll"})
    assert ran.status != 2 and ("paid-poll" in ran.broken) == broken, ran.output


def test_watches_take_turns_if_unmarked_calls_come_in_the_background(bench, queue, monkeypatch):
    doubts = (Step(fault="provider-reply-lost"), Step(fault="provider-error"))
    few = [Workflow(Plan(steps=(step,))) for step in doubts]
    monkeypatch.setattr(phases, "workflows", lambda *_: few)
    monkeypatch.setattr(phases.scenarios, "shipped", lambda _: [])
    bench.file |= {"contract": "idempotent", "terms": {}}
    bench.act["json"]["reference"] = "the same for all"
    bench.target["watch"] = "300ms"
    ran = bench.sweep(faults="provider-reply-lost,provider-error")
    first, second = ran.events("watched")
    [ended] = (event for event in ran.events("ended") if event["plan"] == first["plan"])
    [began] = (event for event in ran.events("began") if event["plan"] == second["plan"])
    assert ended["seq"] < began["seq"]


def test_a_poll_that_lags_is_no_fault_of_the_set_up(bench, queue):
    shown, began = queue.routes["GET /orders"], {}

    def lagging(request):
        since = began.setdefault(request.query["key"], time.monotonic())
        return shown(request) if time.monotonic() > since + 0.4 else (404, {})

    queue.routes["GET /orders"] = lagging
    bench.file |= {"contract": "idempotent", "terms": {}}
    bench.target["settle-within"] = "1s"
    ran = bench.check()
    assert ran.status == 0, ran.output


@pytest.mark.parametrize(("looks", "broken"), [(True, []), (False, ["invented-failure"])])
def test_work_that_was_sent_cannot_be_called_cancelled(bench, queue, unshrunk, looks, broken):
    def cancel(request):
        _, order = queue.routes["GET /orders"](request)
        if looks:
            return 409, {"error": "too late"}
        return 200, order | {"state": "refunded"}

    queue.routes["POST /cancel"] = cancel
    bench.file |= {"contract": "idempotent", "terms": {"job-within": "500ms"}}
    bench.file["operations"]["cancel"] = {"request": "POST /cancel?key={key}"}
    ran = bench.replay({"park": "after-commit"}, {"do": "cancel"})
    assert (ran.broken, ran.status) == (broken, int(bool(broken))), ran.output


def test_a_provider_does_not_refuse_for_good_what_it_has_done(bench, queue, unshrunk):
    bench.file["witness"]["effect"]["replies"] = {"gone": {"status": 410}}
    gone = {"fault": "provider-error", "reply": "gone", "at": {"meets": "repeat"}}
    bench.file["witness"]["effect"]["read"]["key"] = "$request.header.Idempotency-Key"
    ran = bench.replay({"fault": "provider-reply-lost", "faults": [gone]})
    assert [each["fault"] for each in ran.events("fired")] == ["provider-reply-lost"]
    assert [each.get("answer", "ok") for each in ran.events("answered")][-2:] == ["dropped", "ok"]


def test_check_shows_a_poll_that_only_doubt_leads_to(bench, shop):
    def charge(request):
        status, reply = shop.charge(request)
        return (202, {}) if status >= 500 else (status, reply)

    shop.routes |= {"POST /charges": charge, "GET /orders": lambda _: (202, {"news": "none"})}
    bench.file["operations"]["poll"] = {"request": "GET /orders?key={key}"}
    bench.file["terms"] = {"job-within": "200ms", "replay-window": " Forever"}
    shown = bench.check().output.partition("When the provider's reply is lost:\n")[2]
    assert shown.startswith("caller   → GET /orders") and '{"news": "none"}' in shown
