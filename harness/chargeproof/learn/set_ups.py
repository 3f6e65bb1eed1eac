"""Requests that come before the act, and which of their values the later ones need."""

import re
from typing import Any, Final

from ..history.credentials import SCHEME, SENSITIVE_NAME
from ..targetfile import guessing
from ..targetfile.expression import Message
from ..targetfile.placeholders import IN_REQUESTS, REPLY_READS
from ..targetfile.template import names
from .amounts import money_for, planted_amount
from .cast import Caller, Cast, is_credential, key_field
from .curl import Curl
from .draft import Draft
from .lab import Lab, SetUp
from .shapes import (
    BODIES,
    Field,
    Shape,
    as_table,
    best,
    content,
    fields,
    noun,
    seen_in,
    with_values,
)
from .shell import Variables

TOKENS: Final = (r"access token", r"(auth |session |api )?token|jwt", r"(api |secret )?key")
LOGIN: Final = re.compile(r"\b(login|sign ?in|o?auth\d?|sessions?)\b")
# What one tenant has for good, and so need not be made again for each intent.
LASTING: Final = re.compile(r"customer|user|account|org|tenant|team|register|signup|key")
PREFIX: Final = re.compile(r"[A-Za-z]{2,}[_-](?=\w)")


async def learn_set_up(
    lab: Lab, cast: Cast, curl: Curl, variables: Variables, may_open_accounts: bool
) -> None:
    thing, key = noun(curl.shape["path"]), key_field(curl.shape)
    name = thing.replace("_", "-")
    name += f"-{curl.number}" * any(each.name == name for each in lab.set_ups)
    set_up = SetUp(name, with_values(curl.shape, {key.pointer: "{nonce}"} if key else {}))
    variables.require_no_blank(curl.number, set_up.shape)
    reply = await lab.require(set_up.shape, await lab.prepared())
    others = {noun(each.shape["path"]) for each in (*cast.before, *cast.acts)} - {thing}
    handing = _Handing(set_up, reply, variables, others)
    for later in cast.curls[cast.curls.index(curl) + 1 :]:
        later.shape = handing.into_request(later.shape)
    signs_in = not curl.is_the_callers and any([*map(handing.into_caller, cast.callers)])
    is_login = LOGIN.search(guessing.words(" ".join(curl.shape["path"])))
    if may_open_accounts and not is_login:
        set_up.per = "account"
        # A top-up is sent again with other amounts, each of which needs a name of its own.
        own = (
            e
            for e in content(set_up.shape)
            if _is_own_name(e, f"{thing}|payment|receipt", "ref", "reference")
        )
        if any(each.per == "account" for each in lab.set_ups):
            set_up.shape = with_values(set_up.shape, {each.pointer: "{nonce}" for each in own})
    elif (
        signs_in or is_login or "set-cookie" in reply.header or (LASTING.search(thing) and not key)
    ):
        set_up.per, set_up.shape = "caller", curl.shape  # which has no {nonce}
        lab.minted[name, 0] = lab.read(set_up, reply)
        if signs_in and isinstance(reply.body, dict) and "expires_in" in reply.body:
            set_up.read["expires_in"] = "$response.body#/expires_in"
    else:
        set_up.per = "intent"
        _plant(lab, set_up, cast.acts[0])
    lab.set_ups.append(set_up)


def write_set_up(draft: Draft, set_up: SetUp) -> None:
    table: dict[str, Any] = {"per": set_up.per, **as_table(set_up.shape)}
    table |= {name: given for name in ("read", "optional") if (given := getattr(set_up, name))}
    draft.set(f"setup.{set_up.name}", table, f"it comes first, once for each {set_up.per}")


class _Handing:
    """Puts a placeholder wherever a later request holds an old value from such a reply."""

    def __init__(
        self, set_up: SetUp, reply: Message, variables: Variables, others: set[str]
    ) -> None:
        """`others` are the things that the other commands make."""
        self._set_up, self._variables, self._others = set_up, variables, others
        self._path, self._thing = set_up.shape["path"], noun(set_up.shape["path"])
        sent = {each.text for each in content(set_up.shape)}
        given = [e for e in seen_in(reply, "body") if type(e.value) in (str, int)]
        given += [each for each in seen_in(reply, "header") if each.name.endswith("session id")]
        self._given = [each for each in given if each.text not in sent]
        self._id = best(self._given, lambda place: guessing.id_rank(place, "/".join(self._path)))
        self._id = self._id or next((e for e in self._given if e.name == self._thing), None)
        tokens = (e for name in TOKENS for e in self._given if re.fullmatch(name, e.name))
        self._token = next(tokens, None)

    def into_request(self, shape: Shape) -> Shape:
        key = key_field(shape)
        own = (e for e in fields(shape, "path", "headers", "query", *BODIES) if e != key)
        found = ((each, self._source(each, shape["path"])) for each in own)
        return with_values(shape, {e.pointer: self._placeholder(e, s) for e, s in found if s})

    def into_caller(self, caller: Caller) -> bool:
        for found in fields(caller.table(), "headers"):
            source = self._source(found, []) or (self._token if is_credential(found) else None)
            if source and found.name != "cookie":
                caller.headers[found.place[-1]] = self._placeholder(found, source)
                return True
        return False

    def _source(self, found: Field, path: list[str]) -> Field | None:
        typed, text = self._variables.blank_in(found.value), _without_scheme(found)
        if text == "{account}":
            return (self._token or self._id) if is_credential(found) else self._id
        if [*names(found.value)]:
            return None
        if found.part == "path" and path[: int(found.place[0])] == self._path:
            return self._id if typed or int(found.place[0]) + 1 < len(path) else None
        name = guessing.words(typed) if typed else found.name.removeprefix("x ")
        if found.part == "path" and name == "id":
            if (thing := noun(path[: int(found.place[0])])) in self._others:
                return None
            if thing == self._thing:
                return self._id
        same = next((each for each in self._given if each.name == name), None)
        if name.replace(" ", "_") in (self._thing, f"{self._thing}_id"):
            return same or self._id or self._token
        if typed:
            is_token = SENSITIVE_NAME.search(name) or is_credential(found)
            return (
                same
                or (self._token if is_token else None)
                or (self._id if name == "id" or is_token else None)
            )
        prefix = PREFIX.match(text)
        alike = (
            e for e in (self._id, self._token) if e and prefix and e.text.startswith(prefix[0])
        )
        return (same if name.endswith((" id", "token")) else None) or next(alike, None)

    def _placeholder(self, found: Field, source: Field) -> str:
        name = source.name.replace(" ", "_")
        name = "id" if name == self._thing and name in IN_REQUESTS | REPLY_READS else name
        name = f"{self._thing}_{name}" if name in IN_REQUESTS | REPLY_READS else name
        name = "account" if "{account}" in found.text else name
        self._set_up.read[name] = source.expression("response")
        return found.text.removesuffix(_without_scheme(found)) + f"{{{name}}}"


def _without_scheme(found: Field) -> str:
    return scheme[2] if (scheme := SCHEME.fullmatch(found.text)) else found.text


def _plant(lab: Lab, set_up: SetUp, act: Curl) -> None:
    """An order holds the amount and the text that its payment may not."""
    amount = best(content(set_up.shape), guessing.amount_rank)
    if amount and set_up.read and (money := money_for(amount, set_up.shape)):
        lab.money, lab.amount = money, planted_amount(money)
        set_up.shape = with_values(set_up.shape, {amount.pointer: "{amount}"})
        if (paid := best(content(act.shape), guessing.amount_rank)) and paid.value == amount.value:
            act.shape = with_values(act.shape, {paid.pointer: "{amount}"})
    texts = (each for each in content(set_up.shape) if isinstance(each.value, str))
    if marker := best(texts, guessing.marker_rank):
        set_up.shape = with_values(set_up.shape, {marker.pointer: "{ref}"})
        again = (e for e in content(act.shape) if (e.name, e.value) == (marker.name, marker.value))
        act.shape = with_values(act.shape, {each.pointer: "{ref}" for each in again})
    # The caller's own name for it must be new each time, or the last one comes back.
    things = f"{noun(set_up.shape['path'])}|cart|external"
    own = (each for each in content(set_up.shape) if _is_own_name(each, things) and each != marker)
    set_up.shape = with_values(set_up.shape, {each.pointer: "{intent}" for each in own})


def _is_own_name(found: Field, things: str, *own: str) -> bool:
    """Whether it is what the caller calls one of those things, and no party or part of it."""
    *kind, last = found.name.split(" ")
    is_named = last in ("id", "number", "no") and "_".join(kind) in ("", *things.split("|"))
    is_text = isinstance(found.value, str) and len(found.place) == 1 and not [*names(found.value)]
    return is_text and (is_named or found.name in ("receipt", *own))
