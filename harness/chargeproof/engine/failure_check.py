"""Finding out whether the charge in a failed job's reply is only the price that it had."""

from collections.abc import Awaitable, Callable
from typing import Final

from ..environment.session import Session
from ..history.events import Learnt
from ..model.operations import MAIN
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
    terms, reads = session.terms, session.file.operations[MAIN].read
    is_open = terms.charges == "reported" and "charge" in reads and not terms.has("refunds")
    if not (is_open and terms.has("ledger", "failed")) or session.profile.lacks(DECLINED):
        return []
    story = (calls := await checked(DECLINED)).story
    is_stated = any(call.outcome == "failed" and call.reading.charge for call in story.calls)
    if is_stated and ledger_statements(story) and not broken_under(session, story, IS_FREE):
        session.learn(IS_FREE)
    return [calls]
