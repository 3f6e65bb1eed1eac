"""OpenAPI runtime expressions, which pick values out of requests and replies."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Final

GRAMMAR: Final = re.compile(
    r"\$(?:(?P<simple>statusCode|url|method)|(?:request|response)\."
    r"(?:(?P<place>header|query|path)\.(?P<name>\S+)|body(?:#(?P<fragment>[/$].*)?)?))",
    re.IGNORECASE,
)


@dataclass(slots=True)
class Message:
    """A request or a reply, parsed. Header names are in lower case."""

    body: Any = None
    text: str = ""
    header: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)
    path: Mapping[str, str] = field(default_factory=dict)
    status: int | None = None
    method: str = ""
    url: str = ""


@dataclass(frozen=True, slots=True)
class Selector:
    place: str
    tokens: tuple[str, ...] = ()
    jsonpath: str | None = None

    def find(self, message: Message) -> list[Any]:
        if self.jsonpath:
            return _matches(self.jsonpath, message.body)
        found = descend(getattr(message, self.place), self.tokens)
        return [] if found is None else [found]


@lru_cache(maxsize=1024)
def parse(expression: str) -> Selector:
    match = GRAMMAR.fullmatch(expression)
    if not match:
        raise ValueError(
            f"{expression!r} is not a runtime expression. Write one like `$response.body#/id`,"
            " `$response.header.Location` or `$request.query.amount`"
        )
    if simple := match["simple"]:
        return Selector(simple.lower().removesuffix("code"))
    if match["place"]:
        place = match["place"].lower()
        return Selector(place, (match["name"].lower() if place == "header" else match["name"],))
    fragment = match["fragment"] or ""
    if fragment.startswith("$"):
        _matches(fragment, {})
        return Selector("body", jsonpath=fragment)
    return Selector("body", pointer_tokens(fragment))


def pointer_tokens(pointer: str) -> tuple[str, ...]:
    return tuple(token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")[1:])


def descend(value: Any, tokens: Sequence[str]) -> Any:
    for token in tokens:
        if isinstance(value, Mapping):
            value = value.get(token)
        elif isinstance(value, list) and token.isdecimal() and int(token) < len(value):
            value = value[int(token)]
        else:
            return None
    return value


def nests_within(value: Any, depth: int) -> bool:
    level = [value]
    for _ in range(depth + 1):
        if not (tables := [each for each in level if isinstance(each, dict | list)]):
            return True
        level = [v for each in tables for v in (each.values() if isinstance(each, dict) else each)]
    return False


def find(alternatives: Sequence[str], message: Message) -> list[Any]:
    """The values of the first expression that finds any."""
    for expression in alternatives:
        if found := parse(expression).find(message):
            return found
    return []


def first(alternatives: Sequence[str], message: Message) -> Any:
    return next(iter(find(alternatives, message)), None)


def _matches(path: str, body: Any) -> list[Any]:
    import jsonpath  # few files use it, and it is slow to import

    try:
        found = jsonpath.findall(path, body if isinstance(body, dict | list) else {})
    except jsonpath.JSONPathError as error:
        raise ValueError(f"{path!r} is not a JSONPath: {error.message}") from None
    return [value for value in found if value is not None]
