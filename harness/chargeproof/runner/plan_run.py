"""One run of one plan, and the queue in which such runs wait their turn."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from ..history.events import Purpose
from ..history.story import Story
from ..model import faults
from ..model.plan import Plan


@dataclass(frozen=True)
class PlanRun:
    plan: Plan
    purpose: Purpose
    origin: int = 0  # the failing run that this one repeats or shrinks
    seeking: str = ""
    alone: bool = False
    watched: bool = False  # if it leaves doubt, however many others have shown the same
    # How many seconds it should take to reach its last point: in all, and in the target's pauses.
    reaches_in: float | None = None
    lead: float = 0.0
    # This is called if another plan's fault comes while its steps have yet to reach their own.
    overtaken: Callable[[], None] | None = None
    # These are called when its audit is over, and when its watch is.
    audited: Callable[[Story], None] | None = None
    ended: Callable[[Story], None] | None = None


def shared_faults(plan: Plan) -> tuple[object, ...]:
    """Plans for which this is the same can run in one wave."""
    kinds = (
        # One restart serves every variant, since they differ only at the witness.
        (aim.fault, step.link, aim.fault in faults.PROCESS or aim.chosen_variant)
        for step in plan.steps
        for aim in step.aims
        if aim.is_shared
    )
    return tuple(dict.fromkeys(kinds))


class Queue:
    """It may grow while it is being run, since one plan's trace gives rise to others."""

    def __init__(
        self, takes_turns: Callable[[Plan], bool], runs: Iterable[PlanRun] = (), shares: bool = True
    ) -> None:
        """Unless the target `shares` its processes among plans, a crash needs no wave."""
        self._takes_turns, self._shares = takes_turns, shares
        self.calm: deque[PlanRun] = deque()
        self.alone: deque[PlanRun] = deque()
        self.waves: dict[object, list[PlanRun]] = {}
        self._waits: Callable[[Plan], bool] | None = None
        self._held: list[PlanRun] = []
        self.add(runs)

    @property
    def is_holding_back(self) -> bool:
        return self._waits is not None

    def hold_back(self, waits: Callable[[Plan], bool], until: asyncio.Future[None]) -> None:
        def release(_: object) -> None:
            held, self._held, self._waits = self._held, [], None
            self.add(held)

        self._waits = waits
        until.add_done_callback(release)

    def add(self, runs: Iterable[PlanRun]) -> None:
        for run in runs:
            if self._waits and self._waits(run.plan):
                self._held.append(run)
            elif run.alone or self._takes_turns(run.plan):
                self.alone.append(run)
            elif self._shares and (shared := shared_faults(run.plan)):
                self.waves.setdefault(shared, []).append(run)
            else:
                self.calm.append(run)

    def take_wave(self) -> list[PlanRun]:
        """A plan that is overtaken has not tested what it was written for, and goes in again.

        That comes to an end, since the plan that overtook it does not.
        """
        return [
            replace(run, overtaken=partial(self.add, [run]))
            if run.purpose in ("sweep", "scenario")
            else run
            for run in self.waves.pop(next(iter(self.waves)))
        ]

    def __len__(self) -> int:
        return len(self.calm) + len(self.alone) + sum(map(len, self.waves.values()))
