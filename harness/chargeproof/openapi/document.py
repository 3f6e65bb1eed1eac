"""An OpenAPI document. Its references are followed only when something uses them."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final
from urllib.parse import unquote, urldefrag, urljoin

from ..errors import SetupError
from ..hosts import Hosts
from ..targetfile.expression import descend, pointer_tokens
from .parsing import parse
from .sources import Sources, is_url, local_path, shown

VERSION: Final = re.compile(r"(2\.0|3\.[0-2])(\.\d+.*)?")


def pointer_to(*tokens: str | int) -> str:
    return "".join(f"/{str(token).replace('~', '~0').replace('/', '~1')}" for token in tokens)


class Document:
    def __init__(self, uri: str, sources: Sources) -> None:
        self.uri = uri
        self.name = posixpath.basename(shown(uri)) or "openapi"
        self.content = sources.read(uri)
        self.root = Node(self, uri, "", parse(self.content, self.name))
        self._sources = sources
        self._files = {uri: self.root}
        stated = self.root.child("openapi").value or self.root.child("swagger").value
        if not (version := VERSION.fullmatch(str(stated).strip())):
            found = f"is OpenAPI {stated!r}" if stated else "has no `openapi` or `swagger` field"
            raise SetupError(f"{self.name} {found}. Give a Swagger 2.0 to OpenAPI 3.2 document.")
        self.version = version[1]

    def file(self, uri: str) -> "Node":
        if uri not in self._files:
            self._files[uri] = Node(self, uri, "", parse(self._sources.read(uri), shown(uri)))
        return self._files[uri]


@dataclass(frozen=True, slots=True)
class Node:
    """A value that knows where it is. What is absent is a node of None."""

    document: Document
    uri: str
    pointer: str
    value: Any

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Node":
        return self.child(key).resolved()

    @property
    def place(self) -> str:
        """A JSON Pointer, after the file's name if that is not the document itself."""
        if self.uri == self.document.uri:
            return self.pointer
        folder = posixpath.dirname(shown(self.document.uri))
        return f"{shown(self.uri).removeprefix(f'{folder}/')}#{self.pointer}"

    @property
    def reference(self) -> str | None:
        found = self.value.get("$ref") if isinstance(self.value, dict) else None
        return found if isinstance(found, str) else None

    def text(self, key: str) -> str:
        value = descend(self.value, (key,))
        return value if isinstance(value, str) else ""

    def child(self, key: str) -> "Node":
        value = descend(self.value, (key,))
        return Node(self.document, self.uri, self.pointer + pointer_to(key), value)

    def members(self) -> dict[str, "Node"]:
        return {key: self.child(key) for key in self.value} if isinstance(self.value, dict) else {}

    def elements(self) -> list["Node"]:
        count = len(self.value) if isinstance(self.value, list) else 0
        return [self.child(str(index)) for index in range(count)]

    def resolved(self) -> "Node":
        node, seen = self, set()
        while (reference := node.reference) is not None:
            if node.place in seen:
                raise node.error(f"`$ref` {reference!r} only leads back to itself. Break the loop.")
            seen.add(node.place)
            node = node.follow(reference)
        return node

    def follow(self, reference: str) -> "Node":
        try:
            address, fragment = urldefrag(reference.strip())
            node = self.document.file(urljoin(self.uri, address) if address else self.uri)
        except (SetupError, ValueError) as error:
            raise self.error(f"its `$ref` cannot be followed. {error}") from None
        if fragment and not fragment.startswith("/"):
            anchored = (inner for inner in node._walk() if inner.text("$anchor") == fragment)
            found = next(anchored, None)
        else:
            for token in pointer_tokens(unquote(fragment)):
                node = node.child(token)
            found = node
        if not found:
            raise self.error(f"`$ref` {reference!r} points at nothing. Define it, or correct it.")
        return found

    def error(self, message: str) -> SetupError:
        return SetupError(f"{self.document.name}, at {self.place}: {message}")

    def _walk(self) -> Iterator["Node"]:
        yield self
        for child in (*self.members().values(), *self.elements()):
            yield from child._walk()


def load(source: str, folder: Path, hosts: Hosts, extra_folders: Sequence[Path] = ()) -> Document:
    """Reads a file, relative to the folder, or a URL on an allowed host."""
    source = source.strip()
    folders = [local_path(folder, extra) for extra in extra_folders]
    if is_url(source):
        return Document(source.partition("#")[0], Sources(hosts, folders))
    path = local_path(folder, source)
    return Document(path.as_uri(), Sources(hosts, [path.parent, *folders]))
