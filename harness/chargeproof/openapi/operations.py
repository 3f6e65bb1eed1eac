"""A document's operations, read alike in Swagger 2.0 and OpenAPI 3, and found by their URL."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Final

from ..errors import SetupError
from ..targetfile.fields import METHODS
from .document import Document, Node

VARIABLE: Final = re.compile(r"\$?\{([^{}]*)\}")
ORIGIN: Final = re.compile(r"^([^/]*//)?[^/]*")


@dataclass(frozen=True, slots=True)
class Operation:
    method: str
    path: str
    item: Node
    node: Node

    @property
    def document(self) -> Document:
        return self.node.document

    @property
    def label(self) -> str:
        return f"{self.method} {self.path}"

    def parameters(self) -> list[Node]:
        """The path's and the operation's, which take their place."""
        listed = (*self.item["parameters"].elements(), *self.node["parameters"].elements())
        nodes = (parameter.resolved() for parameter in listed)
        return list({(node.text("in"), node.text("name").lower()): node for node in nodes}.values())

    def inherited(self, key: str) -> Node:
        return self.node[key] or self.item[key] or self.document.root[key]

    def prefixes(self) -> list[str]:
        """The path part of each server's URL."""
        if self.document.version == "2.0":
            paths = [self.document.root.text("basePath")]
        else:
            paths = [_server_path(server) for server in self.inherited("servers").elements()]
        return [f"/{path.strip('/')}".rstrip("/") for path in paths] or [""]


def url_path(url: str) -> str:
    return ORIGIN.sub("", re.split(r"[?#]", url.strip())[0])


def _server_path(server: Node) -> str:
    def default(match: re.Match[str]) -> str:
        value = server["variables"][match[1]]["default"]
        return str(value.value) if value else match[0]

    url = VARIABLE.sub(default, server.text("url"))
    is_bare_prefix = re.fullmatch(r"[\w-]+(/[^/].*)?", url)
    return url if is_bare_prefix else url_path(url)


def security_schemes(document: Document) -> Node:
    return document.root["securityDefinitions"] or document.root["components"]["securitySchemes"]


def operations(document: Document) -> Iterator[Operation]:
    """All that can be read: a path whose `$ref` is broken does not hide the others."""
    for path, item in document.root["paths"].members().items():
        with suppress(SetupError):
            resolved = item.resolved()
            for method, node in resolved.members().items():
                if method.upper() in METHODS and path.startswith("/"):
                    yield Operation(method.upper(), path, resolved, node.resolved())


def find(document: Document, method: str, path: str) -> Operation | None:
    """The operation that serves a path template, with or without a server's prefix."""
    sent = _segments(url_path(path))
    fits = [
        (fit, operation)
        for operation in operations(document)
        if operation.method == method.upper()
        for prefix in (*operation.prefixes(), "")
        if (fit := _fit(sent, _segments(prefix + url_path(operation.path)))) is not None
    ]
    if fits:
        return max(fits, key=lambda pair: pair[0])[1]
    for template, item in document.root["paths"].members().items():
        documented = _segments(template)
        if _fit(sent[-len(documented) :], documented) is not None:
            item.resolved()[method.lower()]  # raises if a broken `$ref` hid the operation
    return None


def _segments(path: str) -> list[str]:
    return VARIABLE.sub("{}", path).strip("/").split("/")


def _fit(sent: list[str], documented: list[str]) -> list[bool] | None:
    """Which segments are alike, so that /charges/search is chosen over /charges/{id}."""
    if len(sent) != len(documented):
        return None
    pairs = list(zip(sent, documented, strict=True))
    for ours, theirs in pairs:
        if ours != theirs and not re.fullmatch(re.escape(theirs).replace(r"\{\}", ".+"), ours):
            return None
    return [ours == theirs for ours, theirs in pairs]


def body_kind(media_type: str) -> str | None:
    """The key of a target file that sends this media type."""
    essence = media_type.partition(";")[0].strip().lower()
    if essence.endswith(("/json", "+json", "/*")):
        return "json"
    return "form" if essence == "application/x-www-form-urlencoded" else None
