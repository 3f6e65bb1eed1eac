"""Finding out whether the charge in a failed job's reply is only the price that it had."""

from collections.abc import Awaitable, Callable
from typing import Final

from ..environment.session import Session
from ..history.events import Learnt
from ..model.plan import Plan, Step
from ..rules.books import ledger_statements
from ..runner.calls import Calls
from .supposing import broken_under

DECLINED: Final = Plan(
    steps=(Step(fault="provider-decline"), Step(do="balance")), name="a job that is declined"
)
IS_FREE: Final = Learnt(gained=frozenset({"refunds"}))


async def run(session: Session, checked: Callable[[Plan], Awaitable[Calls]]) -> list[Calls]:
    """A target that gives one such charge back must give them all back."""
    terms = session.terms
    is_open = terms.charges == "reported" and not terms.capabilities & {"refunds", "bills-failed"}
    is_stated = terms.has("ledger", "failed") and terms.allows("act", "charge")
    if not (is_open and is_stated) or session.profile.lacks(DECLINED):
        return []
    story = (calls := await checked(DECLINED)).story
    has_a_charge = any(call.outcome == "failed" and call.reading.charge for call in story.calls)
    if has_a_charge and ledger_statements(story) and not broken_under(session, story, IS_FREE):
        session.learn(IS_FREE)
    return [calls]
