"""The opening check of the requests that read a job back, whose mistakes look like lost results."""

from collections.abc import Awaitable, Callable

from ..environment.session import Session
from ..errors import SetupError
from ..history.story import SUCCESS, Story
from ..judge.story import judge
from ..model.operations import READING_BACK
from ..model.plan import Plan, Step
from ..runner.calls import Calls
from . import discovery, preflight


async def run(
    session: Session, first: Story, checked: Callable[[Plan], Awaitable[Calls]]
) -> list[Calls]:
    """The audit asks again for as long as a view may lag, so one that never works is misnamed."""
    untried = [
        kind for kind in READING_BACK if session.terms.binds(kind) and not first.of_kind(kind)
    ]
    plan = Plan(steps=(Step(), *(Step(do=kind) for kind in untried)), name="reading a job back")
    if not untried or session.profile.lacks(plan):
        return []
    calls = await checked(plan)
    story = calls.story
    if session.terms.has("found-evidence"):
        discovery.find_evidence(session, story)
    breaches = judge(story, session.rules).breaches
    for views in filter(None, map(story.of_kind, untried)):
        if any(call.outcome in SUCCESS or call.is_2xx for call in views):
            continue
        problem = session.secrets.scrub_everything(preflight.refusal(session, story, views[0]))
        if any(breach.call in views for _, breach in breaches):
            raise SetupError(problem)
        session.note(problem)
    return [calls]
