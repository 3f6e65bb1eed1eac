"""Schema violations in words: short, and with the place in the value."""

import json
from collections.abc import Iterable
from typing import Any, Final

from ..history.events import Problem
from .document import pointer_to

MAX_PROBLEMS: Final = 5
MAX_VALUE: Final = 80
MAX_MESSAGE: Final = 300


def violation(message: str, place: str) -> Problem:
    if len(message) > MAX_MESSAGE:
        message = f"{message[: MAX_MESSAGE - 1]}…"
    return Problem(rule="schema-violation", message=message, place=place)


def described(subject: str, path: Iterable[str | int], message: str, value: Any) -> str:
    """A long value is left out and not cut, since half a secret could no longer be removed."""
    as_json = json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str)
    for written in (repr(value), as_json):
        if len(written) > MAX_VALUE:
            message = message.replace(written, "the value")
    pointer = pointer_to(*path)
    return f"{subject} at {pointer}: {message}" if pointer else f"{subject}: {message}"
