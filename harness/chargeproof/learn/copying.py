"""Making a route's reply template out of a reply that the target took."""

import re
import time
from collections.abc import Collection
from typing import Any, Final

from ..history.credentials import SENSITIVE_NAME
from ..history.secrets import REMOVED, Secrets
from ..openapi.draft_shapes import literal
from ..targetfile import guessing
from ..witness.record import ISSUED_ID
from .sample import is_cost
from .shapes import Field, mapped, seen_in
from .trial import ProviderCall

RECENT_SECONDS: Final = 600
MOST_ITEMS: Final = 5


class Copier:
    def __init__(self, secrets: Secrets, url: str, words: Collection[str], bills: bool) -> None:
        """`words` are those that `{status}` stands for. With `bills`, a cost is `{cost}`."""
        self._secrets, self._url, self._words, self._bills = secrets, url, words, bills

    def reply(self, call: ProviderCall) -> dict[str, Any]:
        assert call.reply
        reply, table = call.reply, dict[str, Any]()
        if reply.status != 200:
            table["status"] = reply.status
        shown = call.parent if call.kind == "lookup" else call
        named = {n: v for n, v in reply.header.items() if shown and shown.id and shown.id in v}
        if named and shown:
            table["headers"] = self._copied(named, shown, "/header")
        if not isinstance(reply.body, dict | list):
            if "xml" in (kind := reply.header.get("content-type", "")):
                table["headers"] = table.get("headers", {}) | {"content-type": kind}
            return table | {"reply": self._copied(reply.text, shown or call, "/body")}
        if call.kind != "lookup" or not shown:
            return table | {"reply": self._copied(reply.body, call, "/body")}
        items: list[Any] = []
        body = self._copied(_without_items(reply.body, shown, items), shown, "/body")
        item = {"item": self._copied(items[0], shown, "/body")} if items else {}
        return table | item | {"reply": body}

    def _copied(self, value: Any, made: ProviderCall, pointer: str) -> Any:
        return mapped(_cut(value), lambda found: self._template(found, made), pointer)

    def _template(self, found: Field, made: ProviderCall) -> Any:
        value = found.value
        if value is None:
            return {"$null": True}
        if value is ITEMS:
            return "{items}"
        if isinstance(value, bool):
            return "{final}" if self._bills and found.name in ("final", "is final") else value
        if value in self._words and guessing.state_rank(found.place):
            return "{status}"
        if self._bills and is_cost(found):
            return "{cost}"
        if found.text == made.id:
            return _with_id(found.text, found.text, "{id}")
        if echo := _echo(found, made):
            return echo.expression("request")
        if not isinstance(value, str):
            return "{created}" if abs(float(value) - time.time()) < RECENT_SECONDS else value
        if SENSITIVE_NAME.search(found.place[-1]) and "type" not in found.name:
            return (
                value if value.startswith("witness-") else f"witness-{found.name.replace(' ', '-')}"
            )
        text = literal(self._secrets.scrub_everything(value)).replace(REMOVED, "hidden")
        text = text.replace(self._url, "{witness}")
        for call, name in ((made, "{id}"), (made.parent, "{parent}")):
            if call and call.id and (len(call.id) >= 6 or text.endswith(f"/{call.id}")):
                text = _with_id(text, call.id, name)
        return text


class _Items:
    """Stands where a list of objects stood."""


ITEMS: Final = _Items()


def _without_items(value: Any, shown: ProviderCall, items: list[Any]) -> Any:
    """Only the body, or an entry of a table that is not the object itself, can be its list."""
    if isinstance(value, list):
        own = [e for e in value if isinstance(e, dict) and shown.id and shown.id in str(e)]
        items += own
        return ITEMS if own else value
    if not isinstance(value, dict) or any(str(each) == shown.id for each in value.values()):
        return value
    return {name: _without_items(each, shown, items) for name, each in value.items()}


def _cut(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _cut(each) for name, each in value.items()}
    return [_cut(each) for each in value[:MOST_ITEMS]] if isinstance(value, list) else value


def _with_id(text: str, id_: str, name: str) -> str:
    """A prefix such as `ch_` stays, since a target may look for it."""
    prefix = "" if ISSUED_ID.fullmatch(id_) else re.match(r"([A-Za-z]+[_-])*", id_)
    return text.replace(id_, f"{prefix and prefix[0]}{name}")


def _echo(found: Field, made: ProviderCall) -> Field | None:
    """A short value is an echo only under its own name."""
    same = [each for each in seen_in(made.request) if each.text == found.text]
    named = [each for each in same if each.name == found.name]
    is_telling = len(found.text) >= 8 or guessing.amount_rank(found.place)
    return next(iter(named or (same if is_telling else ())), None)
