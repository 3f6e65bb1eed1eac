"""The phases of a run: which plans run, in what order."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Final, TypeVar

from msgspec.structs import replace

from ..environment.session import Session
from ..errors import RunStopped, UsageError
from ..history.store import History
from ..history.story import Story
from ..judge.candidates import Occurrence
from ..judge.findings import Findings
from ..model.plan import FAULT_CHECK, FORM_CHECK, LOOKUP_CHECK, OPENING_CHECK, Plan
from ..planning import scenarios
from ..planning.explore import exploring
from ..planning.trace import points
from ..planning.workflows import step_choices, workflows
from ..rules.rule import Rule
from ..runner.calls import Calls
from ..runner.drawn import Drawn
from ..runner.plan_run import PlanRun, Queue, shared_faults
from ..runner.scheduler import Scheduler
from . import (
    budget_checks,
    ceiling_check,
    change_checks,
    command_check,
    discovery,
    failure_check,
    fault_check,
    form_check,
    funding_check,
    gaps,
    lookup_check,
    order_check,
    preflight,
    view_check,
)
from .fuzzing import fuzz_orders
from .sweep import Sweep
from .triage import Triage, loses_marker, replays_of

REPLAYS_OF_A_RACE: Final = 30
IDLE_SECONDS: Final = 0.3

T = TypeVar("T")


@dataclass
class Progress:
    stage: str = "starting the target"
    planned: int = 0
    done: int = 0
    requests: int = 0
    broken: tuple[str, ...] = ()  # the rules with a finding so far


class Phases:
    def __init__(
        self,
        session: Session,
        group: asyncio.TaskGroup,
        seed: int,
        listen: Callable[[Progress], None],
    ) -> None:
        self.session, self.options, self.seed = session, session.options, seed
        self.scheduler = Scheduler(session, group, self._finished, self._worth_waiting)
        self.book = Findings(session.terms, session.binding.rules)
        self.progress, self._listen = Progress(), listen
        self._owes_plans = True
        self.checked: Calls | None = None
        self.sweep = Sweep(self.scheduler)
        self._triage: Triage
        self._latest: Calls
        self._group = group
        self._planned = 0  # besides the sweep's own
        self._dealt = 0
        self._gaps = gaps.Gaps(session)

    @property
    def owes_plans(self) -> bool:
        """Whether stopping now would leave the sweep, an audit or a watch undone."""
        is_watching = bool(self.scheduler.lingering) or self.scheduler.watches.are_owed
        return self._owes_plans or self.sweep.queue.is_holding_back or is_watching

    async def check(self, whole: bool = True) -> Calls:
        session = self.session
        self._enter("opening check")
        if session.prober:
            await session.prober.baseline()
        if session.profile.stores:
            await session.stores.listen_while_idle(IDLE_SECONDS)
        await ceiling_check.run(session, self._checked)
        opening = replace(session.contract.opening(session.profile), name=OPENING_CHECK)
        checks = [first := await self._checked(opening)]
        if session.commands:
            command_check.inspect(session, first.story)
        else:
            preflight.inspect(session, first)
        preflight.learn(session, first)
        if read_amounts := discovery.reader_of_amounts(session, first.story):
            checks.append(await self._checked(discovery.ODD_AMOUNT))
            read_amounts(session, first.story, checks[-1].story)
        if session.terms.has("witness"):
            discovery.find_drafts(session, first.story)
            discovery.find_unique_content(session, first.story)
        for find in (discovery.find_currency, discovery.find_evidence, discovery.find_promises):
            if session.terms.has("witness") and not session.commands:
                find(session, first.story)
        for plan in preflight.further_acts(session):
            checks.append(await self._checked(plan))
            preflight.inspect_act(session, checks[-1])
        checks += await view_check.run(session, first.story, self._checked)
        checks += await funding_check.run(session, self._checked)
        checks += await failure_check.run(session, self._checked)
        checks += await order_check.run(session, self._checked)
        checks += await change_checks.run(session, self._checked)
        for plan in preflight.further_checks(session):
            checks.append(await self._checked(plan))
            preflight.inspect_caller(session, checks[-1])
        for plan in budget_checks.plans(session, thorough=not whole):
            checks.append(await self._checked(plan))
            budget_checks.inspect(session, checks[-1].story, thorough=not whole)
        budget_checks.note_limits(session)
        for run in lookup_check.runs(
            session, self._gaps.called, self._gaps.sent, thorough=not whole
        ):
            calls = await self._ended(run)
            checks += [calls] if whole else []  # `check` only shows what follows a fault
        if not whole:
            shown = form_check.runs(session.contract, session.profile)
            shown += fault_check.runs(session, first.story, self._gaps.sent)
            await self._run(self._queue(shown))
        self.book = Findings(session.terms, session.binding.rules)  # under what was learnt
        self._triage = Triage(self.book, self.scheduler)
        for each in checks:
            self.book.add(Story(session.terms, each.story.events))
        self.checked = first
        if not whole:  # what only looks late is confirmed, or `check` would pass it
            await self._follow_up()
            self._gaps.note_untried()
        return first

    async def everything(self, written: Sequence[Plan]) -> None:
        first, session, sweep = await self.check(), self.session, self.sweep
        if session.terms.has("plans"):
            self._measure_the_timeout()
        options, sweeps = self.options, "sweep" in self.options.phases
        async with AsyncExitStack() as stack:
            self._enter("sweep")
            if sweeps:
                self._begin_the_sweep(written, first)
            explored = None if options.fail_fast else await self._explored(stack, first)
            fuzzed = None if options.fail_fast else self._fuzzed(first)
            await self._sweep_ahead(explored)
            if options.fail_fast:  # nothing was drawn that might never run
                explored, fuzzed = await self._explored(stack, first), self._fuzzed(first)
            # Explored plans share the sweep's restarts.
            self._enter("exploration and crashes" if explored else "crashes")
            await self._finish_the_sweep(explored)
            sweep.go_deeper()
            self._queue_owed_watches()
            await self._run(sweep.queue)
            if fuzzed:
                self._enter("fuzz")
                await self._run(self._queue(self._mine(await fuzzed)))
        await self._close()
        sweep.conclude()
        self._gaps.conclude(self.book, whole=sweeps)

    async def replay(self, asked: scenarios.Replay) -> None:
        await self.check()
        plan, session = self.session.profile.in_kinds(asked.plan), self.session
        if lacking := session.profile.lacks(plan):
            raise UsageError(f"The plan needs {lacking}, which this target file does not give.")
        self._triage = Triage(self.book, self.scheduler, shrinks=False)
        if _needs_the_timeout(plan):
            self._measure_the_timeout()
            await self._run(self.sweep.queue)
        self._enter("replay")
        if "burst" in plan.planned_faults() and not self.scheduler.serial:
            await self._run(self._queue([PlanRun(plan, "replay")] * REPLAYS_OF_A_RACE))
        else:
            await self._run(self._queue([PlanRun(plan, "replay", alone=True, watched=True)]))
            if asked.broke and not self.book.breached(asked.broke):  # one pass may be luck
                again = PlanRun(plan, "replay", alone=loses_marker(plan), watched=True)
                await self._run(self._queue([again] * (replays_of(plan, self.scheduler) - 1)))
        await self._close()
        self._gaps.conclude_replay(self.book, plan)

    async def _checked(self, plan: Plan) -> Calls:
        return await self._ended(PlanRun(plan, "check", alone=True))

    async def _ended(self, check: PlanRun) -> Calls:
        await asyncio.gather(*await self._run(self._queue([check])))
        return self._latest

    def _measure_the_timeout(self) -> None:
        """Quick plans run beside it. Those that are timed from the timeout wait for it."""
        if self.session.profile.lacks(discovery.PARKED_CALL):
            return
        measured = asyncio.get_running_loop().create_future()

        def note(story: Story) -> None:
            if not measured.done():
                discovery.note_timeout(self.session, story)
                measured.set_result(None)

        self._planned += 1
        self.sweep.queue.add([PlanRun(discovery.PARKED_CALL, "sweep", audited=note, ended=note)])
        self.sweep.queue.hold_back(_needs_the_timeout, measured)

    def _begin_the_sweep(self, written: Sequence[Plan], check: Calls) -> None:
        session, sweep = self.session, self.sweep
        written = [session.profile.in_kinds(plan) for plan in written]
        is_narrowed = self.options.faults is not None or self.options.skip_faults
        for plan in written:
            fired = plan.planned_faults() <= session.terms.faults or not is_narrowed
            if fired and (lacking := session.profile.lacks(plan)):
                raise UsageError(f"The scenario `{plan.name}` needs {lacking}, which is not there.")
        given = (*written, *scenarios.shipped(session.contract.name))
        runs = [PlanRun(plan, "scenario") for plan in given if not session.profile.lacks(plan)]
        sweep.queue.add(mine := self._mine(runs))
        self._planned += len(mine)
        sweep.begin(self._mine(workflows(session.contract, session.profile)), check.story)

    async def _sweep_ahead(self, explored: Drawn | None) -> None:
        """As much of the sweep as must not wait for exploration, which fills its idle lanes."""
        options, queue = self.options, self.sweep.queue
        self._owes_plans = "sweep" in options.phases
        may_stop = options.fail_fast or (options.max_time and self._owes_plans)
        goes_first = may_stop or self.scheduler.serial
        # A breach ends the overlap, so that it is followed up soon.
        await self._run(
            queue, lambda: None if goes_first or self.book.filed else explored, quick_only=True
        )
        await self._follow_up()
        if goes_first:
            self._enter("crashes")
            await self._finish_the_sweep()
        if options.max_time:  # so that only exploration and fuzzing can be cut short
            await self.scheduler.take_stock()
            self._queue_owed_watches()
            self.sweep.begin_outages()
            await self._run(queue)
            self._owes_plans = False

    async def _finish_the_sweep(self, explored: Drawn | None = None) -> None:
        self.sweep.try_missed_again()
        await self._run(self.sweep.queue, lambda: explored)
        while self.sweep.try_missed_again():
            await asyncio.sleep(IDLE_SECONDS)  # for a breaker that sent the target another way
            await self._run(self.sweep.queue)
        await self._follow_up()

    def _queue_owed_watches(self) -> None:
        """Those with a restart of their own go first, so that it ends no other's watch."""
        owed = sorted(self.scheduler.watches.take_owed(), key=lambda plan: not shared_faults(plan))
        self._planned += len(owed)
        self._owes_plans |= bool(owed)
        self.sweep.queue.add(PlanRun(plan, "sweep", watched=True) for plan in owed)

    async def _explored(self, stack: AsyncExitStack, check: Calls) -> Drawn | None:
        """Explored plans are drawn in a child process, while the sweep runs."""
        if "explore" not in self.options.phases or not self.options.plans:
            return None
        found = [each for each in points(check.story, 0) if not each.unnamed]
        seen = tuple((each.point, each.kind) for each in found)
        # Many drawn faults aim at a point that their intent has passed, and must not wait for it.
        reaches_in = max((each.seconds for each in found), default=0)
        choices = replace(step_choices(self.session.contract, self.session.profile), points=seen)
        plans = await stack.enter_async_context(exploring(choices, self.seed, self.options.plans))

        async def runs() -> AsyncIterator[PlanRun]:
            async for plan in plans:
                for run in self._mine([PlanRun(plan, "explore", reaches_in=reaches_in)]):
                    if not self.session.profile.lacks(plan):
                        self._planned += 1
                        yield run

        return await stack.enter_async_context(self.scheduler.drawing(runs()))

    def _fuzzed(self, check: Calls) -> Awaitable[list[PlanRun]] | None:
        if not self.session.terms.has("fuzz"):
            return None
        return self._group.create_task(fuzz_orders(self.session, check, self.seed))

    async def _close(self) -> None:
        self._owes_plans, scheduler = True, self.scheduler
        await scheduler.take_stock()
        await self._follow_up()
        while True:
            self._queue_owed_watches()
            self.sweep.begin_outages()
            await self._run(self.sweep.queue)
            if not scheduler.lingering and not scheduler.watches.are_owed:
                break
            self._enter(f"watching {len(scheduler.lingering)} plans that were left in doubt")
            while scheduler.lingering and not self._has_news():
                await asyncio.wait(scheduler.lingering, timeout=0.25)
            await self._follow_up()
        self._judge_late_commits()
        await self._follow_up()
        self._owes_plans = False
        await self.session.network.injector.check()
        self.session.deployment.check_alive()

    def _judge_late_commits(self) -> None:
        recorder = self.session.recorder
        if recorder.late:
            recorder.flush()
            for story in History.read(recorder.path).stories(sorted(recorder.late)):
                self.book.add(story)
            recorder.late.clear()

    def _has_news(self) -> bool:
        return any(case.confirmed for case in self.book.unexamined())

    async def _follow_up(self) -> None:
        if self.book.unexamined():
            await self.session.network.injector.check()  # its death is not the target's fault
            self._enter("shrinking")
            await self._triage.pursue()
            found = (case.best.rule.id for case in self.book.findings())
            self.progress.broken = tuple(dict.fromkeys(found))
        if self.options.fail_fast and any(f.rule.severity == "error" for f in self._unwaived()):
            await self._look_for_a_plainer_cause()
            raise RunStopped("The run stopped at its first error, as --fail-fast asks.")

    async def _look_for_a_plainer_cause(self) -> None:
        """A whole run would name the finding by a rule that explains it, so this one must too."""
        explained = {name for rule in self.book.rules for name in rule.explains}
        found = [case.best for case in self.book.findings() if case.best.rule.id in explained]
        runs = [
            PlanRun(run.plan, run.purpose)
            for run in self.sweep.queue.calm
            if any(run.plan.planned_faults() <= each.faults for each in found)
        ]
        await self.scheduler.run(self._queue(runs))
        await self._triage.pursue()

    def _queue(self, runs: Iterable[PlanRun]) -> Queue:
        queue = self.scheduler.queue(runs)
        self._planned += len(queue)
        return queue

    async def _run(
        self,
        queue: Queue,
        filler: Callable[[], Drawn | None] = lambda: None,
        quick_only: bool = False,
    ) -> list[asyncio.Task[None]]:
        if not self.options.fail_fast or not self.checked:
            return await self.scheduler.run(queue, filler, quick_only=quick_only)
        while True:
            filed = self.book.filed
            await self.scheduler.run(queue, filler, lambda: self.book.filed > filed, quick_only)  # noqa: B023
            await self._follow_up()
            if self.book.filed == filed:
                return []

    def _unwaived(self) -> list[Occurrence]:
        return [c.best for c in self.book.findings() if not self.book.waiver_of(c.best)]

    def _mine(self, items: list[T]) -> list[T]:
        """Every shard lists the same workflows and plans, and keeps those that are dealt to it."""
        index, shards = self.options.shard or (1, 1)
        mine = [each for n, each in enumerate(items, self._dealt) if n % shards == index - 1]
        self._dealt += len(items)
        return mine

    def _enter(self, stage: str) -> None:
        self.progress.stage = stage
        self._listen(self.progress)

    def _finished(self, calls: Calls) -> None:
        story, progress = calls.story, self.progress
        if story.began.purpose == "check":
            self._latest = calls
        self.book.add(story)
        self._gaps.note(story)
        if not story.quiet:
            progress.planned = self._planned + self.sweep.planned
            progress.done += not story.began.origin and story.began.purpose != "control"
            progress.requests += len(story.calls)
        self._listen(progress)
        try:
            self.session.recorder.flush()
            self.session.deployment.check_alive()
        except Exception as error:
            self.session.stop(error)

    def _worth_waiting(self, run: PlanRun, rules: list[Rule]) -> bool:
        """A lease is not waited out for a rule that has failed already. Keys in progress are.

        A finding that needs more faults than this plan does not count: this one may be plainer.
        """
        if run.origin or run.plan.name in (LOOKUP_CHECK, FORM_CHECK, FAULT_CHECK):
            return bool(run.origin)
        most = max(1, len(run.plan.planned_faults()))
        failed = [each.rule for each in self._unwaived() if len(each.faults) <= most]
        return any(rule.severity == "warning" or rule not in failed for rule in rules)


def _needs_the_timeout(plan: Plan) -> bool:
    return any(
        aim.fault in ("provider-late", "overlap") or aim.waits_in_its_park for aim in plan.aims()
    )
