"""Real sockets at both ends of a link, and a uvloop for the async tests in this folder."""

import asyncio
import inspect
import socket
import struct
from contextlib import AsyncExitStack, suppress

import pytest
import uvloop

from chargeproof.hosts import Hosts
from chargeproof.links.builtin import BuiltIn
from chargeproof.links.protocol import Address
from chargeproof.links.toxiproxy import Toxiproxy
from support.toxiproxy import require_toxiproxy


class End:
    """One end of a TCP connection."""

    def __init__(self, raw):
        raw.setblocking(False)
        self.raw = raw

    async def send(self, data):
        await asyncio.get_running_loop().sock_sendall(self.raw, data)

    async def chunk(self, limit=1 << 20):
        return await asyncio.get_running_loop().sock_recv(self.raw, limit)

    async def read(self, size):
        data = bytearray()
        while len(data) < size and (more := await self.chunk(size - len(data))):
            data += more
        return bytes(data)

    async def rest(self):
        """All that still comes, and how the connection ended."""
        data = b""
        try:
            while more := await self.chunk():
                data += more
        except ConnectionResetError:
            return data, "reset"
        return data, "closed"

    async def is_silent(self):
        await asyncio.sleep(0.1)
        with suppress(BlockingIOError):
            self.raw.recv(1, socket.MSG_PEEK)
            return False
        return True

    def close(self):
        self.raw.close()

    def reset(self):
        self.raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.raw.close()


class Wire:
    """A listening upstream, and connections to it through anything with an address."""

    def __init__(self):
        self.stack = AsyncExitStack()
        self.listener = self.stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.listener.setblocking(False)
        self.address = Address(*self.listener.getsockname())

    def closing(self, thing):
        self.stack.push_async_callback(thing.close)
        return thing

    async def injector(self, name, url=None):
        return self.closing(
            BuiltIn() if name == "built-in" else await Toxiproxy.start(url, Hosts())
        )

    async def dial(self, through):
        client = End(self.stack.enter_context(socket.socket()))
        await asyncio.get_running_loop().sock_connect(client.raw, tuple(through.address))
        return client

    async def connect(self, through):
        client = await self.dial(through)
        accepted, _ = await asyncio.get_running_loop().sock_accept(self.listener)
        return client, End(self.stack.enter_context(accepted))

    async def exchange(self, client, server):
        await client.send(b"ping")
        assert await server.read(4) == b"ping"
        await server.send(b"pong")
        assert await client.read(4) == b"pong"


@pytest.fixture
def wire():
    return Wire()


@pytest.fixture(params=["built-in", "toxiproxy"])
def kind(request):
    if request.param == "toxiproxy":
        require_toxiproxy()
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    unhandled = []

    async def run():
        asyncio.get_running_loop().set_exception_handler(lambda _, error: unhandled.append(error))
        async with arguments["wire"].stack, asyncio.timeout(30):
            await test(**arguments)
        await asyncio.sleep(0)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    uvloop.run(run())
    assert unhandled == []
    return True
