"""Writing a route's server-sent events, in the parts between which its call may be stopped."""

from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

from ..targetfile.template import as_text, names
from ..targetfile.witness import Route
from ..transport import bodies
from .models import DELTAS

Render = Callable[[Mapping[str, Any], Any], Any]


def parts_of(
    route: Route, values: Mapping[str, Any], render: Render
) -> tuple[tuple[bytes, ...], bool]:
    """The parts, and whether they are a model's that leave its usage out."""
    if "delta" not in route.shown or DELTAS not in values:
        events = [event(route, each) for each in render(values, route.stream)]
        half = len(events) // 2
        return (b"".join(events[:half]), b"".join(events[half:])), False
    parts: list[list[bytes]] = [[]]
    own, index, has_usage = dict(values), count(), False

    def add(template: Any, delta: str = "") -> None:
        own.update(index=next(index), delta=delta)
        parts[-1].append(event(route, render(own, template)))

    for template in (each for each in route.stream if render(values, each) is not None):
        shown = _shown(route, template)
        has_usage = has_usage or not shown.isdisjoint({"output_tokens", "cost"})
        if "delta" not in shown:
            add(template)
            continue
        for deltas in values[DELTAS]:
            for delta in deltas:
                add(template, delta)
            parts.append([])
    return tuple(map(b"".join, parts)), not has_usage


def _shown(route: Route, template: Any) -> set[str]:
    """Its placeholders, with those of the route's templates that it uses."""
    own = set(names(template))
    used = (route.templates[name] for name in own & route.templates.keys())
    return own.union(*(_shown(route, each) for each in used))


def event(route: Route, data: Any) -> bytes:
    name = data.get("type") if route.stream_names and isinstance(data, dict) else None
    head = f"event: {' '.join(as_text(name).split())}\n".encode() if name else b""
    body = data.encode() if isinstance(data, str) else bodies.to_json(data)
    return b"%sdata: %s\n\n" % (head, body)
