"""The target's processes: starting them, taking them down on purpose, and bringing them back."""

import asyncio
import os
import shlex
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

from ..errors import RunStopped, SetupError
from ..processes import Child, free_port, output_of
from ..targetfile.schema import Target
from ..targetfile.template import fill_text
from ..transport.client import Certificate, Client, address_of, parse_url
from ..transport.outgoing import Outgoing, absolute

LOG_TAIL_BYTES: Final = 2_000_000
LOG_CAP_BYTES: Final = 200_000_000
GOES_DOWN_SECONDS: Final = 5


class Deployment:
    def __init__(
        self,
        table: Target,
        folder: Path,
        values: dict[str, Any],
        client: Client,
        scratch: Path,
    ) -> None:
        self._table, self._folder, self._client = table, folder, client
        count = table.replicas if isinstance(table.replicas, int) else 1
        values["port"] = free_port()
        self._ports = [values["port"], *(free_port() for _ in range(count - 1))]
        listed = table.replicas if isinstance(table.replicas, list) else []
        self.urls = [
            *(self._url(table.url, values | {"port": port}) for port in self._ports),
            *(self._url(url, values) for url in listed),
        ]
        self._values = values
        self.extra_env: dict[str, str] = {}
        self.certificate: Certificate = None
        self._log_path = scratch / "target.log"
        self._log = self._log_path.open("ab")
        self._children: list[Child] = []
        self._restarts: list[Child] = []
        self._down = False

    async def start(self) -> None:
        if self._start_command() and await self._any_up():
            raise SetupError(
                f"Something already answers at {self.urls[0]}. Stop it, or leave `start` out."
            )
        self._launch()
        await self._until_ready()

    async def take_down(self, fault: str, grace: float) -> bool:
        """Whether the target was seen to go down."""
        self._down = True
        if command := getattr(self._table, fault):
            await output_of(self._filled(command), self._folder)
        elif fault == "crash":
            self._kill()
        else:
            await asyncio.gather(*(child.stop(grace) for child in self._children))
        deadline = time.monotonic() + GOES_DOWN_SECONDS + (grace if fault == "stop" else 0)
        while await self._any_up():
            if time.monotonic() > deadline:
                self._down = False
                return False
            await asyncio.sleep(0.02)
        return True

    async def bring_back(self) -> None:
        if self._table.restart:
            self._restarts.append(self._child(self._table.restart, self._values))
        else:
            self._kill()
            self._launch()
        try:
            await self._until_ready()
        except SetupError as error:
            raise RunStopped(f"After a restart: {error}") from None
        self._down = False

    def check_alive(self) -> None:
        if not self._down and (child := self._failed_child()):
            raise RunStopped(f"The target exited by itself, with {child.status}.{self.tail()}")
        if os.fstat(self._log.fileno()).st_size > LOG_CAP_BYTES:
            self._log.truncate(0)

    async def close(self) -> None:
        try:
            if self._down and not self._children and self._table.restart:
                with suppress(RunStopped, SetupError):  # it is not ours, so leave it running
                    await self.bring_back()
            if self._children and self._table.stop:
                with suppress(SetupError):
                    await output_of(self._filled(self._table.stop), self._folder)
            running = [child for child in self._restarts if child.status is None or self._children]
            await asyncio.gather(*(child.stop(1) for child in (*self._children, *running)))
        finally:
            self._kill()
            for child in self._restarts:
                child.disown()
            self._log.close()

    def log(self) -> str:
        with self._log_path.open("rb") as file:
            start = file.seek(max(0, self._log_path.stat().st_size - LOG_TAIL_BYTES))
            if start:
                file.readline()  # a line cut short may hold half a secret
            return file.read().decode(errors="replace")

    def _url(self, template: str, values: Mapping[str, Any]) -> str:
        url = fill_text(template, values).rstrip("/")
        self._client.hosts.require(parse_url(url).host, "The target")
        return url

    def _start_command(self) -> list[str] | None:
        if self._table.adapter:
            return [sys.executable, "-m", "chargeproof.adapter", self._table.adapter]
        return self._table.start

    def _launch(self) -> None:
        start = self._start_command()
        for port in self._ports if start else ():
            self._children.append(self._child(start or [], self._values | {"port": port}))
        for worker in self._table.workers:
            self._children.append(self._child(worker, self._values))

    def _child(self, command: list[str], values: Mapping[str, Any]) -> Child:
        own = {name: fill_text(value, values) for name, value in self._table.env.items()}
        port = {"PORT": str(values["port"])} if self._table.adapter else {}
        env = {"PYTHONUNBUFFERED": "1", **os.environ, **self.extra_env, **port, **own}
        return Child([fill_text(word, values) for word in command], self._log, self._folder, env)

    def _filled(self, command: list[str]) -> list[str]:
        return [fill_text(word, self._values) for word in command]

    def _kill(self) -> None:
        while self._children:
            self._children.pop().kill()

    def _failed_child(self) -> Child | None:
        """With commands of its own, `start` may be a launcher that exits, or be replaced."""
        if self._restarts:
            return self._restarts[-1] if self._restarts[-1].status else None
        fine = (None, 0) if self._table.crash or self._table.stop else (None,)
        return next((child for child in self._children if child.status not in fine), None)

    async def _until_ready(self) -> None:
        launched = self._children or self._restarts
        deadline = time.monotonic() + (self._table.start_within if launched else 2)
        for url in self.urls:
            while why := await self._why_not_ready(url):
                if child := self._failed_child():
                    command = shlex.join(self._table.restart or self._start_command() or [])
                    raise SetupError(f"`{command}` exited with {child.status}.{self.tail()}")
                if time.monotonic() > deadline:
                    fix = "Check `url`, `ready` and `start-within`" if launched else "Start it"
                    raise SetupError(
                        f"The target at {url} is not ready: {why}. {fix}.{self.tail()}"
                    )
                await asyncio.sleep(0.01)

    async def _any_up(self) -> bool:
        return any([not await self._why_not_ready(url) for url in self.urls])

    async def _why_not_ready(self, url: str) -> str | None:
        try:
            async with asyncio.timeout(2):
                (await asyncio.open_connection(*address_of(url)))[1].close()
        except OSError:
            return "it accepts no connection"
        if not (ready := self._table.ready):
            return None
        path = fill_text(ready.removeprefix("GET ").strip(), self._values)
        where = absolute(path if path.startswith(("/", "http:", "https:")) else f"/{path}", url)
        request = Outgoing("GET", where, certificate=self.certificate)
        await self._client.admit(request)
        response = await self._client.send(request, timeout=2)
        if response.status and 200 <= response.status < 300:
            return None
        return f"GET {path} gives {response.status or response.error}"

    def tail(self) -> str:
        lines = self.log().splitlines()[-20:]
        if not lines:
            return " Its log is empty." if self._children else ""
        return " Its log ends:\n" + "\n".join(f"  | {line}" for line in lines)
