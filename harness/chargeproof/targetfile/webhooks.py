"""The tables that describe a provider's webhooks."""

from typing import Annotated, Any, Final, Literal, get_args

from pydantic import BeforeValidator

from ..model.provider import Status
from .fields import Command, Headers, Lowered, RequestLine, Table, Word, Words, listed
from .requests import Sign
from .template import names

# `unconfirmed` is the word for a pending object that waits for its confirm.
StatusWord = Literal[Status, "unconfirmed"]
State = Annotated[StatusWord, Lowered]
States = Annotated[list[State], BeforeValidator(listed, json_schema_input_type=list[State] | State)]
Names = Annotated[list[Word], BeforeValidator(listed, json_schema_input_type=list[str] | str)]

USUALLY_ON: Final = [state for state in get_args(Status) if state != "pending"]


class Event(Table):
    """One type of event that a route's objects give rise to."""

    on: States
    """The states that it is sent for."""
    object: Any = "{object}"
    """What `{object}` stands for in the route's `event`."""


class Callback(Table):
    request: RequestLine
    headers: Headers = {}
    query: dict[str, Any] = {}
    json_: Any = None
    form: dict[str, Any] | None = None
    on: States = []
    """The states that it is sent for. By default, every one but pending and unconfirmed."""
    of: Names = []
    """The routes whose objects it is sent for. By default, all."""
    types: Words = []
    """With no body: which of the routes' `events` it is sent. By default, all."""
    sign: Sign | None = None
    rewrite: Command | None = None
    """A command that is given the request as JSON and prints the one to send."""
    rewrite_stays: bool = False

    def templates(self) -> list[Any]:
        return [self.request, self.headers, self.query, self.json_, self.form]

    @property
    def has_body(self) -> bool:
        return self.json_ is not None or self.form is not None

    @property
    def shown(self) -> frozenset[str]:
        return frozenset(names(self.templates()))

    def shown_of(self, in_the_object: frozenset[str]) -> frozenset[str]:
        """With the placeholders that `{object}` brings along."""
        return self.shown | in_the_object if "object" in self.shown else self.shown

    def for_events(self, route: str, body: Any, events: dict[str, Event]) -> list["Callback"]:
        """One webhook for each of a route's events that this one asks for."""
        return [
            self.model_copy(update={"of": [route], "on": on, "json_": _typed(body, name, event)})
            for name, event in events.items()
            if route in (self.of or [route]) and name in (self.types or [name])
            if (on := [state for state in event.on if state in (self.on or USUALLY_ON)])
        ]


def _typed(body: Any, name: str, event: Event) -> Any:
    if isinstance(body, dict):
        return {key: _typed(value, name, event) for key, value in body.items()}
    if isinstance(body, list):
        return [_typed(value, name, event) for value in body]
    return name if body == "{type}" else event.object if body == "{object}" else body
