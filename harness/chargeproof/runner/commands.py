"""Making a call to a target that is a command: running it, and reading its report."""

import asyncio
import shlex
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any, Final

from ..environment.commands import Run
from ..environment.session import Session
from ..history.events import Began, Reading, Replied
from ..history.story import Call
from ..targetfile.decoding import from_json
from ..targetfile.expression import Message
from ..targetfile.template import fill_text
from ..transport.outgoing import Outgoing
from ..witness.credentials import new_credential
from .attempt import Attempt
from .calls import LONGEST_VALUE, Calls, Carrier, Result
from .reading import Found, reading_of
from .requests import Requests
from .supervision import Stop, Supervisor

LINES_SEARCHED: Final = 1000
LONGEST_REPORT: Final = 1_000_000
# What a shell or a format string makes of an id that is missing.
NO_ID: Final = frozenset({"", "none", "null", "nil", "undefined"})


def calls_for(session: Session, began: Began) -> Calls:
    return CommandCalls(session, began) if session.commands else Calls(session, began)


class CommandLines(Requests):
    """The runs of one plan share a credential and a folder, as one customer's orders would."""

    def __init__(self, session: Session, own: dict[str, str], turn: asyncio.Lock) -> None:
        super().__init__(session)
        self._own, self._turn = own, turn

    async def prepare(self, attempt: Attempt) -> tuple[Outgoing, dict[str, Any]]:
        """The command line and its variables, in the shape that the history has for a request."""
        async with self._turn:  # or the witness could not tell whose call is whose
            values, session = await self.values(attempt) | self._own, self.session
        assert session.commands
        env = {name: fill_text(value, values) for name, value in session.file.target.env.items()}
        return Outgoing("run", shlex.join(session.commands.words(values)), env), values


class CommandCalls(Calls):
    def __init__(self, session: Session, began: Began) -> None:
        super().__init__(session, began)
        assert session.commands
        self._commands, self._turn = session.commands, asyncio.Lock()
        self._credential = new_credential()
        self.log.secrets.add(self._credential)
        own = {"credential": self._credential, "scratch": self._commands.new_folder(self.log)}
        self.requests = CommandLines(session, own, self._turn)

    async def send(
        self,
        attempt: Attempt,
        request: Outgoing,
        values: Mapping[str, Any],
        carrier: Carrier | None = None,
        patient: bool = False,
    ) -> Result:
        """Run it to its end. One that outlives a crash is also run again if it ends in doubt."""
        assert self.session.witness
        async with self._turn:
            self.session.witness.holders.hand(self._credential, attempt.marker)
            call = await self._despite_crashes(attempt, request, values)
            is_in_doubt = call.reading.mapped and call.outcome == "unknown"
            if is_in_doubt and self.session.terms.has("crashable"):
                call = await self._despite_crashes(attempt, request, values)
        attempt.marker.armed.spend()
        return Result(call, {})

    async def _despite_crashes(
        self, attempt: Attempt, request: Outgoing, values: Mapping[str, Any]
    ) -> Call:
        call, run = await self._run(attempt, request, values)
        while run.was_crashed:
            await run.may_restart.wait()
            call, run = await self._run(attempt, request, values)
        return call

    async def _run(
        self, attempt: Attempt, request: Outgoing, values: Mapping[str, Any]
    ) -> tuple[Call, Run]:
        async with AsyncExitStack() as start:
            await start.enter_async_context(self._commands.starting)
            call = self.record_send(attempt, request, attempt.step.do)
            with self._commands.running(self.log, values) as run:
                # It is made before any wait, since a quick command may call at once.
                supervisor = Supervisor(self.session, self.story, attempt.marker, run)
                await run.listen()
                await supervisor.until_started()
                await start.aclose()
                stop = await supervisor.until_over()
                await run.drain()
        self._record_end(call, run, stop, values)
        return call, run

    def _record_end(
        self, call: Call, run: Run, stop: Stop | None, values: Mapping[str, Any]
    ) -> None:
        status = None if stop or run.was_crashed else run.child.status
        reading = Reading() if status is None else self._report(call, run, values)
        planted = self._credential.encode()
        reading.leaks = planted in run.output.printed or planted in run.errors.printed
        if stop and stop.doubt:
            self.session.doubt(stop.doubt)
        line = "killed" if status is None else f"exit {status}"
        self.log.record(
            Replied(
                call=call.sent.call,
                exit=status,
                endless=bool(stop and not stop.doubt),
                error=stop.why if stop else "killed" if status is None else None,
                reading=reading,
                response=self.log.wire(line, {}, run.last_words),
            )
        )

    def _report(self, call: Call, run: Run, values: Mapping[str, Any]) -> Reading:
        """The last line that gives an outcome, so that a log line may follow it."""
        file, name = self.session.file, call.sent.operation
        lines = map(bytearray.strip, reversed(run.output.printed.rsplit(b"\n", LINES_SEARCHED)))
        for line in (each for each in lines if 0 < len(each) <= LONGEST_REPORT):
            text, found = line.decode(errors="replace"), Found.of(file.operations[name])
            message = Message(from_json(text), text, status=200)
            found.take(name, file.operations[name], message, file.money, values, None)
            reading = reading_of(name, file.operations[name], message, found, self.session.terms)
            if reading.mapped:
                return self._kept(reading)
        return Reading()

    def _kept(self, reading: Reading) -> Reading:
        if reading.unreadable:
            self.session.doubt(
                f"The client's report cannot be read. {reading.unreadable[0]} Or have it print"
                " `committed`, `accepted`, `failed` or `unknown`."
            )
            return Reading()
        named = (reading.evidence or reading.id or "").strip()
        named = "" if named.lower() in NO_ID else self.log.secrets.scrub(named)[:LONGEST_VALUE]
        return Reading(outcome=reading.outcome, mapped=True, id=named or None)
