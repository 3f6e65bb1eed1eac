"""OpenAPI runtime expressions, which pick values out of requests and replies."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, Final

from ..errors import suggestion
from .decoding import from_base64, from_json

if TYPE_CHECKING:
    from jsonpath import JSONPathEnvironment

GRAMMAR: Final = re.compile(
    r"\$(?:(?P<simple>statusCode|url|method)|(?:request|response)\."
    r"(?:(?P<place>header|query|path)\.(?P<name>\S+)|body(?:#(?P<fragment>[/$].*)?)?))",
    re.IGNORECASE,
)
DECODERS: Final = {"base64": from_base64, "json": from_json}
# A bar may also be in a name (`auth0|42`), or be a JSONPath's: in quotes, in `||`, or in a union.
PIPE: Final = re.compile(
    r"""(?:'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|\|\||\|\s*[$^])"""
    r"|(?P<pipe>(?<=\s)\||\|(?=\s|(?:base64|json)\s*(?:[|#]|$)))",
    re.IGNORECASE,
)
# A pattern has bars and quotes of its own, so it takes all the rest of its expression.
LAST_PIPE: Final = re.compile(r"\|\s*regex\s*(?:#|$)", re.IGNORECASE)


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
class Step:
    """Decodes a value if it is text, then goes to a place in it."""

    decoder: str | None = None
    tokens: tuple[str, ...] = ()
    jsonpath: str | None = None

    def take(self, value: Any) -> list[Any]:
        if self.decoder and isinstance(value, str):
            value = DECODERS[self.decoder](value)
        elif self.decoder == "base64":
            return []
        if self.jsonpath:
            return _matches(self.jsonpath, value)
        found = descend(value, self.tokens)
        return [] if found is None else [found]


@dataclass(frozen=True, slots=True)
class Selector:
    place: str
    steps: tuple[Step, ...]
    pattern: re.Pattern[str] | None = None

    def find(self, message: Message) -> list[Any]:
        found = [getattr(message, self.place)]
        if self.place == "body" and message.body is None and len(self.steps) > 1:
            found = [message.text]  # a body that is encoded as a whole
        for step in self.steps:
            found = [inner for value in found for inner in step.take(value)]
        if self.pattern is None:
            return found
        texts = (str(value) for value in found if not isinstance(value, Mapping | list))
        matches = filter(None, map(self.pattern.search, texts))
        return [next(filter(None, match.groups() or (match[0],)), "") for match in matches]


@lru_cache(maxsize=1024)
def parse(expression: str) -> Selector:
    located, *pattern = LAST_PIPE.split(expression, maxsplit=1)
    source, *decoders = _split(located.strip() if pattern else located)
    match = GRAMMAR.fullmatch(source)
    if not match:
        raise ValueError(
            f"{expression!r} is not a runtime expression. Write one like `$response.body#/id`,"
            " `$response.header.Location` or `$request.query.amount`"
        )
    if simple := match["simple"]:
        place, step = simple.lower().removesuffix("code"), Step()
    elif match["place"]:
        place = match["place"].lower()
        step = Step(tokens=(match["name"].lower() if place == "header" else match["name"],))
    elif pattern and not (match["fragment"] or decoders):
        place, step = "text", Step()
    else:
        place, step = "body", _step(None, match["fragment"] or "")
    steps = (step, *(_decoding(each, expression) for each in decoders))
    return Selector(place, steps, _compiled(pattern[0].strip(), expression) if pattern else None)


def _compiled(pattern: str, expression: str) -> re.Pattern[str]:
    if not pattern:
        raise ValueError(f"in {expression!r}, `regex` needs a pattern, as in `| regex#/jobs/(.+)`")
    try:
        return re.compile(pattern, re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"in {expression!r}, the pattern is wrong: {error}") from None


def _split(expression: str) -> list[str]:
    pipes = [match.start() for match in PIPE.finditer(expression) if match["pipe"]]
    bounds = zip([-1, *pipes], [*pipes, None], strict=True)
    return [expression[start + 1 : end].strip() for start, end in bounds] if pipes else [expression]


def _decoding(written: str, expression: str) -> Step:
    name, _, fragment = (part.strip() for part in written.partition("#"))
    if (name := name.lower()) not in DECODERS:
        problem = f"`{name}` is not a decoder" if name else "no decoder follows a `|`"
        example = "A pointer may follow, as in `| base64 | json#/id`"
        choices = suggestion(name, [*DECODERS, "regex"])
        raise ValueError(f"in {expression!r}, {problem}. {choices} {example}")
    if fragment and not fragment.startswith(("/", "$")):
        raise ValueError(f"in {expression!r}, the pointer must start with `/`: `#/{fragment}`")
    if fragment and name == "base64":
        fix = f"Write `| base64 | json#{fragment}`"
        raise ValueError(f"in {expression!r}, base64 gives text, which has no parts. {fix}")
    return _step(name, fragment)


def _step(decoder: str | None, fragment: str) -> Step:
    if fragment.startswith("$"):
        _matches(fragment, {})
        return Step(decoder, jsonpath=fragment)
    return Step(decoder, pointer_tokens(fragment))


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


def find(alternatives: Sequence[str], message: Message) -> list[Any]:
    """The values of the first expression that finds any."""
    for expression in alternatives:
        if found := parse(expression).find(message):
            return found
    return []


def first(alternatives: Sequence[str], message: Message) -> Any:
    return next(iter(find(alternatives, message)), None)


def _matches(path: str, body: Any) -> list[Any]:
    from jsonpath import JSONPathError  # few files use it, and it is slow to import

    try:
        found = _jsonpath().findall(path, body if isinstance(body, dict | list) else {})
    except JSONPathError as error:
        raise ValueError(f"{path!r} is not a JSONPath: {error.message}") from None
    return [value for value in found if value is not None]


@cache
def _jsonpath() -> "JSONPathEnvironment":
    from jsonpath import JSONPathEnvironment

    class Exact(JSONPathEnvironment):
        def compare(self, left: object, operator: str, right: object) -> bool:
            return super().compare(_exact(left), operator, _exact(right))

    return Exact()


def _exact(operand: object) -> object:
    """A filter's 0.1 is parsed as a float, which equals no decimal that a body holds."""
    if type(operand) is list:
        return [_exact(each) for each in operand]
    return Decimal(repr(operand)) if isinstance(operand, float) else operand
