"""Which objects a lookup shows: those that it names, or a filtered page of recent ones."""

import re
from dataclasses import dataclass
from typing import Final

from ..model.provider import ROOTS
from ..targetfile import expression
from ..targetfile.expression import Message
from ..targetfile.replies import Pages
from ..targetfile.template import as_text
from ..targetfile.witness import Route
from . import search
from .provider import text_at
from .record import SHORTEST_NAME, Entry, Record, WatchedIntent
from .templates import entry_status, word

# A reconciler may ask for all since a time that one of its requests held too.
TIME: Final = re.compile(r"\d{4}-\d\d-\d\d(T|$| )|\d{10}(\d{3}|\.\d+)?$")


@dataclass(frozen=True)
class Listing:
    intent: WatchedIntent | None  # the one that the request names
    entries: list[Entry]
    more: bool = False
    unread_query: str | None = None


def listing(record: Record, route: Route, request: Message) -> Listing:
    pages, key = route.pages, text_at(route.read.get("key", []), request)
    # A cursor is an id too, and must not be taken for what is asked about.
    cursor = pages and text_at([*pages.after, *pages.before], request)
    asked = Message(url=request.url.replace(cursor, "")) if cursor else request
    intent, names = record.named(asked)
    if intent is None and route.leaves_key_open:
        key = _undeclared_key(record, route, request)
    if key and intent is None:
        intent = record.sender_of(key)
    if route.search:
        query = text_at(route.search, request) or ""
        if (alternatives := search.parse(query)) is None:
            return Listing(intent, [], unread_query=query)
        older = [e for e in intent.entries.values() if e not in record.recent] if intent else []
        # Testing each term on every object would let a busy reconciler starve the witness.
        name = search.required_name(alternatives)
        found = [entry for entry in (*older, *record.recent) if name in entry.searchable]
        entries = [e for e in found if _shows(route, e) and _matches(route, e, alternatives)]
    elif intent:
        entries = _named(route, list(intent.entries.values()), names, key)
    elif key and route.is_list and len(key) >= SHORTEST_NAME and route.lists != "all":
        # Several intents sent it, as when two tenants give their jobs one name.
        entries = [e for e in record.recent if e.is_filed_under(key) and _shows(route, e)]
    else:
        # An id or key that the provider has never seen names no object; it is not "all".
        particular = bool(request.path or key or route.read.get("key")) or not route.is_list
        everything = route.lists == "all" or (route.lists is None and not particular)
        entries = [entry for entry in record.recent if everything and _shows(route, entry)]
    for where, in_object in route.filters.items():
        if (wanted := text_at([where], request)) is not None:
            entries = [e for e in entries if _passes(e, wanted, in_object)]
    return _page(intent, entries, pages, request) if pages else Listing(intent, entries)


def _undeclared_key(record: Record, route: Route, request: Message) -> str | None:
    """A target that asks by a reference of its own must get that object, or none."""
    found = []
    for name, value in (*request.query.items(), *[*request.path.items()][-1:]):
        if len(value) >= SHORTEST_NAME and not TIME.match(value):
            senders, parameter = len(record.senders_of(value)), (route.request, name)
            if senders == 1:
                record.key_parameters.add(parameter)
            if senders <= 1 and parameter in record.key_parameters:
                found.append((senders, value))
    return min(found)[1] if found else None


def passes_off_failure(route: Route, entry: Entry) -> bool:
    """Whether the lookup would show an object that has failed just as it shows a success."""
    shown = route.shown_of(entry.route)
    return entry.state.status == "failed" and shown.isdisjoint({"status", "final", "captured"})


def _shows(route: Route, entry: Entry) -> bool:
    if route.confirmed and entry.unconfirmed:
        return False
    if route.is_list and passes_off_failure(route, entry):
        return False
    if route.of:
        return entry.route_name in route.of
    # A lookup that cannot say what state an object is in would pass any off as a success.
    tells_state = "status" in route.shown or route.as_made or not route.is_list
    state = entry.state
    return state.kind in ROOTS and (tells_state or state.status == "succeeded" or state.net > 0)


def _named(route: Route, entries: list[Entry], names: set[str], key: str | None) -> list[Entry]:
    exact = [e for e in entries if e.id in names] or [e for e in entries if e.key in names]
    exact = [_as_bought(entry, entries) for entry in exact]
    if exact and not route.is_list and not route.of and not route.confirmed:
        return exact
    if exact:
        family = (
            [e for e in entries if e in exact or e.payment in exact] if route.is_list else exact
        )
        return [entry for entry in family if _shows(route, entry)]
    # Two tenants may send the same marker, and each must find only its own object.
    return [e for e in entries if _shows(route, e) and (not key or e.is_filed_under(key))]


def _as_bought(entry: Entry, entries: list[Entry]) -> Entry:
    """A draft's id goes on naming it once a paying call has named it."""
    paying = (e for e in reversed(entries) if e.state.kind in ROOTS and not e.route.free)
    return next((e for e in paying if entry.route.free and e.is_filed_under(entry.id)), entry)


def _passes(entry: Entry, wanted: str, where: str) -> bool:
    if where.startswith("created"):
        term = search.Term(("created",), where.removeprefix("created"), wanted)
        return term.holds({"created": entry.created})
    by_id = entry.id in wanted or entry.payment.id in wanted
    return by_id or as_text(expression.first([where], entry.request)) == wanted


def _matches(route: Route, entry: Entry, alternatives: list[list[search.Term]]) -> bool:
    """An object's fields are those of the request that made it, with its state and its time."""
    sent = entry.request.body if isinstance(entry.request.body, dict) else {}
    status = word(route if route.statuses else entry.route, entry_status(entry))
    fields = {**sent, "status": status, "created": entry.created}
    return any(all(term.holds(fields) for term in terms) for terms in alternatives)


def _page(
    intent: WatchedIntent | None, entries: list[Entry], pages: Pages, request: Message
) -> Listing:
    asked, entries = text_at(pages.limit, request) or "", entries[::-1]
    size = min(max(1, int(asked[:4])), pages.largest) if asked.isdecimal() else pages.size
    after, before = text_at(pages.after, request), text_at(pages.before, request)
    at = next((n for n, e in enumerate(entries) if e.id in (after or before or "")), len(entries))
    if before:
        return Listing(intent, entries[max(0, at - size) : at], at > size)
    rest = entries[at + 1 :] if after else entries
    return Listing(intent, rest[:size], len(rest) > size)
