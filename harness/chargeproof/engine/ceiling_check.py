"""Finding the largest ceiling that a gateway takes, as when a model caps its `max_tokens`."""

from collections.abc import Awaitable, Callable, Sequence
from decimal import Decimal
from typing import Final

from ..contracts import meters
from ..environment.session import Session
from ..history.events import Learnt
from ..history.story import SUCCESS, Call
from ..model.operations import Role
from ..model.plan import MOST_BUDGETS, NOMINAL_BUDGET, Account, Intent, Plan, Step
from ..runner.calls import Calls
from .budget_checks import is_about_money

HALVINGS: Final = 12

Check = Callable[[Plan], Awaitable[Calls]]


async def run(session: Session, checked: Check) -> None:
    """Without this, a job that fits the budget and not the model would be a false refusal."""
    terms = session.terms
    if terms.max_ceiling or not (terms.tariff and terms.has("ledger", "witness")):
        return
    # Where the account can have room to spare, a refusal cannot be for want of money.
    budgets = MOST_BUDGETS if terms.bound(Role.OPEN) and not session.pool.size else 0
    amount, was_refused = NOMINAL_BUDGET * (budgets or Decimal("0.9")), False
    for _ in range(HALVINGS):
        # The audit ends by asking for all that is left, which may be the first to be too much.
        # Its earlier request for more than that is refused for want of money, in any words.
        calls = await _ask(session, checked, amount, budgets * 2)
        was_refused |= any(map(_is_too_large, (*calls[:1], *calls[-1:])))
        if not calls or not _is_too_large(calls[0]):
            break
        amount /= 2
    session.callers.forget_shown_accounts()
    if was_refused and calls[0].outcome in SUCCESS and (taken := calls[0].sent.amount):
        session.learn(Learnt(max_ceiling=taken))
        if taken < terms.budget:
            session.note(
                f"The target takes no ceiling much above {taken.normalize():f}, so no one job could"
                f" reach the edge of a budget of {terms.budget}. Give the test accounts less."
            )


async def _ask(session: Session, checked: Check, amount: Decimal, budgets: int) -> Sequence[Call]:
    plan = Plan(
        steps=(Step(),),
        intents={"a": Intent(amount=amount, cost=Decimal("0.1"))},
        accounts={"A": Account(funds=NOMINAL_BUDGET * budgets)} if budgets else {},
        name="a large ceiling",
    )
    plan = meters.paid_for(plan) if session.terms.has("free-route") else plan
    if session.profile.lacks(plan):
        return ()
    return (await checked(plan)).story.in_role(Role.WORK)


def _is_too_large(call: Call) -> bool:
    return call.is_called_invalid and not is_about_money(call)
