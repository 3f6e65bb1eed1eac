"""The tables that tell the witness how to imitate a provider."""

from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Final, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..model.faults import Lie
from ..model.plan import Pace
from .fields import (
    Choices,
    Expression,
    Expressions,
    Headers,
    Lowered,
    RequestLine,
    Table,
    Text,
    Trimmed,
    Word,
    Words,
    listed,
)
from .leaves import leaves
from .replies import Decline, OtherReply, Pages, Refused, Status
from .replies import Reply as Reply
from .requests import MoneyTable, ReadName, Reads
from .template import names
from .webhooks import Callback as Callback
from .webhooks import Event, Names, StatusWord

RouteKind = Literal[
    "effect", "authorize", "confirm", "capture", "void", "refund", "lookup", "quote", "stub"
]
StatusName = Annotated[StatusWord, Lowered]
# Where a route has a word for one of these, `{status}` prefers it to that of the object's state.
FinerWord = Literal["partly-captured", "partly-voided", "partly-refunded", "refunded"]
Refusal = Literal[
    "unknown",
    "wrong-state",
    "too-much",
    "nothing-left",
    "duplicate",
    "in-use",
    "other-content",
    "used",
]
# A filter on when an object was made, in seconds since 1970.
MadeAt = Literal["created>", "created>=", "created<", "created<="]
Callbacks = Annotated[
    list[Callback], BeforeValidator(listed, json_schema_input_type=list[Callback] | Callback)
]

# The kinds of route that make a payment, and those that change anything.
PAYING: Final = ("effect", "authorize")
CHANGING: Final = (*PAYING, "confirm", "capture", "void", "refund")
OF_KEYS: Final = (
    "stores_errors",
    "locks_key",
    "compares_content",
    "ignores_content",
    "keys_per_account",
)


class Route(Reply):
    request: RequestLine
    """A method and a path. `{name}` matches one segment of the path, and `**` any number."""
    kind: Annotated[RouteKind, Lowered]
    like: Word | None = None
    """Another route, whose settings lie under this one's."""
    when: dict[Expression, Choices] = {}
    """What the request must hold, for routes that share a path."""
    has: Expressions = []
    """Expressions that must each find something, likewise."""
    read: Reads = {}
    """`amount`, `currency`, `key`, `account`, `object`, `reference`, `token`, or any other."""
    money: MoneyTable | None = None
    statuses: dict[Annotated[Literal[StatusWord, FinerWord], Lowered], Text] = {}
    """The provider's word for each state of an object, which `{status}` stands for."""
    completes: Annotated[Literal[Pace, "either"], Lowered] = "either"
    """Whether an object is final in the reply. By default both are tried, if it can be pending."""
    pending_status: Status | None = None
    """The HTTP status of a reply whose object is pending, if it is not `status`."""
    confirmed: bool = False
    """Whether its objects need no confirm. For a lookup: whether it leaves out those that do."""
    holds: Text | None = None
    """The provider's word for a job that it holds back, under the fault `provider-holds`."""
    keeps_declined: bool = False
    """Whether a payment that it declines stays, as a failed object."""
    bills_failed: bool = False
    """Whether a job that fails, or is voided while pending, is billed its `{cost}` all the same."""
    refund_voids: bool = False
    """For an authorization or a refund: whether a refund before any capture is a void."""
    voids_failed: bool = False
    """For a void: whether it also takes a payment that has failed, which then shows as voided."""
    receipt: bool = False
    """Whether its reply only acknowledges. What the provider forbids is accepted, then fails."""
    unique_reference: bool = False
    """Whether it refuses a `read.reference` that a standing object of its kind has."""
    closes: bool = False
    """For a capture: whether it releases what it does not take."""
    capped: bool = True
    """For a capture or refund: whether the real provider refuses more than is left."""
    free: bool = False
    """Whether it bills nothing, so that it needs no hold and never makes a double."""
    optional: bool = False
    """Where an intent has several effects: whether it may succeed without this one."""
    harmless: bool = False
    """For a stub: whether it is known to cause no effect that must not be repeated."""
    as_made: bool = False
    """Whether to show the payment, or each listed object, as the route that made it does."""
    if_unknown: Annotated[Literal["404", "bars"], BeforeValidator(lambda v: str(v).lower())] = "404"
    """For a void, refund or lookup of nothing: `bars` refuses that key from then on."""
    expires: Expressions = []
    """Where a request holds the time after which the provider will not act on it."""
    item: Any = None
    """For a lookup: one entry of `{items}`."""
    of: Names = []
    """The routes whose objects it shows, or confirms, captures, voids or refunds."""
    lists: Annotated[Literal["named", "all"], Lowered] | None = None
    """For a lookup that names nothing known: whether it lists nothing, or all recent objects."""
    filters: dict[Expression, MadeAt | Expression] = {}
    """For a list: values of its request, each with what it must equal in an object's request."""
    search: Expressions = []
    """For a list: where its request holds a query, such as `metadata['order']:'17'`."""
    pages: Pages | None = None
    templates: dict[ReadName, Any] = {}
    """Further placeholders, each a template that shows the route's object."""
    event: Any = None
    """The body of its webhooks, around `{type}` and `{object}`, for a callback that has none."""
    events: dict[str, Event] = {}
    """The types of event that are sent in `event`."""
    decline: Decline = Decline()
    may_decline: bool = True
    """For a capture, void or refund: whether the real provider may decline one that fits."""
    error: Reply | None = None
    """The headers and body of an injected error. `{code}` is its status."""
    refusals: dict[Annotated[Refusal, Lowered], Refused] = {}
    """The reply for each reason that the provider may have to refuse, in place of `decline`."""
    stream: list[Any] = []
    """Server-sent events, for requests that ask for a stream."""
    stream_error: Any = {"error": {"type": "server_error", "message": "{private}"}}
    """The event that ends a stream when the provider fails in the middle of it."""
    stream_when: dict[Expression, Choices] = {"$request.body#/stream": [True]}
    stream_names: bool = False
    """Whether each event is named after its `type`."""
    prompt: Expressions = []
    """For a model: every place in the request whose text is counted as input."""
    deduplicates: bool | None = None
    """Whether the real provider runs a repeated idempotency key only once."""
    stores_errors: bool = False
    """Whether it replays the first reply under a key as it was, even a 5xx."""
    locks_key: bool = False
    """Whether it answers 409 while the key's first request is running."""
    compares_content: bool = False
    """Whether it refuses a used key unless the path and every parameter are the same."""
    ignores_content: bool = False
    """Whether a used key gets its first result whatever it asks for."""
    keys_per_account: bool = False
    """Whether each credential has keys of its own."""
    replay_headers: Headers = {}
    """Added to a reply that is replayed."""
    replay_status: Status | None = None
    """The HTTP status of a reply that is replayed, in place of `status`."""
    errors_commit: bool | list[Annotated[int, Field(ge=500, le=599)]] = True
    """Whether the real provider may commit and still answer 5xx, or with which statuses."""
    may_lie: bool | list[Annotated[Lie, Lowered]] | None = None
    """For a lookup: whether the real one can be empty, ambiguous or wrong."""
    replies: dict[str, OtherReply] = {}
    """Other replies that the provider can give, each tried in the sweep."""

    @model_validator(mode="before")
    @classmethod
    def _a_receipt_is_never_final(cls, data: object) -> object:
        if isinstance(data, dict) and data.get("receipt") is True:
            return {**data, "completes": "later"}
        return data

    @model_validator(mode="after")
    def _settings_fit(self) -> Self:
        if self.receipt and self.kind not in ("capture", "void", "refund"):
            raise ValueError('`receipt` is for kind = "capture", "void" or "refund"')
        if self.completes == "later" and "pending" not in self.statuses:
            setting = "`receipt`" if self.receipt else 'completes = "later"'
            raise ValueError(
                f'{setting} needs a word for pending: statuses = {{ pending = "queued" }}'
            )
        if self.pending_status and self.kind != "lookup" and "pending" not in self.statuses:
            raise ValueError(
                '`pending-status` needs a word for pending: statuses = { pending = "queued" }'
            )
        is_told_by_word = self.kind in PAYING and "status" in self.shown and not self.pending_status
        if is_told_by_word and self.statuses.get("pending", 0) == self.statuses.get("succeeded"):
            raise ValueError(
                "its words for pending and succeeded are the same, so no target could tell them"
                " apart. Take `pending` out of `statuses`, or give it a word of its own"
            )
        if self.deduplicates is None and any(getattr(self, name) for name in OF_KEYS):
            raise ValueError("its settings for keys need deduplicates = true")
        if self.compares_content and self.ignores_content:
            raise ValueError("it has both `compares-content` and `ignores-content`. Keep one")
        if self.unique_reference and not self.read.get("reference"):
            raise ValueError('`unique-reference` needs read.reference = "$request.body#/invoice"')
        if self.if_unknown == "bars" and self.kind not in ("void", "refund", "lookup"):
            raise ValueError('if-unknown = "bars" is for kind = "void", "refund" or "lookup"')
        if not self.capped and self.kind not in ("capture", "refund"):
            raise ValueError('`capped` is for kind = "capture" or "refund"')
        if not self.may_decline and self.kind not in ("capture", "void", "refund"):
            raise ValueError('`may-decline` is for kind = "capture", "void" or "refund"')
        if self.bills_failed and (self.kind != "effect" or "failed" not in self.statuses):
            raise ValueError(
                '`bills-failed` is for an effect with a word for failed: statuses.failed = "error"'
            )
        if self.expires and self.kind not in CHANGING:
            raise ValueError("`expires` is for a route that changes something")
        if self.events and self.event is None:
            raise ValueError('its `events` need a body: event = { type = "{type}" }')
        try:
            self.templates_in_order  # noqa: B018
        except CycleError as error:
            circle = ", ".join(sorted(set(error.args[1])))
            raise ValueError(f"its templates {circle} use each other. Break the circle") from None
        return self

    @cached_property
    def templates_in_order(self) -> tuple[str, ...]:
        """Each comes after those that it uses."""
        uses = {name: self.templates.keys() & names(each) for name, each in self.templates.items()}
        return tuple(TopologicalSorter(uses).static_order())

    def may_commit_behind(self, status: int) -> bool:
        return self.errors_commit is True or status in (self.errors_commit or ())

    def applies_to(self, route_name: str) -> bool:
        return not self.of or route_name in self.of

    @property
    def can_be_pending(self) -> bool:
        return "pending" in self.statuses and self.completes != "at-once"

    @property
    def can_fail_later(self) -> bool:
        """A job that is billed has run, so it may fail within its call too."""
        return (self.can_be_pending or self.bills_failed) and "failed" in self.statuses

    @property
    def is_list(self) -> bool:
        return self.item is not None or "items" in self.shown

    @property
    def leaves_key_open(self) -> bool:
        """Whether the file says nothing of how a lookup's parameters pick its objects."""
        picks = self.read.get("key") or self.search or self.filters or self.pages
        return not picks and self.lists != "all"

    @cached_property
    def shown(self) -> frozenset[str]:
        """The placeholders of its ordinary answers."""
        templates = [self.reply, self.headers, self.item, self.stream, self.templates]
        chooses = any("/$status/" in pointer for pointer, _ in leaves(templates))
        shown = frozenset([*names(templates), *["status"] * chooses])
        return shown | {"cost"} if self.prompt else shown  # usage is a bill

    def shown_of(self, made: "Route") -> frozenset[str]:
        """The same, for an object that another route made, whose templates it may name."""
        borrows = self.as_made or not self.shown.isdisjoint(made.templates)
        return self.shown | made.shown if borrows else self.shown

    @property
    def tells_state(self) -> bool:
        """Whether its answer for a finished object differs from that for a pending one."""
        return bool(self.pending_status or self.shown & {"status", "cost", "final", "captured"})

    @property
    def writes(self) -> bool:
        """Whether it is a model that has output."""
        return bool(self.prompt and self.shown & {"text", "delta", "output_tokens"})


class Witness(Table):
    listen: Trimmed = "127.0.0.1:0"
    advertise: Trimmed | None = None
    """The URL at which the target finds the witness, if not where it listens."""
    intercept: Words = []
    """Hosts to answer for, as the target's HTTPS proxy."""
    proxy_listen: Trimmed = "127.0.0.1:0"
    ca_file: Trimmed | None = None
    """Where to write this run's CA, for a target that the harness does not start."""
    forward: Trimmed | None = None
    """A sandbox or mock that gives the replies."""
    completes: Annotated[Literal[Pace, "either"], Lowered] | None = None
    """Sets `completes` for every route that has a word for pending."""
    callback: Callbacks = []
    """The webhooks that the provider sends to the target when an object changes."""
    routes: dict[str, Route] = {}
    """Written as [witness.NAME]."""

    @model_validator(mode="after")
    def _something_can_wait(self) -> Self:
        waits = any("pending" in route.statuses for route in self.routes.values())
        if self.completes in ("later", "either") and not waits:
            raise ValueError(
                f'completes = "{self.completes}" needs a route with a word for pending:'
                ' statuses = { pending = "queued" }'
            )
        return self

    @property
    def webhooks(self) -> list[Callback]:
        return [each for callback in self.callback for each in self.webhooks_of(callback)]

    def webhooks_of(self, callback: Callback) -> list[Callback]:
        """A callback with no body stands for the routes' events, if they have any."""
        routes = [(name, route) for name, route in self.routes.items() if route.events]
        if callback.has_body or not routes:
            return [callback]
        return [each for name, r in routes for each in callback.for_events(name, r.event, r.events)]

    @property
    def shown(self) -> frozenset[str]:
        """The placeholders that any reply or webhook shows."""
        return frozenset().union(
            *(r.shown for r in self.routes.values()), *(c.shown for c in self.webhooks)
        )

    @property
    def own_names(self) -> frozenset[str]:
        """The placeholders that the routes define. Each is null where it has no value."""
        return frozenset(name for r in self.routes.values() for name in (*r.read, *r.templates))

    def of_kind(self, *kinds: str) -> list[Route]:
        return [route for route in self.routes.values() if route.kind in kinds]
