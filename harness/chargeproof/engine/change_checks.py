"""The opening check of captures, voids and refunds: each must work once, with no fault in play."""

from collections.abc import Awaitable, Callable

from ..environment.session import Session
from ..errors import SetupError
from ..history.events import Learnt
from ..history.story import SUCCESS, Story
from ..judge.story import judge
from ..model.plan import Plan
from ..runner.calls import Calls
from . import discovery, preflight


async def run(session: Session, checked: Callable[[Plan], Awaitable[Calls]]) -> list[Calls]:
    plans = [p for p in session.contract.checks(session.profile) if not session.profile.lacks(p)]
    if not plans:
        return []
    checks = [await checked(plan) for plan in plans]
    calls = [call for each in checks for call in each.story.calls if call.is_change]
    for each in checks:
        discovery.find_parts(session, each.story)
    rules = session.rules
    breaches = (breach for each in checks for breach in judge(each.story, rules).breaches)
    # A refusal may be the target file's mistake, but a safety breach is the target's.
    if all(rule.liveness for rule, _ in breaches):
        for problem in (*(session.witness.unmatched if session.witness else ()), *session.doubts):
            raise SetupError(session.secrets.scrub_everything(problem))
        for kind in dict.fromkeys(call.sent.kind for call in calls):
            _require_a_success(session, [each.story for each in checks], kind)
    if any(call.outcome == "accepted" for call in calls):
        session.learn(Learnt(gained=frozenset({"deferred"})))
    return checks


def _require_a_success(session: Session, stories: list[Story], kind: str) -> None:
    calls = [(story, call) for story in stories for call in story.of_kind(kind)]
    if not any(call.outcome in SUCCESS for _, call in calls):
        story, first = calls[0]
        problem = (*first.reading.unreadable, preflight.refusal(session, story, first))[0]
        raise SetupError(session.secrets.scrub_everything(problem))
