"""What the witness knows: the intents that it watches, and the objects that it made for them."""

import asyncio
import re
import secrets
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from itertools import chain
from typing import Any, Final
from urllib.parse import unquote

from ..history.log import PlanLog
from ..model.plan import Aim, Billing, Intent, Pace, Point
from ..model.prices import Usage
from ..model.provider import WHOLE, Object, Objects
from ..targetfile import expression
from ..targetfile.expression import Message
from ..targetfile.template import as_text
from ..targetfile.witness import PAYING, Refusal, Route
from .arming import ArmedFaults

MARKER: Final = re.compile(r"cp[0-9a-f]{14}", re.IGNORECASE)
# The marker's other form. It may follow a prefix, as in a phone number.
DIGITS: Final = re.compile(r"[0-9]{12}(?![0-9])")
NAME: Final = re.compile(r"[\w.:-]+")
ISSUED_ID: Final = re.compile(r"[0-9]{18}")
# The long runs of a name, which survive whatever prefix a target adds. A UUID ends in one.
STORED_NAME: Final = re.compile(r"[0-9A-Za-z]{12,}")
LISTED_AT_MOST: Final = 1000
SHORTEST_NAME: Final = 8  # a shorter one may turn up by chance


def new_marker() -> str:
    return f"cp{secrets.token_hex(7)}"


def digits_of(marker: str) -> str:
    return str(10**11 + int(marker[2:], 16) % (9 * 10**11))


def new_id() -> str:
    """Digits only, since some APIs parse ids as numbers; and within 63 bits."""
    return str(10**17 + secrets.randbelow(8 * 10**17))


@dataclass(eq=False)
class Entry:
    """One object of the provider's, with what its model leaves out."""

    id: str
    intent: "WatchedIntent"
    route_name: str
    route: Route
    request: Message  # the one that made it
    visit: int  # the call that made or confirmed it
    key: str | None
    amount: Decimal | None  # as it was read
    currency: str | None
    cost: Decimal | None = None
    usage: Usage | None = None  # at a model's route
    truncated: bool = False  # its output reached the limit
    final: bool = True  # whether its bill is
    continues: bool = False
    reply: str | None = None  # which of the route's other replies reported it
    unconfirmed: bool = False
    shows_decline: bool = False  # it, or its last confirm, was declined
    is_withdrawn: bool = False  # it was voided after it had failed, which moves nothing
    is_wasted: bool = False  # it failed or was voided, and is billed all the same
    is_unannounced: bool = False  # its webhook is lost, or has yet to be sent
    aim: Aim = field(default_factory=Aim)  # the fault that hit its call
    point: Point | None = None
    in_call: bool = True
    heard: bool = False  # the target got the reply to its call
    seen_pending: int = 0  # by how many lookups
    capture: "Entry | None" = None  # the one that a refund names
    refusal: Refusal | None = None  # why it is bound to fail, though its call got a receipt
    outside: Object | None = None  # its state, if it is refused or forged, and so not in the model
    listed: tuple[object, Any] | None = None  # as a list last showed it, with what that rested on
    created: int = field(default_factory=lambda: int(time.time()))

    @property
    def state(self) -> Object:
        return self.outside or self.intent.objects[self.id]

    @property
    def payment(self) -> "Entry":
        return self.intent.entries.get(self.state.parent or "", self)

    @cached_property
    def reference(self) -> str:
        """The target's own name for it."""
        return as_text(expression.first(self.route.read.get("reference", []), self.request))

    @cached_property
    def searchable(self) -> str:
        """The values of its request's body, as a search compares them."""
        return str(self.request.body).lower()

    def imagined(self, ref: str) -> "Entry":
        """The entry as a success of an intent that no plan has, for a lie."""
        intent = WatchedIntent(ref, self.intent.log, "final", "at-once")
        intent.currency, amount = self.intent.currency, self.amount or WHOLE
        intent.objects = {self.id: Object(self.id, "effect", amount, None, "succeeded", amount)}
        return replace(self, intent=intent, outside=None)

    def is_filed_under(self, key: str) -> bool:
        """The key is something that its request held, or a search that names it."""
        names = (self.id, self.intent.ref, self.key)
        return key in self._sent or any(name in key for name in names if name)

    @cached_property
    def _sent(self) -> str:
        request = self.request
        return f"{unquote(request.url)} {request.header} {request.text} {request.body}"


class WatchedIntent:
    def __init__(self, ref: str, log: PlanLog, billing: Billing, completes: Pace) -> None:
        self.ref, self.log, self.billing, self.completes = ref, log, billing, completes
        self.currency: str | None = None
        self.ceiling: Decimal | None = None  # these two are set where amounts are ceilings
        self.cost: Decimal | None = None
        self.spec = Intent()
        self.relayed: set[str] = set()  # the landmarks of a stream that have reached its caller
        self.objects: Objects = {}
        self.entries: dict[str, Entry] = {}
        self.keys_seen: set[tuple[str, str | None]] = set()  # with their routes
        self.armed = ArmedFaults(self.changed)
        self.step: int | None = None  # the last of its plan's steps that was about it
        self.touched: dict[Point, object] = {}  # a store's commands, and when each was recorded
        self.calls = 0  # to routes that change something
        self.open_calls = 0
        self.callers_waiting = 0
        self.given_up_on = 0  # how often its caller was told of an error
        self.audited = False  # webhooks that were withheld may now go
        self.background: set[asyncio.Task[None]] = set()  # objects to finish, webhooks to send
        self.withheld = 0  # how many of those wait for the audit
        self._waiters: list[asyncio.Future[None]] = []

    @property
    def is_calling(self) -> bool:
        """Whether a provider call is in flight that no plan holds."""
        return self.open_calls > self.armed.held()

    @property
    def is_idle(self) -> bool:
        return not self.open_calls and len(self.background) <= self.withheld

    def changed(self) -> None:
        while self._waiters:
            if not (waiter := self._waiters.pop()).done():
                waiter.set_result(None)

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Whether the condition came to hold in time. It is tested whenever the intent changes."""
        if not condition():
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not condition():
                        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
                        await waiter
        return bool(condition())


class Record:
    def __init__(self) -> None:
        self.intents: dict[str, WatchedIntent] = {}
        self.sole: WatchedIntent | None = None  # takes unmarked calls, while one plan runs alone
        self.unmarked = 0  # how many calls it has taken
        self.unmarked_come_unasked = False  # one of them came while no caller waited
        self.overlapping: set[PlanLog] = set()  # plans with no marker that others do not wait for
        self.recent: deque[Entry] = deque(maxlen=LISTED_AT_MOST)
        self._barred: set[str] = set()  # keys that a reversal or a lookup has ruled out
        self._barred_anywhere: set[str] = set()  # those of them that no request holds by chance
        # The lookups' parameters that have held a name which only one intent had sent.
        self.key_parameters: set[tuple[str, str]] = set()
        self._named: dict[str, WatchedIntent] = {}
        self._by_digits: dict[str, WatchedIntent] = {}
        self._shared: set[str] = set()
        self._referred_to: dict[str, WatchedIntent] = {}
        self._in_stores: dict[str, WatchedIntent] = {}

    def watch(self, intent: WatchedIntent, by_digits: bool = False) -> WatchedIntent:
        if by_digits:
            self._by_digits.setdefault(digits_of(intent.ref), intent)
        return self.intents.setdefault(intent.ref, intent)

    def know(self, name: str, intent: WatchedIntent) -> None:
        """A key or an id by which a later request may name the intent."""
        if len(name) >= SHORTEST_NAME:
            self._named[name] = intent

    def know_if_unique(self, name: str, intent: WatchedIntent) -> None:
        """A value from a set-up names the intent, unless another's set-up gave it too."""
        if name in self._named:
            self._shared.add(name)
            del self._named[name]
        elif name not in self._shared:
            self.know(name, intent)

    def know_in_stores(self, name: str, intent: WatchedIntent) -> None:
        """A key, an account or an id, under which the target may file the intent."""
        for part in STORED_NAME.findall(name):
            if not part.isalpha():  # a plain word could be any intent's
                self._in_stores[part] = intent

    def named_in(self, command: str) -> WatchedIntent | None:
        known = (self._in_stores.get(part) for part in STORED_NAME.findall(command))
        return self.marked(command) or next(filter(None, known), None)

    def add(self, entry: Entry) -> None:
        entry.intent.entries[entry.id] = entry
        self.recent.append(entry)
        self.know(entry.id, entry.intent)
        if entry.reference:
            self._referred_to[entry.reference] = entry.intent

    def bar(self, key: str | None, request: Message) -> None:
        self._barred |= {key} if key else self.named(request)[1]
        self._barred_anywhere |= {key} if key and len(key) >= SHORTEST_NAME else set()

    def is_barred(self, entry: Entry) -> bool:
        names = self.named(entry.request)[1] if self._barred_anywhere else ()
        return entry.key in self._barred or not self._barred_anywhere.isdisjoint(names)

    def changed_by(self, route: Route, request: Message) -> WatchedIntent | None:
        """The intent that a call names, or else the last with the reference that it asks for."""
        wanted = as_text(expression.first(route.read.get("object", []), request))
        # A conversation's earlier turns come along with its new one.
        several = self._all_marked(request.text)[::-1] if route.kind in PAYING else []
        if len(several) > 1:
            return max(several, key=lambda each: (bool(each.callers_waiting), not each.calls))
        return self.named(request)[0] or self._referred_to.get(wanted)

    def is_batch(self, request: Message) -> bool:
        """Whether it is the first call of several intents that are under way."""
        live = (each for each in self._all_marked(request.text) if each.log.story)
        return sum(not (each.calls or each.given_up_on) for each in live) > 1

    def sender_of(self, key: str) -> WatchedIntent | None:
        """The one intent with a recent object under a key that no route read as it arrived."""
        senders = self.senders_of(key)
        return senders.pop() if len(senders) == 1 and len(key) >= SHORTEST_NAME else None

    def senders_of(self, key: str) -> set[WatchedIntent]:
        return {entry.intent for entry in self.recent if entry.is_filed_under(key)}

    def marked(self, text: str) -> WatchedIntent | None:
        return next(iter(self._all_marked(text)), None)

    def _all_marked(self, text: str) -> list[WatchedIntent]:
        found = (self.intents.get(ref.lower()) for ref in MARKER.findall(text))
        numbered = map(self._by_digits.get, DIGITS.findall(text) if self._by_digits else ())
        return list(dict.fromkeys(filter(None, chain(found, numbered))))

    def named(self, request: Message) -> tuple[WatchedIntent | None, set[str]]:
        """The intent that a request names, and every name in the request."""
        text = "\n".join((unquote(request.url), *request.header.values(), request.text))
        names = {*NAME.findall(text), *ISSUED_ID.findall(text)}
        known = (self._named[name] for name in sorted(names) if name in self._named)
        return self.marked(text) or next(known, None), names
