"""Watching one run of a command, and stopping it if it hangs, floods or never gives up."""

import asyncio
import time
from typing import Final, NamedTuple

from ..environment.commands import MOST_OUTPUT_BYTES, Run
from ..environment.session import Session
from ..history.story import Story
from ..witness.faults import LONGEST_WAIT
from ..witness.record import WatchedIntent

LOOKS_EVERY: Final = 0.02
# A start that takes longer is likely to be waiting, and not to need its core.
LONGEST_TURN_TO_START: Final = 2.0
MOST_CALLS: Final = 300
# With fewer calls than this, a run that outlasts its limit may only be backing off for long.
FEWEST_ENDLESS_CALLS: Final = 5


class Stop(NamedTuple):
    why: str
    doubt: str | None = None  # with none, it was still calling, which is a rule's to judge


class Supervisor:
    def __init__(self, session: Session, story: Story, intent: WatchedIntent, run: Run) -> None:
        assert session.commands
        self._commands, self._target = session.commands, session.file.target
        self._story, self._intent, self._run = story, intent, run
        self._earlier, self._began = len(story.visits), time.monotonic()
        # Its own seconds since its first call, which leave out the time that the witness took.
        self._spent = 0.0
        self._last_call = (0, 0.0)  # how many calls it had made, and after how many of those

    @property
    def _calls(self) -> int:
        return len(self._story.visits) - self._earlier

    async def until_started(self) -> None:
        deadline = self._began + LONGEST_TURN_TO_START
        while self._run.child.status is None and not self._calls and time.monotonic() < deadline:
            await asyncio.sleep(LOOKS_EVERY)

    async def until_over(self) -> Stop | None:
        """Why it must be stopped, or None once it has ended."""
        while self._run.child.status is None and not self._run.overflows:
            before, calls = time.monotonic(), self._calls
            await asyncio.sleep(LOOKS_EVERY)
            if calls and not self._intent.open_calls:
                self._spent += time.monotonic() - before
            if self._calls > self._last_call[0]:
                self._last_call = self._calls, self._spent
            if stop := self._outstayed() if self._calls else self._never_started():
                return stop
        if not self._run.overflows:
            return None
        size = f"{MOST_OUTPUT_BYTES // 2**20} MB"
        return Stop(
            f"stopped, after printing over {size}",
            f"The client printed over {size} in one run, and was stopped. Make it print less.",
        )

    def _never_started(self) -> Stop | None:
        if time.monotonic() - self._began < (limit := self._target.start_within):
            return None
        return Stop(
            f"stopped, after {limit:g} s with no call",
            f"The client made no call within {limit:g} s of its start, and was stopped. If it"
            " needs longer, raise `start-within` in [target].",
        )

    def _outstayed(self) -> Stop | None:
        """Once one run has outlasted the limit, those that do the same are not given so long."""
        commands, calls, spent = self._commands, self._calls, self._spent
        limit = self._target.reply_within or LONGEST_WAIT
        shorter = min(limit, self._story.terms.job_within)
        if calls >= MOST_CALLS:
            return Stop(f"still trying after {MOST_CALLS} calls")
        if calls >= FEWEST_ENDLESS_CALLS and self._last_call[1] >= spent / 2:
            if spent < (shorter if commands.has_gone_on else limit):
                return None
            commands.has_gone_on = True
            return Stop(f"still trying after {calls} calls in {spent:.0f} s")
        if spent < (shorter if commands.has_hung else limit):
            return None
        commands.has_hung = True
        return Stop(
            f"stopped, after {spent:.0f} s with no end",
            f"The client had neither ended nor kept calling {limit:g} s after its first call, and"
            " was stopped, so its report is not known. It must exit when it is done. If it only"
            " waits that long, raise `reply-within` in [target].",
        )
