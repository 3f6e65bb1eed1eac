"""The one way out. It calls only allowed hosts, follows no redirect and resends no act."""

import asyncio
import re
import ssl
import zlib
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
PUT_OFF_AT_MOST: Final = 5
COMPRESSIONS: Final = ("gzip", "x-gzip", "deflate")
GZIP_OR_ZLIB: Final = zlib.MAX_WBITS | 32

Certificate = tuple[str, str | None] | None
Heard = Callable[[bytearray], None]  # is given the body so far, whenever it grows
TransportFactory = Callable[[ssl.SSLContext], httpx.AsyncBaseTransport]


@dataclass(slots=True)
class Response:
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    error: str | None = None
    reached: bool = True
    cookies: list[str] = field(default_factory=list)  # each Set-Cookie header

    @property
    def may_be_cut(self) -> bool:
        """A stream that only the close of its connection ends looks whole wherever it stops."""
        is_stream = bodies.EVENT_STREAM in self.headers.get("content-type", "").lower()
        return is_stream and not self.headers.keys() & {"content-length", "transfer-encoding"}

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

    async def call_patiently(self, request: Outgoing) -> Response:
        """For the harness's own requests, which the target may put off with Retry-After."""
        for _ in range(PUT_OFF_AT_MOST):
            response = await self.call(request)
            if response.status not in (429, 503) or "retry-after" not in response.headers:
                break
            self.caps.retry_after(response.headers["retry-after"])
        return response

    async def send(
        self,
        request: Outgoing,
        via: Address | None = None,
        timeout: float | None = None,
        first_chunk_only: bool = False,
        heard: Heard | None = None,
    ) -> Response:
        """`via` is a proxy link to send it through, on a connection of its own."""
        url = parse_url(request.url)
        self.hosts.require(url.host, "A request")
        headers = USUAL_HEADERS | {name.lower(): value for name, value in request.headers.items()}
        headers.setdefault("host", url.netloc.decode())
        extensions = {"sni_hostname": url.host, "last_byte": request.last_byte}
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
                response = await transport.handle_async_request(prepared)
                return await _read(response, first_chunk_only, heard)
        except TimeoutError:
            return Response(error=f"no reply within {seconds:g} s")
        except (httpx.ConnectError, httpx.LocalProtocolError) as error:
            return Response(error=f"not sent: {error}", reached=False)
        except zlib.error:
            return Response(error="the reply's compression is damaged")
        except (httpx.HTTPError, ssl.SSLError) as error:
            return Response(error=str(error) or "the connection was closed")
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
        named = url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) <= 65535
    except (httpx.InvalidURL, ValueError):
        named = False
    shown = re.sub("//[^/]*@", "//", text)
    if not named:
        raise SetupError(f"`{shown}` is not an HTTP URL. Write it like http://127.0.0.1:8000.")
    if url.userinfo:
        raise SetupError(f"The URL of `{shown}` holds credentials. Move them to `headers`.")
    return url


def same_origin(one: str, other: str) -> bool:
    return address_of(one) == address_of(other) and parse_url(one).scheme == parse_url(other).scheme


def address_of(text: str) -> Address:
    url = parse_url(text)
    return Address(url.host, url.port or (443 if url.scheme == "https" else 80))


async def _read(response: httpx.Response, first_chunk_only: bool, heard: Heard | None) -> Response:
    """httpx would unpack without a limit, and a small reply can unpack to gigabytes."""
    body = bytearray()
    try:
        async for chunk in response.aiter_raw():
            body += chunk
            if heard:
                heard(body)
            if first_chunk_only or len(body) > bodies.MAX_BYTES:
                break
    finally:
        await response.aclose()
    content, headers = bytes(body), dict(response.headers.items())
    if first_chunk_only:
        return Response(response.status_code, headers, content)
    coding = headers.get("content-encoding", "identity").lower()
    if len(content) <= bodies.MAX_BYTES and content and coding in COMPRESSIONS:
        content = zlib.decompressobj(GZIP_OR_ZLIB).decompress(content, bodies.MAX_BYTES + 1)
    if len(content) > bodies.MAX_BYTES:
        return Response(error=f"the reply is over {bodies.MAX_BYTES:,} bytes")
    cookies = response.headers.get_list("set-cookie") if "set-cookie" in headers else []
    return Response(response.status_code, headers, content, cookies=cookies)
