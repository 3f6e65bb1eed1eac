"""The target file as it is being written, with a comment for each guess."""

from textwrap import wrap
from typing import Any, Final

from ..openapi.draft_toml import WIDTH, comment, settings
from .credentials import Credentials

ORDER: Final = (
    *("", "target", "links", "callers", "money", "prices", "terms", "accounts"),
    *("setup", "operations", "witness"),
)


class Draft:
    """A table is named as in its header. The callers are `callers.0` and so on."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.to_dos: dict[str, None] = {}
        self._lines: dict[str, list[str]] = {}

    def set(self, table: str, given: dict[str, Any], guess: str | None = None) -> None:
        if guess:
            self.guess(table, guess)
        self.add(table, settings(self.credentials.hidden(table, given)))

    def offer(self, table: str, given: dict[str, Any]) -> None:
        """Settings that the user may switch on."""
        self.add(table, [f"# {line}" for line in settings(self.credentials.hidden(table, given))])

    def guess(self, table: str, text: str) -> None:
        self.remark(table, f"guess: {text}")

    def to_do(self, table: str, text: str) -> None:
        self.to_dos[self.credentials.secrets.scrub_everything(text)] = None
        self.remark(table, f"to do: {text}")

    def remark(self, table: str, text: str) -> None:
        text = self.credentials.secrets.scrub_everything(text)
        self.add(table, [comment(line) for line in wrap(text, WIDTH - 2, break_on_hyphens=False)])

    def text(self) -> str:
        tables = sorted(
            self._lines,
            key=lambda name: (ORDER.index(_top(name)), name not in (_top(name), "operations.act")),
        )
        blocks = ("\n".join([*self._header(name), *self._lines[name]]) for name in tables)
        return "\n\n".join(blocks) + "\n"

    def _header(self, table: str) -> list[str]:
        """A table that is only on offer would be an error if it were there, and empty."""
        header = "[[callers]]" if _top(table) == "callers" else f"[{table}]"
        is_offer = table.startswith("witness") and all(e[0] == "#" for e in self._lines[table])
        return [f"# {header}" if is_offer else header] if table else []

    def add(self, table: str, lines: list[str]) -> None:
        if lines:
            self._lines.setdefault(table, []).extend(lines)


def _top(table: str) -> str:
    return table.partition(".")[0]
