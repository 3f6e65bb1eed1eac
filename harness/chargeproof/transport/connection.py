"""An httpx transport that is one HTTP/1.1 connection, parsed by llhttp.

The stock transport spends most of a run's CPU on its pool, its locks and its pure-Python parser.
One call at a time on one connection needs none of them.
"""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator
from typing import Final, cast

import httptools
import httpx

MAX_HEAD_BYTES: Final = 256 * 1024
PAUSE_ABOVE_CHUNKS: Final = 16
HEADER_NAME: Final = re.compile(rb"[\w!#$%&'*+.^`|~-]+")
LINE_BREAK: Final = re.compile(rb"[\r\n\0]")


class Connection(httpx.AsyncBaseTransport):
    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        self._wire: _Wire | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        data = _serialised(request)
        if self._wire is None or not self._wire.reusable:
            await self.aclose()
            self._wire = await self._connect(request)
        wire = self._wire
        try:
            gate = request.extensions.get("last_byte")
            wire.send(data[:-1] if gate else data, expects_body=request.method != "HEAD")
            if gate:
                await gate.wait()
                wire.send_rest(data[-1:])
            while not wire.status:
                await wire.progress()
        except BaseException:
            wire.close()
            raise
        return httpx.Response(wire.status, headers=wire.headers, stream=wire)

    async def aclose(self) -> None:
        if self._wire:
            self._wire.close()

    async def _connect(self, request: httpx.Request) -> "_Wire":
        url, secure = request.url, request.url.scheme == "https"
        try:
            _, wire = await asyncio.get_running_loop().create_connection(
                _Wire,
                url.host,
                url.port or (443 if secure else 80),
                ssl=self._context if secure else None,
                server_hostname=request.extensions["sni_hostname"] if secure else None,
            )
        except OSError as error:
            raise httpx.ConnectError(str(error)) from None
        return wire


def _serialised(request: httpx.Request) -> bytes:
    lines = [
        b"%s: %s" % (name, value)
        for name, value in request.headers.raw
        if HEADER_NAME.fullmatch(name) and not LINE_BREAK.search(value)
    ]
    if not request.method.isalpha() or len(lines) != len(request.headers.raw):
        raise httpx.LocalProtocolError("a header holds a line break, or has an illegal name")
    start = b"%s %s HTTP/1.1" % (request.method.encode(), request.url.raw_path)
    return b"\r\n".join((start, *lines, b"", request.content))


class _Wire(asyncio.Protocol, httpx.AsyncByteStream):
    """The `on_` methods are the parser's callbacks."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._waiter: asyncio.Future[None] | None = None
        self._failure: str | None = None
        self._chunks: list[bytes] = []
        self._head_bytes = 0  # since the last of the body, so that trailers count too
        self._expects_body = self._complete = self._keep_alive = True
        self.status = 0
        self.headers: list[tuple[bytes, bytes]] = []

    @property
    def reusable(self) -> bool:
        return self._complete and self._keep_alive and not self._socket.is_closing()

    def send(self, data: bytes, expects_body: bool) -> None:
        self.status, self.headers, self._chunks, self._head_bytes = 0, [], [], 0
        self._complete, self._expects_body = False, expects_body
        self._socket.write(data)

    def send_rest(self, data: bytes) -> None:
        if not self._socket.is_closing():
            self._socket.write(data)

    async def progress(self) -> None:
        if self._failure:
            raise httpx.RemoteProtocolError(self._failure)
        self._waiter = asyncio.get_running_loop().create_future()
        await self._waiter

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._chunks or not self._complete:
            if self._chunks:
                chunks, self._chunks = self._chunks, []
                if len(chunks) > PAUSE_ABOVE_CHUNKS and not self._socket.is_closing():
                    self._socket.resume_reading()
                yield b"".join(chunks)
            else:
                await self.progress()

    async def aclose(self) -> None:
        if not self.reusable:
            self.close()

    def close(self) -> None:
        self._socket.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        framed = any(
            n.lower() in (b"content-length", b"transfer-encoding") for n, _ in self.headers
        )
        self._complete |= bool(self.status) and not (framed or error or self._failure)
        self._fail("the connection was reset" if error else "the connection was closed")

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        try:
            if self._complete:
                self.close()  # nothing was asked
                return
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._fail(f"the reply is not HTTP: {error}")
        if self._head_bytes > MAX_HEAD_BYTES:
            self._fail(f"the reply's headers are over {MAX_HEAD_BYTES:,} bytes")
        if len(self._chunks) > PAUSE_ABOVE_CHUNKS and not (self._complete or self._failure):
            self._socket.pause_reading()
        self._wake()

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        if self._complete:
            self._keep_alive = False  # a second reply to one request
        elif (status := self._parser.get_status_code()) < 200:
            self.headers = []
        else:
            self.status, self._complete = status, not self._expects_body
            self._keep_alive = self._expects_body and self._parser.should_keep_alive()

    def on_body(self, chunk: bytes) -> None:
        self._head_bytes = 0
        if not self._complete:
            self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        self._complete = bool(self.status)

    def _fail(self, reason: str) -> None:
        self._failure, self._keep_alive = self._failure or reason, False
        self.close()
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
