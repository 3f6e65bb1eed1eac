"""Faults that wait at the witness, or on a store's link, for the call that they are aimed at."""

import asyncio
import time
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from typing import Final

from ..model import faults
from ..model.plan import Aim, Park, Point
from ..model.terms import Terms

# Shares of `provider-timeout`. A park must end well before the target gives up.
PARK: Final = 0.3
LONG_PARK: Final = 0.72
LONGEST_PARK_SECONDS: Final = 0.6
LASTS_FOR_CALLS: Final = 10
# The variants that leave each kind of lookup alone. A list serves other plans too.
SPARES: Final = {
    "background-lookup": (faults.WHEN_ASKED,),
    "list": (faults.OUTAGE,),
    "background-list": faults.NEVER_HEALED,
}


class ArmedFault:
    def __init__(self, aim: Aim, changed: Callable[[], None] = lambda: None) -> None:
        self.aim = aim
        self.point: Point | None = None  # where it was first taken
        self.hits = 0
        self.ends_at = float("inf")  # of a lasting fault
        self.spent = False  # no further call will take it
        self.is_parked = False
        self.is_held = False  # its call waits for the plan to release it
        self.leaves_at = 0.0
        self.done = False  # the call that took it has ended
        self.release = asyncio.Event()
        self._changed = changed

    @property
    def stands(self) -> bool:
        """A decline or a lying lookup with no point holds for as long as its step does."""
        standing = self.aim.fault in ("provider-decline", "provider-lookup")
        return standing and self.aim.at is None

    @property
    def is_live(self) -> bool:
        return not self.spent and time.monotonic() < self.ends_at

    def fits(self, point: Point, kind: str) -> bool:
        """`kind` is that of the call: `change`, `quote`, `read`, `write`, or a kind of lookup."""
        aim = self.aim
        if aim.variant in SPARES.get(kind, ()):
            return False
        kind = "lookup" if kind in SPARES else kind
        if aim.fault in faults.STORE and kind != "write":
            return False
        if aim.at is None and kind == "quote":
            return aim.reply is not None and aim.fault is None
        if aim.at is None:
            return kind == ("lookup" if aim.fault == "provider-lookup" else "change")
        if self.point is None:
            return aim.at.covers(point)
        if aim.fault == "store-read-only":
            return point.link == self.point.link
        return (point.route, point.command) == (self.point.route, self.point.command)

    def take(self, point: Point, terms: Terms) -> None:
        """For a command a fault lasts until it gives up, since what it reports then matters."""
        self.hits += 1
        is_command = terms.has("command")
        if self.point is None:
            self.point = point
            if self.aim.lasting and not is_command:
                self.ends_at = time.monotonic() + terms.job_within
        unbounded = is_command and self.aim.fault != "provider-late"
        lasts = self.aim.lasting and (unbounded or self.hits < LASTS_FOR_CALLS)
        self.spent = not (lasts or self.stands or self.aim.variant == faults.OUTAGE)
        self._changed()

    def park_seconds(self, terms: Terms) -> float:
        if self.aim.waits_in_its_park or (self.aim.fault, self.aim.variant) == ("overlap", "long"):
            return terms.provider_timeout * LONG_PARK
        if self.aim.fault in faults.PROCESS:
            return terms.provider_timeout * LONG_PARK  # it waits for the rest of its wave
        return min(terms.provider_timeout * PARK, LONGEST_PARK_SECONDS)

    async def park(self, where: Park, terms: Terms) -> None:
        if self.aim.park == where:
            seconds = self.park_seconds(terms)
            self.is_parked, self.leaves_at = True, time.monotonic() + seconds
            try:
                await self.hold(seconds)
            finally:
                self.is_parked = False

    async def hold(self, seconds: float) -> None:
        self.is_held = True
        self._changed()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self.release.wait()
        finally:
            self.is_held = False

    def finish(self) -> None:
        self.done = True
        self._changed()


class ArmedFaults:
    """One intent's armed faults. Those of one step form a chain, in which each waits its turn."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._chains: list[list[ArmedFault]] = []

    def arm(self, aims: Iterable[Aim]) -> list[ArmedFault]:
        if chain := [ArmedFault(aim, self._changed) for aim in aims]:
            self._chains.append(chain)
        return chain

    def awaits_reply(self, names: Container[str]) -> bool:
        """Whether one of these replies is asked for. A call may meet other routes on its way."""
        return any(
            a.is_live and a.aim.reply in names for c in self._chains for a in c if a.aim.reply
        )

    def take(self, point: Point, kind: str, terms: Terms) -> ArmedFault | None:
        for head in self._heads():
            if head.fits(point, kind):
                head.take(point, terms)
                return head
        return None

    def spend(self) -> None:
        """No further call will come."""
        for armed in self._all():
            armed.spent = True
        self._changed()

    def disarm(self) -> None:
        self._chains.clear()
        self._changed()

    def aims_at_pending(self) -> bool:
        return any(a.is_live and a.aim.at and a.aim.at.meets == "pending" for a in self._all())

    def awaits_unannounced(self) -> bool:
        waiting = (head.aim.at for head in self._heads() if head.point is None)
        return any(at and at.meets == "unannounced" for at in waiting)

    def held(self) -> int:
        return sum(armed.is_held for armed in self._all())

    def _heads(self) -> Iterable[ArmedFault]:
        """The fault whose turn it is in each chain, the newest chain first."""
        heads = (next((a for a in chain if a.is_live), None) for chain in reversed(self._chains))
        return filter(None, heads)

    def _all(self) -> Iterable[ArmedFault]:
        return (armed for chain in self._chains for armed in chain)
