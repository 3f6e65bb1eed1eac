"""The witness's HTTP server."""

import asyncio
import logging
import time
from sys import intern
from typing import Final
from urllib.parse import urlsplit

from aiohttp import web

from ..errors import RunStopped, SetupError
from ..history.events import Answered
from ..history.secrets import Secrets
from ..links.listener import Listener
from ..links.protocol import Address
from ..model.plan import Point
from ..targetfile.expression import Message
from ..targetfile.witness import PAYING, Route
from ..transport import bodies
from . import faults, routes, templates
from .call import ChangingCall
from .changes import Changes
from .credentials import Holders
from .exchange import Exchange
from .keys import Claims
from .lookup import Lookup
from .objects import LifeCycle
from .provider import Provider
from .record import WatchedIntent
from .routes import Router
from .stalls import Stalls
from .templates import Answer
from .webhooks import Rewrite, Webhooks

MAX_REQUEST_BYTES: Final = 16 * 1024 * 1024
MAX_VISITS_AN_INTENT: Final = 2000
MAX_STRAY_REQUESTS: Final = 100_000
# A reconciler may go on resending what ended plans left open, for as long as the run lasts.
USUAL_STRAYS_A_SECOND: Final = 200
MAX_STUBS: Final = 5

_QUIET: Final = logging.Logger("witness", logging.CRITICAL)


class Witness:
    def __init__(self, provider: Provider, secrets: Secrets, rewrite: Rewrite) -> None:
        assert provider.file.witness
        self.provider = provider
        self.webhooks = Webhooks(provider, rewrite)
        self.life = LifeCycle(provider, self.webhooks)
        self.holders = Holders()
        self.requests = 0
        self.unmatched: dict[str, None] = {}  # each as a stub to paste
        self.protocol = web.Server(self._handle, access_log=None, logger=_QUIET)
        self._changes = Changes(provider, self.life, self.webhooks)
        self._claims: Claims = {}
        self._router = Router(provider.file.witness.routes)
        self._secrets = secrets
        self._visits: dict[str, int] = {}
        self._strays, self._opened = 0, time.monotonic()
        self._stalls = Stalls()
        self._handlers: set[asyncio.Task[object] | None] = set()
        self._listeners: list[Listener] = []
        self._other_port: int | None = None

    async def listen(self, at: Address) -> Address:
        try:
            self._listeners.append(await Listener.open(at, self.protocol))
        except OSError as error:
            raise SetupError(
                f"The witness cannot listen on {at}: {error.strerror}. Change [witness] listen."
            ) from None
        return self._listeners[-1].address

    async def listen_elsewhere(self, host: str, url: str) -> None:
        """Open the other origin, to which redirects lead. The target knows the first as `url`."""
        self._other_port = (await self.listen(Address(host, 0))).port
        known_as = Address(urlsplit(url).hostname or host, self._other_port)
        self.provider.redirects.origin = f"http://{known_as}"

    def advance(self, intent: WatchedIntent) -> None:
        """Make the intent's bills final, and send the webhooks that it is still owed."""
        self.life.finalise_bills(intent)
        self.release_webhooks(intent)

    def release_webhooks(self, intent: WatchedIntent) -> None:
        intent.audited, intent.withheld = True, 0
        self.webhooks.redeliver(intent)
        intent.changed()

    async def close(self) -> None:
        self._stalls.close()
        for listener in self._listeners:
            listener.close()
        for handler in (*filter(None, self._handlers), *self.provider.tasks):
            handler.cancel()
        for connection in self.protocol.connections:
            connection.force_close()
        await asyncio.sleep(0)

    async def _handle(self, connection: web.BaseRequest) -> web.StreamResponse:
        self.requests += 1
        self._handlers.add(handler := asyncio.current_task())
        try:
            if connection.headers.get("Expect", "").lower() == "100-continue":
                await connection.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                connection.writer.output_size = 0
            connection = connection.clone(client_max_size=MAX_REQUEST_BYTES)
            return await self._serve(connection, await connection.read())
        except web.HTTPRequestEntityTooLarge:
            self.provider.complain(f"The target sent the witness over {MAX_REQUEST_BYTES:,} bytes.")
            raise
        except (ConnectionError, web.RequestPayloadError):
            return web.Response(status=400)
        except Exception as error:
            self.provider.stop(error)
            return web.Response(status=503)
        finally:
            self._handlers.discard(handler)

    async def _serve(self, connection: web.BaseRequest, raw: bytes) -> web.StreamResponse:
        provider, request = self.provider, message_of(connection, raw)
        exchange, record = Exchange(connection, raw, self._stalls.recent), provider.record
        holder = self.holders.of(request)
        if self._is_elsewhere(connection):
            if (followed := provider.redirects.followed(request, holder)) is None:
                self._count(holder)
                return await exchange.end(templates.error(405, "method_not_allowed"))
            request, holder = followed, self.holders.of(followed)
        if (matched := self._router.match(request)) is None:
            return await exchange.end(await self._unrouted(holder, request, raw))
        name, route = matched
        if route.kind == "lookup":
            lookup = Lookup(provider, matched, request)
            lookup.intent = _either(lookup.intent, holder)
            # A reconciler may rightly ask for ever after what an ended plan left open.
            if lookup.intent is None or lookup.intent.log.story:
                self._count(lookup.intent)
            if provider.forwards:
                return await exchange.end(await self._forwarded(request, raw))
            return await lookup.serve(exchange)
        if route.kind in PAYING and record.is_batch(request):
            raise RunStopped(
                f"The target sent several intents in one call to [witness.{name}], and the witness"
                " cannot answer a batch. Set the target's batch size to 1 for the test."
            )
        intent = _either(record.changed_by(route, request), holder)
        if route.kind != "stub":
            if intent is None and route.kind in PAYING:
                record.unmarked += 1
                record.unmarked_come_unasked |= not (record.sole and record.sole.callers_waiting)
            intent = intent or record.sole
        self._count(intent)
        if route.kind == "stub" or (intent and route.kind == "quote"):
            return await exchange.end(self._aside(intent, matched, request))
        if intent is None and provider.forwards and route.kind not in (*PAYING, "quote"):
            return await exchange.end(await self._forwarded(request, raw))
        if intent is None:
            return await exchange.end(self._of_no_intent(name, route, request))
        shared = provider, self._changes, self._claims
        return await faults.serve(ChangingCall(*shared, intent, matched, exchange, request))

    def _is_elsewhere(self, connection: web.BaseRequest) -> bool:
        transport = connection.transport if self._other_port else None
        address = transport and transport.get_extra_info("sockname")
        return bool(address and address[1] == self._other_port)

    async def _unrouted(self, intent: WatchedIntent | None, request: Message, raw: bytes) -> Answer:
        self._count(intent)
        if self.provider.forwards:
            return await self._forwarded(request, raw)
        if len(self.unmatched) < MAX_STUBS:
            self.unmatched[stub_text := routes.stub_for(request, self._secrets)] = None
            self.provider.complain(stub_text)
        return templates.error(404, "no_route")

    async def _forwarded(self, request: Message, raw: bytes) -> Answer:
        return await self.provider.forwarded(request, raw) or templates.error(502, "unreachable")

    def _of_no_intent(self, name: str, route: Route, request: Message) -> Answer:
        if route.kind not in (*PAYING, "quote"):
            return self._changes.of_no_intent(route, request)
        self.provider.complain(
            f"The target called [witness.{name}] with no marker of this run, so the call belongs"
            " to no intent. Send {ref} in a field that reaches the provider, and see that nothing"
            " else uses the target."
        )
        return self.provider.views.blank(route, request).answer(route)

    def _aside(
        self, intent: WatchedIntent | None, matched: tuple[str, Route], request: Message
    ) -> Answer:
        """A quote or a stub. A write to a stub goes on record, since it may be a hidden effect."""
        route = matched[1]
        view = self.provider.views.blank(route, request)
        stub = route.kind == "stub"
        if intent is None or (stub and (route.harmless or request.method in ("GET", "HEAD"))):
            return view.answer(route)
        view = view.adding(ref=intent.ref)
        arrived = self.provider.arrival(intent, *matched, request, None)
        if not stub:  # the act may bring only the token, but what a stub made may be shared
            self.provider.record.know(view.values["id"], intent)
        point = Point(route=matched[0])
        is_asked = intent.armed.awaits_reply(route.replies)
        armed = intent.armed.take(point, "quote", self.provider.terms) if is_asked else None
        answer = view.answer(route.replies.get((armed and armed.aim.reply) or "", route))
        if armed:
            armed.finish()
        wire = intent.log.wire(str(answer.status), {}, answer.body.decode())
        intent.log.record(Answered(visit=arrived.visit, shown=(view.values["id"],), response=wire))
        return answer

    def _count(self, intent: WatchedIntent | None) -> None:
        if intent is None or not intent.log.story:
            self._strays += 1
            usual = USUAL_STRAYS_A_SECOND * (time.monotonic() - self._opened)
            flooded = self._strays > MAX_STRAY_REQUESTS + usual
        else:
            self._visits[intent.ref] = self._visits.get(intent.ref, 0) + 1
            flooded = self._visits[intent.ref] > MAX_VISITS_AN_INTENT
        if flooded:
            raise RunStopped(
                f"The target floods the witness: over {MAX_VISITS_AN_INTENT:,} calls for one"
                f" intent, or {MAX_STRAY_REQUESTS:,} for no running plan."
            )


def _either(named: WatchedIntent | None, holder: WatchedIntent | None) -> WatchedIntent | None:
    """A key that a client never changes names some earlier plan. Its credential does not."""
    return named if holder is None or (named and named.log is holder.log) else holder


def message_of(connection: web.BaseRequest, raw: bytes) -> Message:
    def clean(text: str) -> str:
        return text.encode(errors="replace").decode()

    # The witness keeps the request of every object, so their names are shared.
    headers = {intern(name.lower()): clean(value) for name, value in connection.headers.items()}
    text = raw.decode(errors="replace")
    body = bodies.parse(headers.get("content-type", ""), text)
    url = clean(connection.rel_url.raw_path_qs)
    return Message(body, text, headers, dict(connection.query), method=connection.method, url=url)
