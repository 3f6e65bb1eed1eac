"""The operators of a template that are functions of one filled value."""

import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Final

from ..targetfile.template import as_text


def _time(seconds: Any) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _digest(value: Any) -> str:
    return hashlib.sha256(as_text(value).encode()).hexdigest()


def _compact(value: Any) -> Any:
    if isinstance(value, list):
        return [_compact(each) for each in value]
    if not isinstance(value, dict):
        return value
    inner = ((key, _compact(each)) for key, each in value.items())
    return {key: each for key, each in inner if each not in (None, [], {})}


def _flat(value: Any, path: tuple[str, ...] = ()) -> Any:
    if not isinstance(value, dict):
        return {".".join(path): value} if path else value
    return {k: v for key, inner in value.items() for k, v in _flat(inner, (*path, key)).items()}


def _verifies(postback: Any) -> bool:
    from ..transport import certified  # slow to import, and few runs need it

    return certified.verifies(postback)


def _certificate(_: bool) -> str:
    from ..transport import certified

    return certified.certificate()


FUNCTIONS: Final[dict[str, Callable[[Any], Any]]] = {
    "$time": _time,
    "$digest": _digest,
    "$compact": _compact,
    "$flat": _flat,
    "$verifies": _verifies,
    "$certificate": _certificate,
}
