"""Edits to a filled request, by JSON Pointer."""

import re
from copy import deepcopy
from typing import Any, Final

from ..model.plan import Patch
from .expression import descend, pointer_tokens
from .template import strings

ROUTING_HEADER: Final = re.compile(
    r"host|content-length|transfer-encoding|upgrade|forwarded|x-forwarded-.*"
    r"|x-(http-)?method(-override)?|x-(original|rewrite)-ur[il]",
    re.IGNORECASE,
)


def overreach(patch: Patch) -> str | None:
    """The first pointer by which a plan could change where its request goes."""
    for pointer in (*patch.set, *patch.remove):
        part, *inner = _tokens(pointer, {})
        if part == "headers" and inner:
            allowed = len(inner) == 1 and not ROUTING_HEADER.fullmatch(inner[0].strip())
        elif part in ("form", "query") and inner:
            allowed = inner[0] != "_method"
        else:
            allowed = part == "json" or (part == "form" and pointer not in patch.set)
        if not allowed:
            return pointer
    return None


def keeps(patch: Patch, request: dict[str, Any], text: str) -> bool:
    """Whether `text` is in the request as often after the patch as before."""

    def count(each: dict[str, Any]) -> int:
        return sum(string.count(text) for string in strings(each))

    return count(apply(patch, request)) == count(request)


def apply(patch: Patch, request: dict[str, Any]) -> dict[str, Any]:
    """A copy of the request, with the removals made and then the new values set."""
    patched = deepcopy(request)
    for pointer in patch.remove:
        *parents, last = _tokens(pointer, patched)
        parent = descend(patched, parents)
        if isinstance(parent, dict):
            parent.pop(last, None)
        elif (index := _index(parent, last)) is not None and index < len(parent):
            del parent[index]
    for pointer, value in patch.set.items():
        _put(patched, _tokens(pointer, patched), deepcopy(value))
    return patched


def restored(patch: Patch, patched: dict[str, Any], rewritten: dict[str, Any]) -> dict[str, Any]:
    """Make again each edit that a rewriting command undid, as a signer does to a bad signature."""

    def undone(pointer: str) -> bool:
        was, now = (descend(each, _tokens(pointer, each)) for each in (patched, rewritten))
        return bool(was != now)

    kept = {pointer: value for pointer, value in patch.set.items() if undone(pointer)}
    return apply(Patch(set=kept, remove=tuple(filter(undone, patch.remove))), rewritten)


def replacing(values: dict[str, Any], request: dict[str, Any]) -> Patch:
    """Only what the request has, since a field that is new to it may be ignored."""
    held = (at for at in values if descend(request, _tokens(at, request)) is not None)
    return Patch(set={at: values[at] for at in held})


def in_capitals(pointers: list[str], request: dict[str, Any]) -> Patch:
    found = {pointer: descend(request, _tokens(pointer, request)) for pointer in pointers}
    return Patch(set={at: text.upper() for at, text in found.items() if isinstance(text, str)})


def _tokens(pointer: str, request: dict[str, Any]) -> tuple[str, ...]:
    """The pointer's tokens, with a header's name spelt as the request spells it."""
    tokens = pointer_tokens(pointer if pointer.startswith("/") else f"/{pointer}")
    if len(tokens) == 2 and tokens[0] == "headers":
        spelling = {name.lower(): name for name in request.get("headers") or ()}
        return "headers", spelling.get(tokens[1].lower(), tokens[1])
    return tokens


def _index(parent: object, token: str) -> int | None:
    if not isinstance(parent, list):
        return None
    if token == "-":
        return len(parent)
    return min(int(token), len(parent)) if token.isdecimal() else None


def _put(parent: Any, tokens: tuple[str, ...], value: Any) -> Any:
    if not tokens:
        return value
    if (index := _index(parent, tokens[0])) is not None:
        old = parent[index] if index < len(parent) else None
        parent[index : index + 1] = [_put(old, tokens[1:], value)]
        return parent
    table = parent if isinstance(parent, dict) else {}
    table[tokens[0]] = _put(table.get(tokens[0]), tokens[1:], value)
    return table
