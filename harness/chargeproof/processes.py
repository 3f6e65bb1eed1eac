"""Child processes that never outlive their owner."""

import asyncio
import atexit
import os
import shlex
import signal
import subprocess
from asyncio.subprocess import Process
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Final

import psutil

from .errors import SetupError
from .interrupts import ignored

COMMAND_SECONDS: Final = 120
SHOWN_BYTES: Final = 2000


class Child:
    """A command and all that it starts, in a process group of its own."""

    def __init__(
        self,
        command: Sequence[str],
        output: IO[bytes] | int,
        folder: Path | None = None,
        env: Mapping[str, str] | None = None,
        errors: int = subprocess.STDOUT,
    ) -> None:
        try:
            self._process = subprocess.Popen(
                command,
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
                preexec_fn=_heed_signals if ignored() else None,
            )
        except (OSError, ValueError) as error:
            raise cannot_run(command, error) from None
        self.line = shlex.join(command)
        self._strays: set[psutil.Process] = set()
        atexit.register(self.kill)

    @property
    def status(self) -> int | None:
        return self._process.poll()

    @property
    def pipes(self) -> list[IO[bytes]]:
        """Its output and its errors, where they were asked for as pipes."""
        return [pipe for pipe in (self._process.stdout, self._process.stderr) if pipe]

    def note_descendants(self) -> None:
        """They may leave the group, and can be found only while their parents live."""
        if self.status is None:
            with suppress(psutil.Error):
                self._strays.update(psutil.Process(self._process.pid).children(recursive=True))

    def terminate(self) -> None:
        self._signal(signal.SIGTERM)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.wait()
        atexit.unregister(self.kill)

    def disown(self) -> None:
        """Leave running whatever it has started."""
        atexit.unregister(self.kill)

    async def stop(self, grace: float) -> None:
        """SIGTERM, then SIGKILL for whatever is left after `grace` seconds."""
        try:
            self.terminate()
            with suppress(TimeoutError):
                async with asyncio.timeout(grace):
                    while self.status is None or any(map(_runs, self._strays)):
                        await asyncio.sleep(0.01)
        finally:
            self.kill()

    def _signal(self, number: int) -> None:
        self.note_descendants()
        for stray in self._strays:
            with suppress(psutil.Error, ProcessLookupError):
                if os.getpgid(stray.pid) != self._process.pid:
                    stray.send_signal(number)
        signal_group(self._process.pid, number)


def _heed_signals() -> None:
    """A child inherits what its parent ignores, and could then be stopped only by force."""
    for number in ignored():
        signal.signal(number, signal.SIG_DFL)


def signal_group(leader: int, number: int = signal.SIGKILL) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def kill_marked(variable: str, prefix: str) -> None:
    """A daemon leaves its group and loses its parent, but keeps the environment that it got."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(variable, "").startswith(prefix):
                process.kill()


def _runs(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def cannot_run(command: Sequence[str], error: Exception) -> SetupError:
    reason = getattr(error, "strerror", None) or error
    return SetupError(
        f"Cannot run `{shlex.join(command)}`: {reason}. Check the program's name and PATH."
    )


async def piped(command: Sequence[str], folder: Path, limit: int = 2**16) -> Process:
    """The leader of a new process group. `limit` is the longest line that can be read."""
    pipe = subprocess.PIPE
    try:
        return await asyncio.create_subprocess_exec(
            *command,
            cwd=folder,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            limit=limit,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise cannot_run(command, error) from None


async def output_of(command: Sequence[str], folder: Path, given: bytes = b"") -> bytes:
    """Run one of the user's commands to its end, and return what it printed."""
    process = await piped(command, folder)
    assert process.stdin and process.stdout and process.stderr
    with suppress(RuntimeError):  # uvloop's word for a command that has ended already
        process.stdin.write(given)
    process.stdin.close()
    try:
        async with asyncio.timeout(COMMAND_SECONDS):
            printed, complaint, _ = await asyncio.gather(
                process.stdout.read(), process.stderr.read(), process.wait()
            )
    except TimeoutError:
        raise SetupError(f"`{shlex.join(command)}` ran for over {COMMAND_SECONDS} s.") from None
    finally:
        signal_group(process.pid)
    if process.returncode:
        said = last_words(complaint)
        raise SetupError(f"`{shlex.join(command)}` exited with {process.returncode}.\n{said}")
    return printed


def last_words(printed: bytes) -> str:
    """Whole lines only, since half a secret could not be recognised and removed."""
    tail = printed[-SHOWN_BYTES:]
    whole = tail if len(printed) <= SHOWN_BYTES else tail.partition(b"\n")[2]
    return whole.decode(errors="replace").strip()
