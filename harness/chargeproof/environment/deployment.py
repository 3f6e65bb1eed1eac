"""The target's processes: starting them, taking them down on purpose, and bringing them back."""

import asyncio
import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

from ..errors import RunStopped, SetupError
from ..ports import free_port
from ..processes import Child, output_of
from ..targetfile.schema import Target
from ..targetfile.template import fill_text
from ..transport.client import Certificate, Client, address_of, parse_url, same_origin
from ..transport.outgoing import Outgoing, absolute
from .target_log import TargetLog

GOES_DOWN_SECONDS: Final = 5
ANSWER_SECONDS: Final = 5
RUNNING_TARGET_SECONDS: Final = 2
UNTRUSTED: Final = "CERTIFICATE_VERIFY_FAILED"
TRUST_FIX: Final = 'If a private CA signed its certificate, add ca = "ca.pem" to [target].'


class Deployment:
    def __init__(
        self,
        table: Target,
        folder: Path,
        values: dict[str, Any],
        client: Client,
        log: TargetLog,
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
        self.log = log
        self._launched = False
        self._children: list[Child] = []  # `start` and the workers
        self._restarts: list[Child] = []
        self._down = False
        self.is_up = asyncio.Event()  # it is clear while a fault has taken the target down
        self.is_up.set()

    async def start(self) -> None:
        if self._table.run:
            return  # each plan runs the command for itself
        if self._start_command() and await self._any_up():
            raise SetupError(
                f"Something already answers at {self.urls[0]}. Stop it, or leave `start` out."
            )
        self._launched = bool(self._start_command())
        self._launch()
        await self._until_ready()

    async def take_down(self, fault: str, grace: float) -> bool:
        """Whether the target was seen to go down."""
        self._down = True
        self.is_up.clear()
        if command := getattr(self._table, fault):
            await output_of(self._filled(command), self._folder)
        else:
            if fault == "stop":
                await asyncio.gather(*(child.stop(grace) for child in self._ours()))
            self._kill()
        deadline = time.monotonic() + GOES_DOWN_SECONDS + (grace if fault == "stop" else 0)
        while await self._any_up():
            if time.monotonic() > deadline:
                self._down = False
                self.is_up.set()
                return False
            await asyncio.sleep(0.02)
        return True

    async def bring_back(self) -> None:
        if self._table.restart:
            self._restarts.append(self._child(self._table.restart, self._values))
            if not self._children:
                self._launch_workers()
        else:
            self._kill()
            self._launch()
        try:
            await self._until_ready()
        except SetupError as error:
            raise RunStopped(f"After a restart: {error}") from None
        self._down = False
        self.is_up.set()

    def check_alive(self) -> None:
        if not self._down and (child := self._failed_child()):
            raise RunStopped(f"The target exited by itself, with {child.status}.{self._tail()}")
        self.log.keep_small()

    async def close(self) -> None:
        try:
            with suppress(RunStopped, SetupError):
                if self._launched and self._table.stop:
                    await output_of(self._filled(self._table.stop), self._folder)
                elif self._down and not self._launched:
                    await self._leave_running()
            await asyncio.gather(*(child.stop(1) for child in self._ours()))
        finally:
            self._kill()
            for child in self._restarts:
                child.disown()

    def environment(self, values: Mapping[str, Any]) -> dict[str, str]:
        own = {name: fill_text(value, values) for name, value in self._table.env.items()}
        port = {"PORT": str(values["port"])} if self._table.adapter else {}
        env = {"PYTHONUNBUFFERED": "1", **os.environ, **self.extra_env, **port, **own}
        if "NODE_OPTIONS" in own.keys() & self.extra_env.keys():
            # Without the interceptor's preloaded module, Node would reach the real vendor.
            env["NODE_OPTIONS"] = f"{self.extra_env['NODE_OPTIONS']} {own['NODE_OPTIONS']}"
        return env

    def _tail(self) -> str:
        return self.log.ending() or (" Its log is empty." if self._launched else "")

    async def _leave_running(self) -> None:
        """A target that is not ours must not stay down because the run was cut short."""
        restarting = self._restarts and self._restarts[-1].status is None
        await (self._until_ready() if restarting else self.bring_back())

    def _ours(self) -> list[Child]:
        """What a finished `restart` left behind is the user's, unless we started the target."""
        restarts = [each for each in self._restarts if self._launched or each.status is None]
        return [*self._children, *restarts]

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
        self._launch_workers()

    def _launch_workers(self) -> None:
        for worker in self._table.workers:
            self._children.append(self._child(worker, self._values))

    def _child(self, command: list[str], values: Mapping[str, Any]) -> Child:
        env = self.environment(values)
        return Child([fill_text(w, values) for w in command], self.log.file, self._folder, env)

    def _filled(self, command: list[str]) -> list[str]:
        return [fill_text(word, self._values) for word in command]

    def _kill(self) -> None:
        ours = self._ours()
        for child in ours:
            child.kill()
        self._children, self._restarts = [], [each for each in self._restarts if each not in ours]

    def _failed_child(self) -> Child | None:
        """With commands of its own, `start` may be a launcher that exits, or be replaced."""
        if self._restarts:
            return self._restarts[-1] if self._restarts[-1].status else None
        fine = (None, 0) if self._table.crash or self._table.stop else (None,)
        return next((child for child in self._children if child.status not in fine), None)

    async def _until_ready(self) -> None:
        starting = self._launched or self._restarts
        seconds = self._table.start_within if starting else RUNNING_TARGET_SECONDS
        fix = "Check `url`, `ready` and `start-within`" if starting else "Start it, or check `url`"
        deadline = time.monotonic() + seconds
        for url in self.urls:
            while why := await self._why_not_ready(url):
                if child := self._failed_child():
                    raise SetupError(f"`{child.line}` exited with {child.status}.{self._tail()}")
                if UNTRUSTED in why:
                    raise SetupError(f"The target at {url} is not trusted: {why}. {TRUST_FIX}")
                if time.monotonic() > deadline:
                    raise SetupError(
                        f"The target at {url} is not ready: {why}. {fix}.{self._tail()}"
                    )
                self.log.keep_small()
                await asyncio.sleep(0.01)
        for child in self._ours():
            child.note_descendants()

    async def _any_up(self) -> bool:
        return any([not await self._why_not_ready(url) for url in self.urls])

    async def _why_not_ready(self, url: str) -> str | None:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                (await asyncio.open_connection(*address_of(url)))[1].close()
        except OSError:
            return "it accepts no connection"
        if not (ready := self._table.ready):
            return None
        path = fill_text(ready.removeprefix("GET ").strip(), self._values)
        where = absolute(path if path.startswith(("/", "http:", "https:")) else f"/{path}", url)
        certificate = self.certificate if same_origin(where, url) else None
        request = Outgoing("GET", where, certificate=certificate)
        await self._client.admit(request)
        response = await self._client.send(request, timeout=ANSWER_SECONDS)
        if response.status and 200 <= response.status < 300:
            return None
        return f"GET {path} gives {response.status or response.error}"
