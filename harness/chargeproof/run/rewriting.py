"""The user's commands that rewrite a request: JSON in, JSON out."""

import asyncio
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import SetupError
from ..processes import COMMAND_SECONDS, cannot_run, output_of
from ..transport import bodies
from ..transport.outgoing import Filled


class Rewriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._running: dict[tuple[str, ...], asyncio.subprocess.Process] = {}
        self._turn = asyncio.Lock()

    async def rewrite(self, command: Sequence[str], stays: bool, request: Filled) -> Filled:
        line = bodies.to_json(request) + b"\n"
        if stays:
            # Shielded, since a caller that left mid-exchange would put the lines out of step.
            printed = await asyncio.shield(self._exchange(tuple(command), line))
        else:
            printed = await output_of(command, self._folder, line)
        rewritten = bodies.from_json(printed)
        if not isinstance(rewritten, dict) or not {"method", "path"} <= rewritten.keys():
            raise SetupError(
                f"`{shlex.join(command)}` must print the request that it was given, as JSON,"
                f" and printed {bodies.brief(printed.decode(errors='replace'))}."
            )
        return rewritten

    async def close(self) -> None:
        for process in self._running.values():
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _exchange(self, command: tuple[str, ...], line: bytes) -> bytes:
        async with self._turn:
            process = self._running.get(command) or await self._start(command)
            assert process.stdin and process.stdout
            with suppress(TimeoutError, ConnectionError, RuntimeError, ValueError):
                process.stdin.write(line)
                return await asyncio.wait_for(process.stdout.readline(), COMMAND_SECONDS)
            return b""

    async def _start(self, command: tuple[str, ...]) -> asyncio.subprocess.Process:
        pipe = asyncio.subprocess.PIPE
        try:
            self._running[command] = await asyncio.create_subprocess_exec(
                *command,
                cwd=self._folder,
                stdin=pipe,
                stdout=pipe,
                stderr=asyncio.subprocess.DEVNULL,
                limit=bodies.MAX_BYTES,
                start_new_session=True,
            )
        except OSError as error:
            raise cannot_run(command, error) from None
        return self._running[command]
