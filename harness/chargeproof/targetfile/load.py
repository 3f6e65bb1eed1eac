"""Loading a target file, with every mistake named at its place."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..errors import SetupError
from ..history.credentials import SCHEME, SENSITIVE_NAME, URL_PASSWORD, is_opaque
from ..history.secrets import REMOVED
from .presets import expand, spelt_alike
from .schema import TargetFile
from .source import Source

MAX_ERRORS: Final = 8
PLAIN_WORDS: Final = {
    "missing": "it is missing. Add it",
    "model_type": "it must be a table",
    "dict_type": "it must be a table",
    "list_type": "it must be a list",
    "string_type": "it must be a string, in quotes",
}


@dataclass(frozen=True)
class Loaded:
    file: TargetFile
    source: Source
    own: dict[str, Any]  # what the user wrote, without the preset

    @property
    def folder(self) -> Path:
        return self.source.path.resolve().parent

    def is_own(self, table: str, name: str) -> bool:
        return name in self.own.get(table, {})

    def own_reads(self, *place: str) -> list[str]:
        """The values that the user asked to read there. A preset's may be absent from a reply."""
        table = self.own
        for key in (*place, "read"):
            table = table.get(key) or {}
        return [name.strip().lower() for name, given in table.items() if given]


def load(path: Path, overrides: Mapping[str, Any] | None = None) -> Loaded:
    """`overrides` replaces settings of [target]; None takes one out."""
    if not path.exists():
        raise SetupError(
            f"There is no target file {path}. Name one, or write one with `chargeproof learn`."
        )
    return parse(Source.read(path, "target file"), overrides)


def parse(source: Source, overrides: Mapping[str, Any] | None = None) -> Loaded:
    own = spelt_alike(source, source.parse())
    if overrides and isinstance(target := own.get("target", {}), dict):
        changed = {**target, **overrides}
        own["target"] = {key: value for key, value in changed.items() if value is not None}
    expanded = expand(source, own)
    try:
        return Loaded(TargetFile.model_validate(expanded), source, own)
    except ValidationError as error:
        found = error.errors(include_url=False)[:MAX_ERRORS]
        lines = [_describe(source, detail) for detail in found]
        raise SetupError("\n".join((*lines, *_routes_to_change(expanded, own, found)))) from None


def _routes_to_change(
    expanded: dict[str, Any], own: dict[str, Any], found: list[ErrorDetails]
) -> list[str]:
    """A route with no request was most likely meant to change a ready-made one."""
    missing = (each["loc"] for each in found if each["type"] == "missing")
    if not any((place[0], place[-1]) == ("witness", "request") for place in missing):
        return []
    routes = expanded["witness"].get("routes", expanded["witness"])
    given = [name for name, table in routes.items() if isinstance(table, dict)]
    ready = [name for name in given if name not in own.get("witness", {})]
    return [f"To change a ready-made route, use its name: {', '.join(ready)}."] if ready else []


def _describe(source: Source, detail: ErrorDetails) -> str:
    place = [
        part
        for part in detail["loc"]
        if isinstance(part, int) or not (part == "routes" or "[" in part or "constrained" in part)
    ]
    if detail["type"] == "unknown_key":
        place.append(detail["ctx"]["key"])
    message = PLAIN_WORDS.get(detail["type"], detail["msg"].removeprefix("Value error, "))
    if place[-1:] == ["request"] and isinstance(typed := detail["input"], str):
        message = message.replace(repr(typed), repr(_without_secrets(typed)))
    if detail["type"] == "literal_error":
        message = f"`{detail['input']}` is not known. It must be {detail['ctx']['expected']}"
        if place[0] == "witness" and place[-1] == "kind":
            message = (
                f"`{detail['input']}` is not a kind of route. Name the table after one, or give"
                f" it a `kind`: {detail['ctx']['expected']}"
            )
    return source.describe(place, message if message.endswith((".", "?")) else f"{message}.")


def _without_secrets(line: str) -> str:
    """The file's secrets are not known until it has loaded, so whatever may be one goes."""
    line = URL_PASSWORD.sub(f"://{REMOVED}@", line)
    line = SCHEME.sub(rf"\1 {REMOVED}", line)
    line = re.sub(
        r"""(?<![\w.-])([\w.-]++)(=|: +)([^&\s"']+)""",
        lambda pair: pair[1] + pair[2] + REMOVED if SENSITIVE_NAME.search(pair[1]) else pair[0],
        line,
    )
    return re.sub(r"[\w+=-]+", lambda word: REMOVED if is_opaque(word[0]) else word[0], line)
