"""One try of a request: the values planted in it, and what both sides then did."""

import re
import time
from dataclasses import dataclass, field
from typing import Any, Final, Literal
from urllib.parse import unquote

from ..targetfile import guessing
from ..targetfile.expression import Message
from .shapes import Field, Shape, ranked, seen_in

Fault = Literal["hold", "decline", "error", "drop", "outage"]
Kind = Literal[
    "write", "confirm", "capture", "void", "refund", "lookup", "login", "read", "ready-made"
]

# A reply's own word for whether it worked, where it has no state.
FLAG: Final = re.compile(r"ok|success|succeeded|paid|approved|charged")


@dataclass(frozen=True)
class Script:
    """How the provider answers a trial's calls."""

    fault: Fault | None = None
    step: int = 0  # the route that the fault hits, in the order in which they are written to
    decline: int = 0  # which of the guessed forms a decline takes
    declined: str | None = None  # or its word, if it is the usual reply with another state
    success: str | None = None  # the word for it in invented replies, if not the usual one
    status: int | None = None  # of an invented write, likewise
    word: str | None = None  # in place of the state that the first write's reply would show
    later: str | None = None  # and that the first lookup would show
    form: int = 0  # which of the guessed forms a lookup's or a reversal's reply takes
    usage: tuple[int, int, int] | None = None  # input, cached and output tokens to report


@dataclass(eq=False)
class ProviderCall:
    request: Message
    host: str | None  # if it came through the proxy
    kind: Kind = "write"
    provider: str | None = None  # the ready-made one that answered
    parent: "ProviderCall | None" = None  # the write whose object it names
    reply: Message | None = None
    sampled: Any = None  # its reply as the user's sample made it, before any script
    id: str | None = None  # of the object that it made
    faulted: bool = False
    is_declined: bool = False

    @property
    def path(self) -> list[str]:
        return re.sub("/+", "/", self.request.url.partition("?")[0]).split("/")[1:]

    @property
    def step(self) -> str:
        """Its route, without the ids in it."""
        plain = ("*" if re.search(r"\d", each) else each for each in self.path)
        return f"{self.request.method} /{'/'.join(plain)}"

    @property
    def changes(self) -> bool:
        return self.kind not in ("lookup", "login", "read")

    def holds(self, text: str) -> bool:
        request = self.request
        return (
            text.lower()
            in f"{unquote(request.url)} {request.text} {request.body} {request.header}".lower()
        )


@dataclass(eq=False)
class Trial:
    shape: Shape
    values: dict[str, Any]
    script: Script = Script()
    caller: int = 0
    calls: list[ProviderCall] = field(default_factory=list)
    replies: list[Message] = field(default_factory=list)  # to the act and its repeats
    nonces: list[str] = field(default_factory=list)  # that those were sent with
    polls: list[Message] = field(default_factory=list)
    last: Message = field(default_factory=Message)  # of either
    is_over: bool = False  # it now gets what lets it end, so that no retry goes on for ever
    holding: bool = False  # the provider has not yet let its call go
    began: float = field(default_factory=time.monotonic)
    active: float = field(default_factory=time.monotonic)  # when the provider was last called

    @property
    def writes(self) -> list[ProviderCall]:
        return [call for call in self.calls if call.changes]

    @property
    def steps(self) -> list[str]:
        return list(dict.fromkeys(call.step for call in self.writes))

    @property
    def lookups(self) -> list[ProviderCall]:
        return [call for call in self.calls if call.kind == "lookup"]

    @property
    def ids(self) -> list[str]:
        return [call.id for call in self.calls if call.id]

    @property
    def standing(self) -> str:
        """What the target has said of it so far, as an outcome."""
        said = standing(self.last)
        if said == "accepted" and self._is_a_receipt():
            return "committed"
        first = self.replies[0] if self.replies else self.last
        unmoved = first.status == 202 and _words(self.last) == _words(first) != []
        return "accepted" if said == "committed" and unmoved else said

    @property
    def succeeded(self) -> bool:
        return bool(self.writes) and self.standing == "committed"

    def _is_a_receipt(self) -> bool:
        """Some APIs call a gift or a message "received" once the provider has done it."""
        is_named = any(each in self.last.text for each in self.ids) and self.last.status != 202
        told = [call.reply for call in self.calls if call.reply][-1:]
        is_done = any(standing(reply) == "committed" for reply in told)
        return is_named and is_done and _words(self.last) in (["received"], ["accepted"])

    def is_short_of(self, success: "Trial") -> bool:
        return self.succeeded and _words(self.last) != _words(success.last)


def state_fields(reply: Message) -> list[Field]:
    found = [each for each in seen_in(reply, "body") if not any(map(str.isdecimal, each.place))]
    return ranked((each for each in found if _is_word(each)), guessing.state_rank)


def says_no(reply: Message) -> Field | None:
    """The likes of `"ok": false`."""
    found = (each for each in seen_in(reply, "body") if len(each.place) <= 2)
    flags = [each for each in found if isinstance(each.value, bool)]
    return next(
        (e for e in flags if (e.name == "is error" if e.value else FLAG.fullmatch(e.name))), None
    )


def standing(reply: Message) -> str:
    """A first reading, made before the API's own words are known."""
    status = reply.status or 0
    if not 200 <= status < 300:
        return "refused" if 400 <= status < 500 else "unknown"
    words = _words(reply)
    meanings = {guessing.outcome_of(word) for word in words}
    for outcome in ("failed", "unknown", "accepted"):
        if outcome in meanings:
            return outcome
    if "committed" not in meanings and (status == 202 or any(w.endswith("ing") for w in words)):
        return "accepted"
    is_error = isinstance(reply.body, dict) and (
        reply.body.get("error") or reply.body.get("errors")
    )
    return "unknown" if is_error or "error" in words or says_no(reply) else "committed"


def _is_word(found: Field) -> bool:
    return isinstance(found.value, str) and bool(
        re.fullmatch(r"[A-Za-z][\w .-]{0,39}", found.value)
    )


def _words(reply: Message) -> list[str]:
    """An envelope's "ok" says nothing of the job inside it."""
    found = state_fields(reply)
    inner = [e for e in found if len(e.place) > 1 or e.text.lower() not in ("ok", "success")]
    return [each.text.lower() for each in inner or found]
