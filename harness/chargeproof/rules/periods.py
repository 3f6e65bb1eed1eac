"""When a budget's period may have ended, and when it must have.

Nothing says where its edges lie: a gateway may count from the account's first use, or go by the
calendar. So only a move of more than a period certainly crosses one, and any move may.
"""

from bisect import bisect_left
from dataclasses import replace
from typing import Final

from ..history.events import Fired
from ..history.story import Story, per_story
from ..model import faults
from .rule import Breach

# A month may have 31 days where the file says 30.
CERTAINLY_OVER: Final = 1.05
# For this share of a period, real time is taken to cross no edge.
BRIEF: Final = 0.1
DAY: Final = 86400.0
WAITS: Final = faults.at("clock")


@per_story
def _waits(story: Story) -> list[tuple[int, Fired]]:
    """Each with the place in the order from which it may have taken effect."""
    return [(story.seq_before(e, e.waited), e) for e in story.fired if e.fault in WAITS]


@per_story
def _order(story: Story) -> list[int]:
    return [event.seq for event in story.events]


def _time(story: Story, seq: int) -> float:
    """Of the last event before that place."""
    return story.events[max(0, bisect_left(_order(story), seq) - 1)].at


def may_have_ended(story: Story, since: int, by: int) -> bool:
    if (period := story.terms.period) is None:
        return False
    moved = any(since < wait.seq and began <= by for began, wait in _waits(story))
    return moved or _time(story, by + 1) - _time(story, since + 1) > period * BRIEF


def must_have_ended(story: Story, booked: int, by: int) -> bool:
    """Between a charge, which may be written as late as the books may lag, and that place."""
    if (period := story.terms.period) is None or booked >= by:
        return False
    written = _time(story, booked + 1) + story.terms.settle_within
    later = (w for _, w in _waits(story) if written <= w.at - w.waited and w.seq < by)
    # Another plan's move would give a finding that this plan could not show again.
    passed = _time(story, by) - written + sum(wait.seconds for wait in later if wait.is_own)
    return passed > period * CERTAINLY_OVER


def unless_by_chance(story: Story, breach: Breach) -> Breach:
    """For spend that is missing. An edge of a short period can fall within any plan."""
    period = story.terms.period
    return (
        replace(breach, waited=True, ask=None, by_chance=True)
        if period and period <= DAY
        else breach
    )
