"""What an OpenAPI document adds to a curl command."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..errors import SetupError
from ..hosts import Hosts
from ..openapi.document import Document, load, pointer_to
from ..openapi.draft import openapi_lines
from ..openapi.draft_guesses import guess
from ..openapi.operations import Operation, find, operations, url_path
from .draft import Draft
from .shapes import Shape, line

MOST_READS = 20


@dataclass(frozen=True)
class Documented:
    source: str = ""
    document: Document | None = None

    def key_of(self, act: Shape) -> str | None:
        """The pointer to where it takes a key, if the command has that part of a request."""
        key = self.document and guess(self._operation(act)).key
        return pointer_to(*key.at) if key and key.at[0] in act and len(key.at) == 2 else None

    def reads_of_one(self) -> list[str]:
        """The paths that may show one job."""
        found = operations(self.document) if self.document else ()
        reads = (each for each in found if each.method == "GET" and each.path.count("{") == 1)
        return [each.prefixes()[0] + url_path(each.path) for each in reads][:MOST_READS]

    def write(self, draft: Draft, act: Shape, folder: Path) -> None:
        if self.document:
            stays = "://" in self.source or Path(self.source).is_absolute()
            setting = self.source if stays else os.path.relpath(self.source, folder.resolve())
            draft.add("", openapi_lines(self._operation(act), setting))

    def _operation(self, act: Shape) -> Operation:
        assert self.document
        if not (found := find(self.document, *line(act).split(" ", 1))):
            raise SetupError(
                f"{self.document.name} does not describe {line(act)}. Check --openapi."
            )
        return found


def read(source: str | None, hosts: Hosts) -> Documented:
    return Documented(source, load(source, Path(), hosts)) if source else Documented()
