"""Schemas as a draft reads them: the fields that they have, and a value that would do."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Final

from ..errors import SetupError
from .document import Node

MAX_VALUES: Final = 2000
MAX_LENGTH: Final = 256
FORMATS: Final = {
    "uuid": "00000000-0000-4000-8000-000000000001",
    "date": "2030-01-01",
    "date-time": "2030-01-01T00:00:00Z",
    "time": "00:00:00Z",
    "email": "test@example.com",
    "uri": "http://127.0.0.1/",
    "url": "http://127.0.0.1/",
    "hostname": "localhost",
    "ipv4": "127.0.0.1",
    "ipv6": "::1",
    "byte": "dGVzdA==",
}


def words(name: str) -> str:
    """`PayPal-Request-Id` and `payPalRequestId` are both "pay pal request id"."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()


@dataclass(slots=True)
class Shape:
    """A schema with its references and `allOf` merged, and one branch of each choice taken."""

    keywords: dict[str, Any] = field(default_factory=dict)
    properties: dict[str, Node] = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    examples: list[Any] = field(default_factory=list)
    items: Node | None = None

    @classmethod
    def of(cls, node: Node | None, example: Any = None) -> "Shape":
        shape = cls()
        if node is not None:
            # Ranking reads every operation. A broken one is reported if it is chosen.
            with suppress(SetupError):
                shape._merge(node, example, set())
        return shape

    @property
    def type(self) -> str:
        stated = self.keywords.get("type")
        named = [one for one in (stated if isinstance(stated, list) else [stated]) if one != "null"]
        if named and isinstance(named[0], str):
            return named[0]
        return "object" if self.properties else "array" if self.items else "string"

    @property
    def choices(self) -> list[Any]:
        listed = [self.keywords["const"]] if "const" in self.keywords else self.keywords.get("enum")
        return [one for one in listed if one is not None] if isinstance(listed, list) else []

    def text(self, keyword: str) -> str:
        return str(self.keywords.get(keyword, ""))

    def number(self, keyword: str, default: float) -> float:
        value = self.keywords.get(keyword)
        return value if isinstance(value, int | float) and not isinstance(value, bool) else default

    def admits(self, text: str) -> bool:
        if self.type != "string" or (self.choices and text not in self.choices):
            return False
        if not self.number("minLength", 0) <= len(text) <= self.number("maxLength", math.inf):
            return False
        with suppress(re.error):
            return bool(re.search(self.text("pattern"), text))
        return True

    def scalar(self, example: Any, name: str) -> Any:
        """An example if the document has one that fits, or else the plainest value."""
        given = (example, *self.examples, self.keywords.get("default"), *self.choices)
        for value in given:
            if self._fits(value):
                return value
        if self.type == "boolean":
            return False
        if self.type in ("integer", "number"):
            return self._least()
        length = int(min(self.number("minLength", 0), MAX_LENGTH))
        implied = next((kind for kind in ("url", "email") if kind in words(name).split()), "")
        plain = FORMATS.get(self.text("format") or implied, "test".ljust(length, "x"))
        sizes = range(max(length, 1), length + 40)
        tries = (plain, *(letter * size for size in sizes for letter in "1aA"))
        return next((text for text in tries if self.admits(text)), plain)

    def _fits(self, value: Any) -> bool:
        if value is None or isinstance(value, dict | list):
            return False
        if self.choices:
            return value in self.choices
        if isinstance(value, str):
            return self.admits(value)
        return self.type in (("boolean",) if isinstance(value, bool) else ("integer", "number"))

    def _least(self) -> float:
        low = max(self.number("minimum", 1), self.number("exclusiveMinimum", 0) + 1)
        low += self.keywords.get("exclusiveMinimum") is True
        step = self.number("multipleOf", 1)
        step = step if step >= 1 else 1
        return min(math.ceil(min(low, 2**53) / step) * step, self.number("maximum", math.inf))

    def _merge(self, node: Node, example: Any, seen: set[str]) -> None:
        if node.place in seen or not isinstance(node.value, dict) or len(seen) > MAX_LENGTH:
            return
        seen.add(node.place)
        self.keywords = {**node.value, **self.keywords}
        self.properties = node["properties"].members() | self.properties
        self.required += [str(name.value) for name in node.child("required").elements()]
        listed = (
            node.child("example"),
            node.child("x-example"),
            *node.child("examples").elements(),
        )
        self.examples += [one.value for one in listed if one]
        self.items = self.items or node.child("items") or None
        if node.reference is not None:
            self._merge(node.follow(node.reference), example, seen)
        for part in node.child("allOf").elements():
            self._merge(part, example, seen)
        for choice in ("oneOf", "anyOf"):
            branches = [one for one in node.child(choice).elements() if one.text("type") != "null"]
            if branches:
                self._merge(max(branches, key=lambda one: _likeness(one, example)), example, seen)


def _likeness(branch: Node, example: Any) -> int:
    """How well a branch matches the example, by the fields that name its kind."""
    if not isinstance(example, dict):
        return 0
    fields = {name: Shape.of(node) for name, node in Shape.of(branch).properties.items()}
    return sum(
        1 if not shape.choices else 10 if example[name] in shape.choices else -10
        for name, shape in fields.items()
        if name in example
    )


@dataclass(frozen=True, slots=True)
class Field:
    """A single value of a request or a reply. Its location starts with the part that holds it."""

    at: tuple[str, ...]
    shape: Shape
    required: bool
    example: Any = None

    @property
    def name(self) -> str:
        return words(self.at[-1])

    @property
    def parent(self) -> str:
        return words(self.at[-2]) if len(self.at) > 2 else ""


def children(parent: Field, *, request: bool) -> Iterator[Field]:
    shape = parent.shape
    example = next((one for one in (parent.example, *shape.examples) if isinstance(one, dict)), {})
    for name in dict.fromkeys((*shape.properties, *shape.required)):
        child = Shape.of(shape.properties.get(name), example.get(name))
        if not child.keywords.get("readOnly" if request else "writeOnly"):
            yield Field((*parent.at, name), child, name in shape.required, example.get(name))


def leaves(parent: Field, levels: int, *, request: bool) -> Iterator[Field]:
    """The single values within some levels of objects. Each is required only if its parents are."""
    for child in children(parent, request=request):
        found = Field(child.at, child.shape, child.required and parent.required, child.example)
        if child.shape.type not in ("object", "array"):
            yield found
        elif levels > 1:
            yield from leaves(found, levels - 1, request=request)


def filled(target: Field, chosen: dict[tuple[str, ...], Any], room: int = MAX_VALUES) -> Any:
    """The chosen values, and whatever else is required around them.

    Fields share their parent's `room`, which ends a schema that requires itself.
    """
    if target.at in chosen:
        return chosen[target.at]
    shape = target.shape
    if shape.type not in ("object", "array"):
        return literal(shape.scalar(target.example, target.at[-1]))
    if not room:
        return {} if shape.type == "object" else []
    if shape.type == "array":
        example = target.example[0] if isinstance(target.example, list) and target.example else None
        count = int(min(shape.number("minItems", len(target.at) <= 2), 10))
        item = Field((*target.at, "0"), Shape.of(shape.items, example), True, example)
        return [filled(item, {}, room // (count + 1))] * count if count else []
    wanted = {at[: len(target.at) + 1] for at in chosen}
    is_choice = "oneOf" in shape.keywords or "anyOf" in shape.keywords
    kept = [
        child
        for child in children(target, request=True)
        # A branch is told from the others by its fixed values, and its example says what it needs.
        if child.required
        or child.at in wanted
        or (is_choice and (len(child.shape.choices) == 1 or child.example is not None))
    ]
    return {child.at[-1]: filled(child, chosen, room // (len(kept) + 1)) for child in kept}


def literal(value: Any) -> Any:
    """The document's text, which must not be read as a placeholder or name a secret."""
    return (
        re.sub(r"\{ *([A-Za-z_][\w.-]*) *\}", r"{{\1}}", value) if isinstance(value, str) else value
    )
