"""Finding out whether what a keyed act names, such as an order, may be paid only once."""

from collections.abc import Awaitable, Callable
from typing import Final

from ..environment.session import Session
from ..history.events import Learnt
from ..model.plan import Plan, Step
from ..runner.calls import Calls

ANOTHER_KEY: Final = Plan(steps=(Step(), Step(change="key")), name="an order under another key")


async def run(session: Session, checked: Callable[[Plan], Awaitable[Calls]]) -> list[Calls]:
    """A target that keeps a second key out when all is calm must do so under faults too."""
    if not session.terms.has("keyed-order") or session.profile.lacks(ANOTHER_KEY):
        return []
    calls = await checked(ANOTHER_KEY)
    first, *others = (subject for subject in calls.story.subjects if subject.acts)
    routes = [visit.arrived.route for visit in first.visits if visit.made]
    if others and routes and len(routes) == len(set(routes)):
        session.learn(Learnt(gained=frozenset({"paid-once"})))
    else:
        session.learn(Learnt(lost=frozenset({"change.key"})))
        session.note(
            "What the act's set-up makes was paid again under a new key, so it was taken for"
            " something that may be. If it is an order, write {nonce} in place of {key}."
        )
    return [calls]
