"""Finding out whether a second `fund` reaches the account that the first one opened."""

from collections.abc import Awaitable, Callable
from typing import Final

from ..contracts.capabilities import account_names, of_kind
from ..environment.session import Session
from ..history.events import Learnt
from ..history.story import Story
from ..model.plan import NOMINAL_BUDGET, Plan, Step
from ..runner.calls import Calls
from .supposing import broken_under

FUNDED_AGAIN: Final = Plan(
    steps=(Step(do="fund", amount=2 * NOMINAL_BUDGET),), name="a second funding"
)
ONLY_OPENS: Final = Learnt(
    gained=frozenset({"fund-only-opens"}), lost=frozenset({"funds-again", "top-up", "keyed-top-up"})
)


async def run(session: Session, checked: Callable[[Plan], Awaitable[Calls]]) -> list[Calls]:
    """A request that makes a team or a key may take {order} for no more than a label.

    A preset's request is known to name its account, so there a second account is a defect.
    """
    fund, named_by = next(iter(of_kind(session.file, "fund")), ""), account_names(session.file)
    is_issued = named_by <= {*session.binding.loaded.own_reads("operations", fund)}
    if not (named_by and is_issued) or session.profile.lacks(FUNDED_AGAIN):
        return []
    calls = await checked(FUNDED_AGAIN)
    is_renamed = all(len({*map(str, calls.values_read.get((fund, n), ()))}) > 1 for n in named_by)
    if is_renamed and not _has_grown(session, calls.story):
        session.learn(ONLY_OPENS)
        session.note(
            f"[operations.{fund}] opens a new account each time, even for the same {{order}}. So"
            " no account was funded twice. If that request is an approval, a repeat doubles it."
        )
    return [calls]


def _has_grown(session: Session, story: Story) -> bool:
    """A new key may open the same account, which then holds more than one funding explains."""
    return bool(broken_under(session, story, ONLY_OPENS) - broken_under(session, story, Learnt()))
