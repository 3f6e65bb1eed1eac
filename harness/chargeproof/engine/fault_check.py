"""For `check` to show: the provider's other answers, and the routes that only they lead to."""

from collections.abc import Iterator

from msgspec.structs import replace

from ..contracts.cancels import CANCEL
from ..contracts.contract import plan
from ..environment.session import Session
from ..history.story import FORWARD, Story
from ..model.plan import FAULT_CHECK, Aim, Intent, Plan, Step
from ..model.profile import Profile
from ..planning.trace import points
from ..runner.plan_run import PlanRun
from .lookup_check import REACHES_IN_SECONDS


def runs(session: Session, opening: Story) -> list[PlanRun]:
    """They are not judged, but a reply that the file cannot read is its mistake."""

    def note(story: Story) -> None:
        for problem in (each for call in story.calls for each in call.reading.unreadable):
            session.doubt(problem)

    profile = session.profile
    plans = (*_refusals(profile, opening), *_unfinished_jobs(profile))
    named = (replace(each, name=FAULT_CHECK) for each in plans if not profile.lacks(each))
    return [PlanRun(each, "check", reaches_in=REACHES_IN_SECONDS, audited=note) for each in named]


def _refusals(profile: Profile, opening: Story) -> Iterator[Plan]:
    """The decline of a later step leads to a refund, and that of the first to a failover."""
    steps = [f for f in points(opening, 0) if f.kind in FORWARD and f.cause.step == 0]
    for found in steps:
        yield plan(Step(faults=(Aim(fault="provider-decline", at=found.point),)))
    for kind, name, commits in profile.other_replies:
        for found in [each for each in steps if each.kind == kind and not commits][:1]:
            yield plan(Step(faults=(Aim(fault="provider-error", reply=name, at=found.point),)))


def _unfinished_jobs(profile: Profile) -> Iterator[Plan]:
    """A target that gets its webhook has no cause to look the job up."""
    unannounced = "callback-lost" in profile.terms.faults and profile.terms.has("provider-lookup")
    if profile.terms.has("pending"):
        later = Intent(completes="later" if profile.terms.has("either-pace") else "at-once")
        yield plan(Step(fault="callback-lost" if unannounced else None), a=later)
    yield plan(Step(fault="provider-fails-later"))
    yield plan(Step(fault="provider-slow"), CANCEL)
