"""One connection to the interceptor, until it is given to the witness or refused."""

import asyncio
import re
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Final, Protocol, cast
from urllib.parse import urlsplit

from ..hosts import is_loopback

HEAD_BYTES: Final = 64 * 1024
HEAD_SECONDS: Final = 10.0  # for the head of the first request, and again for the TLS handshake
HOST: Final = re.compile(r"(?=.{1,253}\Z)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
REQUEST_LINE: Final = re.compile(rb"([A-Z]+) ([!-~]+) HTTP/1\.[01]")
HOP_HEADERS: Final = (b"connection:", b"proxy-connection:", b"proxy-authorization:")


class Proxy(Protocol):
    serve: Callable[[], asyncio.Protocol]
    refused: Callable[[str], None]
    context_for: Callable[[str], ssl.SSLContext]
    failed_handshakes: set[str]

    def lists(self, host: str) -> bool: ...


class Connection(asyncio.Protocol):
    """Reads the first request's head, then gives its transport to the witness or refuses."""

    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy
        self._received = b""
        self._transport: asyncio.Transport | None = None
        self._handshake: asyncio.Task[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._deadline = asyncio.get_running_loop().call_later(
            HEAD_SECONDS, _refuse, self._transport, HTTPStatus.REQUEST_TIMEOUT
        )

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()

    def data_received(self, data: bytes) -> None:
        self._received += data
        if self._handshake or not self._transport:
            return  # decrypted bytes can come before start_tls has returned
        head, complete, rest = self._received.partition(b"\r\n\r\n")
        if len(head) > HEAD_BYTES:
            _refuse(self._transport, HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE)
        elif complete:
            self._deadline.cancel()
            self._route(self._transport, head, rest)

    def is_over(self) -> bool:
        return self._transport is not None and self._transport.is_closing()

    async def abort(self) -> None:
        if self._handshake:
            self._handshake.cancel()
            await asyncio.wait([self._handshake])
        self._cut()

    def _cut(self) -> None:
        if self._transport:
            self._transport.abort()

    def _route(self, transport: asyncio.Transport, head: bytes, rest: bytes) -> None:
        line, *headers = head.split(b"\r\n")
        if not (destination := _destination(line, headers)):
            _refuse(transport, HTTPStatus.BAD_REQUEST)
            return
        host, port = destination
        if not self._proxy.lists(host):
            _refuse(transport, HTTPStatus.FORBIDDEN)
            self._proxy.refused(host)
        elif not line.startswith(b"CONNECT "):
            # One request a connection, since the next might name a host that is not listed.
            kept = [header for header in headers if not header.lower().startswith(HOP_HEADERS)]
            self._hand_over(transport, b"\r\n".join([line, *kept, b"Connection: close", b"", rest]))
        elif port == 80:  # some clients tunnel plain HTTP too
            transport.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self._hand_over(transport, rest)
        elif rest:  # bytes already read cannot be given to the TLS layer
            _refuse(transport, HTTPStatus.BAD_REQUEST)
        else:
            self._received = b""
            transport.pause_reading()
            self._handshake = asyncio.create_task(self._terminate_tls(transport, host))

    async def _terminate_tls(self, transport: asyncio.Transport, host: str) -> None:
        if transport.is_closing():
            return
        try:
            context = self._proxy.context_for(host)
        except ValueError:  # no certificate can hold this name
            _refuse(transport, HTTPStatus.BAD_REQUEST)
            return
        transport.write(b"HTTP/1.1 200 OK\r\n\r\n")
        try:
            secured = await asyncio.get_running_loop().start_tls(
                transport, self, context, server_side=True, ssl_handshake_timeout=HEAD_SECONDS
            )
        except OSError:
            self._proxy.failed_handshakes.add(host)
            return
        if secured and not transport.is_closing():
            self._hand_over(secured, self._received)

    def _hand_over(self, transport: asyncio.Transport, received: bytes) -> None:
        protocol = self._proxy.serve()
        transport.set_protocol(protocol)
        protocol.connection_made(transport)
        if received:
            protocol.data_received(received)


class DivertedTls(Connection):
    """TLS from its first byte, for the host that the handshake names."""

    _host = ""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._deadline.cancel()
        if not self._handshake:
            # uvloop reads from a new transport even if it is paused, so TLS is given another.
            accepted = transport.get_extra_info("socket").dup()
            cast(asyncio.Transport, transport).abort()
            self._handshake = asyncio.create_task(self._accept_tls(accepted))

    def is_over(self) -> bool:
        return bool(self._handshake and self._handshake.done()) and super().is_over()

    def _cut(self) -> None:
        """asyncio fails to abort a TLS transport that has been closed twice."""
        if not super().is_over():
            super()._cut()

    async def _accept_tls(self, accepted: socket.socket) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = self._named
        try:
            secured, _ = await asyncio.get_running_loop().connect_accepted_socket(
                lambda: self, accepted, ssl=context, ssl_handshake_timeout=HEAD_SECONDS
            )
        except OSError:
            if self._host:
                self._proxy.failed_handshakes.add(self._host)
            return
        if not secured.is_closing():
            self._hand_over(secured, self._received)

    def _named(self, tls: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> int | None:
        host = _host_name(name or "")
        if host and self._proxy.lists(host):
            with suppress(ValueError):  # no certificate can hold this name
                tls.context, self._host = self._proxy.context_for(host), host
                return None
        elif host:
            self._proxy.refused(host)
        return ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME


def _destination(request_line: bytes, headers: list[bytes]) -> tuple[str, int | None] | None:
    """The host and port of a CONNECT, of an absolute http URL, or of a diverted request."""
    if not (match := REQUEST_LINE.fullmatch(request_line)):
        return None
    tunnel, target = match[1] == b"CONNECT", match[2].decode()
    if diverted := not tunnel and target.startswith("/"):
        named = (header[5:] for header in headers if header.lower().startswith(b"host:"))
        target = next(named, b"").strip().decode(errors="replace")
    with suppress(ValueError):
        url = urlsplit(f"http://{target}" if tunnel or diverted else target)
        host = _host_name(url.hostname or "")
        if url.scheme == "http" and host and not (diverted and is_loopback(host)):
            return host, url.port
    return None


def _host_name(given: str) -> str | None:
    host = given.lower().removesuffix(".")
    return host if HOST.fullmatch(host) or re.fullmatch("[0-9a-f:.]+", host) else None


def _refuse(transport: asyncio.Transport, status: HTTPStatus) -> None:
    if not transport.is_closing():
        head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: 0\r\nConnection: close"
        transport.write(f"{head}\r\n\r\n".encode())
        transport.close()
