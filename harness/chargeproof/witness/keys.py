"""A provider's idempotency keys, kept by the model of requests."""

from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from typing import Final

import msgspec

from ..history.events import Answer as Word
from ..model import keys
from ..targetfile.expression import Message
from ..targetfile.witness import Refusal, Route
from .provider import text_at
from .record import Entry
from .templates import Answer

CREDENTIALS: Final = ("authorization", "x-api-key", "api-key")


@dataclass(frozen=True)
class Outcome:
    """What the provider made of a call. With no answer, it closes the connection."""

    answer: Answer | None
    word: Word = "ok"
    entry: Entry | None = None
    final: bool = False  # the answer gives the entry's final bill
    stored: bool = False  # an error that every repeat of the key gets
    refusal: Refusal | None = None
    billed: Entry | None = None  # the job that a void names, if the answer gives its final bill


Claims = dict[Hashable, keys.Claim[Outcome]]


class KeyUse:
    """One call's use of its key. A call with no key, or on a route that ignores it, has none."""

    def __init__(
        self,
        claims: Claims,
        named_route: tuple[str, Route],
        request: Message,
        key: str | None,
        about: tuple[str, Decimal | None],
    ) -> None:
        name, route = named_route
        self._claims, self._route = claims, route
        self._content: Hashable = None if route.ignores_content else about
        account = account_of(route, request)
        scope = None if route.compares_content else name
        self._name = (scope, account, key) if key and route.deduplicates else None
        if route.compares_content:
            body = msgspec.json.encode(request.body or request.text, order="sorted")
            self._content = request.url, body
        self._first = False
        self.refusal: Refusal | None = None

    @property
    def is_new(self) -> bool:
        """Whether the key has no result and no other call in flight."""
        return self._name is None or (self._first and self.earlier() is None)

    @property
    def stores_errors(self) -> bool:
        """Whether an error that the call gets now is what every repeat will get."""
        return self._route.stores_errors and self._name is not None and self.is_new

    def begin(self) -> None:
        if self._name is None:
            return
        claim = keys.step(self._claims.get(self._name), keys.Send(self._content))
        if claim is keys.Rejection.OTHER_CONTENT:
            self.refusal = "other-content"
        elif claim is keys.Rejection.IN_USE:
            self.refusal = "in-use" if self._route.locks_key else None
        else:
            self._first = self._name not in self._claims
            self._keep(claim)

    def earlier(self) -> Outcome | None:
        claim = self._claims.get(self._name)
        return claim.result if claim else None

    def finish(self, outcome: Outcome) -> None:
        if self._name is not None:
            claim = self._claims.get(self._name) or keys.Claim(self._content)
            self._keep(keys.step(claim, keys.Finish(outcome)))

    def end(self) -> None:
        if self._first:
            self._keep(keys.step(self._claims.get(self._name), keys.Abandon()))

    def _keep(self, claim: keys.Claim[Outcome] | keys.Rejection | None) -> None:
        if isinstance(claim, keys.Claim):
            self._claims[self._name] = claim
        else:
            self._claims.pop(self._name, None)


def account_of(route: Route, request: Message) -> Hashable:
    if not route.keys_per_account:
        return None
    credentials = (request.header.get(name) for name in CREDENTIALS)
    return *credentials, text_at(route.read.get("account", []), request)
