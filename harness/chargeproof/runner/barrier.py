"""Faults that touch every plan in flight. The plans of a wave meet, and share one."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from math import ceil
from typing import Final

from ..environment.session import Session
from ..errors import RunStopped
from ..history.log import PlanLog
from ..model import faults
from ..model.operations import Role, in_role
from ..model.plan import Aim, Point, Step
from ..targetfile.template import Unbound
from ..transport.outgoing import filled

GATHER_SECONDS: Final = 5.0
# Fire this long before the first park would end by itself.
HEAD_START: Final = 0.05
WINDOW_SHARES: Final = {"within-window": 0.6, "past-window": 1.1}
PERIOD_SHARES: Final = {
    "within-period": 0.3,
    "past-period": 1.1,
    "idle-periods": 3.1,
    "across-call": 1.1,
}


@dataclass
class _Round:
    step: Step
    aim: Aim
    deadline: float
    members: dict[PlanLog, Point | None] = field(default_factory=dict)
    inside: int = 0
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    begun: asyncio.Event = field(default_factory=asyncio.Event)
    left: asyncio.Event = field(default_factory=asyncio.Event)
    over: asyncio.Event = field(default_factory=asyncio.Event)


class Barrier:
    def __init__(
        self, session: Session, group: asyncio.TaskGroup, alone: bool, disruptive: bool
    ) -> None:
        self.session, self.alone, self.disruptive = session, alone, disruptive
        self._group = group
        self.has_restarted = False
        self.restarted: Callable[[], Awaitable[None]] | None = None
        self._expected = 0  # plans that may yet ask for the fault
        self._lined_up = 0
        self._start = asyncio.Event()
        self._gathering: _Round | None = None
        self._all_done = asyncio.Event()
        self._turn = asyncio.Lock()
        self._last: _Round | None = None

    def join(self) -> None:
        self._expected += 1

    def done_with_steps(self) -> None:
        self._expected -= 1
        if not self._expected:
            self._all_done.set()
        if self._gathering:
            self._gathering.changed.set()
        self._start_if_all_are_there()

    async def line_up(self, delay: float) -> None:
        """A park is short, so no plan begins its faults while another has plain steps to make."""
        if self.disruptive:
            self._lined_up += 1
            self._start_if_all_are_there()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._start.wait(), GATHER_SECONDS)
            self._start.set()
            await asyncio.sleep(delay)

    def _start_if_all_are_there(self) -> None:
        if self._lined_up >= self._expected:
            self._start.set()

    async def healed(self) -> None:
        """An audit must not meet a fault, so it waits until the wave can fire no more."""
        if self.disruptive:
            await self._all_done.wait()
        while self._last and not self._last.over.is_set():
            await self._last.over.wait()

    @asynccontextmanager
    async def disruption(
        self, log: PlanLog, step: Step, aim: Aim, park_ends: float | None, point: Point | None
    ) -> AsyncIterator[None]:
        if commands := self.session.commands:  # each plan has a process of its own
            with commands.crashed(log, point):
                yield
            return
        if self._gathering is None:
            self._gathering = self._last = _Round(step, aim, time.monotonic() + GATHER_SECONDS)
            self._group.create_task(self._conduct(self._gathering))
        round_ = self._gathering
        round_.members[log] = point
        round_.inside += 1
        round_.deadline = min(round_.deadline, (park_ends or float("inf")) - HEAD_START)
        round_.changed.set()
        await round_.begun.wait()
        try:
            yield
        finally:
            round_.inside -= 1
            if not round_.inside:
                round_.left.set()
        await round_.over.wait()

    async def _conduct(self, round_: _Round) -> None:
        async with self._turn:
            while len(round_.members) < self._expected and time.monotonic() < round_.deadline:
                round_.changed.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(
                        round_.changed.wait(), round_.deadline - time.monotonic()
                    )
            self._gathering = None
            fault = round_.aim.fault or ""
            if fault in faults.PROCESS:
                await self._take_down(round_, fault)
            elif fault in faults.LINK:
                await self._impair(round_, fault)
            else:
                await self._let_time_pass(round_)
            round_.begun.set()
            round_.over.set()

    async def _take_down(self, round_: _Round, fault: str) -> None:
        deployment, terms = self.session.deployment, self.session.terms
        # What the target had just learnt may be lost from now on, before it is seen down.
        owned = not getattr(self.session.file.target, fault)
        if owned:
            self._tell(round_, fault)
        going = asyncio.create_task(deployment.take_down(fault, terms.provider_timeout + 3))
        try:
            await asyncio.wait([going], timeout=0.1 if fault == "stop" else None)
            round_.begun.set()
            went_down = await going
        finally:
            going.cancel()
        if not went_down:
            self.session.doubt(
                f"The `{fault}` did not take the target down, so it tested nothing."
                f" Give a `{fault}` command that does, or leave it out of --faults."
            )
            return
        if not owned:
            self._tell(round_, fault)
        await deployment.bring_back()
        self.has_restarted = True
        if self.restarted:
            await self.restarted()
        self._tell(round_, fault, over=True)

    async def _impair(self, round_: _Round, fault: str) -> None:
        network, step = self.session.network, round_.step
        tap, fired = network.links[step.link or ""][1], asyncio.Event()
        before = tap.traffic

        async def tell_when_felt() -> None:
            await fired.wait()
            while tap.traffic == before:
                await asyncio.sleep(0.001)
            self._tell(round_, fault, f"{step.link}, {round_.aim.chosen_variant}")

        telling = asyncio.create_task(tell_when_felt())
        async with AsyncExitStack() as stack:
            stack.callback(telling.cancel)
            await stack.enter_async_context(network.impaired(step, round_.aim, fired))
            round_.begun.set()
            await round_.left.wait()
        if fired.is_set() and tap.traffic > before:
            if telling.cancelled() or not telling.done():
                self._tell(round_, fault, f"{step.link}, {round_.aim.chosen_variant}")
            self._tell(round_, fault, over=True)
        await network.injector.check()

    async def _let_time_pass(self, round_: _Round) -> None:
        session, terms, variant = self.session, self.session.terms, round_.aim.chosen_variant
        seconds = terms.replay_window * WINDOW_SHARES.get(variant, 0)
        seconds += ceil((terms.period or 0) * PERIOD_SHARES.get(variant, 0))
        if variant in ("past-period", "idle-periods"):  # a charge that lags is of the old period
            await asyncio.sleep(terms.settle_within + HEAD_START)
        began = time.monotonic()
        operations = session.file.operations
        name = next((n for n, each in operations.items() if each.kind in in_role(Role.CLOCK)), None)
        if name is None:
            await asyncio.sleep(seconds)
            self._tell(round_, "wait", f"{seconds:g} s", waited=time.monotonic() - began)
            return
        clock, callers, base = operations[name], session.callers, session.deployment.urls[0]
        part = f"role.{clock.role}" if clock.role else "owner"
        values = await callers.values(part) | {"seconds": int(seconds)}
        with suppress(Unbound):
            request = callers.with_credentials(filled(clock, values), part, values, base)
            response = await session.client.call(callers.outgoing(request, part, base))
            if 200 <= (response.status or 0) < 300:
                note, waited = f"{seconds:,.0f} s, by the clock hook", time.monotonic() - began
                self._tell(round_, "wait", note, seconds=int(seconds), waited=waited)
                return
        raise RunStopped(f"The clock hook failed. Check [operations.{name}].")

    def _tell(
        self, round_: _Round, fault: str, note: str = "", over: bool = False, **times: float
    ) -> None:
        for log in self.session.in_flight:
            own, point = log in round_.members, round_.members.get(log)
            log.fired(fault, note, over=over, incidental=not own, point=point, **times)
