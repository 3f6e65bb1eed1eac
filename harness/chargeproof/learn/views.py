"""Finding the request that shows how accepted work stands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ..history.credentials import is_opaque
from ..targetfile import expression, guessing
from ..targetfile.expression import Message, pointer_tokens
from ..targetfile.template import names
from .curl import Curl
from .lab import Lab
from .shapes import LINK, Field, Shape, content, fields, ranked, seen_in, with_values
from .trial import Trial, state_fields


@dataclass
class View:
    shape: Shape
    source: Field | None  # what in the act's reply fills its {id}
    curl: Curl | None = None  # if the user gave it
    copies: tuple[str, str] | None = None  # a pointer into it, and one to the act's value for that

    def shape_for(self, act: Shape) -> Shape:
        if not self.copies:
            return self.shape
        own, theirs = self.copies
        return with_values(self.shape, {own: expression.descend(act, pointer_tokens(theirs))})

    def request_for(self, trial: Trial) -> tuple[Shape, dict[str, Any]] | None:
        where = [self.source.expression("response")] if self.source else []
        found = next(filter(None, (expression.first(where, r) for r in trial.replies)), None)
        return (
            (self.shape_for(trial.shape), {"id": found, "job": found})
            if found or not where
            else None
        )


async def find_view(
    lab: Lab, trial: Trial, given: list[Curl], documented: list[str]
) -> View | None:
    """Only reads are tried: the user's own, the link in the reply, and the usual paths."""
    if not trial.replies or not 200 <= (trial.replies[0].status or 0) < 300:
        return None
    for view in _candidates(trial, given, documented):
        if request := view.request_for(trial):
            reply = await lab.send(request[0], trial.values | request[1], trial.caller)
            own = [str(each) for each in (request[1]["id"], trial.values["ref"]) if each]
            is_about_it = state_fields(reply) or any(each in reply.text for each in own)
            if reply.status in (200, 202) and isinstance(reply.body, dict) and is_about_it:
                return view
    return None


def cancel_among(curls: list[Curl], act: Shape) -> View | None:
    """A later write that gives a job up, by its last word or its method."""
    for curl in curls:
        is_named = re.fullmatch("cancel|abort", curl.shape["path"][-1])
        if is_named or curl.shape["method"] == "DELETE":
            for open_ in _open_fields(curl.shape, act):
                return View(with_values(curl.shape, {open_.pointer: "{id}"}), None, curl)
    return None


def own_ids(reply: Message, trial: Trial) -> list[Field]:
    """The likeliest first. An id that echoes the request would be the same for two effects."""
    sent = {each.text for each in fields(trial.shape, "json", "form", "query", "path")}
    sent |= {str(value) for value in (*trial.values.values(), *trial.nonces)}
    found = [
        e for e in seen_in(reply, "body") if e.text not in sent and type(e.value) in (str, int)
    ]
    path = "/".join(trial.shape["path"])
    return ranked(found, lambda place: guessing.id_rank(place, path))


def _candidates(trial: Trial, given: list[Curl], documented: list[str]) -> Iterator[View]:
    act, reply = trial.shape, trial.replies[0]
    tickets = [e for e in seen_in(reply, "body") if re.fullmatch("job|task|ticket|token", e.name)]
    ids = [*own_ids(reply, trial), *tickets][:3]
    for curl in given:
        for open_ in _open_fields(curl.shape, act):
            for same in (each for each in content(act) if each.text == open_.text):
                yield View(curl.shape, None, curl, (open_.pointer, same.pointer))
            for source in ids:
                yield View(with_values(curl.shape, {open_.pointer: "{id}"}), source, curl)
            for name in {"key", "ref", "intent"}.intersection(names(act)):
                yield View(with_values(curl.shape, {open_.pointer: f"{{{name}}}"}), None, curl)
        if {"key", "ref", "intent", *names(act["path"])}.intersection(names(curl.shape)):
            yield View(curl.shape, None, curl)
    headers = {
        name: value
        for name, value in act["headers"].items()
        if name.lower() != "content-type" and "key" not in names(value)
    }
    read = {"method": "GET", "headers": headers, "query": {}, "basic": act.get("basic")}
    for link in seen_in(reply, "header", "body"):
        if re.search(r"\b(location|url|href|link|self|poll)$", link.name) and "/" in link.text:
            url = urlsplit(link.text)
            shape = read | {"path": url.path.split("/")[1:], "query": dict(parse_qsl(url.query))}
            own = [*ids, *(each for each in seen_in(reply, "body") if is_opaque(each.text))]
            held = ((e, s) for e in fields(shape, "path", "query") for s in own if e.text == s.text)
            for found, source in held:
                yield View(with_values(shape, {found.pointer: "{id}"}), source)
            if link.text.startswith("/"):
                yield View(read | {"path": LINK}, link)
    for source in ids[:2]:
        for path in documented:
            yield View(read | {"path": re.sub(r"\{.*?\}", "{id}", path).split("/")[1:]}, source)
        yield View(read | {"path": [*act["path"], "{id}"]}, source)
        if thing := re.fullmatch(r"(\w+) id", source.name):
            yield View(read | {"path": [*act["path"][:-1], f"{thing[1]}s", "{id}"]}, source)
    if act["method"] == "PUT" and [*names(act["path"])]:
        yield View(read | {"path": act["path"]}, None)


def _open_fields(shape: Shape, act: Shape) -> Iterator[Field]:
    """What may be the id of an earlier job: the last such part first."""
    for each in reversed(fields(shape, "query", "path")):
        follows = each.part == "path" and shape["path"][: int(each.place[0])] == act["path"]
        is_id = is_opaque(each.text) or re.fullmatch(r"([a-z]+[_-])?\d+|[a-z]+_\w+", each.text)
        if not [*names(each.value)] and (follows or is_id or each.name.endswith(("id", "key"))):
            yield each
