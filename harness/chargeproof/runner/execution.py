"""The course of one run of a plan: its steps, its audit, its watch, and a last look when quiet."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Final, Protocol

from ..environment.session import Session
from ..history.events import Began, Ended, Quiet
from ..history.story import Call
from ..judge.story import judge
from ..rules.rule import Ask, Rule
from .audit import Audit
from .barrier import Barrier
from .bindings import Bindings
from .commands import calls_for
from .health import Control, Health
from .plan_run import PlanRun
from .polling import Polling
from .steps import Steps
from .watching import Watches, watch, ways_of_doubt

UNSETTLED: Final = (
    "A plan was left unsettled: the target gave no definite answer to a retry or a read,"
    " though no fault was in play."
)
SWAMPED: Final = (
    "A plan was left unsettled: the target kept giving up on its provider, though no fault was in"
    " play. Give the run more cores, or the target a longer provider timeout."
)


class Host(Protocol):
    """What a run needs of the scheduler."""

    session: Session
    health: Health
    watches: Watches

    @property
    def serial(self) -> bool: ...

    def worth_waiting(self, run: PlanRun, rules: list[Rule]) -> bool: ...

    def between_disruptions(self) -> AbstractAsyncContextManager[None]: ...

    def control_for(self, asker: Bindings | None) -> Control: ...


class Execution:
    def __init__(self, host: Host, run: PlanRun, barrier: Barrier) -> None:
        self.run, self._host, self._barrier = run, host, barrier
        self.session = session = host.session
        began = Began(spec=run.plan, purpose=run.purpose, origin=run.origin, seeking=run.seeking)
        self.calls = calls_for(session, began)
        self.story, self.log = self.calls.story, self.calls.log
        self.bindings = Bindings(self.calls, run.plan)
        control = None if run.purpose == "check" else host.control_for(self.bindings)
        self.polling = Polling(self.bindings, host.health, control)
        self.give_up_lane: Callable[[], None] = lambda: None
        self.complete = False
        self._traced = False

    async def carry_out(self, delay: float) -> None:
        run, polling, terms = self.run, self.polling, self.session.terms
        patience = terms.job_within + terms.watch if run.reaches_in is None else run.reaches_in + 1
        try:
            async with asyncio.TaskGroup() as group:
                gives_way = run.overtaken is not None
                await Steps(polling, self._barrier, group, patience, gives_way).perform(delay)
        finally:
            self._barrier.done_with_steps()
        if run.overtaken and self.story.was_overtaken:
            self._traced = True  # its next run will be
            run.overtaken()
        await self._barrier.healed()
        polling.may_control, audit = True, Audit(polling)
        watched: bool | None = None

        def is_watched() -> bool:
            nonlocal watched
            watched = self._is_watched() if watched is None else watched
            return watched

        def on_long_wait(rules: list[Rule]) -> bool:
            self._linger()
            # A watch comes first, and does not poll. What is left is waited for after it.
            return (bool(self.story.watched) or not is_watched()) and self._host.worth_waiting(
                run, rules
            )

        polling.on_long_wait = on_long_wait
        self.complete = await audit.carry_out()
        self._trace()
        if is_watched():
            self._linger()
            shared_books = self.session.file.accounts.shared_balance
            await watch(audit, run.plan.watch or terms.watch, not shared_books)
            self.complete = await audit.settle()
        if not self.complete and run.origin == 0:
            self.session.doubt(SWAMPED if polling.keeps_timing_out else UNSETTLED)

    def end(self) -> None:
        self.calls.close(Ended(complete=self.complete))
        self.session.record.overlapping.discard(self.log)
        for watched in self.bindings.markers.values():
            watched.armed.disarm()

    def second_look(self) -> list[tuple[Call, Ask]]:
        """What to ask again when nothing else runs, since load could have faked a breach."""
        return [
            (breach.call, breach.ask)
            for rule, breach in judge(self.story, self.polling.rules).breaches
            if rule.needs_confirming(breach) and breach.call and breach.ask
        ]

    async def look_again(self) -> None:
        questions = self.second_look()
        self.log.story, self.polling.may_control = self.story, False
        self.log.record(Quiet())
        try:
            await self.polling.ask(questions)
        finally:
            self.log.story = None

    def _is_watched(self) -> bool:
        run, session = self.run, self.session
        if session.commands:
            return False  # nothing of a command outlives it
        if run.plan.watch is not None:
            return True
        if run.origin or run.purpose in ("check", "fuzz"):
            return False
        if run.watched:
            return bool(ways_of_doubt(self.story))
        # A watch keeps its account, and with no marker it must not overlap other plans' work.
        return self._host.watches.claim(self.story, not (self._host.serial or session.pool.size))

    def _linger(self) -> None:
        """With no marker, a late provider call could be put down to the wrong plan.

        So watches overlap then only if the target has never been seen to pay in the background.
        """
        self._trace()
        is_owed = self.run.watched and self.run.purpose != "replay"
        if not self._host.serial or (is_owed and not self.session.record.unmarked_come_unasked):
            if self.session.terms.has("truth") and not self.session.terms.has("marker"):
                self.session.record.overlapping.add(self.log)
            self.polling.between_disruptions = self._host.between_disruptions
            self.give_up_lane()

    def _trace(self) -> None:
        if self.run.audited and not self._traced:
            self._traced = True
            self.run.audited(self.story)
