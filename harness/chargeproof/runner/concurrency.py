"""How many plans to run at once: more while the target takes calls up promptly, fewer as they
queue. A queue would eat the time that a park leaves for its overlapping call."""

from typing import Final

from ..history.story import Story
from ..model.operations import Role

OPENING_LANES: Final = 16.0
FEWEST_LANES: Final = 4.0
MOST_LANES: Final = 256.0
LONGEST_SET_UP_QUEUE: Final = 0.35  # seconds; less than the pause before a set-up is tried again


class Concurrency:
    def __init__(self, provider_timeout: float, fixed: int | None = None) -> None:
        """A command's time to its first call shows no queue, so its lanes are `fixed`."""
        self.lanes, self._is_fixed = fixed or OPENING_LANES, bool(fixed)
        self._timeout = provider_timeout
        self._quickest = self._quickest_set_up = float("inf")

    def slow_down(self) -> None:
        self.lanes = max(FEWEST_LANES, self.lanes / 2)

    def note(self, story: Story) -> None:
        if self._is_fixed:
            return
        if self._set_up_lags(story):
            self.lanes = max(FEWEST_LANES, self.lanes * 0.85)
            return
        if (delay := _uptake(story)) is None:
            return
        self._quickest = min(self._quickest, delay)
        queued = delay - self._quickest
        if queued > self._timeout / 4:
            self.lanes = max(FEWEST_LANES, self.lanes * 0.85)
        elif queued < self._timeout / 12:
            self.lanes = min(MOST_LANES, self.lanes + 1)

    def _set_up_lags(self, story: Story) -> bool:
        """Whether opening its first account took much longer than it can, or several tries."""
        opened = next(iter(story.accounts.values()), None)
        if opened is None or any(event.seq < opened.seq for event in story.fired):
            return False
        took = opened.at - story.began.at
        self._quickest_set_up = min(self._quickest_set_up, took)
        return took - self._quickest_set_up > LONGEST_SET_UP_QUEUE


def _uptake(story: Story) -> float | None:
    """How long the first act took to reach the provider or be answered, if nothing held it up."""
    first = next(iter(story.in_role(Role.WORK)), None)
    if first is None or any(event.seq < first.start for event in story.fired):
        return None
    signs = [first.last, *(visit.arrived for visit in story.visits if visit.start > first.start)]
    return min(sign.at for sign in signs) - first.sent.at
