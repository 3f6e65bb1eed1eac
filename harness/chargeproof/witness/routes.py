"""Finding the route for a request."""

import re
from collections.abc import Mapping

from ..history.secrets import REMOVED, Secrets
from ..targetfile import expression
from ..targetfile.expression import Message
from ..targetfile.template import PLACEHOLDER
from ..targetfile.witness import Route
from ..transport import bodies
from .record import ISSUED_ID
from .templates import holds


class Router:
    def __init__(self, routes: Mapping[str, Route]) -> None:
        # The most particular route goes first.
        ranked = sorted(
            routes.items(), key=lambda r: (r[1].request.count("{"), -len(r[1].when) - len(r[1].has))
        )
        self._patterns = [(name, _pattern(route.request)) for name, route in ranked]
        self._routes = routes  # the opening check may add to what a route reads

    def match(self, request: Message) -> tuple[str, Route] | None:
        line = f"{request.method} {re.sub('/+', '/', request.url.partition('?')[0])}"
        for name, (pattern, parameters) in self._patterns:
            if found := pattern.fullmatch(line):
                route = self._routes[name]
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
    pattern = (pattern + re.escape(line[end:])).replace(re.escape("/**"), "(?:/[^/]+)*")
    return re.compile(f"{pattern}/?"), parameters


def stub_for(request: Message, secrets: Secrets) -> str:
    """A secret or an issued id in the path becomes a parameter, so that the stub still matches."""
    path = secrets.scrub_everything(request.url.partition("?")[0]).replace(REMOVED, "{hidden}")
    path = re.sub(rf"[^/]*{ISSUED_ID.pattern}[^/]*", "{object}", path, count=1)
    name = re.sub(r"[^a-z0-9]+", "-", path.lower()).strip("-")[:40] or "root"
    line = bodies.to_json(f"{request.method} {path[:200]}").decode()
    return (
        f"The target sent the witness {line}, which matches no route. If that charges or causes"
        ' anything, add it as a route of kind "effect", or "capture", "void" or "refund". If it'
        " asks what happened, make it a [witness.lookup]. Only if it is none of these, add:\n\n"
        f'[witness.{name}-stub]\nkind = "stub"\nrequest = {line}\nreply = {{}}'
    )
