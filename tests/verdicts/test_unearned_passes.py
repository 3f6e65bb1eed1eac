"""What a run did not compare, count or fire must not be shown as having held."""

from decimal import Decimal
from xml.etree import ElementTree

import pytest

from support.shop import PROVIDER_ERRORS, ask

LOST = {"fault": "provider-reply-lost"}


def test_a_failover_to_a_stubbed_route_is_no_pass_until_the_file_says_what_it_is(bench, shop):
    effect = shop.effect

    def failing_over(charge):
        try:
            return effect(charge)
        except PROVIDER_ERRORS:
            return shop.ask_provider("/backup", charge)["id"]

    shop.effect = failing_over
    backup = bench.file["witness"]["backup"] = {"kind": "stub", "request": "POST /backup"}
    backup["reply"] = {}
    ran = bench.replay(LOST)
    assert ran.status == 3, ran.output
    assert "[witness.backup]" in ran.reasons
    backup["harmless"] = True
    bench.replay(LOST).assert_passed()
    del backup["harmless"]
    backup |= {"kind": "effect", "reply": {"id": "{id}"}}
    bench.replay(LOST).assert_broke("double-effect")


@pytest.mark.parametrize("asked", ["usd", "{currency}"])
def test_another_currency_is_found_though_the_file_does_not_read_it(bench, shop, asked):
    bench.act["json"]["currency"] = asked
    bench.replay().assert_passed()
    effect = shop.effect
    shop.effect = lambda charge: effect(charge | {"currency": "eur"})
    bench.replay().assert_broke("wrong-amount")


@pytest.mark.parametrize(("status", "broken"), [(402, ["invented-failure"]), (502, [])])
def test_a_deduplicated_retry_does_not_excuse_an_earlier_failed(bench, shop, status, broken):
    def passes_its_key(request):
        try:
            key = {"Idempotency-Key": shop.key_of(request)}
            return 201, request.json | shop.ask_provider("/effects", request.json, key)
        except PROVIDER_ERRORS:
            return status, {}

    shop.routes["POST /charges"] = passes_its_key
    bench.act["outcomes"] = [{"is": "failed", "status": 402}]
    bench.file["witness"]["effect"]["deduplicates"] = True
    ran = bench.replay(LOST, {})
    assert (ran.status, ran.broken) == (len(broken), broken), ran.output


@pytest.mark.parametrize(
    ("fault", "fix"),
    [("link-down", "[links.NAME]"), ("callback", "[witness.callback]"), ("crash", "`start`")],
)
def test_a_requested_fault_that_cannot_fire_is_refused(bench, shop, fault, fix):
    ran = bench.sweep(faults=f"reply-lost,{fault}")
    assert (ran.status, shop.seen) == (2, []), ran.output
    assert fix in ran.output


def test_a_requested_fault_that_never_fires_is_inconclusive(bench, shop):
    bench.file["witness"]["lookup"] = {"request": "GET /effects/{id}", "reply": {"id": "{id}"}}
    ran = bench.sweep(faults="provider-reply-lost,provider-lookup")
    assert ran.status == 3, ran.output
    assert "provider-lookup never fired" in ran.reasons


def test_a_webhook_counts_only_once_the_target_has_accepted_one(bench, shop):
    bench.file["witness"]["callback"] = {"request": "POST /webhooks", "json": {"id": "{id}"}}
    shop.routes["POST /webhooks"] = lambda _: (401, {})
    ran = bench.replay({"fault": "callback"})
    assert (ran.status, ran.report["faults"]["callback"]) == (3, 0), ran.output
    assert "accepted no webhook" in ran.reasons
    shop.routes["POST /webhooks"] = lambda _: (200, {})
    ran = bench.replay({"fault": "callback"})
    assert (ran.status, ran.report["faults"]["callback"]) == (0, 1), ran.output


def test_a_broken_rule_is_not_shown_as_passed_when_another_finding_stands_for_it(bench, shop):
    shop.forget_keys()
    ran = bench.sweep()
    ran.assert_broke("double-effect")
    cases = {case.get("name"): case for case in ElementTree.parse(ran.folder / "junit.xml").iter()}
    for rule in ("unstable-replay", "changed-content"):
        assert ran.statuses[rule] == "explained"
        assert "double-effect" in cases[rule].find("skipped").get("message")
        for shown in (ran.output, (ran.folder / "summary.md").read_text()):
            assert not any(rule in line and "✓" in line for line in shown.splitlines())
    assert ran.statuses["invented-success"] == "passed"
    assert cases["invented-success"].find("skipped") is None


def test_a_run_that_skips_a_fault_never_fires_it_and_says_so(bench, shop):
    ran = bench.sweep("--skip-faults", "burst", faults="burst,overlap")
    ran.assert_passed()
    assert {event["fault"] for event in ran.events("fired")} == {"overlap"}
    assert "without the faults burst" in ran.report["partial"]


def test_a_reply_that_a_plan_asks_for_is_not_used_up_by_a_quote_on_the_way(bench, shop):
    effect = shop.effect
    shop.effect = lambda charge: ask(f"{shop.provider}/quotes", charge) and effect(charge)
    bench.file["witness"]["quote"] = {"request": "POST /quotes", "reply": {"token": "{id}"}}
    other = {"reply": {"id": "{id}", "said": "otherwise"}, "commits": True}
    bench.file["witness"]["effect"]["replies"] = {"other": other}
    assert "otherwise" in str(bench.replay({"reply": "other"}).events("answered"))


def test_a_time_limit_that_cuts_a_watch_short_is_no_pass(bench, shop):
    bench.target["watch"] = "60s"
    bench.write()
    faults = "--faults", "provider-reply-lost"
    ran = bench.reporting("run", *faults, "--plans", "0", "--max-time", "4")
    assert (ran.status, ran.broken) == (3, []), ran.output
    assert "--max-time ran out" in ran.reasons


def test_an_amount_with_a_fee_is_read_in_the_providers_own_unit(bench, shop):
    def charge_in_cents(request):
        total = Decimal(request.json["amount"]) + Decimal("0.50")
        made = shop.effect(request.json | {"amount": int(total * 100)})
        return 201, {"id": made, "amount": str(total)}

    replies = {}
    shop.routes["POST /charges"] = lambda r: (
        replies.get(r.body) or replies.setdefault(r.body, charge_in_cents(r))
    )
    del bench.file["witness"]["effect"]["read"]
    bench.file |= {"terms": {"fee": True}, "money": {"format": "decimal-string"}}
    bench.replay().assert_passed()


def test_a_fee_is_no_pass_until_declared_and_must_then_be_deducted_once(bench, shop):
    effect, deductions = shop.effect, [25, 25]

    def less_the_fee(charge):
        try:
            return effect(charge | {"amount": charge["amount"] - deductions[0]})
        except PROVIDER_ERRORS:
            return effect(charge | {"amount": charge["amount"] - deductions[1]})

    shop.effect, refused = less_the_fee, {"fault": "provider-error", "variant": "429"}
    del bench.file["witness"]["effect"]["read"]
    ran = bench.replay(refused)
    assert (ran.status, "`fee = true`" in ran.reasons) == (3, True), ran.output
    bench.file["terms"] = {"fee": True}
    bench.replay(refused).assert_passed()
    deductions[1] = 50
    bench.replay(refused).assert_broke("wrong-amount")


@pytest.mark.usefixtures("unshrunk")
@pytest.mark.parametrize("status", [422, 500])
def test_a_control_on_the_plans_own_account_does_not_void_its_breach(bench, gateway, status):
    def forgets(request):
        is_repeat = request.headers["idempotency-key"] in gateway.jobs
        is_lost = is_repeat and request.json["ceiling"] == 777
        return (status, {}) if is_lost else gateway.run(request)

    gateway.routes["POST /jobs"] = forgets
    bench.file["accounts"] = {"shared-balance": True}
    bench.replay(intents={"a": {"amount": "7.77"}}).assert_broke("lost-result")
