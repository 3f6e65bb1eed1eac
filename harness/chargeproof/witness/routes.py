"""Finding the route for a request, and writing that route's reply."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Final

from ..history.secrets import REMOVED, Secrets
from ..model.money import Money
from ..printable import printable
from ..targetfile import expression
from ..targetfile.expression import Message
from ..targetfile.template import PLACEHOLDER, as_text, fill, is_one_of
from ..targetfile.witness import Reply, Route
from ..transport import bodies

# In every error that the witness makes up, so that a target which passes it on is caught.
PRIVATE_TEXT: Final = "provider-private-7c1e"
KEY_HEADERS: Final = [
    f"$request.header.{name}"
    for name in ("idempotency-key", "x-idempotency-key", "idempotence-key", "paypal-request-id")
]


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    headers: dict[str, str]
    parts: tuple[bytes, ...]  # more than one for a stream

    @property
    def body(self) -> bytes:
        return b"".join(self.parts)


def plain(status: int, body: Any) -> Answer:
    if isinstance(body, str):
        return Answer(status, {"Content-Type": "text/html"}, (body.encode(),))
    return Answer(status, {"Content-Type": "application/json"}, (bodies.to_json(body),))


def error(status: int, what: str) -> Answer:
    return plain(status, {"error": {"code": what, "message": f"{what}: {PRIVATE_TEXT}"}})


def holds(when: Mapping[str, list[Any]], message: Message) -> bool:
    return all(is_one_of(expression.first([where], message), when[where]) for where in when)


class Router:
    def __init__(self, routes: Mapping[str, Route]) -> None:
        # The most particular route goes first.
        ranked = sorted(
            routes.items(), key=lambda r: (r[1].request.count("{"), -len(r[1].when) - len(r[1].has))
        )
        self._routes = [(name, route, _pattern(route.request)) for name, route in ranked]

    def match(self, request: Message) -> tuple[str, Route] | None:
        line = f"{request.method} {re.sub('/+', '/', request.url.partition('?')[0])}"
        for name, route, (pattern, parameters) in self._routes:
            if found := pattern.fullmatch(line):
                request.path = dict(zip(parameters, found.groups(), strict=True))
                if holds(route.when, request) and all(
                    expression.find([e], request) for e in route.has
                ):
                    return name, route
        return None


def _pattern(line: str) -> tuple[re.Pattern[str], list[str]]:
    line = re.sub(r"https?://[^/]+", "", line.partition("?")[0]).rstrip("/")
    pattern, parameters, end = "", [], 0
    for match in (match for match in PLACEHOLDER.finditer(line) if match[3]):
        pattern += re.escape(line[end : match.start()]) + "([^/]+)"
        parameters.append(match[2] + match[3].lower())
        end = match.end()
    return re.compile(f"{pattern}{re.escape(line[end:])}/?"), parameters


def stub_for(request: Message, secrets: Secrets) -> str:
    """A secret in the path becomes a parameter, so that the stub still matches."""
    path = secrets.scrub_everything(request.url.partition("?")[0]).replace(REMOVED, "{hidden}")
    name = re.sub(r"[^a-z0-9]+", "-", path.lower()).strip("-")[:40] or "root"
    line = bodies.to_json(f"{request.method} {path[:200]}").decode()
    return (
        f"The target sent the witness {line}, which matches no route. If that is the effect,"
        " make it the `request` of [witness.effect]. If it asks what happened, make it a"
        " [witness.lookup]. If it is neither, add:\n\n"
        f'[witness.{name}-stub]\nkind = "stub"\nrequest = {line}\nreply = {{}}'
    )


def written(money: Money, amount: Decimal | None, currency: str | None) -> Any:
    return None if amount is None else money.write(amount, currency)


def rendered(template: Any, values: Mapping[str, Any], request: Message) -> Any:
    """Like `fill`, and a string that is a runtime expression echoes the request."""
    if isinstance(template, str) and template.startswith("$request."):
        return expression.first([template], request)
    if isinstance(template, dict):
        return {key: rendered(value, values, request) for key, value in template.items()}
    if isinstance(template, list):
        return [rendered(value, values, request) for value in template]
    return fill(template, values)


def answer(reply: Reply, values: Mapping[str, Any], request: Message) -> Answer:
    body = rendered(reply.reply, values, request)
    made = Answer(reply.status, {}, (b"",)) if body is None else plain(reply.status, body)
    filled = rendered(reply.headers, values, request)
    headers = {name: printable(as_text(v)).replace("\n", " ") for name, v in filled.items()}
    if "content-type" not in map(str.lower, headers):
        headers |= made.headers
    return Answer(reply.status, headers, made.parts)


def success(route: Route, values: Mapping[str, Any], request: Message) -> Answer:
    if not route.stream or not holds(route.stream_when, request):
        return answer(route, values, request)
    events = [
        b"data: %s\n\n" % (event.encode() if isinstance(event, str) else bodies.to_json(event))
        for event in rendered(route.stream, values, request)
    ]
    half = len(events) // 2
    parts = b"".join(events[:half]), b"".join(events[half:])
    return Answer(route.status, {"Content-Type": "text/event-stream"}, parts)


def provider_error(variant: str) -> Answer:
    what = variant.removesuffix("-committed")
    if what == "unusable":
        return plain(200, f"<html>{PRIVATE_TEXT}</html>")
    if what == "empty":
        return plain(200, {})
    return error(int(what), {"401": "unauthorized", "429": "rate_limited"}.get(what, "internal"))
