"""Keeping credentials out of the file: each is written as `${NAME}`."""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any, Final

from ..environment.typed_secrets import in_table
from ..history.credentials import SCHEME, SENSITIVE_NAME, URL_PASSWORD
from ..history.secrets import Secrets
from ..targetfile import guessing
from ..targetfile.template import PLACEHOLDER
from .shapes import Field, mapped
from .shell import Variables

# The settings that hold what the user typed.
TYPED: Final = frozenset(
    {"start", "env", "request", "basic", "headers", "query", "json", "form", "values"}
)
SHORTEST_PART: Final = 6


class Credentials:
    def __init__(self, variables: Variables) -> None:
        self.secrets = Secrets()
        self.to_export: dict[str, tuple[str, str]] = {}  # by name: its value, and where it was
        self._variables = variables
        self._names = {
            value: name for value, name in variables.used.items() if SENSITIVE_NAME.search(name)
        }
        for value in self._names:
            self.secrets.add(value)

    def note(self, given: dict[str, Any]) -> None:
        """From now on, no message shows the credentials among these settings."""
        mapped(given, lambda found: [*map(self.secrets.add, _secrets_in(found, given))])

    def hidden(self, table: str, given: dict[str, Any]) -> dict[str, Any]:
        def hide(found: Field) -> Any:
            if found.part not in TYPED or not isinstance(found.value, str):
                return found.value
            text = found.value
            named = (e for e in self._names if e == text or (len(e) >= SHORTEST_PART and e in text))
            if not (secrets := sorted({*named, *_secrets_in(found, given)}, key=len, reverse=True)):
                return text
            return re.sub(
                rf"\$?\{{[\w.-]+\}}|(?<![A-Za-z0-9])({'|'.join(map(re.escape, secrets))})",
                lambda m: f"${{{self._name(m[1], table, found)}}}" if m[1] else m[0],
                text,
            )

        return dict(mapped(given, hide))

    def _name(self, secret: str, table: str, found: Field) -> str:
        """A variable that holds it already, or else one that the target cannot be using."""
        self.secrets.add(secret)
        if secret not in self._names:
            environment = self._variables.environment
            held = (n for n, v in environment.items() if v == secret and SENSITIVE_NAME.search(n))
            self._names[secret] = self._variables.used.get(secret) or next(held, "")
        if not self._names[secret]:
            base = _base_name(table, found)
            spellings = (base if n == 1 else f"{base}_{n}" for n in count(1))
            taken = {*self.to_export, *self._variables.environment}
            self._names[secret] = name = next(each for each in spellings if each not in taken)
            self.to_export[name] = secret, _whence(table, found)
        return self._names[secret]


def _secrets_in(found: Field, given: dict[str, Any]) -> Iterator[str]:
    if not isinstance(text := found.value, str):
        return
    if found.part == "basic":
        user, password = given["basic"]
        typed = [text] if text == (password or user) else []
    elif found.part == "start":
        typed = [each.template.rpartition(":")[2] if each.name == "basic" else each.template
                 for each in in_table(given["start"]) if each.template in text]  # fmt: skip
    else:
        is_key = guessing.key_rank(found.place) == (0,)
        typed = [] if is_key else [each.template for each in in_table(text, (*found.place,))]
    for whole in (*typed, *URL_PASSWORD.findall(text)):
        scheme = SCHEME.match(whole) or re.fullmatch(r"(?i)(bearer|token) (.+)", whole)
        # What stands beside a placeholder is the credential, unless it is only a scheme.
        for part in PLACEHOLDER.sub("\0", scheme[2] if scheme else whole).split("\0"):
            if part.strip() and (part == whole or scheme or len(part) >= SHORTEST_PART):
                yield part.strip()


def _base_name(table: str, found: Field) -> str:
    if found.part == "env":
        name = re.sub(r"\W", "_", found.place[-1], flags=re.ASCII)
        return name if SENSITIVE_NAME.search(name) else f"{name}_PASSWORD"
    if found.part == "start":
        return "START_SECRET"
    owner = "CALLER" if table.startswith("callers") else table.rpartition(".")[2]
    what = {"authorization": "token", "": "secret"}.get(
        found.name, re.sub("^(x|caller) ", "", found.name)
    )
    what = {"basic": "password", "request": "secret"}.get(found.part, what)
    return re.sub(r"\W", "_", f"{owner} {what}", flags=re.ASCII).upper()


def _whence(table: str, found: Field) -> str:
    if found.part in ("env", "start"):
        return f"the secret in --env {found.place[-1]}" if found.part == "env" else "in START"
    group, _, name = table.partition(".")
    owner = f"caller {int(name) + 1}" if group == "callers" else f"the {name} request"
    is_basic = found.part == "basic" or found.name in ("caller key", "caller password")
    what = "-u" if is_basic else "the path" if found.part == "request" else found.shown
    return f"the secret in {what} of {owner}"
