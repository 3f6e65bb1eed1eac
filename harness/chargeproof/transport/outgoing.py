"""A request on its way out: filled from a template, then encoded once."""

import asyncio
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, quote_plus

from ..targetfile.requests import Request
from ..targetfile.template import as_text, fill, fill_text
from . import bodies

# method, path, headers, query, and json or form: what patches and rewriting commands see.
Filled = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Outgoing:
    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    certificate: tuple[str, str | None] | None = None
    last_byte: asyncio.Event | None = None  # is held back until this is set


def filled(request: Request, values: Mapping[str, Any], line: str | None = None) -> Filled:
    method, _, path = (line or request.request).partition(" ")
    result: Filled = {
        "method": method,
        "path": fill_path(path, values),
        "headers": fill(request.headers, values),
        "query": fill(request.query, values),
    }
    if request.basic:
        result["headers"]["Authorization"] = basic(request.basic, values)
    if request.json_ is not None:
        result["json"] = fill(request.json_, values)
    if request.form is not None:
        result["form"] = fill(request.form, values)
    return result


def basic(pair: Iterable[str], values: Mapping[str, Any]) -> str:
    return _basic(fill_text(part, values) for part in pair)


def oauth_basic(request: Request, values: Mapping[str, Any]) -> str | None:
    """An OAuth client form-encodes its id and secret (RFC 6749, 2.3.1). Plain Basic does not."""
    if request.basic and "grant_type" in (request.form or {}):
        return _basic(quote_plus(fill_text(part, values)) for part in request.basic)
    return None


def _basic(pair: Iterable[str]) -> str:
    return f"Basic {b64encode(':'.join(pair).encode()).decode()}"


def fill_path(path: str, values: Mapping[str, Any]) -> str:
    """A value stays within its segment. Only what stands before the first slash may be a URL."""
    origin, rest = split_origin(path)
    return fill_text(origin, values).rstrip("/" if rest else "") + fill_text(rest, values, _segment)


def split_origin(path: str) -> tuple[str, str]:
    origin = re.match("(https?://)?[^/]*", path)
    assert origin
    return origin[0], path[origin.end() :]


def encoded(request: Filled, base: str) -> Outgoing:
    url = absolute(str(request["path"]), base)
    if query := request.get("query"):
        url += ("&" if "?" in url else "?") + bodies.to_form(query)
    headers = {name: as_text(value) for name, value in (request.get("headers") or {}).items()}
    body, content_type = b"", None
    if "json" in request:
        body, content_type = bodies.to_json(request["json"]), "application/json"
    elif isinstance(form := request.get("form"), dict):
        body, content_type = bodies.to_form(form).encode(), "application/x-www-form-urlencoded"
    if content_type and "content-type" not in map(str.lower, headers):
        headers["Content-Type"] = content_type
    return Outgoing(str(request["method"]), url, headers, body)


def absolute(path: str, base: str) -> str:
    return path if path.startswith(("http://", "https://")) else base + path


def _segment(value: str) -> str:
    return quote(value, safe="") if value.strip(".") else value.replace(".", "%2E")
