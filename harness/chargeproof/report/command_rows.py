"""The rows of a timeline that show a command: its start, each of its requests, and its end."""

import re
from collections.abc import Mapping
from typing import Final

from ..history.events import Arrived, Event, Followed, Replied, Sent, Stalled, Wire
from ..history.story import Story

# Of a long series of calls, so many are shown at its start and at its end.
FIRST_CALLS: Final = 5
LAST_CALLS: Final = 2


class CommandRows:
    def __init__(self, story: Story, offending: int | None, effects: Mapping[str, str]) -> None:
        self._story, self._effects = story, effects
        middle = story.visits[FIRST_CALLS:-LAST_CALLS]
        skipped = [
            visit.arrived.visit
            for visit in middle
            if offending != visit.start and not (visit.commit and visit.commit.seq == offending)
        ]
        self._skipped = skipped if len(skipped) > FIRST_CALLS else []

    def text(self, event: Event) -> str | None:
        """None leaves the event to the rows that all contracts share, and "" leaves it out."""
        if (visit := getattr(event, "visit", None)) in self._skipped:
            is_first = isinstance(event, Arrived) and visit == self._skipped[0]
            return f"… {len(self._skipped)} more calls" if is_first else ""
        match event:
            case Sent():
                return self._started(event)
            case Arrived():
                return f"→ {_line(event.request)}{_key(event.provider_key)}"
            case Followed():
                return f"↪ follows it to another origin, with {_credential(event)}"
            case Stalled():
                return f"… still waits, after {event.seconds:g} s"
            case Replied():
                return self._ended(event)
        return None

    def _started(self, sent: Sent) -> str:
        earlier = [call.sent for call in self._story.calls if call.start < sent.seq]
        if any(each.ref == sent.ref for each in earlier):
            return "is run again, for the same order"
        return f"is run for {'another' if earlier else 'an'} order"

    def _ended(self, reply: Replied) -> str:
        if reply.exit is None:
            return f"✗ {reply.error}"
        reading, status = reply.reading, f", and exits with {reply.exit}" if reply.exit else ""
        if not reading.mapped:
            return f"gives no report{status}"
        named = reading.id or ""
        known = (label for effect, label in self._effects.items() if effect in named)
        shown = next(known, named if len(named) <= 24 else f"{named[:23]}…")
        return f"reports {reading.outcome} {shown}".rstrip() + status


def _line(request: Wire | None) -> str:
    line = request.line.partition("?")[0] if request else "a request"
    return re.sub(r"(?<=/)([\w-]{4})[\w-]{14,}", r"\1…", line)


def _key(key: str | None) -> str:
    """Its end, since keys often share a prefix."""
    return "" if key is None else f"    key {key if len(key) <= 5 else '…' + key[-4:]}"


def _credential(event: Followed) -> str:
    return "its credential" if event.credential else "no credential"
