"""Running many plans at once: side by side where they can be, in waves or alone where not."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Final

from ..environment.callers import SetupFailed
from ..environment.session import Session
from ..errors import first_error
from ..history.events import Learnt
from ..model import faults
from ..model.plan import Plan
from ..rules.rule import Rule
from .accounts import FundsRefused
from .barrier import Barrier
from .bindings import Bindings
from .calls import Calls
from .concurrency import Concurrency
from .control import send_control
from .drawn import Drawn
from .execution import Execution
from .health import USUAL, Control, Health
from .plan_run import PlanRun, Queue, shared_faults
from .watching import Watches

MAX_FAILED_SETUPS: Final = 10
MOST_SUSPECTS: Final = 200


class Scheduler:
    def __init__(
        self,
        session: Session,
        group: asyncio.TaskGroup,
        finished: Callable[[Calls], None],
        worth_waiting: Callable[[PlanRun, list[Rule]], bool],
    ) -> None:
        self.session, self._group = session, group
        self._finished, self._worth_waiting = finished, worth_waiting
        fixed = session.commands.most_at_once if session.commands else None
        self._concurrency = Concurrency(session.terms.provider_timeout, fixed)
        self.health = Health(session, self._concurrency.slow_down)
        self.watches = Watches()
        self.lingering: set[asyncio.Task[None]] = set()
        self._suspects: list[Execution] = []
        self._busy = 0
        self._freed = asyncio.Event()
        self._quiet = asyncio.Lock()  # held through waves, to keep lingering plans out of them
        self._polling = 0
        self._failed_setups = 0
        self._stock_is_taken = True

    @property
    def serial(self) -> bool:
        """Plans that cannot be told apart, at the provider or in the books, take turns."""
        session = self.session
        unmarked = session.terms.has("truth") and not session.terms.has("marker")
        return unmarked or session.file.accounts.shared_balance or session.profile.capacity == 1

    def takes_turns(self, plan: Plan) -> bool:
        """Whether it cannot run beside others.

        Exchanges are counted over a whole link, and a crash on a reply cannot wait for a wave.
        """
        return self.serial or any(s.exchange or s.variant == faults.ON_REPLY for s in plan.steps)

    def queue(self, runs: Iterable[PlanRun] = ()) -> Queue:
        return Queue(self.takes_turns, runs, shares=not self.session.commands)

    @asynccontextmanager
    async def drawing(self, runs: AsyncIterator[PlanRun]) -> AsyncIterator[Drawn]:
        drawn = Drawn(runs, self._freed.set)
        fetching = self._group.create_task(drawn.fetch())
        try:
            yield drawn
        finally:
            fetching.cancel()
            await asyncio.wait([fetching])

    async def run(
        self,
        queue: Queue,
        filler: Callable[[], Drawn | None] = lambda: None,
        pause: Callable[[], bool] = lambda: False,
        quick_only: bool = False,
    ) -> list[asyncio.Task[None]]:
        """Returns when each plan has ended or only waits, or when `pause` asks for that.

        What is quick goes first, so that findings come early. The `filler` gives plans for
        the lanes that the queue leaves free.
        """
        calm, tasks = Barrier(self.session, self._group, alone=False, disruptive=False), []
        while not pause():
            if not queue.calm and (drawn := filler()) and drawn.has_more and self._has_room(1):
                if drawn.is_ready:
                    queue.add([drawn.take()])
                else:
                    await self._lane_freed()
            elif queue.calm and queue.calm[0].watched and queue.waves and not self._busy:
                tasks += await self._next_wave(queue)  # or it would end the watch
            elif queue.calm and self._has_room(self.session.profile.width(queue.calm[0].plan)):
                await self.health.is_well.wait()
                task = self._begin(run := queue.calm.popleft(), calm)
                tasks += [task] if run.purpose not in ("sweep", "explore") else []
            elif self._busy:
                await self._lane_freed()
            elif quick_only and not self.serial:
                break
            elif queue.alone:
                tasks += await self._wave([queue.alone.popleft()], alone=True)
            elif queue.waves:
                tasks += await self._next_wave(queue)
            else:
                break
        await self._drained()
        await self._look_again()
        return tasks

    async def take_stock(self) -> None:
        """Run the plans that show what earlier ones have leaked, before a restart hides it."""
        session, taken, self._stock_is_taken = self.session, self._stock_is_taken, True
        for plan in () if taken else session.contract.stocktaking(session.profile):
            if not session.profile.lacks(plan):
                await self._wave([PlanRun(plan, "sweep")], alone=True)
        self._stock_is_taken = True

    def worth_waiting(self, run: PlanRun, rules: list[Rule]) -> bool:
        return self._worth_waiting(run, rules)

    def control_for(self, asker: Bindings | None) -> Control:
        return partial(send_control, self.session, self.health, self._finished, asker)

    @asynccontextmanager
    async def between_disruptions(self) -> AsyncIterator[None]:
        if self.serial:
            async with self._quiet:
                yield
                self.session.record.sole = None
            return
        async with self._quiet:
            self._polling += 1
        try:
            yield
        finally:
            self._polling -= 1

    async def _next_wave(self, queue: Queue) -> list[asyncio.Task[None]]:
        chunks = self._chunks(queue.take_wave())
        return [task for chunk in chunks for task in await self._wave(chunk, alone=False)]

    async def _wave(self, runs: list[PlanRun], alone: bool) -> list[asyncio.Task[None]]:
        await self._look_again()
        if not runs[0].origin and runs[0].plan.planned_faults() & faults.PROCESS:
            await self.take_stock()
        await self.health.is_well.wait()
        async with self._undisturbed():
            barrier = Barrier(self.session, self._group, alone, bool(shared_faults(runs[0].plan)))
            barrier.restarted = self._check_after_restart
            # Those with less far to go start later, so that all reach their points together.
            longest = max(run.lead for run in runs)
            tasks = [self._begin(run, barrier, longest - run.lead) for run in runs]
            await self._drained()
        self._stock_is_taken = self._stock_is_taken or barrier.has_restarted
        return tasks

    def _chunks(self, runs: list[PlanRun]) -> Iterator[list[PlanRun]]:
        chunk: list[PlanRun] = []
        for run in sorted(runs, key=lambda each: each.lead):
            width = sum(self.session.profile.width(each.plan) for each in (*chunk, run))
            if chunk and width > self._lanes:
                yield chunk
                chunk = []
            chunk.append(run)
        yield chunk

    @property
    def _lanes(self) -> float:
        return min(self.session.profile.capacity, self._concurrency.lanes)

    def _has_room(self, width: int) -> bool:
        return not self._busy or self._busy + width <= self._lanes

    def _begin(self, run: PlanRun, barrier: Barrier, delay: float = 0) -> asyncio.Task[None]:
        self._busy += (width := self.session.profile.width(run.plan))
        self._stock_is_taken = self._stock_is_taken and barrier.disruptive
        barrier.join()
        return self._group.create_task(self._carry_out(run, barrier, width, delay))

    async def _drained(self) -> None:
        while self._busy:
            await self._lane_freed()
        if not self.serial or self.lingering:
            self.session.record.sole = None

    async def _lane_freed(self) -> None:
        self._freed.clear()
        await self._freed.wait()

    async def _carry_out(self, run: PlanRun, barrier: Barrier, width: int, delay: float) -> None:
        execution, task = Execution(self, run, barrier), asyncio.current_task()
        execution.bindings.is_alone = barrier.alone
        assert task

        def free_lane() -> None:
            nonlocal width
            if width:
                self._concurrency.note(execution.story)
            self._busy, width = self._busy - width, 0
            self._freed.set()

        def linger() -> None:
            execution.bindings.is_alone = self.serial
            self.lingering.add(task)
            task.add_done_callback(self.lingering.discard)
            free_lane()

        execution.give_up_lane = linger
        try:
            await execution.carry_out(delay)
        except* SetupFailed as failures:
            self._setup_failed(execution, first_error(failures))
        finally:
            execution.end()
            if not self._keeps_as_suspect(execution):
                execution.bindings.close_accounts()
            free_lane()
            self._finished(execution.calls)
        if run.ended:
            run.ended(execution.story)

    def _keeps_as_suspect(self, execution: Execution) -> bool:
        """A suspect keeps its account, so that its books can be read again as it left them."""
        session = self.session
        most = session.pool.size // 4 if session.pool.size else MOST_SUSPECTS
        if execution.run.origin or len(self._suspects) >= most or not execution.complete:
            return False
        if session.file.accounts.shared_balance or not execution.second_look():
            return False
        self._suspects.append(execution)
        return True

    async def _look_again(self) -> None:
        while self._suspects:
            suspect = self._suspects.pop()
            async with self._undisturbed():
                await suspect.look_again()
            suspect.bindings.close_accounts()
            self._finished(suspect.calls)

    async def _check_after_restart(self) -> None:
        """A session that the restart ended is opened again before any plan goes on."""
        if self.session.callers.has_set_up:
            now = self.session.recorder.now()
            await self.health.was_unwell(USUAL, now, now, self.control_for(None))

    def _setup_failed(self, execution: Execution, failure: BaseException) -> None:
        purpose, fired = execution.run.purpose, execution.story.fired
        if purpose == "check":
            raise failure
        if isinstance(failure, FundsRefused) and purpose == "sweep":
            self.session.note("Some plans were left out, since the target refused their funds.")
            if self.session.terms.has("sized-funds"):
                self.session.learn(Learnt(lost=frozenset({"sized-funds"})))
            return
        self._failed_setups += not fired
        if not fired and (purpose != "explore" or self._failed_setups > MAX_FAILED_SETUPS):
            self.session.doubt(f"A plan could not be set up. {failure}")

    @asynccontextmanager
    async def _undisturbed(self) -> AsyncIterator[None]:
        async with self._quiet:
            while self._polling:
                await asyncio.sleep(0.005)
            yield
