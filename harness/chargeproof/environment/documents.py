"""The documents that replies are checked against: OpenAPI, and a tool manual's output schema."""

import asyncio
from collections.abc import Awaitable, Mapping
from typing import TYPE_CHECKING, Any

from ..contracts.binding import Binding
from ..history.events import Problem
from ..hosts import Hosts
from ..targetfile.template import fill_text
from ..transport.client import Response, parse_url

if TYPE_CHECKING:  # a run with no document does not pay for these imports
    from ..openapi.conformance import Checker
    from ..openapi.document import Document
    from ..openapi.output import OutputSchema


class Documents:
    def __init__(self, binding: Binding, hosts: Hosts) -> None:
        self._binding, self._hosts = binding, hosts
        self.document: Document | None = None
        self.checkers: dict[str, Checker] = {}
        self._output: OutputSchema | None = None

    async def load_while(
        self, starting: Awaitable[None], values: Mapping[str, Any], base: str
    ) -> None:
        """A file is read as the target starts. A URL may be the target's own, so it waits."""
        source = fill_text(self._binding.loaded.file.openapi or "", values)
        if source.startswith(("http://", "https://")):
            await starting
            await asyncio.to_thread(self._load, source, base)
            return
        started = asyncio.ensure_future(starting)
        try:
            await asyncio.to_thread(self._load, source, base)
            await started
        finally:
            started.cancel()
            await asyncio.gather(started, return_exceptions=True)

    def problems(self, operation: str, response: Response) -> tuple[Problem, ...] | None:
        """None if no document describes the reply."""
        checker = self.checkers.get(operation)
        if checker is None or response.status is None:
            return None
        return checker.check(response.status, response.headers, response.body)

    def output_problems(self, output: object) -> tuple[Problem, ...] | None:
        return self._output.problems(output) if self._output else None

    def _load(self, source: str, base: str) -> None:
        loaded = self._binding.loaded
        if schema := self._binding.output_schema:
            from ..openapi.output import OutputSchema

            self._output = OutputSchema(schema, "output_schema")
        if not source:
            return
        from ..openapi import conformance, document

        folders = [loaded.folder / folder for folder in loaded.file.openapi_folders]
        self.document = document.load(source, loaded.folder, self._hosts, folders)
        prefix = parse_url(base).path.rstrip("/")
        for name, operation in loaded.file.operations.items():
            path = prefix + operation.path.partition("?")[0]
            if checker := conformance.bind(self.document, operation.method, path):
                self.checkers[name] = checker
        if (main := self._binding.profile.acts[0]) not in self.checkers:
            raise loaded.source.error(
                ["openapi"],
                f"the document has no `{loaded.file.operations[main].request}`."
                " Add it there, or correct the act's `request`.",
            )
