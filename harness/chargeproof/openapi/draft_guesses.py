"""Guesses where an operation takes its key, amount and marker, and how much it is worth testing."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Final

from ..model.money import Format
from .document import Node
from .draft_shapes import FORMATS, Field, Shape, leaves, words
from .operations import Operation, body_kind

PARTS: Final = {"header": "headers", "query": "query", "path": "path", "formData": "form"}
SAMPLE_MARKER: Final = "r7k2m9x4q1ab"

# Patterns over a name's words, the likeliest first.
KEYS: Final = (
    r".*idempoten.*",
    r".*dedup.*|.*repeatability request id",
    r"(.* )?request (id|key|token)|client token",
    r"nonce|operation id",
)
AMOUNTS: Final = (
    r"amount( (money|in)\b.*| cents| minor.*| micros?)?",
    r"(total|price|sum)( amount| money| cents)?",
    r".*\b(amount|money|price|cents|micros)\b.*",
)
MARKERS: Final = (
    r"(merchant |client |external )?ref(erence)?( id)?",
    r"(invoice|external|custom) id",
    r"description|note|memo|text|message|content|prompt|body|title|subject|comment|reason",
    r"(.* )?(reference|description|note|label|name)( .*)?",
)
IDS: Final = (
    r"id|uuid|sid",
    r"(psp|transaction) (id|reference)",
    r"(?!merchant|client|customer|user|account)(.* )?(id|reference)",
)
MONEY_WORDS: Final = re.compile(
    r"\b(pay(ment|out)?|charge|transfer|capture|refund|purchase|withdraw(al)?|order|debit)s?\b"
)
READING_WORDS: Final = re.compile(
    r"\b(search|list|get|retrieve|query|validate|calculate|preview|quote|login|token|oauth|test)\b"
)


@dataclass(frozen=True, slots=True)
class Guesses:
    operation: Operation
    parameters: list[Field]
    body: Field | None
    fields: list[Field]
    key: Field | None
    amount: Field | None
    currency: Field | None
    marker: Field | None

    @property
    def score(self) -> int:
        operation = self.operation
        path = words(re.sub(r"\{.*?\}", "", operation.path))
        last = words(operation.path.rstrip("/").rpartition("/")[2])
        reads = READING_WORDS.search(f"{path} {words(operation.node.text('operationId'))}")
        return (
            8 * bool(self.key)
            + 6 * bool(self.amount)
            + 3 * bool(MONEY_WORDS.fullmatch(last))
            + 2 * bool(re.fullmatch(r"(payment|charge|capture)s?", last))
            + 2 * (operation.method == "POST")
            + bool(self.marker)
            - 2 * operation.path.count("{")
            - 10 * bool(reads)
        )


def guess(operation: Operation) -> Guesses:
    parameters = [_parameter(node) for node in operation.parameters() if node.text("in") in PARTS]
    body = _body(operation)
    fields = [*parameters, *(leaves(body, 2, request=True) if body else ())]
    key = _best((one for one in fields if one.shape.type == "string" and one.at[0] != "path"), KEYS)
    key = key or next(filter(_is_described_as_key, fields), None)
    content = [one for one in fields if one.at[0] not in ("headers", "path") and one is not key]
    amount = _amount(content)
    beside = (one for one in content if amount and one.at[:-1] in (amount.at[:-1], amount.at[:1]))
    currency = _best(beside, (r"currency( code)?",))
    texts = [one for one in content if one not in (amount, currency) and _takes_marker(one)]
    marker = _best((one for one in texts if one.required or len(one.at) == 2), MARKERS)
    return Guesses(operation, parameters, body, fields, key, amount, currency, marker)


def money_format(amount: Field) -> Format:
    shape = amount.shape
    said = f"{amount.parent} {amount.name} {shape.text('description')}".lower()
    samples = [str(one) for one in (amount.example, *shape.examples) if one is not None]
    is_micro = re.search(r"\bmicro", said)
    counts = is_micro or re.search(r"\b(cents|minor|smallest)\b", said)
    if shape.type == "string":
        has_point = any("." in sample for sample in samples) or "." in shape.text("pattern")
        if has_point or not (counts or not shape.admits("12.00")):
            return "decimal-string"
        return "micro-string" if is_micro else "minor-string"
    if shape.type == "integer" or counts:
        return "micro" if is_micro else "minor"
    return "float"


def reads(guesses: Guesses) -> dict[str, Field]:
    """Where a success holds its id and amount."""
    responses = guesses.operation.node["responses"].members()
    statuses = sorted(status for status in responses if status.startswith(("2", "default")))
    bodies = (_content(responses[status].resolved(), "json") for status in statuses)
    body = next(filter(None, bodies), None)
    fields = list(leaves(body, 3, request=False)) if body else []
    sent = {one.at[-1] for one in guesses.fields if len(one.at) == 2}
    named = (one for one in fields if len(one.at) <= 3 and one.shape.type in ("string", "integer"))
    # An id that echoes the request would be the same for two effects.
    identity = _best(
        (one for one in named if one.name == "id" or one.at[-1] not in sent), IDS, True
    )
    found = {"id": identity} if identity else {}
    if amount := guesses.amount:
        tail = amount.at[1:]
        echoes = [one for one in fields if one.at[-len(tail) :] == tail]
        echo = min(echoes, key=lambda one: len(one.at), default=None)
        if echo and echo.shape.type == amount.shape.type and len(echo.at) <= len(amount.at) + 1:
            found["amount"] = echo
    return found


def _best(
    fields: Iterable[Field], patterns: tuple[str, ...], shallow: bool = False
) -> Field | None:
    ranked = [
        ((shallow and len(one.at), rank, not one.required, len(one.at)), one)
        for one in fields
        for rank, pattern in enumerate(patterns)
        if re.fullmatch(pattern, one.name)
    ]
    return min(ranked, key=lambda pair: pair[0])[1] if ranked else None


def _is_described_as_key(one: Field) -> bool:
    is_text = one.shape.type == "string" and one.at[0] != "path" and len(one.at) == 2
    return is_text and "idempoten" in one.shape.text("description").lower()


def _amount(fields: list[Field]) -> Field | None:
    """Either a number named as money, or the number in an object that is."""
    numbers = [
        one
        for one in fields
        if one.shape.type != "boolean"
        and not one.shape.choices
        and not re.search(r"\b(id|currency|type|code)\b", one.name)
    ]
    for pattern in AMOUNTS:
        for one in sorted(numbers, key=lambda one: (not one.required, len(one.at))):
            is_wrapped = one.parent and re.fullmatch(r"amount|value|total|cents", one.name)
            if re.fullmatch(pattern, one.parent if is_wrapped else one.name):
                return one
    wrapped = (one for one in numbers if one.parent and one.name == "amount")
    return next(wrapped, None)


def _takes_marker(one: Field) -> bool:
    return one.shape.admits(SAMPLE_MARKER) and one.shape.text("format") not in FORMATS


def _example(holder: Node) -> Any:
    named = (one.resolved().child("value") for one in holder["examples"].members().values())
    return holder.child("example").value or next((one.value for one in named if one), None)


def _parameter(node: Node) -> Field:
    shape = Shape.of(node.child("schema") or node)
    shape.keywords["description"] = f"{node.text('description')} {shape.text('description')}"
    at = (PARTS[node.text("in")], node.text("name"))
    return Field(at, shape, node.child("required").value is True or at[0] == "path", _example(node))


def _body(operation: Operation) -> Field | None:
    in_body = (node for node in operation.parameters() if node.text("in") == "body")
    holder = next(in_body, operation.node["requestBody"])
    return _content(holder, "json") or _content(holder, "form")


def _content(holder: Node, kind: str) -> Field | None:
    options: Mapping[str, Node] = holder["content"].members()
    if holder.child("schema"):  # Swagger 2.0
        options = {"application/json": holder}
    for media_type, node in options.items():
        if body_kind(media_type) == kind:
            example = _example(node)
            schema = node.child("schema")
            shape = Shape.of(schema, example) if schema.value else Shape({"type": "object"})
            return Field((kind,), shape, True, example)
    return None
