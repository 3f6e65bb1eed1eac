"""The one way out. It calls only allowed hosts, follows no redirect and retries nothing."""

import asyncio
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Final

import httpx

from ..errors import SetupError
from ..hosts import Hosts, is_loopback
from ..links.protocol import Address
from ..targetfile.expression import Message
from . import bodies
from .caps import Caps
from .connection import Connection
from .outgoing import Outgoing

USUAL_HEADERS: Final = {"user-agent": "chargeproof", "accept": "*/*", "accept-encoding": "identity"}

Certificate = tuple[str, str | None] | None
TransportFactory = Callable[[ssl.SSLContext], httpx.AsyncBaseTransport]


@dataclass(slots=True)
class Response:
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    error: str | None = None
    reached: bool = True

    def message(self) -> Message:
        text = self.body.decode(errors="replace")
        body = bodies.parse(self.headers.get("content-type", ""), text)
        return Message(body, text, self.headers, status=self.status)


class Client:
    """It keeps one connection for each call in flight."""

    def __init__(
        self,
        hosts: Hosts,
        caps: Caps,
        timeout: float,
        ca: Path | None = None,
        transport: TransportFactory = Connection,
    ) -> None:
        self.hosts = hosts
        self.caps = caps
        self.timeout = timeout
        self._ca = ca
        self._new_transport = transport
        self._idle: dict[tuple[bytes, bytes, Certificate], list[httpx.AsyncBaseTransport]] = {}
        self._contexts: dict[tuple[bytes, Certificate], ssl.SSLContext] = {}

    async def admit(self, request: Outgoing, amount: Decimal | None = None) -> None:
        host = parse_url(request.url).host
        self.hosts.require(host, f"`{request.method} {request.url.partition('?')[0]}`")
        await self.caps.admit(not is_loopback(host), amount)

    async def call(self, request: Outgoing) -> Response:
        await self.admit(request)
        return await self.send(request)

    async def send(
        self,
        request: Outgoing,
        via: Address | None = None,
        timeout: float | None = None,
        first_chunk_only: bool = False,
    ) -> Response:
        """`via` is a proxy link to send it through, on a connection of its own."""
        url = parse_url(request.url)
        self.hosts.require(url.host, "A request")
        headers = USUAL_HEADERS | {name.lower(): value for name, value in request.headers.items()}
        headers.setdefault("host", url.netloc.decode())
        extensions = {"sni_hostname": url.host}
        if via:
            url = url.copy_with(host=via.host, port=via.port)
        idle = (
            []
            if via
            else self._idle.setdefault((url.raw_scheme, url.netloc, request.certificate), [])
        )
        transport = idle.pop() if idle else self._new_transport(self._context(url, request))
        seconds = timeout or self.timeout
        try:
            prepared = httpx.Request(
                request.method,
                url,
                headers=[(name.encode(), value.encode()) for name, value in headers.items()],
                content=request.body,
                extensions=extensions,
            )
            async with asyncio.timeout(seconds):
                return await _read(await transport.handle_async_request(prepared), first_chunk_only)
        except TimeoutError:
            return Response(error=f"no reply within {seconds:g} s")
        except (httpx.ConnectError, httpx.LocalProtocolError) as error:
            return Response(error=f"not sent: {error}"[:200], reached=False)
        except (httpx.HTTPError, ssl.SSLError) as error:
            return Response(error=str(error)[:200] or "the connection was closed")
        finally:
            if via:
                await transport.aclose()
            else:
                idle.append(transport)

    async def close(self) -> None:
        for transports in self._idle.values():
            while transports:
                await transports.pop().aclose()

    def _context(self, url: httpx.URL, request: Outgoing) -> ssl.SSLContext:
        key = url.raw_scheme, request.certificate
        if key not in self._contexts:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            try:
                if url.scheme == "https":  # loading the system's CAs takes 25 ms
                    context.load_default_certs()
                    if self._ca:
                        context.load_verify_locations(self._ca)
                    if request.certificate:
                        context.load_cert_chain(*request.certificate, password=lambda: "")
            except OSError as error:
                raise SetupError(
                    f"Cannot load `ca`, `certificate` or `private-key`: {error.strerror or error}."
                    " Each must be a PEM file with no passphrase."
                ) from None
            self._contexts[key] = context
        return self._contexts[key]


@lru_cache(maxsize=256)
def parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL as error:
        raise SetupError(f"`{text}` is not a URL: {error}") from None
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise SetupError(f"`{text}` is not an HTTP URL. Write it like http://127.0.0.1:8000.")
    return url


def address_of(text: str) -> Address:
    url = parse_url(text)
    return Address(url.host, url.port or (443 if url.scheme == "https" else 80))


async def _read(response: httpx.Response, first_chunk_only: bool) -> Response:
    body = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if first_chunk_only:
                break
            if len(body) > bodies.MAX_BYTES:
                return Response(error=f"the reply is over {bodies.MAX_BYTES:,} bytes")
    finally:
        await response.aclose()
    return Response(response.status_code, dict(response.headers.items()), bytes(body))
