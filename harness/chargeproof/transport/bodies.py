"""Bodies to and from bytes. Numbers with a fraction are decimals, never floats."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, Final
from urllib.parse import parse_qsl, urlencode

import msgspec

from ..targetfile.decoding import from_json as from_json
from ..targetfile.template import as_text

MAX_BYTES: Final = 1_048_576
EVENT_STREAM: Final = "text/event-stream"

_ENCODER: Final = msgspec.json.Encoder(decimal_format="number")


def to_json(value: Any) -> bytes:
    return _ENCODER.encode(value)


def to_form(fields: Mapping[str, Any]) -> str:
    return urlencode([pair for name, value in fields.items() for pair in _flat(name, value)])


def parse(content_type: str, text: str) -> Any:
    content_type, text = content_type.lower(), text.removeprefix("\ufeff")
    if EVENT_STREAM in content_type:
        return _merged_events(text)
    body = from_json(text)
    return _from_form(text) if body is None and "urlencoded" in content_type else body


def brief(value: object, width: int = 80) -> str:
    """Cut between words, since half a secret could not be recognised and removed."""
    return textwrap.shorten(json.dumps(value, default=str, ensure_ascii=False), width)


def _flat(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(f"{name}[{key}]", inner)
    else:
        yield name, as_text(value)


def _from_form(text: str) -> dict[str, Any]:
    """`a[b]=1` can be read as /a[b] or as /a/b."""
    fields: dict[str, Any] = {}
    for name, value in parse_qsl(text, keep_blank_values=True):
        fields[name] = value
        *parents, last = re.findall(r"[^\[\]]+", name)[:10] or [name]
        table = fields
        for parent in parents:
            if not isinstance(table.get(parent), dict):
                table[parent] = {}
            table = table[parent]
        table[last] = value
    return fields


def _merged_events(text: str) -> dict[str, Any]:
    """A stream reads as one object, in which later events add to earlier ones."""
    merged: dict[str, Any] = {}
    for data in _event_data(text):
        if isinstance(event := from_json(data), dict):
            merged |= {name: value for name, value in event.items() if value is not None}
    return merged


def _event_data(text: str) -> Iterator[str]:
    """Lines end only at CR and LF: `splitlines` would also cut a JSON string at U+2028."""
    for event in re.sub(r"\r\n?", "\n", text).split("\n\n"):
        yield "\n".join(line[5:] for line in event.split("\n") if line.startswith("data:"))
