"""A listening socket that keeps up with a burst of connections."""

import asyncio
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Self

from .protocol import Address

# uvloop accepts one connection a turn from each descriptor. On a busy loop, a burst of provider
# calls would wait for seconds, and commit long after the target had given them up.
DESCRIPTORS: Final = 16


@dataclass(frozen=True)
class Listener:
    address: Address
    _servers: list[asyncio.Server]

    @classmethod
    async def open(cls, at: Address, protocol: Callable[[], asyncio.BaseProtocol]) -> Self:
        loop, backlog = asyncio.get_running_loop(), socket.SOMAXCONN
        family = socket.AF_INET6 if ":" in at.host else socket.AF_INET
        with socket.create_server(at, family=family) as bound:
            servers = [
                await loop.create_server(protocol, sock=bound.dup(), backlog=backlog)
                for _ in range(DESCRIPTORS)
            ]
            return cls(Address(at.host, bound.getsockname()[1]), servers)

    def close(self) -> None:
        for server in self._servers:
            server.close()

    async def wait_closed(self) -> None:
        for server in self._servers:
            await server.wait_closed()
