"""The provider that the witness imitates: what its parts share, and how it reads a request."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Final

from pydantic import AwareDatetime, TypeAdapter, ValidationError

from ..history.events import Arrived
from ..model.money import Money, NotMoney
from ..model.plan import Point
from ..model.terms import Terms
from ..targetfile import expression
from ..targetfile.expression import Message
from ..targetfile.schema import TargetFile
from ..targetfile.template import as_text
from ..targetfile.witness import Route
from ..transport import bodies
from ..transport.client import Client
from ..transport.outgoing import Outgoing
from . import models
from .record import Entry, Record, WatchedIntent
from .redirects import Redirects
from .templates import Answer, View, Views

LONGEST_VALUE: Final = 500
TIMES: Final = TypeAdapter(AwareDatetime)
KEY_HEADERS: Final = [
    f"$request.header.{name}"
    for name in ("idempotency-key", "x-idempotency-key", "idempotence-key", "paypal-request-id")
]
HOP_BY_HOP: Final = frozenset(
    {"host", "connection", "keep-alive", "proxy-connection", "proxy-authorization", "expect"}
    | {"transfer-encoding", "content-length", "content-encoding", "accept-encoding", "upgrade"}
)


@dataclass
class Provider:
    file: TargetFile
    terms: Terms
    record: Record
    client: Client
    complain: Callable[[str], None]
    stop: Callable[[Exception], None]
    values: Mapping[str, Any]  # the run's placeholders
    target_urls: list[str]
    # Whether the target closes a call that it has given up on. It is unknown until measured.
    target_hangs_up: bool | None = None
    redirects: Redirects = field(default_factory=Redirects)
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.views = Views(self.file, self.values)

    def money(self, route: Route) -> Money:
        prices = self.terms.tariff
        if route.prompt and prices and prices.limit_unit:
            return Money("units", price=prices.limit_unit)
        return self.file.money_of(route.money)

    def bills(self, shown: frozenset[str]) -> bool:
        """Whether a message with these placeholders is a bill. With no cost anywhere, each is."""
        return "cost" in shown or not self.terms.has("shown-cost")

    def key_in(self, route: Route, request: Message) -> str | None:
        return text_at(route.read.get("key") or KEY_HEADERS, request)

    def arrival(
        self, intent: WatchedIntent, name: str, route: Route, request: Message, point: Point | None
    ) -> Arrived:
        currency = text_at(route.read.get("currency", []), request)
        amount = expression.first(route.read.get("amount", []), request)
        try:
            if amount is not None:
                unit = intent.currency and (currency or intent.currency)
                amount = self.money(route).read(amount, unit) * models.choices_in(route, request)
        except NotMoney as error:
            # A fuzzed request may carry anything, and a target may pass it on.
            if not intent.log.fuzzed:
                self.complain(
                    f"The witness read the amount {bodies.brief(amount)}, but {error}."
                    f" Set `money` in [witness.{name}]."
                )
            amount = None
        log, scrub = intent.log, intent.log.secrets.scrub
        key, token = self.key_in(route, request), text_at(route.read.get("token", []), request)
        if key:
            self.record.know(key, intent)
        return log.record(
            Arrived(
                visit=log.number(),
                kind=route.kind,
                route=name,
                ref=intent.ref,
                amount=amount,
                currency=currency and scrub(currency.lower())[:LONGEST_VALUE],
                provider_key=key and scrub(key)[:LONGEST_VALUE],
                token=token and scrub(token)[:LONGEST_VALUE],
                tokens=models.input_of(route, request),
                free=route.free,
                guessed=bool(self.record.overlapping - {log}),
                point=point,
                request=log.wire(f"{request.method} {request.url}", request.header, request.text),
            )
        )

    def has_expired(self, entry: Entry) -> bool:
        if (given := expression.first(entry.route.expires, entry.request)) is None:
            return False
        try:
            return TIMES.validate_python(as_text(given)) < datetime.now(UTC)
        except ValidationError:
            self.complain(
                f"`expires` in [witness.{entry.route_name}] read {bodies.brief(given)}. It must be"
                " a Unix time in seconds or milliseconds, or a time in RFC 3339."
            )
            return False

    def in_background(self, intent: WatchedIntent, work: Coroutine[Any, Any, None]) -> None:
        """The intent is not idle until the work is done."""

        def ended(task: asyncio.Task[None]) -> None:
            self.tasks.discard(task)
            intent.background.discard(task)
            intent.changed()
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                self.stop(error)

        task = asyncio.create_task(work)
        self.tasks.add(task)
        intent.background.add(task)
        task.add_done_callback(ended)

    @property
    def forwards(self) -> bool:
        return bool(self.file.witness and self.file.witness.forward)

    async def forwarded(self, request: Message, raw: bytes) -> Answer | None:
        """The sandbox's reply, or None if it gave none."""
        assert self.file.witness
        base = as_text(View(self.values, request).render(self.file.witness.forward))
        headers = {name: v for name, v in request.header.items() if name not in HOP_BY_HOP}
        outgoing = Outgoing(request.method, base.rstrip("/") + request.url, headers, raw)
        response = await self.client.call(outgoing)
        if response.status is None:
            self.complain(f"The witness could not forward to {base}: {response.error}.")
            return None
        kept = {name: v for name, v in response.headers.items() if name not in HOP_BY_HOP}
        return Answer(response.status, kept, (response.body,))


def text_at(where: list[str], request: Message) -> str | None:
    found = expression.first(where, request)
    return None if found is None else as_text(found)
