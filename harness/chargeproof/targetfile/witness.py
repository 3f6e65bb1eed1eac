"""The tables that tell the witness how to imitate a provider."""

from typing import Annotated, Any, Literal

from pydantic import Field

from .fields import (
    Choices,
    Expression,
    Expressions,
    Headers,
    Lowered,
    RequestLine,
    Table,
    Trimmed,
    Words,
)
from .requests import MoneyTable, Reads

Status = Annotated[int, Field(ge=200, le=599)]


class Reply(Table):
    status: Status = 200
    headers: Headers = {}
    reply: Any = None
    """The body: a table or list is sent as JSON, a string as it is."""


class Decline(Reply):
    status: Status = 402


class OtherReply(Reply):
    commits: bool = False
    """Whether this reply reports an effect that happened."""


class Route(Reply):
    request: RequestLine
    """A method and a path. `{name}` matches one segment of the path."""
    kind: Annotated[Literal["effect", "lookup", "quote", "stub"], Lowered]
    when: dict[Expression, Choices] = {}
    """What the request must hold, for routes that share a path."""
    has: Expressions = []
    """Expressions that must each find something, likewise."""
    read: Reads = {}
    """`amount`, `currency`, `key` or `token` from the request; `id` from a forwarded reply."""
    money: MoneyTable | None = None
    item: Any = None
    """For a lookup: one entry of `{items}`."""
    decline: Decline = Decline()
    stream: list[Any] = []
    """Server-sent events, for requests that ask for a stream."""
    stream_when: dict[Expression, Choices] = {"$request.body#/stream": [True]}
    deduplicates: bool | None = None
    """Whether the real provider runs a repeated idempotency key only once."""
    errors_commit: bool = True
    """Whether the real provider may commit and still answer 5xx."""
    may_lie: bool | None = None
    """For a lookup: whether the real one can be empty, ambiguous or wrong."""
    replies: dict[str, OtherReply] = {}
    """Other replies that the provider can give, each tried in the sweep."""


class Callback(Table):
    request: RequestLine
    headers: Headers = {}
    query: dict[str, Any] = {}
    json_: Any = None
    form: dict[str, Any] | None = None

    def templates(self) -> list[Any]:
        return [self.request, self.headers, self.query, self.json_, self.form]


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
    callback: Callback | None = None
    """The webhook that the provider sends to the target after a commit."""
    routes: dict[str, Route] = {}
    """Written as [witness.NAME]."""
