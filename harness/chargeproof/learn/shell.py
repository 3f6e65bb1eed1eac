"""Splitting a pasted command into words, as a shell would. Nothing is ever run."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final
from uuid import uuid4

from ..errors import SetupError

EXPANSION: Final = r"\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`|\$\{\w+\}|\$[A-Za-z_]\w*"
PIECE: Final = re.compile(
    r"(?P<joint>\\[ \t]*\r?\n)|(?P<gap>\s+)|\\(?P<escaped>.)|'(?P<single>[^']*)'"
    r"""|\$'(?P<ansi>(?:[^'\\]|\\.)*)'|"(?P<double>(?:[^"\\]|\\.)*)\""""
    rf"""|(?P<expansion>{EXPANSION})|(?P<blank><[\w-]+>)|(?P<end>[|;>]|&&)|(?P<plain>[^'"\\])""",
    re.DOTALL,
)
IN_DOUBLE_QUOTES: Final = re.compile(rf"""\\\r?\n|\\(["\\$`])|({EXPANSION})""")


@dataclass
class Variables:
    """What the commands took from the environment, and what they left open."""

    environment: Mapping[str, str]
    used: dict[str, str] = field(default_factory=dict)  # each value, with its variable's name
    blanks: dict[str, str] = field(default_factory=dict)  # each stand-in, with what was typed

    def expand(self, typed: str) -> str:
        name = typed.strip("${}")
        if value := self.environment.get(name):
            self.used[value] = name
            return value
        return self.blank(typed)

    def blank(self, typed: str) -> str:
        """A UUID stands in, until the blank turns out to be a key or an earlier reply's value."""
        known = (each for each, name in self.blanks.items() if name == typed)
        self.blanks[stand_in := next(known, str(uuid4()))] = typed
        return stand_in

    def blank_in(self, text: object) -> str | None:
        return next((typed for each, typed in self.blanks.items() if each in str(text)), None)

    def require_no_blank(self, curl: int, parts: object) -> None:
        if typed := self.blank_in(parts):
            is_command = typed.startswith(("$(", "`"))
            fix = "No command is run, so write its output" if is_command else "Write its value"
            fix = "Export it, or write its value" if typed[0] == "$" and not is_command else fix
            raise SetupError(f"curl {curl}: {typed} has no value. {fix} in its place.")


def split(command: str, variables: Variables) -> list[str]:
    """The words up to the first pipe, redirection or further command."""
    command = re.sub(r"\A(\s*(#.*\n|[$%>] ))*", "", command)
    if is_for_cmd := re.search(r'\s\^"|\s\^\r?\n', command):
        command = re.sub(r"\^\r?\n|\^(.)", r"\1", command)
    words: list[str] = []
    word: str | None = None
    at = 0
    while at < len(command):
        if not (piece := PIECE.match(command, at)):
            raise SetupError(_unclosed(command[at]))
        at, kind = piece.end(), piece.lastgroup or ""
        if kind == "end" or (word is None and piece[0] == "#"):
            word = None if word == "2" else word  # as in 2>/dev/null
            break
        if kind == "gap" and word is not None:
            words.append(word)
            word = None
        elif kind not in ("gap", "joint"):
            word = (word or "") + _text(kind, piece[kind], None if is_for_cmd else variables)
    return words if word is None else [*words, word]


def _text(kind: str, inner: str, variables: Variables | None) -> str:
    def expanded(typed: str) -> str:
        return variables.expand(typed) if variables else typed

    if kind == "double":
        return IN_DOUBLE_QUOTES.sub(lambda m: expanded(m[2]) if m[2] else m[1] or "", inner)
    if kind == "ansi":
        try:
            text = codecs.decode(inner.encode("latin-1", "backslashreplace"), "unicode_escape")
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeError:
            raise SetupError("it has a broken escape between $' and '. Retype that part.") from None
    return expanded(inner) if kind == "expansion" else inner


def _unclosed(character: str) -> str:
    if character == "\\":
        return "it ends in a backslash. Paste all of its lines."
    return (
        f"it has a {character} that is never closed. If your shell took some of its quotes, save"
        " the command in a file, and give --curl @FILE."
    )
