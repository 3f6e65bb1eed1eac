"""For `check` to show: the provider's other answers, and the routes that only they lead to."""

from collections.abc import Iterator

from msgspec.structs import replace

from ..contracts.cancels import CANCEL
from ..contracts.contract import plan
from ..environment.session import Session
from ..history.story import FORWARD, Story
from ..model.operations import KINDS, MAIN
from ..model.plan import FAULT_CHECK, Aim, Intent, Plan, Step
from ..model.profile import Profile
from ..planning.faulting import other_replies
from ..planning.trace import points
from ..planning.workflows import workflows
from ..runner.plan_run import PlanRun
from .lookup_check import REACHES_IN_SECONDS


def runs(session: Session, opening: Story, sent: set[str]) -> list[PlanRun]:
    """They are not judged, but a reply that the file cannot read is its mistake."""

    def note(story: Story) -> None:
        for problem in (each for call in story.calls for each in call.reading.unreadable):
            session.doubt(problem)

    profile = session.profile
    plans = (*_refusals(profile, opening), *_unfinished_jobs(profile), *_unsent(session, sent))
    named = (replace(each, name=FAULT_CHECK) for each in plans if not profile.lacks(each))
    return [PlanRun(each, "check", reaches_in=REACHES_IN_SECONDS, audited=note) for each in named]


def _refusals(profile: Profile, opening: Story) -> Iterator[Plan]:
    """The decline of a later step leads to a refund, and that of the first to a failover."""
    steps = [f for f in points(opening, 0) if f.kind in FORWARD and f.cause.step == 0]
    for found in steps:
        aims = [Aim(fault="provider-decline", at=found.point)]
        aims += other_replies(profile, found.point, found.kind)
        # The check of lookups loses only the first reply.
        aims += [] if found.is_first else [Aim(fault="provider-reply-lost", at=found.point)]
        yield from (plan(Step(faults=(aim,))) for aim in aims)


def _unsent(session: Session, sent: set[str]) -> Iterator[Plan]:
    """The sweep sends an operation twice where it is legal, which shows how to get there."""
    kinds = {each.kind for name, each in session.file.operations.items() if name not in sent}
    kinds &= {name for name, kind in KINDS.items() if kind.dispatches} - {MAIN}
    swept = (each.plan for each in workflows(session.contract, session.profile)) if kinds else ()
    for each in sorted(swept, key=lambda each: (len(each.aims()), len(each.steps))):
        *before, last = each.steps
        if last.do in kinds and before[-1:] == [last]:
            kinds.remove(last.do)
            yield replace(each, steps=tuple(before))


def _unfinished_jobs(profile: Profile) -> Iterator[Plan]:
    """A target that gets its webhook has no cause to look the job up."""
    unannounced = "callback-lost" in profile.terms.faults and profile.terms.has("provider-lookup")
    if profile.terms.has("pending"):
        later = Intent(completes="later" if profile.terms.has("either-pace") else "at-once")
        yield plan(Step(fault="callback-lost" if unannounced else None), a=later)
    yield plan(Step(fault="provider-fails-later"))
    yield plan(Step(fault="provider-slow"), CANCEL)
