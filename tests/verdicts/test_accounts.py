"""However a service tells its accounts apart, no plan is blamed for what another has spent."""

import json
import time
from dataclasses import replace
from uuid import uuid4

import pytest

from chargeproof.engine import phases
from chargeproof.environment import pool
from chargeproof.history.store import History
from chargeproof.model.plan import Plan, Step
from chargeproof.planning.workflows import Workflow
from support.gateway import ADMIN


def token_of(request):
    return request.headers.get("authorization", "none").split()[-1]


@pytest.fixture
def by_token(bench, gateway):
    """The caller's token is its account, and no request names one."""

    def own(route):
        def serve(request):
            token = token_of(request)
            request.headers["idempotency-key"] = token + request.headers.get("idempotency-key", "")
            body = json.dumps(json.loads(request.body or "{}") | {"account": token})
            return route(replace(request, query={"account": token}, body=body))

        return serve

    gateway.routes |= {"POST /jobs": own(gateway.run), "GET /books": own(gateway.books)}
    del bench.act["json"]["account"], bench.file["operations"]["balance"]["query"]

    def call_as(*tokens):
        bench.file["callers"][:1] = [{"headers": {"Authorization": f"Bearer {t}"}} for t in tokens]

    return call_as


def test_a_second_tenant_with_a_fixed_token_has_funds_that_are_not_known(bench, gateway, by_token):
    by_token("{account}", "old")
    gateway.approved["old"] = 10**9
    bench.replay({}, {"by": "stranger"}).assert_passed()


def test_a_second_tenant_may_keep_one_account_while_the_first_gets_a_new_one(
    bench, gateway, by_token
):
    by_token("{api_key}", "old")
    gateway.approved["old"] = 10**9
    gateway.routes["POST /approvals"] = lambda r: (
        gateway.approve(r)[0],
        {"key": r.json["account"]},
    )
    bench.file["operations"]["fund"]["read"] = {"api_key": "$response.body#/key"}
    bench.replay({}, {"by": "stranger"}).assert_passed()


def test_two_tenants_may_both_call_with_their_account(bench, by_token):
    by_token("{account}", "{account}")
    bench.replay({}, {"by": "stranger"}).assert_passed()


def test_a_budget_that_all_plans_would_share_is_refused(bench, gateway, by_token):
    by_token("only")
    del bench.file["operations"]["fund"]
    ran = bench.check()
    assert (ran.status, "all plans would spend one budget" in ran.output) == (2, True), ran.output
    gateway.approved["only"], bench.file["accounts"] = 2000, {"pool": ["only"]}
    bench.replay({}).assert_passed()


def test_a_tenant_who_can_name_only_what_fund_takes_leaves_no_rule_owed(bench, gateway, by_token):
    by_token("{account}", "{account}")
    run = gateway.routes["POST /jobs"]
    gateway.routes["POST /jobs"] = lambda r: run(
        replace(r, headers=r.headers | {"idempotency-key": uuid4().hex})
    )
    bench.file["callers"][0]["headers"]["X-Tenant"] = "one"
    del bench.act["headers"]
    ran = bench.sweep()
    assert ran.statuses["cross-caller"] == "not-applicable", ran.output


def test_plans_with_funds_that_the_target_refuses_are_left_out(bench, gateway):
    approve = gateway.approve
    gateway.routes["POST /approvals"] = lambda r: approve(r) if r.json["total"] > 499 else (400, {})
    ran = bench.sweep()
    ran.assert_passed()
    assert sum("refused their funds" in note for note in ran.report["notes"]) == 1


def test_a_set_up_may_refuse_a_name_that_another_tenant_has_used(bench, gateway):
    used = set()

    def post(request):
        is_new = request.json["id"] not in used
        used.add(request.json["id"])
        return (201 if is_new else 409), {}

    run = gateway.run
    gateway.routes["POST /messages"] = post
    gateway.routes["POST /jobs"] = lambda r: run(
        replace(r, headers=r.headers | {"idempotency-key": token_of(r) + r.json["message"]})
    )
    message = {"request": "POST /messages", "per": "intent", "json": {"id": "{intent}"}}
    bench.file["setup"], bench.act["json"]["message"] = {"message": message}, "{intent}"
    bench.file["callers"].append({"headers": {"Authorization": "Bearer second-tenant"}})
    ran = bench.replay({}, {"by": "stranger"})
    ran.assert_passed()
    assert ran.statuses["cross-caller"] == "passed"


def test_a_platform_with_one_buyer_runs_its_plans_in_turn(bench, shop):
    effect, spent = shop.effect, []

    def charged(charge):
        made = effect(charge)
        spent.append(charge["amount"])
        return made

    shop.effect, shop.routes["GET /wallet"] = charged, lambda _: (200, {"spent": sum(spent)})
    bench.file |= {"contract": "platform", "terms": {"price": 1200}}
    bench.act["json"]["amount"] = 1200
    wallet = {"request": "GET /wallet", "read": {"spent": "$response.body#/spent"}}
    bench.file["operations"]["balance"] = wallet
    ran = bench.sweep()
    assert (ran.broken, ran.statuses["double-charge"]) == ([], "passed"), ran.output


@pytest.mark.parametrize(("price", "broken"), [(1200, []), (2400, ["double-charge"])])
def test_books_that_lag_behind_an_earlier_plan_are_not_held_against_the_next(
    bench, shop, unshrunk, monkeypatch, price, broken
):
    def charged(charge):
        made = effect(charge)
        moves.append((time.monotonic(), price if is_sweeping else 1200))
        return made

    def sweep_of_two(*_):
        """A charge that is given back shows for a while, after the opening check has ended."""
        is_sweeping.append(True)
        moves.extend([(time.monotonic() - 0.3, 1200), (time.monotonic() - 0.2, -1200)])
        return [Workflow(Plan(steps=(Step(),)))] * 2

    def wallet(_):
        return 200, {"spent": sum(n for at, n in moves if at < time.monotonic() - 0.3)}

    effect, moves, is_sweeping = shop.effect, [], []
    shop.effect, shop.routes["GET /wallet"] = charged, wallet
    monkeypatch.setattr(phases, "workflows", sweep_of_two)
    monkeypatch.setattr(phases.scenarios, "shipped", lambda _: [])
    bench.file |= {"contract": "platform", "terms": {"price": 1200}}
    bench.act["json"]["amount"], bench.target["settle-within"] = 1200, "600ms"
    reads = {"request": "GET /wallet", "read": {"spent": "$response.body#/spent"}}
    bench.file["operations"]["balance"] = reads
    assert bench.sweep().broken == broken


def test_a_pool_of_one_is_not_waited_for_by_a_second_tenant(bench, shop, monkeypatch):
    monkeypatch.setattr(pool, "LONGEST_WAIT", 0.1)
    bench.file |= {"contract": "platform", "terms": {"price": 1200}, "accounts": {"pool": ["one"]}}
    bench.file["callers"] = [{"headers": {"Authorization": name}} for name in ("{account}", "two")]
    bench.act["json"]["amount"] = 1200
    bench.replay({}, {"by": "stranger"}).assert_passed()


def test_plans_run_together_if_only_the_quote_carries_their_marker(bench, shop):
    def quote(request):
        return 200, shop.ask_provider("/offers", request.json)

    shop.routes |= {"POST /quotes": quote, "GET /wallet": lambda _: (200, {"spent": 0})}
    bench.file |= {"contract": "platform", "terms": {"price": 1200}}
    bench.file["operations"] |= {
        "quote": {
            "request": "POST /quotes",
            "json": {"for": "{ref}"},
            "read": {"token": "$response.body#/offer"},
        },
        "balance": {"request": "GET /wallet", "read": {"spent": "$response.body#/spent"}},
    }
    bench.act["json"] = {"amount": 1200, "offer": "{token}"}
    bench.file["witness"]["quote"] = {"request": "POST /offers", "reply": {"offer": "of_{id}"}}
    ran = bench.replay({}, {"intent": "b"})
    assert "marker" in History.read(ran.folder / "history.jsonl").terms.capabilities
    assert len({event["ref"] for event in ran.events("arrived")}) > 2


def test_a_webhook_that_shows_the_whole_object_is_a_bill(bench, gateway):
    def accept(request):
        status, body = gateway.run(request)
        return (202 if status == 201 else status), body

    def webhook(request):
        for job in gateway.jobs.copy().values():
            if job.order["reference"] == request.json["job"]["reference"]:
                hear(job, request.json["job"])
        return 200, {}

    hear, gateway.hear = gateway.hear, lambda job, made: None
    gateway.routes |= {"POST /jobs": accept, "POST /webhooks": webhook}
    witness = bench.file["witness"]
    witness["effect"] |= {"statuses": {"pending": "queued"}, "completes": "later"}
    witness["effect"]["reply"]["reference"] = "{ref}"
    witness["callback"] = {"request": "POST /webhooks", "json": {"job": "{object}"}}
    ran = bench.replay({})
    assert {"early-release", "overspend"}.isdisjoint(ran.broken), ran.output
    assert ran.statuses["unbilled-effect"] == "passed"


@pytest.mark.parametrize("cumulative", [True, False])
def test_a_fund_that_takes_the_order_for_a_label_opens_a_new_account_each_time(
    bench, gateway, cumulative
):
    def open_team(request):
        team = request.json | {"account": uuid4().hex}
        return gateway.approve(replace(request, body=json.dumps(team)))[0], team

    gateway.routes["POST /approvals"] = open_team
    bench.file["terms"] = {"cumulative": cumulative}
    bench.file["operations"]["fund"] |= {
        "json": {"label": "{order}", "total": "{amount}"},
        "read": {"account": "$response.body#/account"},
    }
    ran = bench.sweep("--fail-fast")
    ran.assert_passed()
    assert sum("opens a new account each time" in note for note in ran.report["notes"]) == 1


def test_a_new_key_for_the_same_account_is_no_new_account(bench, gateway, by_token):
    by_token("{api_key}")
    gateway.routes["POST /approvals"] = lambda r: (
        gateway.approve(r)[0],
        {"key": f"{uuid4().hex} {r.json['account']}"},
    )
    bench.file["operations"]["fund"]["read"] = {"api_key": "$response.body#/key"}
    ran = bench.replay({}, {"do": "fund", "amount": "30"})
    ran.assert_passed()
    assert "opens a new account" not in ran.output


def test_a_new_total_that_is_granted_for_the_same_account_must_show_in_its_books(bench, gateway):
    def approve_once(request):
        is_new = request.json["account"] not in gateway.approved
        return gateway.approve(request)[0] if is_new else 200, request.json

    gateway.routes["POST /approvals"] = approve_once
    bench.file["operations"]["fund"] |= {
        "json": {"account": "{order}", "total": "{amount}"},
        "read": {"account": "$response.body#/account"},
    }
    assert [each["rule"] for each in bench.replay({}).report["findings"]] == ["wrong-amount"]


@pytest.mark.parametrize("opening", [0, 2000], ids=["empty", "full"])
def test_a_top_up_keeps_a_small_pool_in_funds(bench, gateway, opening):
    def top_up(request):
        if request.headers.get("authorization") != ADMIN:
            return 403, {}
        with gateway.lock:
            gateway.approved[request.json["account"]] += request.json["total"]
        return 200, {}

    names = ["one", "two"]
    gateway.routes["POST /approvals"] = top_up
    gateway.approved.update(dict.fromkeys(names, opening))
    bench.file |= {"accounts": {"pool": names}, "terms": {"cumulative": False}}
    bench.sweep().assert_passed()
    assert min(gateway.spent[name] for name in names) > 2000


def test_the_accounts_of_a_pool_are_tenants_if_each_is_a_credential(bench, gateway, by_token):
    def run_with_one_space_of_keys(request):
        order = request.json | {"account": token_of(request)}
        return gateway.run(replace(request, body=json.dumps(order)))

    by_token("{account}", "{account}")
    gateway.routes["POST /jobs"] = run_with_one_space_of_keys
    gateway.approved.update(dict.fromkeys(names := [f"team-{n}" for n in range(30)], 2000))
    del bench.file["operations"]["fund"]
    bench.file["accounts"] = {"pool": names}
    assert bench.replay({}, {"by": "stranger"}).broken == ["cross-caller"]


def test_a_top_up_may_name_its_account_by_the_callers_credential(bench, gateway, by_token):
    def top_up(request):
        with gateway.lock:
            gateway.approved[token_of(request)] += request.json["total"]
        return 200, {}

    by_token("{account}")
    gateway.routes["POST /top-ups"] = top_up
    gateway.approved.update(one=2000, two=2000)
    bench.file["operations"]["fund"] = {"request": "POST /top-ups", "json": {"total": "{amount}"}}
    bench.file |= {"accounts": {"pool": ["one", "two"]}, "terms": {"cumulative": False}}
    bench.replay({}, {"intent": "b"}).assert_passed()


def test_a_name_that_callers_choose_for_their_work_is_no_ones_property(bench, gateway, by_token):
    by_token("{account}", "{account}")
    bench.act["json"]["name"] = "{intent}"
    ran = bench.replay({"by": "intruder"})
    assert (ran.status, "names what is owned" in ran.output) == (2, True), ran.output


@pytest.mark.parametrize(("is_keyed", "broken"), [(True, []), (False, ["double-credit"])])
def test_a_platform_counts_a_deposit_once(bench, shop, unshrunk, is_keyed, broken):
    deposits, charge = {}, shop.charge

    def deposit(request):
        name = request.json["name"] if is_keyed else uuid4()
        deposits.setdefault(request.json["buyer"], {}).setdefault(name, request.json["amount"])
        return 200, {}

    def buy(request):
        status, reply = charge(request)
        if status == 201:
            deposits[request.json["buyer"]][reply["id"]] = -100
        return status, reply

    def balance(request):
        return 200, {"left": sum([*deposits[request.query["buyer"]].values()])}

    shop.routes |= {"POST /deposits": deposit, "POST /charges": buy, "GET /balance": balance}
    bench.file |= {"contract": "platform", "terms": {"price": 100, "cumulative": False}}
    bench.act["json"] = {"buyer": "{account}", "amount": 100, "reference": "{ref}"}
    given = {"buyer": "{account}", "name": "{key}", "amount": "{amount}"}
    left = {"available": "$response.body#/left"}
    bench.file["operations"] |= {
        "fund": {"request": "POST /deposits", "json": given},
        "balance": {"request": "GET /balance?buyer={account}", "read": left},
    }
    ran = bench.sweep()
    assert (ran.broken, ran.statuses["double-credit"] == "passed") == (broken, is_keyed), ran.output
