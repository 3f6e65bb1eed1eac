"""Each rule catches a defect and passes a correct server, over real sockets and processes.

`nox -s matrix` runs every defect, on many seeds.
"""

import os
from decimal import Decimal

import pytest

from chargeproof import Intent, Plan, Step, replay
from chargeproof.contracts import CONTRACTS
from chargeproof.environment.options import Options
from chargeproof_fixtures import catalog
from support.toxiproxy import require_toxiproxy
from tasks import postgres
from tasks.matrix import Cell, try_cell

VARIANTS = [(name, each) for name in CONTRACTS for each in catalog.variants(name).values()]
FIRST_OF_EACH_RULE = {
    each.breaks: (contract, each.name) for contract, each in reversed(VARIANTS) if each.breaks
}
# The first defect of each of these rules takes long to reach.
FIRST_OF_EACH_RULE |= {
    "books-mismatch": ("payment", "books-whole-capture"),
    "unchecked-request": ("payment", "open-steps-take-no-room"),
    "orphaned-hold": ("payment", "remainder-forgotten"),
}
# A warning does not end a run early, so these runs are kept to the faults that bring one out.
ONLY_FAULTS = {
    "open-steps-take-no-room": ("overlap",),
    "stuck-after-unknown": ("provider-reply-lost",),
}
# A whole run of each style would take a quarter of an hour, so most get a share of the workflows.
WHOLE = {("idempotent", "answers-409"), ("platform", "correct"), ("prepay", "deferred")}
SHARES = {"idempotent": 3, "payment": 16}
NEEDS_A_SHARED_FAULT = [
    ("idempotent", "memory-only-keys"),
    ("idempotent", "frees-key-on-sigterm"),
    ("idempotent", "short-replay-window"),
    ("budget", "per-replica-balance"),
    ("budget", "webhook-charges-again"),
]
DEFECTS = [*FIRST_OF_EACH_RULE.values(), *NEEDS_A_SHARED_FAULT]


def problem(contract, variant, dialect=False, **options):
    broken = bool(catalog.variants(contract)[variant].breaks)
    chosen = Options(**{"seed": 7, "plans": 20, "fail_fast": broken} | options)
    return try_cell(Cell(contract, variant, chosen, dialect)).problem


@pytest.fixture
def postgres_server(monkeypatch):
    if postgres.programs() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    with postgres.running() as address:
        monkeypatch.setenv("POSTGRES", address)
        yield


def test_every_rule_has_a_defect_that_breaks_it():
    rules = {rule.id for contract in CONTRACTS.values() for rule in contract.rules}
    assert FIRST_OF_EACH_RULE.keys() == rules


# A whole run of a client costs hundreds of processes, so tests/client replays single plans.
SERVERS = [(contract, each) for contract, each in VARIANTS if contract != "client"]


@pytest.mark.parametrize(
    ("contract", "style"),
    [(c, v.name) for c, v in SERVERS if not (v.breaks or v.needs or v.presets)],
)
def test_a_correct_server_passes(contract, style):
    shard = None if (contract, style) in WHOLE else (1, SHARES.get(contract, 6))
    assert problem(contract, style, shard=shard) is None


@pytest.mark.parametrize(("contract", "defect"), sorted({d for d in DEFECTS if d[0] != "client"}))
def test_a_defect_is_found_under_its_rule_and_shrunk(contract, defect):
    assert problem(contract, defect, faults=ONLY_FAULTS.get(defect)) is None


@pytest.mark.parametrize("defect", ["timeout-frees-hold", "holds-not-counted"])
def test_another_wire_format_gives_the_same_verdicts(defect):
    assert problem("budget", defect, dialect=True) is None


@pytest.mark.parametrize("variant", [v.name for _, v in VARIANTS if v.needs == "postgres"])
def test_faults_on_a_real_database_link_tell_right_from_wrong(variant, postgres_server):
    faults = ("link-down", "link-reply-lost", "link-slow", "provider-reply-lost")
    shard = None if catalog.variants("budget")[variant].breaks else (1, 6)
    assert problem("budget", variant, faults=faults, phases=("sweep",), shard=shard) is None


@pytest.mark.parametrize("variant", ["answers-409", "frees-key-on-unknown"])
def test_real_toxiproxy_gives_the_same_verdicts(variant):
    require_toxiproxy()
    assert problem("idempotent", variant, toxiproxy=True, phases=("sweep",)) is None


def test_a_bill_finalised_during_a_park_was_not_told_to_the_gateway(tmp_path):
    parked = (Step(park="after-commit"), Step(do="bill"), Step(do="release"), Step(intent="b"))
    plan = Plan(steps=parked, intents={"a": Intent(billing="provisional")})
    file = catalog.write_target("wallet", "none", tmp_path)
    report = replay(plan, file, report_dir=tmp_path / "report").report
    assert (report.verdict, report.findings) == ("pass", ())


def test_success_that_outruns_its_provider_call_is_a_finding_and_no_set_up_fault():
    require_toxiproxy()  # its hop delays the provider call past the reply
    assert problem("wallet", "admitted-means-completed", toxiproxy=True) is None


def test_a_part_capture_is_not_put_down_to_another_tenant_with_the_same_request(tmp_path):
    plan = Plan(steps=(Step(), Step(by="stranger"), Step(do="capture", amount=Decimal(4))))
    file = catalog.write_target("payment", "synchronous", tmp_path)
    report = replay(plan, file, report_dir=tmp_path / "report").report
    assert (report.verdict, report.findings) == ("pass", ())
