"""A request as plain data, and the fields of any request or reply."""

import re
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Final

from ..model.money import Money
from ..targetfile import guessing
from ..targetfile.expression import Message, descend, pointer_tokens
from ..targetfile.leaves import leaves
from ..targetfile.requests import Request
from ..targetfile.template import as_text
from ..transport import outgoing

# `method`, `path` as a list of segments, `headers`, `query`, and perhaps `basic`, and
# `json` or `form`. Its strings are a target file's templates.
Shape = dict[str, Any]

BODIES: Final = ("json", "form")
# The path of a request that follows a link.
LINK: Final = ["{job}"]
MAX_FIELDS: Final = 2000
UUID: Final = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


@dataclass(frozen=True)
class Field:
    pointer: str  # from its part, as in /json/amount or /header/location
    value: Any

    @property
    def part(self) -> str:
        return self.pointer.split("/")[1]

    @property
    def place(self) -> list[str]:
        """The names that lead to it, with a form's `a[b]` taken apart."""
        tokens = pointer_tokens(self.pointer)[1:]
        return [name for token in tokens for name in re.findall(r"[^\[\]]+", token)] or [""]

    @property
    def name(self) -> str:
        return guessing.words(self.place[-1])

    @property
    def text(self) -> str:
        return as_text(self.value)

    @property
    def shown(self) -> str:
        if self.part in ("headers", "header"):
            return f"the header {self.place[-1]}"
        return "the path" if self.part == "path" else f"`{'.'.join(self.place)}`"

    def expression(self, side: str) -> str:
        """`side` is `request` or `response`."""
        if self.part == "body":
            return f"${side}.body#{self.pointer.removeprefix('/body')}"
        return f"${side}.{self.part}.{pointer_tokens(self.pointer)[1]}"


def fields(shape: Shape, *parts: str) -> list[Field]:
    chosen = {part: shape[part] for part in parts if part in shape}
    return [Field(*leaf) for leaf in leaves(chosen)][:MAX_FIELDS]


def content(shape: Shape) -> list[Field]:
    return fields(shape, *BODIES, "query")


def seen_in(message: Message, *parts: str) -> list[Field]:
    """By default its body and query. A form's `a[b]` is given once, as /a/b."""
    whole = {"body": message.body, "query": message.query, "header": message.header}
    found = fields(whole, *(parts or ("body", "query")))
    return [each for each in found if each.part != "body" or "[" not in each.pointer]


def best(among: Iterable[Field], rank: Callable[[guessing.Place], guessing.Rank]) -> Field | None:
    return next(iter(ranked(among, rank)), None)


def ranked(among: Iterable[Field], rank: Callable[[guessing.Place], guessing.Rank]) -> list[Field]:
    """Those that fit, the likeliest first, and then the nearest."""
    fitting = [(found, each) for each in among if (found := rank(each.place)) is not None]
    return [each for _, each in sorted(fitting, key=lambda pair: (pair[0], len(pair[1].place)))]


def with_values(shape: Shape, values: Mapping[str, Any]) -> Shape:
    """A copy with a new value at each pointer. None takes a table's entry out."""
    changed = deepcopy(shape)
    for pointer, value in values.items():
        *parents, last = pointer_tokens(pointer)
        holder = descend(changed, parents)
        if isinstance(holder, list):
            holder[int(last)] = value
        elif value is None:
            del holder[last]
        else:
            holder[last] = value
    return changed


def mapped(value: Any, change: Callable[[Field], Any], pointer: str = "") -> Any:
    """A copy in which each plain value is what `change` makes of it."""
    if isinstance(value, dict):
        tokens = {key: key.replace("~", "~0").replace("/", "~1") for key in value}
        return {key: mapped(value[key], change, f"{pointer}/{tokens[key]}") for key in value}
    if isinstance(value, list):
        return [mapped(inner, change, f"{pointer}/{n}") for n, inner in enumerate(value)]
    return change(Field(pointer, value))


def line(shape: Shape) -> str:
    slash = "" if shape["path"] == LINK else "/"
    return f"{shape['method']} {slash}{'/'.join(shape['path'])}"


def as_table(shape: Shape) -> dict[str, Any]:
    """As a target file holds a request."""
    parts = {part: shape[part] for part in ("basic", "headers", "query") if shape.get(part)}
    return {"request": line(shape), **parts, **{b: shape[b] for b in BODIES if b in shape}}


def filled(shape: Shape, values: Mapping[str, Any]) -> outgoing.Filled:
    return outgoing.filled(Request.model_validate(as_table(shape)), values)


def noun(path: Iterable[str]) -> str:
    """What a path is about: "payout" for /v1/payouts/17."""
    plain = [each for each in path if re.fullmatch(r"[A-Za-z_.-]{3,}", each)]
    last = guessing.words(plain[-1].removesuffix(".json")) if plain else ""
    last = re.sub("ies$", "y", last)
    return re.sub(r"(?<=ch|sh|ss)es$|(?<!s)s$", "", last).replace(" ", "_") or "item"


def money_table(money: Money) -> dict[str, Any]:
    table = {"format": money.format} | (
        {"currency": money.currency} if money.currency != "usd" else {}
    )
    return table | ({"price": f"{money.price:f}"} if money.format == "units" else {})
