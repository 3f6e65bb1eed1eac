"""A step's call while it is under way, and bringing the target to the points of its faults."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Final

from ..model.operations import KINDS
from ..witness.arming import LASTS_FOR_CALLS, ArmedFault
from .attempt import Attempt
from .calls import Result
from .polling import Polling

SLOWEST_NUDGE: Final = 0.4
# The rounds of polling at which the caller also sends its request again.
RESENDS_AT: Final = (3, 6)
DISPATCHING: Final = frozenset(name for name, kind in KINDS.items() if kind.dispatches)


@dataclass(eq=False)
class Flight:
    attempt: Attempt
    chain: list[ArmedFault]
    sending: asyncio.Task[Result]
    gate: asyncio.Event  # opens for a request that is held up on its way
    nudging: list[asyncio.Task[None]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.sending.add_done_callback(lambda _: self.attempt.marker.changed())

    @property
    def result(self) -> Result | None:
        return (
            self.sending.result() if self.sending.done() and not self.sending.cancelled() else None
        )

    @property
    def parked(self) -> list[ArmedFault]:
        return [armed for armed in self.chain if armed.is_parked]

    def release(self) -> None:
        self.gate.set()
        for armed in self.chain:
            armed.release.set()


class Pursuit:
    def __init__(self, polling: Polling, group: asyncio.TaskGroup, seconds: float) -> None:
        self._polling, self._group, self._seconds = polling, group, seconds

    async def reaches(self, flight: Flight, armed: ArmedFault, there: Callable[[], object]) -> bool:
        """Whether a call took the fault, and came as far as `there`."""
        watched = flight.attempt.marker
        await watched.until(lambda: armed.point or flight.sending.done())
        if armed.point is None and (result := flight.result):
            self._polling.bindings.bind(flight.attempt.bound, result)
            if armed.aim.at:
                flight.nudging.append(self._group.create_task(self._nudge(flight, armed)))
                await watched.until(lambda: armed.point or armed.spent, self._seconds)
                armed.spent = armed.spent or armed.point is None
                watched.changed()
            elif result.call.outcome == "accepted" and not watched.calls:
                await watched.until(lambda: armed.point, self._polling.terms.job_within)
        if armed.point is not None:
            await watched.until(lambda: there() or armed.done, self._polling.session.longest_wait)
        return bool(there())

    async def outlast(self, flight: Flight, armed: ArmedFault) -> None:
        """The caller keeps asking for as long as the fault lasts, and the target keeps trying."""
        polling, attempt = self._polling, flight.attempt
        if await self.reaches(flight, armed, lambda: armed.point):
            await asyncio.wait([flight.sending, *flight.nudging])
            idle = 0
            while armed.is_live and idle < 2 and armed.hits < LASTS_FOR_CALLS:
                hits = armed.hits
                if attempt.step.do in DISPATCHING and polling.is_open(attempt.bound):
                    await attempt.marker.until(lambda: not armed.is_live, SLOWEST_NUDGE / 4)
                    await polling.poll_if_open(attempt.bound)
                else:
                    await self._resend(attempt)
                    idle = 0 if armed.hits > hits else idle + 1
        armed.spent = True
        attempt.marker.changed()

    async def _nudge(self, flight: Flight, armed: ArmedFault) -> None:
        polling, attempt, pause, rounds = self._polling, flight.attempt, 0.01, 0
        while not await attempt.marker.until(lambda: armed.point or armed.spent, pause):
            pause, rounds = min(pause * 2, SLOWEST_NUDGE), rounds + 1
            if rounds not in RESENDS_AT:
                await polling.poll_if_open(attempt.bound)
            elif not polling.is_open(attempt.bound) or not polling.terms.has("witness"):
                await self._resend(attempt)
            if rounds == RESENDS_AT[0] and (witness := polling.session.witness):
                witness.release_webhooks(attempt.marker)

    async def _resend(self, attempt: Attempt) -> None:
        calls, plain = self._polling.calls, attempt.without_faults()
        if attempt.is_repeatable(self._polling.terms):
            with calls.skipping():
                self._polling.bindings.bind(attempt.bound, await calls.call(plain))
