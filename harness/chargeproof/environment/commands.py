"""The processes of a target that is a command: how many run at once, their output, their end."""

import asyncio
import os
import secrets
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, Final

import psutil

from ..history.log import PlanLog
from ..model.plan import Point
from ..processes import Child, kill_marked, last_words
from ..targetfile.schema import Target
from ..targetfile.template import fill_text
from .deployment import Deployment

MOST_OUTPUT_BYTES: Final = 16 * 1024 * 1024
# Most of a run is spent waiting, so it is memory that limits how many there can be.
RUNS_A_CORE: Final = 8
BYTES_A_RUN: Final = 250 * 1024 * 1024
DRAINS_WITHIN: Final = 0.5
MARK: Final = "CHARGEPROOF_RUN"


class Output(asyncio.Protocol):
    def __init__(self) -> None:
        self.printed = bytearray()
        self.closed = asyncio.get_running_loop().create_future()

    @property
    def overflows(self) -> bool:
        return len(self.printed) > MOST_OUTPUT_BYTES

    def data_received(self, data: bytes) -> None:
        if not self.overflows:
            self.printed += data

    def connection_lost(self, _: Exception | None) -> None:
        self.closed.set_result(None)


class Run:
    """One run of the command, with all that it starts."""

    def __init__(self, child: Child, mark: str) -> None:
        self.child, self._mark = child, mark
        self.output, self.errors = Output(), Output()
        self.was_crashed = False
        self.may_restart = asyncio.Event()
        self._pipes: list[asyncio.ReadTransport] = []

    @property
    def overflows(self) -> bool:
        return self.output.overflows or self.errors.overflows

    @property
    def last_words(self) -> str:
        said = (last_words(bytes(each.printed)) for each in (self.errors, self.output))
        return "\n".join(filter(None, said))

    async def listen(self) -> None:
        loop = asyncio.get_running_loop()
        for pipe, output in zip(self.child.pipes, (self.output, self.errors), strict=True):
            transport, _ = await loop.connect_read_pipe(lambda own=output: own, pipe)  # type: ignore[misc]
            self._pipes.append(transport)

    async def drain(self) -> None:
        """A pipe that stays open is held by a daemon, which must not act for a later run."""
        self.child.kill()
        closings = [self.output.closed, self.errors.closed]
        if (await asyncio.wait(closings, timeout=DRAINS_WITHIN))[1]:
            kill_marked(MARK, self._mark)
            await asyncio.wait(closings, timeout=DRAINS_WITHIN)

    def close(self) -> None:
        self.child.kill()
        for pipe in self._pipes:
            pipe.close()


class Commands:
    def __init__(self, table: Target, folder: Path, deployment: Deployment, scratch: Path) -> None:
        self._words, self._deployment, self._scratch = table.run or [], deployment, scratch
        self._folder = Path.cwd() if table.in_current_folder else folder
        cores = os.cpu_count() or 1
        fit = max(2, psutil.virtual_memory().available // BYTES_A_RUN)
        self.most_at_once: int = min(RUNS_A_CORE * cores, fit)
        # A start takes a whole core. More at once would starve the runs whose timers are going.
        self.starting = asyncio.Semaphore(cores + 1)
        self.has_hung = self.has_gone_on = False  # past the limit, in silence or still calling
        self._running: dict[PlanLog, Run] = {}
        self._prefix, self._numbers = f"{secrets.token_hex(8)}-", count(1)

    def new_folder(self, log: PlanLog) -> str:
        (folder := self._scratch / "state" / str(log.plan)).mkdir()
        return str(folder)

    def words(self, values: Mapping[str, Any]) -> list[str]:
        return [fill_text(word, values) for word in self._words]

    @contextmanager
    def running(self, log: PlanLog, values: Mapping[str, Any]) -> Iterator[Run]:
        mark, pipe = f"{self._prefix}{next(self._numbers)}.", subprocess.PIPE
        env = self._deployment.environment(values) | {MARK: mark}
        child = Child(self.words(values), pipe, self._folder, env, errors=pipe)
        run = self._running[log] = Run(child, mark)
        try:
            yield run
        finally:
            run.close()
            del self._running[log]
            if said := run.last_words:
                self._deployment.log.file.write(f"--- plan {log.plan}\n{said}\n".encode())
                self._deployment.log.file.flush()

    @contextmanager
    def crashed(self, log: PlanLog, point: Point | None) -> Iterator[None]:
        """Kill the plan's run. It is started again once the block is left."""
        run = self._running.get(log)
        if run and run.child.status is None:
            log.fired("crash", point=point)
            run.was_crashed = True
            run.child.kill()
        try:
            yield
        finally:
            if run:
                run.may_restart.set()

    def close(self) -> None:
        kill_marked(MARK, self._prefix)
