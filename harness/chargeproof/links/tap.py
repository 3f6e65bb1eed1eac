"""A plain relay in front of a link: it shows that a fault was felt, and aims at one exchange."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Self
from weakref import WeakSet

from .protocol import Address, Link
from .relay import Connection, Relay, Side


@dataclass
class _Aim:
    exchanges_left: int
    action: Callable[[], Awaitable[None]]


class Tap(Relay):
    """An exchange begins with a connection's first client write, or one after a server write."""

    def __init__(self, upstream: Address) -> None:
        super().__init__(upstream)
        self.traffic = 0  # connections attempted, plus chunks from clients
        self._unanswered: WeakSet[Connection] = WeakSet()
        self._aim: _Aim | None = None
        self._actions: set[asyncio.Task[None]] = set()
        self._failure: Exception | None = None

    @classmethod
    async def open(cls, listen: Address, link: Link) -> Self:
        tap = cls(link.address)
        await tap.listen(listen)
        return tap

    def at_exchange(self, n: int, action: Callable[[], Awaitable[None]]) -> None:
        """Await `action`, once, before the nth exchange from now is passed on. The next is 1."""
        if n < 1:
            raise ValueError(f"Exchanges count from 1, not {n}.")
        self._aim = _Aim(n, action)

    def disarm(self) -> None:
        """No action starts after this. Raises what an earlier one raised."""
        self._aim = None
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    async def close(self) -> None:
        """The link stays open: it belongs to its injector."""
        self._aim = None
        for action in self._actions:
            action.cancel()
        await super().close()
        await asyncio.gather(*self._actions, return_exceptions=True)

    def accepted(self, connection: Connection) -> None:
        self.traffic += 1
        super().accepted(connection)

    def received(self, side: Side, data: bytes) -> None:
        if side.is_client:
            self.traffic += 1
            if side.connection not in self._unanswered:
                self._unanswered.add(side.connection)
                self._count_exchange(side)
        else:
            self._unanswered.discard(side.connection)
        side.forward(data)

    def _count_exchange(self, client: Side) -> None:
        if aim := self._aim:
            aim.exchanges_left -= 1
            if aim.exchanges_left == 0:
                # A task of its own, so that it finishes even if it ends this very connection.
                action = asyncio.create_task(self._act(aim))
                self._actions.add(action)
                action.add_done_callback(self._actions.discard)
                client.defer(partial(asyncio.wait, [action]))

    async def _act(self, aim: _Aim) -> None:
        if aim is self._aim:
            try:
                await aim.action()
            except Exception as error:
                self._failure = error
