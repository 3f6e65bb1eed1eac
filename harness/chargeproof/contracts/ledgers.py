"""What the contracts of budgets and holds share. Their plans are written for a budget of 20."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Final

from msgspec.structs import replace

from ..model.plan import MAX_STEPS, NOMINAL_BUDGET, Account, Intent, Plan, Step
from ..model.profile import Profile
from ..rules import access, credits, deferred, effects, failures, ledger, retries
from . import meters
from .contract import GENERAL_RULES, RESENDS, AuditStep, plan
from .meters import ACT as ACT
from .meters import BALANCE as BALANCE
from .meters import DEAR, RACE_TRIES
from .meters import RIVAL as RIVAL

ABOUT_A_JOB: Final = tuple(
    Step(do=kind) for kind in ("recover", "get", "lookup", "receipt", "cancel", "resume")
)

RULES: Final = (
    access.cross_caller,
    access.unauthorized,
    ledger.invalid_accepted,
    effects.double_effect,
    effects.changed_content,
    effects.invented_success,
    failures.invented_failure,
    ledger.ceiling_exceeded,
    credits.double_credit,
    ledger.unreserved_dispatch,
    ledger.early_release,
    ledger.overspend,
    ledger.unbilled_effect,
    ledger.double_charge,
    ledger.wrong_amount,
    ledger.leaked_hold,
    ledger.false_refusal,
    retries.lost_result,
    deferred.lost_work,
    retries.unstable_replay,
    *GENERAL_RULES,
)
AUDIT: Final = (
    AuditStep.READ_BOOKS,
    AuditStep.OVERDRAW,
    AuditStep.RETRY,
    AuditStep.RECOVER,
    AuditStep.DELIVER,
    AuditStep.READ_BOOKS,
    AuditStep.SPEND_THE_REST,
)
FOLLOW_UPS: Final = (*RESENDS, BALANCE, *ABOUT_A_JOB)
INTENTS: Final = (
    Intent(billing="provisional"),
    Intent(billing="continued"),
    Intent(stream=True),
    *meters.INTENTS,
)


def boundaries(profile: Profile) -> Iterator[Plan]:
    priced = [*_room(), *_retries_of_failures(profile), *meters.boundaries(profile)]
    yield from priced
    if profile.terms.has("free-route"):  # which would serve all of those, and cost nothing
        yield from map(meters.paid_for, priced)
    yield plan(Step(by="anonymous"))
    yield plan(Step(by="intruder"))
    yield plan(Step(do="fund", amount=Decimal(30), by="unprivileged"))
    for step in (ACT, BALANCE, *ABOUT_A_JOB):
        yield plan(ACT, replace(step, by="intruder"))


def _room() -> Iterator[Plan]:
    cent = Decimal("0.01")
    exact, over = Intent(amount=NOMINAL_BUDGET), Intent(amount=NOMINAL_BUDGET + cent)
    yield plan(ACT, a=exact)
    yield plan(ACT, a=over)
    yield plan(ACT, RIVAL, a=replace(exact, billing="greedy"), b=Intent(amount=cent))
    yield plan(ACT, a=Intent(billing="greedy"))
    yield plan(ACT, a=Intent(cost=Decimal(0)))
    for funds in ("11", "0.2"):
        yield Plan(steps=(ACT,), accounts={"A": Account(funds=Decimal(funds))})
    yield meters.in_turn(7, DEAR)
    across = (Step(intent=name, replica=index % 2) for index, name in enumerate("abcde"))
    yield plan(*across, **dict.fromkeys("abcde", DEAR))
    for park in ("before-commit", "after-commit"):
        yield plan(Step(park=park, fault="overlap", variant="long"), BALANCE)
    for _ in range(RACE_TRIES):
        yield plan(Step(fault="burst", variant="rivals", copies=8), a=DEAR)
        yield plan(Step(fault="burst", variant="rivals", copies=3))


def _retries_of_failures(profile: Profile) -> Iterator[Plan]:
    """A key whose first try cost nothing may run again, but not with room that has gone since."""
    if not profile.terms.has("keyed"):
        return
    spending = meters.in_turn(meters.calls_to_spend(profile.terms), DEAR)
    for failed in (Step(fault="provider-decline"), Step(fault="provider-error", variant="429")):
        failures = (replace(failed, intent=step.intent) for step in spending.steps)
        if 2 * len(spending.steps) <= MAX_STEPS:
            yield replace(spending, steps=(*failures, *spending.steps))
        rival = replace(RIVAL, park="before-commit")
        yield plan(failed, rival, ACT, a=meters.costing(12), b=meters.costing(12))
