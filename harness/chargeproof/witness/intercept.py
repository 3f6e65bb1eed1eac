"""An HTTPS proxy that leads only to the witness, for SDKs that hard-code their vendor's URL.

Nothing here resolves a name or opens an outbound socket.
"""

import asyncio
import os
import re
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import Final, Self, cast
from urllib.parse import urlsplit

from ..errors import SetupError
from ..links.listener import Listener
from ..links.protocol import Address

HEAD_BYTES: Final = 64 * 1024
HEAD_SECONDS: Final = 10.0  # for the head of the first request, and again for the TLS handshake
HOST: Final = re.compile(r"(?=.{1,253}\Z)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
REQUEST_LINE: Final = re.compile(rb"([A-Z]+) ([!-~]+) HTTP/1\.[01]")
HOP_HEADERS: Final = (b"connection:", b"proxy-connection:", b"proxy-authorization:")
PROXY_VARIABLES: Final = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY")
TRUST_VARIABLES: Final = (
    "SSL_CERT_FILE",  # OpenSSL (so urllib), httpx and Go
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "AWS_CA_BUNDLE",
    "HTTPLIB2_CA_CERTS",
)


class Interceptor:
    address: Address
    _listener: Listener

    def __init__(
        self,
        hosts: Sequence[str],
        serve: Callable[[], asyncio.Protocol],
        ca_file: Path,
        refused: Callable[[str], None],
    ) -> None:
        import trustme  # slow to import, and most runs intercept nothing

        self.serve = serve
        self.refused = refused
        self.failed_handshakes: set[str] = set()
        """Hosts for which a client gave up on TLS, as one does that brings its own CA bundle."""
        self._patterns = [_pattern(host) for host in hosts]
        self._ca = trustme.CA(organization_name="chargeproof", path_length=0)
        self._ca_file = ca_file.absolute()
        self._connections: set[_Connection] = set()
        self.context_for = lru_cache(maxsize=256)(self._new_context)

    @classmethod
    async def open(
        cls,
        listen: Address,
        hosts: Sequence[str],
        serve: Callable[[], asyncio.Protocol],
        ca_file: Path,
        refused: Callable[[str], None],
    ) -> Self:
        self = cls(hosts, serve, ca_file, refused)
        try:
            ca_file.parent.mkdir(parents=True, exist_ok=True)
            ca_file.write_bytes(self._ca.cert_pem.bytes())
        except OSError as error:
            raise SetupError(
                f"Cannot write the CA to {ca_file}: {error.strerror}. Change witness.ca-file."
            ) from None
        try:
            self._listener = await Listener.open(listen, self._accept)
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise SetupError(
                f"The HTTPS proxy cannot listen on {listen}: {reason}. Choose another address."
            ) from None
        self.address = self._listener.address
        return self

    def environment(self, proxy_url: str) -> dict[str, str]:
        """What makes a program use the proxy and trust this run's CA."""
        routing = dict.fromkeys(PROXY_VARIABLES, proxy_url)
        routing["NO_PROXY"] = "localhost,127.0.0.1,::1"
        return {
            **routing,
            **{name.lower(): value for name, value in routing.items()},
            **dict.fromkeys(TRUST_VARIABLES, str(self._ca_file)),
            "NODE_USE_ENV_PROXY": "1",
        }

    async def close(self) -> None:
        self._listener.close()
        await asyncio.gather(*(connection.abort() for connection in self._connections))
        await self._listener.wait_closed()

    def lists(self, host: str) -> bool:
        return any(
            host.endswith(pattern[1:]) if pattern.startswith("*") else host == pattern
            for pattern in self._patterns
        )

    def _accept(self) -> "_Connection":
        # Once it is handed over, a connection tells only the witness of its end.
        self._connections = {known for known in self._connections if not known.is_over()}
        connection = _Connection(self)
        self._connections.add(connection)
        return connection

    def _new_context(self, host: str) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        self._ca.issue_cert(host).configure_cert(context)
        return context


class _Connection(asyncio.Protocol):
    """Reads the first request's head, then gives its transport to the witness or refuses."""

    def __init__(self, proxy: Interceptor) -> None:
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
        if self._transport:
            self._transport.abort()

    def _route(self, transport: asyncio.Transport, head: bytes, rest: bytes) -> None:
        line, *headers = head.split(b"\r\n")
        if not (destination := _destination(line)):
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


def _pattern(listed: str) -> str:
    name = listed.strip().lower().removesuffix(".")
    if not HOST.fullmatch(name.removeprefix("*.")):
        raise SetupError(
            f"witness.intercept: {listed!r} is not a host name. Write it with no scheme, port or"
            ' path, as in "api.example.com" or "*.example.com".'
        )
    return name


def _destination(request_line: bytes) -> tuple[str, int | None] | None:
    """The host and port of a CONNECT, or of a request for an absolute http URL."""
    if not (match := REQUEST_LINE.fullmatch(request_line)):
        return None
    tunnel, target = match[1] == b"CONNECT", match[2].decode()
    with suppress(ValueError):
        url = urlsplit(f"http://{target}" if tunnel else target)
        host = (url.hostname or "").removesuffix(".")
        if url.scheme == "http" and (HOST.fullmatch(host) or re.fullmatch("[0-9a-f:.]+", host)):
            return host, url.port
    return None


def _refuse(transport: asyncio.Transport, status: HTTPStatus) -> None:
    if not transport.is_closing():
        head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: 0\r\nConnection: close"
        transport.write(f"{head}\r\n\r\n".encode())
        transport.close()
