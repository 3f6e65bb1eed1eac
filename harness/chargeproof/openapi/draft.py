"""Drafts a target file from an OpenAPI document, for `chargeproof init`."""

import re
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from textwrap import wrap
from typing import Any, Final
from urllib.parse import quote, urlsplit

from ..errors import SetupError
from ..hosts import is_loopback
from ..targetfile.template import as_text
from .document import Document, pointer_to
from .draft_auth import Auth, auth
from .draft_guesses import Guesses, guess, money_format, reads, states
from .draft_shapes import FORMATS, Field, filled, literal
from .draft_toml import WIDTH, comment, setting, settings
from .operations import VARIABLE, Operation, find, operations, url_path
from .sources import is_url
from .subdocument import excerpt

DEFAULT_ORIGIN: Final = "http://127.0.0.1:8000"
PATH_CHARACTERS: Final = "/:@!&'()*+,;=%"
NO_KEY: Final = (
    "to do: the document shows no idempotency key, and `check` refuses the act as it is.",
    'If the API takes one, put {key} there, as in headers = { Idempotency-Key = "{key}" }.',
    'If an order is what is paid once, make one in a [setup] with per = "intent".',
    "If neither, a retry is a new effect by design. Choose another with --operation.",
)
TRUTH: Final = """\
# Replies alone cannot show a double charge. Point the target's provider URL at the witness:
# [witness]
# listen = "127.0.0.1:9100"
# [witness.effect]
# request = "POST /provider/charges"
# reply = { id = "{id}" }

# Or name a read that lists the effects that really happened:
# [probe]
# request = "GET /charges"
# items = "$response.body#/data"
# read = { id = "$response.body#/id" }"""


@dataclass(frozen=True, slots=True)
class Candidate:
    label: str  # "POST /charges"
    operation_id: str
    summary: str
    key: str | None  # where the idempotency key goes, as "/headers/Idempotency-Key"
    amount: str | None

    def __str__(self) -> str:
        return self.label


@dataclass(frozen=True, slots=True)
class Draft:
    text: str
    chosen: Candidate
    ranked: tuple[Candidate, ...]


def draft(document: Document, openapi_setting: str, operation: str | None = None) -> Draft:
    """`operation` is an operationId or "POST /path". Without it, the best one is taken."""
    effectful = [one for one in operations(document) if one.method not in ("GET", "HEAD")]
    ranked: list[Guesses] = []
    for one in effectful:
        with suppress(SetupError):  # a broken operation does not hide the others
            ranked.append(guess(one))
    ranked.sort(key=lambda guesses: (-guesses.score, guesses.operation.path.count("/")))
    if not effectful:
        raise SetupError(
            f"{document.name} has no POST, PUT, PATCH or DELETE operation, so no effect to test."
        )
    if operation:
        chosen = _named(operation.strip(), effectful)
    else:
        chosen = next(filter(_is_whole, (one.operation for one in ranked)), effectful[0])
    excerpt(chosen, replies=False)  # raises for a broken reference in the request
    guesses = guess(chosen)
    text = _text(guesses, openapi_setting)
    return Draft(text, _candidate(guesses), tuple(map(_candidate, ranked)))


def _is_whole(operation: Operation) -> bool:
    with suppress(SetupError):
        return bool(excerpt(operation, replies=False))
    return False


def _named(name: str, effectful: list[Operation]) -> Operation:
    known = {
        spelling: one
        for one in effectful
        for spelling in (one.label, one.node.text("operationId"))
        if spelling
    }
    lowered = {spelling.lower(): spelling for spelling in known}
    if found := known.get(name) or known.get(lowered.get(name.lower(), "")):
        return found
    method, _, path = name.partition(" ")
    if path and (found := find(effectful[0].document, method, path)) and found in effectful:
        return found
    close = get_close_matches(name.lower(), lowered, n=3, cutoff=0.5) or list(lowered)[:6]
    raise SetupError(
        f"{effectful[0].document.name} has no effectful operation `{name}`."
        f" Try {', '.join(f'`{lowered[one]}`' for one in close)}."
    )


def _candidate(guesses: Guesses) -> Candidate:
    operation = guesses.operation
    label, operation_id, summary = (
        comment(text).removeprefix("# ")
        for text in (operation.label, *map(operation.node.text, ("operationId", "summary")))
    )
    key, amount = (pointer_to(*one.at) if one else None for one in (guesses.key, guesses.amount))
    return Candidate(label, operation_id, summary, key, amount)


def _text(guesses: Guesses, openapi_setting: str) -> str:
    operation = guesses.operation
    origin = _origin(operation)
    prefix = quote(operation.prefixes()[0], safe=PATH_CHARACTERS)
    signin = auth(operation, origin)
    blocks = [
        [
            comment("A draft. Read each guess, then run `chargeproof check`."),
            *setting("contract", "idempotent"),
            *openapi_lines(operation, openapi_setting),
        ],
        [
            "[target]",
            comment("guess: where your test copy of the API listens"),
            *setting("url", origin + prefix),
        ],
        _caller(signin),
        ["[setup.token]", *settings(signin.token)] if signin.token else [],
        _money(guesses),
        _act(guesses, signin),
        [TRUTH],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def openapi_lines(operation: Operation, source: str) -> list[str]:
    """Left out if a reply's schema cannot be read, since that would stop every run."""
    [line] = setting("openapi", source)
    try:
        excerpt(operation)
    except SetupError as error:
        reason = wrap(f"to do: replies are not checked until this is mended. {error}", WIDTH - 2)
        return [*map(comment, reason), f"# {line}"]
    return [line]


def _origin(operation: Operation) -> str:
    """Always loopback: the first server that is, or else a usual port. Never the vendor's."""
    document = operation.document
    urls = [server.text("url") for server in operation.inherited("servers").elements()]
    for url in (*urls, f"http://{document.root.text('host')}", document.uri):
        with suppress(ValueError):
            parts = urlsplit(url)
            if is_url(url) and is_loopback(parts.hostname or "") and parts.port:
                return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    return DEFAULT_ORIGIN


def _caller(signin: Auth) -> list[str]:
    lines = [comment(f"to do: sign in as the scheme {name} asks") for name in signin.unsupported]
    given = {"headers": signin.headers, "query": signin.query}
    if credentials := settings({part: values for part, values in given.items() if values}):
        note = comment("Each name after a dollar sign is read from the environment.")
        lines += ["[[callers]]", note, *credentials]
    return lines


def _money(guesses: Guesses) -> list[str]:
    if not guesses.amount:
        return []
    table: dict[str, str] = {"format": money_format(guesses.amount)}
    if guesses.currency and re.fullmatch(r"[A-Za-z]{3}", code := _currency(guesses.currency)):
        table["currency"] = code.lower()
    return ["[money]", comment("guess: how amounts are written"), *settings(table)]


def _currency(field: Field) -> str:
    """Spelt out and not `{currency}`, since each API insists on its own letter case."""
    shape = field.shape
    usual = ("usd", "USD") if "lower" in shape.text("description").lower() else ("USD", "usd")
    given = [one for one in (field.example, *shape.examples) if isinstance(one, str)]
    code = next((one for one in (*given, *usual) if shape.admits(one)), None)
    return str(literal(code or shape.scalar(None, "")))


def _act(guesses: Guesses, signin: Auth) -> list[str]:
    chosen: dict[tuple[str, ...], Any] = {}
    notes = []
    for field, name, role, without in (
        (guesses.key, "key", "idempotency key", None),
        (guesses.amount, "amount", "amount", "amounts are not checked"),
        (guesses.marker, "ref", "marker, free text that reaches the provider,", "plans take turns"),
    ):
        if field:
            chosen[field.at] = f"{{{name}}}"
            notes.append(f"guess: the {role} goes in {pointer_to(*field.at)}")
        else:
            notes += [f"guess: no field takes {{{name}}}, so {without}"] if without else NO_KEY
    if guesses.currency:
        chosen[guesses.currency.at] = _currency(guesses.currency)
    if guesses.key and not guesses.key.shape.admits(FORMATS["uuid"]):
        notes.append("to do: {key} is a UUID of 36 characters, which the document forbids here")
    request = _request(guesses, chosen, signin)
    if guesses.operation.node["requestBody"] and not guesses.body:
        notes.append("to do: the documented body is neither JSON nor a form, so none is sent")
    if others := [one for one in guesses.fields if one.required and one.at not in chosen]:
        named = ", ".join(".".join(one.at[1:]) for one in others)
        notes.append(f"guess: values from examples and schemas for {named}")
    lines = ["[operations.act]", *map(comment, notes), *settings(request)]
    if found := reads(guesses):
        read = {name: f"$response.body#{pointer_to(*one.at[1:])}" for name, one in found.items()}
        lines += [comment("guess: what a success says of the effect"), *setting("read", read)]
    if state := found.get("state"):
        lines += _states(state)
    if "id" not in found:
        lines.append(comment("to do: no id of the effect is documented. Add `id` to `read`"))
    return lines


def _states(state: Field) -> list[str]:
    meanings = states(state)
    known = {outcome: given for outcome, given in meanings.items() if outcome}
    lines = [comment("guess: what each state means"), *setting("states", known)]
    if unclear := meanings.get(None):
        lines.append(comment(f"to do: add any that a reply may give: {', '.join(unclear)}"))
    return lines


def _request(guesses: Guesses, chosen: dict[tuple[str, ...], Any], signin: Auth) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    supplied = {name.lower() for name in (*signin.headers, *signin.query, "content-type", "accept")}
    for field in guesses.parameters:
        part, name = field.at
        if (field.required or field.at in chosen) and name.lower() not in supplied:
            is_credential = part == "headers" and re.search("authorization|api key", field.name)
            value = "${API_KEY}" if is_credential else filled(field, chosen)
            parts.setdefault(part, {})[name] = as_text(value) if part == "headers" else value
    if guesses.body:
        parts[guesses.body.at[0]] = filled(guesses.body, chosen)
    if signin.basic:
        parts["basic"] = signin.basic
    in_path = parts.pop("path", {})
    # Splitting leaves literal text at the even places, and parameter names at the odd ones.
    path = "".join(
        quote(as_text(in_path.get(piece, "test")), safe="")
        if index % 2
        else quote(piece, safe=PATH_CHARACTERS)
        for index, piece in enumerate(VARIABLE.split(url_path(guesses.operation.path)))
    )
    return {"request": f"{guesses.operation.method} {path}", **parts}
