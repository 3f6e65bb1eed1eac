"""The injector that uses a real Toxiproxy server.

Unlike the built-in one, it has no half-close; it resets only connections that were opened under
the impairment, and closes the others; and healing a swallow closes idle connections too.
Healing `slice` just as a client leaves in mid-reply can hang the server, which stops the run.
"""

import asyncio
import atexit
import shutil
import socket
import subprocess
from contextlib import suppress
from typing import Final, Self
from urllib.parse import urlsplit

from ..errors import RunStopped, SetupError
from ..hosts import Hosts, is_loopback
from ..ports import free_port
from ..processes import Child
from .builtin import SLICE_BYTES, SLICE_SECONDS
from .protocol import JITTER_SECONDS, LAG_SECONDS, Address, Impairment, Link
from .toxiproxy_api import ANSWER_SECONDS, Api, Toxic, see_through

PROGRAM: Final = "toxiproxy-server"
DEFAULT_PORT: Final = 8474
START_SECONDS: Final = 15
LOOPBACK: Final = "127.0.0.1"

TOXICS: Final[dict[Impairment, Toxic]] = {
    "close-request": Toxic("limit_data", "upstream", {"bytes": 0}),
    "reset-request": Toxic("reset_peer", "upstream", {"timeout": 0}),
    "swallow-request": Toxic("timeout", "upstream", {"timeout": 0}),
    "close-reply": Toxic("limit_data", "downstream", {"bytes": 0}),
    "reset-reply": Toxic("reset_peer", "downstream", {"timeout": 0}),
    "swallow-reply": Toxic("timeout", "downstream", {"timeout": 0}),
    # Removing a latency toxic releases what it holds, so an hour means "until healed".
    "hold-request": Toxic("latency", "upstream", {"latency": 3_600_000, "jitter": 0}),
    "lag": Toxic(
        "latency",
        "downstream",
        {"latency": round(LAG_SECONDS * 1e3), "jitter": round(JITTER_SECONDS * 1e3)},
    ),
    "slice": Toxic(
        "slicer",
        "downstream",
        {"average_size": SLICE_BYTES, "size_variation": 0, "delay": round(SLICE_SECONDS * 1e6)},
    ),
}


class Toxiproxy:
    name: Final = "toxiproxy"

    def __init__(self, api: Api, child: Child | None) -> None:
        self._api = api
        self._child = child
        self._open: set[str] = set()
        atexit.register(self._release)

    @classmethod
    async def start(cls, url: str | None, hosts: Hosts) -> Self:
        """Use the server at `url`, or start one of our own."""
        if url is None:
            api = Api(Address(LOOPBACK, free_port()))
            child = _launch(api.server)
        else:
            server = _server_at(url)
            hosts.require(server.host, "Toxiproxy")
            api, child = Api(server), None
        injector = cls(api, child)
        try:
            await (_until_ready(api, child) if child else injector._try_out())
        except BaseException:
            await injector.close()
            raise
        return injector

    async def link(self, upstream: Address) -> Link:
        host = self._api.server.host
        if is_loopback(host):
            host = LOOPBACK
        elif is_loopback(upstream.host):
            raise SetupError(
                f"Toxiproxy on `{host}` would take {upstream} for an address of its own machine."
                " Give an address that it can reach, or use --toxiproxy."
            )
        name, port = await self._api.create(Address(host, 0), upstream)
        return _Link(self._api, name, Address(host, port), self._open)

    async def check(self) -> None:
        await self._api.require_enabled(self._open)

    async def close(self) -> None:
        await see_through(asyncio.get_running_loop().run_in_executor(None, self._release))

    def _release(self) -> None:
        if child := self._child:
            child.kill()
            self._child = None
            self._api.disown()
        self._api.remove_all()
        atexit.unregister(self._release)

    async def _try_out(self) -> None:
        try:
            await self.check()
            if is_loopback(self._api.server.host):
                await self._require_same_network()
        except RunStopped as error:
            raise SetupError(
                f"{error} Check --toxiproxy-url, or use --toxiproxy to have a server started."
            ) from None

    async def _require_same_network(self) -> None:
        """A container that publishes only the API's port would make every link look dead."""
        loop = asyncio.get_running_loop()
        with socket.create_server((LOOPBACK, 0)) as listener, socket.socket() as client:
            listener.setblocking(False)
            client.setblocking(False)
            link = await self.link(Address(*listener.getsockname()))
            try:
                async with asyncio.timeout(ANSWER_SECONDS):
                    await loop.sock_connect(client, tuple(link.address))
                    (await loop.sock_accept(listener))[0].close()
            except OSError:
                raise SetupError(
                    f"Toxiproxy at {self._api.server} answers, but its proxies do not carry this"
                    " machine's loopback traffic. If it is in a container, use `--network host`."
                ) from None
            await link.close()


class _Link:
    def __init__(self, api: Api, name: str, address: Address, open_links: set[str]) -> None:
        self.address = address
        self._api = api
        self._name = name
        self._open_links = open_links
        self._toxic: Toxic | None = None
        self._turn = asyncio.Lock()
        open_links.add(name)

    async def impair(self, how: Impairment) -> None:
        await self._set(TOXICS[how])

    async def heal(self) -> None:
        await self._set(None)

    async def close(self) -> None:
        async with self._turn:
            self._open_links.discard(self._name)
            with suppress(RunStopped):  # the next call to the injector reports it
                await self._api.remove(self._name)

    async def _set(self, toxic: Toxic | None) -> None:
        async with self._turn:
            if self._name in self._open_links:
                old, self._toxic = self._toxic, toxic
                await self._api.swap_toxic(self._name, old, toxic)


def _server_at(url: str) -> Address:
    url = url.strip()
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        extras = parts.path.strip("/") or parts.query or "@" in parts.netloc
        if parts.scheme == "http" and parts.hostname and not extras:
            return Address(parts.hostname, DEFAULT_PORT if parts.port is None else parts.port)
    raise SetupError(
        f"--toxiproxy-url takes a plain host and port, as in http://{LOOPBACK}:{DEFAULT_PORT}."
    )


def _launch(at: Address) -> Child:
    if not shutil.which(PROGRAM):
        raise SetupError(
            f"`{PROGRAM}` is not on PATH. Get it from https://github.com/Shopify/toxiproxy/releases"
            " or with `brew install toxiproxy`, or leave out --toxiproxy to use the built-in"
            " injector."
        )
    return Child([PROGRAM, "-host", at.host, "-port", str(at.port)], subprocess.DEVNULL)


async def _until_ready(api: Api, child: Child) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(START_SECONDS):
            while child.status is None:
                if await api.answers():
                    return
                await asyncio.sleep(0.02)
    what = "did not answer" if child.status is None else f"exited with {child.status}"
    raise SetupError(f"`{PROGRAM}` {what} as it started. Run it by hand to see why.")
