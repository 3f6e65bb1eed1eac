"""The injector that needs no install: relays on the harness's own event loop."""

import asyncio
from collections.abc import Callable
from functools import partial
from random import uniform
from typing import Final, assert_never

from .protocol import JITTER_SECONDS, LAG_SECONDS, Address, Impairment, Link
from .relay import Connection, Relay, Side

SLICE_BYTES: Final = 16
SLICE_SECONDS: Final = 0.001


class BuiltIn:
    name: Final = "built-in"

    def __init__(self) -> None:
        self._links: set[_Link] = set()

    async def link(self, upstream: Address) -> Link:
        link = _Link(upstream, self._links.discard)
        await link.listen(Address("127.0.0.1", 0))
        self._links.add(link)
        return link

    async def check(self) -> None:
        """It runs on the caller's own loop, so it works whenever it can be asked."""

    async def close(self) -> None:
        await asyncio.gather(*(link.close() for link in self._links))


class _Link(Relay):
    def __init__(self, upstream: Address, forget: Callable[["_Link"], None]) -> None:
        super().__init__(upstream)
        self._forget = forget
        self._how: Impairment | None = None
        self._healed = asyncio.Event()
        self._lossy: set[Connection] = set()

    async def impair(self, how: Impairment) -> None:
        if how != self._how:
            self._lift()
            self._how = how

    async def heal(self) -> None:
        self._lift()
        await asyncio.sleep(0)  # held bytes leave now, so that a close() cannot overtake them

    async def close(self) -> None:
        self._forget(self)
        await super().close()

    def _lift(self) -> None:
        self._how = None
        self._healed.set()
        self._healed = asyncio.Event()
        while self._lossy:
            self._lossy.pop().cut()

    def received(self, side: Side, data: bytes) -> None:
        how = self._how
        if how is None or how.endswith("-request") != side.is_client:
            side.forward(data)
            return
        match how:
            case "close-request" | "close-reply":
                side.connection.cut()
            case "reset-request" | "reset-reply":
                side.connection.cut(reset=True)
            case "swallow-request" | "swallow-reply":
                self._lossy.add(side.connection)
            case "hold-request":
                side.defer(self._healed.wait)
                side.forward(data)
            case "lag":
                lag = LAG_SECONDS + uniform(-JITTER_SECONDS, JITTER_SECONDS)
                due = asyncio.get_running_loop().time() + lag
                side.defer(partial(_sleep_until, due))
                side.forward(data)
            case "slice":
                side.defer(partial(_trickle, data, side.peer, self._healed), len(data))
            case _:
                assert_never(how)


async def _sleep_until(due: float) -> None:
    await asyncio.sleep(due - asyncio.get_running_loop().time())


async def _trickle(data: bytes, to: Side, healed: asyncio.Event) -> None:
    for start in range(0, len(data), SLICE_BYTES):
        if healed.is_set():
            to.write(data[start:])
            return
        to.write(data[start : start + SLICE_BYTES])
        await asyncio.sleep(SLICE_SECONDS)
