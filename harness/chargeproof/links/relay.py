"""A TCP relay with back-pressure and half-close. A subclass decides the fate of each chunk."""

import asyncio
import errno
import socket
import struct
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Final, cast

from ..errors import SetupError
from .listener import Listener
from .protocol import Address

BACKLOG_BYTES: Final = 256 * 1024
FLUSH_SECONDS: Final = 0.2

Step = Callable[[], Awaitable[object]]


class Side(asyncio.Protocol):
    """One socket of a connection, and what it has received that is yet to be passed on."""

    peer: "Side"

    def __init__(self, connection: "Connection") -> None:
        self.connection = connection
        self.finished = False  # its EOF has been passed on
        self._transport: asyncio.Transport | None = None
        self._backlog: deque[tuple[Step, int]] = deque()
        self._backlog_bytes = 0
        self._pump: asyncio.Task[None] | None = None
        self._congested = False
        self._ended = False

    @property
    def is_client(self) -> bool:
        return self is self.connection.client

    def forward(self, data: bytes) -> None:
        """Pass bytes on, after whatever is already waiting."""
        if self._pump is None:
            self.peer.write(data)
        else:
            self.defer(partial(self._pass, data), len(data))

    def defer(self, step: Step, size: int = 0) -> None:
        """Make whatever this side receives next wait for `step`, which holds `size` bytes."""
        self._backlog.append((step, size))
        self._backlog_bytes += size
        self._pump = self._pump or asyncio.create_task(self._drain())
        self._regulate()

    def write(self, data: bytes) -> None:
        if transport := self._open:
            transport.write(data)

    def shut(self, reset: bool) -> None:
        """Drop the backlog, and close once what was already written has left."""
        if self._pump:
            self._pump.cancel()
        if transport := self._open:
            if reset:
                no_linger = struct.pack("ii", 1, 0)
                transport.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, no_linger
                )
            transport.close()

    def abort(self) -> None:
        if self._transport:
            self._transport.abort()

    @property
    def attached(self) -> bool:
        return self._transport is not None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self.connection.is_cut:
            transport.close()
        elif self.is_client:
            self.connection.begin()

    def data_received(self, data: bytes) -> None:
        self.connection.relay.received(self, data)

    def eof_received(self) -> bool:
        self._ended = True
        # libuv reports a reset that comes right behind data as an EOF. The socket knows better.
        raw = cast(asyncio.Transport, self._transport).get_extra_info("socket")
        was_reset = raw.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == errno.ECONNRESET
        self.defer(self._pass_reset if was_reset else self._pass_eof)
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport = None
        if self.connection.is_cut:
            self.connection.leave_if_closed()
        else:
            self.resume_writing()
            self.defer(self._pass_reset)

    def pause_writing(self) -> None:
        self._congested = True
        self.peer._regulate()

    def resume_writing(self) -> None:
        self._congested = False
        self.peer._regulate()

    @property
    def _open(self) -> asyncio.Transport | None:
        return None if self._transport is None or self._transport.is_closing() else self._transport

    def _regulate(self) -> None:
        if (transport := self._open) and not self._ended:
            if self.peer._congested or self._backlog_bytes > BACKLOG_BYTES:
                transport.pause_reading()
            else:
                transport.resume_reading()

    async def _drain(self) -> None:
        while self._backlog and not self.connection.is_cut:
            step, size = self._backlog.popleft()
            await step()
            self._backlog_bytes -= size
            self._regulate()
        self._pump = None

    async def _pass(self, data: bytes) -> None:
        self.peer.write(data)

    async def _pass_eof(self) -> None:
        self.finished = True
        if self.peer.finished:
            self.connection.cut()
        elif transport := self.peer._open:
            transport.write_eof()

    async def _pass_reset(self) -> None:
        self.connection.cut(reset=True)


class Connection:
    def __init__(self, relay: "Relay") -> None:
        self.relay = relay
        self.client, self.server = Side(self), Side(self)
        self.client.peer, self.server.peer = self.server, self.client
        self.is_cut = False
        self.closed = asyncio.get_running_loop().create_future()

    def begin(self) -> None:
        self.client.defer(self._dial)
        self.relay.accepted(self)

    def cut(self, reset: bool = False) -> None:
        self.is_cut = True
        self.client.shut(reset)
        self.server.shut(reset)
        self.leave_if_closed()

    def leave_if_closed(self) -> None:
        if not (self.client.attached or self.server.attached or self.closed.done()):
            self.closed.set_result(None)
            self.relay.connections.discard(self)

    async def _dial(self) -> None:
        host, port = self.relay.upstream
        try:
            await asyncio.get_running_loop().create_connection(lambda: self.server, host, port)
        except (OSError, UnicodeError):
            self.cut()


class Relay:
    address: Address
    _listener: Listener

    def __init__(self, upstream: Address) -> None:
        self.upstream = upstream
        self.connections: set[Connection] = set()
        self._closed = False

    async def listen(self, at: Address) -> None:
        try:
            self._listener = await Listener.open(at, lambda: Connection(self).client)
        except OSError as error:
            raise SetupError(
                f"Cannot listen on {at}: {error.strerror}. Choose a free address of this machine."
            ) from None
        self.address = self._listener.address

    def accepted(self, connection: Connection) -> None:
        self.connections.add(connection)
        if self._closed:
            connection.cut()

    def received(self, side: Side, data: bytes) -> None:
        side.forward(data)

    async def close(self) -> None:
        self._closed = True
        self._listener.close()
        for connection in list(self.connections):
            connection.cut()
        try:
            if self.connections:
                await asyncio.wait([c.closed for c in self.connections], timeout=FLUSH_SECONDS)
        finally:
            for connection in list(self.connections):  # their peers have stopped reading
                connection.client.abort()
                connection.server.abort()
