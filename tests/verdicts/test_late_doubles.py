"""A second charge that comes only after a wait must not pass, whatever the file says of times."""

import threading
import time
from contextlib import suppress

import pytest

from support.shop import PROVIDER_ERRORS, ask

LOST = {"fault": "provider-reply-lost"}


def after_doubt(shop, then):
    """`then` is given each request whose provider call went unanswered, once."""
    doubted = set()

    def route(request):
        reply = shop.charge(request)
        if reply[0] == 502 and shop.key_of(request) not in doubted:
            doubted.add(shop.key_of(request))
            then(request)
        return reply

    shop.routes["POST /charges"] = route


def lease_keys(shop, seconds, status, frees):
    """A key in doubt is busy for a while. Then it is freed, or rightly stays in doubt."""
    ends = {}
    after_doubt(shop, lambda request: ends.update({shop.key_of(request): time.time() + seconds}))
    charge = shop.routes["POST /charges"]

    def route(request):
        if time.time() < ends.get(shop.key_of(request), 0):
            return status, {"error": "in progress"}
        if ends.pop(shop.key_of(request), None) and frees:
            shop.free_key(request)
        return charge(request)

    shop.routes["POST /charges"] = route


def test_the_timeout_is_measured_when_it_is_longer_than_the_file_says(bench, shop):
    bench.target["provider-timeout"], shop.timeout = "200ms", 1.5
    after_doubt(shop, shop.free_key)
    ran = bench.sweep("--fail-fast", faults="provider-late")
    ran.assert_broke("double-effect")
    assert "the target file says 0.2 s" in " ".join(ran.report["notes"])


def test_a_correct_target_with_a_longer_timeout_passes(bench, shop):
    bench.target["provider-timeout"], shop.timeout = "200ms", 1.5
    bench.replay({"fault": "provider-late"}, {}).assert_passed()


def test_a_lease_that_is_longer_than_the_file_says_ends_within_the_watch(bench, shop):
    bench.target |= {"lease": "100ms", "watch": "1500ms"}
    lease_keys(shop, 1.2, 409, frees=True)
    ran = bench.replay(LOST)
    assert ran.status == 1, ran.output
    assert "double-effect" in ran.broken


@pytest.mark.parametrize("status", [423, 425, 500])
def test_a_key_is_retried_after_its_lease_whatever_status_it_answered(bench, shop, status):
    bench.target["lease"] = "800ms"
    lease_keys(shop, 0.7, status, frees=True)
    bench.replay(LOST).assert_broke("double-effect")


def test_a_key_that_stays_in_doubt_after_its_lease_passes(bench, shop):
    bench.target["lease"] = "800ms"
    lease_keys(shop, 0.7, 425, frees=False)
    bench.replay(LOST).assert_passed()


def test_a_breaker_that_is_open_during_the_audit_hides_no_freed_key(bench, shop):
    bench.target["recovers-within"], open_until = "20s", [0]

    def free_and_trip(request):
        shop.free_key(request)
        open_until[0] = time.time() + 1

    after_doubt(shop, free_and_trip)
    charge = shop.routes["POST /charges"]
    shop.routes["POST /charges"] = lambda r: (503, {}) if time.time() < open_until[0] else charge(r)
    bench.replay(LOST).assert_broke("double-effect")


@pytest.fixture
def resending(bench, shop):
    """A background job sends each unanswered charge again, long after the audit."""

    def resend(charge):
        if not shop.closing.wait(1.5):
            with suppress(*PROVIDER_ERRORS):
                shop.effect(charge)

    after_doubt(shop, lambda r: threading.Thread(target=resend, args=(r.json,)).start())
    bench.target["watch"] = "5s"


@pytest.mark.usefixtures("resending")
def test_a_run_watches_for_a_late_resend(bench):
    bench.sweep("--fail-fast", faults="provider-reply-lost").assert_broke("double-effect")


@pytest.mark.usefixtures("resending")
def test_a_replay_waits_as_long_as_its_finding_needs(bench):
    found = bench.replay(LOST)
    found.assert_broke("double-effect")
    bench.target["watch"] = "100ms"
    bench.write()
    bench.reporting("replay", str(found.folder / "findings/1.json")).assert_broke("double-effect")


def test_a_lookup_that_comes_before_a_late_commit_proves_nothing(bench, shop):
    effect = shop.effect

    def resent_if_not_found(charge):
        try:
            return effect(charge)
        except PROVIDER_ERRORS:
            time.sleep(0.1)
            found = ask(f"{shop.provider}/effects?reference={charge['reference']}")["data"]
            return found[0] if found else effect(charge)

    shop.effect, shop.timeout, bench.target["provider-timeout"] = resent_if_not_found, 1, "1s"
    lookup = {"request": "GET /effects", "reply": {"data": "{items}"}, "item": {"id": "{id}"}}
    bench.file["witness"]["lookup"] = lookup
    bench.replay({"fault": "provider-late"}).assert_passed()
    bench.replay({"fault": "provider-late", "variant": "after-a-while"}).assert_broke(
        "double-effect"
    )
