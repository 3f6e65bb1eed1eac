"""A client's requests to its provider: which repeat an earlier one, and what differs in them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Final
from urllib.parse import parse_qsl

from ..history.events import Wire
from ..history.story import Call, IntentTrace, ProviderCall, Story, per_story
from ..model.provider import ROOTS
from .matching import is_doubtful

BOUNDARY: Final = re.compile(r'boundary="?([^";\s]+)')
NO_REQUEST: Final = Wire(line="")


@dataclass(frozen=True)
class Send:
    """A request for a payment, and what the client did next on the same route."""

    subject: IntentTrace
    visit: ProviderCall
    following: ProviderCall | None
    looked_up: bool  # between the two
    restarted: bool  # likewise
    lagged: bool  # load made the witness answer so late that the client may or may not have heard

    @property
    def left_doubt(self) -> bool:
        """A call that is answered only after the next one was sent had told it nothing."""
        overtaken = self.following is not None and self.following.start < self.visit.end
        return overtaken or (is_doubtful(self.visit) and not self.lagged)


@per_story
def sends(story: Story) -> list[Send]:
    return [each for subject in story.subjects for each in _sends_of(story, subject)]


def _sends_of(story: Story, subject: IntentTrace) -> Iterator[Send]:
    paying = [visit for visit in subject.visits if visit.arrived.kind in ROOTS]
    lookups = [visit for visit in story.visits if visit.arrived.kind == "lookup"]
    lags = [e.seq for e in story.fired if e.fault == "provider-late" and e.incidental]
    for index, visit in enumerate(paying):
        later = (each for each in paying[index + 1 :] if _may_repeat(story, visit, each))
        following = next(later, None)
        between = range(visit.start, following.start if following else 0)
        looked_up = any(v.start in between and v.arrived.ref == visit.arrived.ref for v in lookups)
        restarted = any(call.start in between for call in story.calls)
        lagged = any(visit.start < seq < visit.end for seq in lags)
        yield Send(subject, visit, following, looked_up, restarted, lagged)


def _may_repeat(story: Story, earlier: ProviderCall, later: ProviderCall) -> bool:
    """Where an intent has several effects, other content under another key is its next part."""
    if earlier.arrived.route != later.arrived.route:
        return False
    key = earlier.arrived.provider_key
    same_key = key is not None and key == later.arrived.provider_key
    return story.terms.effects_per_intent == 1 or same_key or not difference(earlier, later)


def run_of(story: Story, seq: int) -> Call:
    """The run of the command that was under way at that place in the order."""
    return next((call for call in reversed(story.calls) if call.start < seq), story.calls[0])


def status_of(visit: ProviderCall) -> str:
    return visit.answer.response.line if visit.answer and visit.answer.response else ""


def keys_of(visit: ProviderCall) -> tuple[str | None, ...]:
    """The key that the provider goes by, and any header that is an idempotency key beside it."""
    headers = (visit.arrived.request or NO_REQUEST).headers
    named = (value for name, value in sorted(headers.items()) if "idempoten" in name.lower())
    return visit.arrived.provider_key, *named


def difference(one: ProviderCall, other: ProviderCall) -> str | None:
    """The first part in which two requests differ. Headers and the order of fields do not count."""
    first, second = (_parts(each.arrived.request or NO_REQUEST) for each in (one, other))
    return next((name for name in (*first, *second) if first.get(name) != second.get(name)), None)


def _parts(request: Wire) -> dict[str, Any]:
    """Beside a body, a query is taken for a signature or a trace, which may change."""
    path, _, query = request.line.partition("?")
    kind, body = request.headers.get("content-type", ""), request.body or query
    if boundary := BOUNDARY.search(kind):
        return {"the path": path, "the body": body.replace(boundary[1], "")}
    try:
        content = json.loads(body)
    except (ValueError, RecursionError):
        is_form = "urlencoded" in kind or not request.body
        content = _grouped(parse_qsl(body, keep_blank_values=True)) if is_form else body
    fields = content if isinstance(content, dict) else {}
    named = {f"`{name[:40]}`": value for name, value in fields.items()}
    return {"the path": path, **(named or {"the body": content})}


def _grouped(pairs: list[tuple[str, str]]) -> dict[str, list[str]]:
    fields: dict[str, list[str]] = {}
    for name, value in pairs:
        fields.setdefault(name, []).append(value)
    return fields
