"""The [target] and [links] tables, from the command that starts the target."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final
from urllib.parse import urlsplit

from ..errors import SetupError, suggestion
from ..hosts import is_loopback
from ..targetfile.placeholders import ANYWHERE
from ..targetfile.template import names
from .draft import Draft

STARTED_URL: Final = "http://127.0.0.1:{port}"
START_SECONDS: Final = 180
STORE_PORTS: Final = {"redis": 6379, "valkey": 6379, "postgres": 5432}
LOCAL: Final = r"(?:localhost|127\.0\.0\.1)(?::(?P<port>\d+))?|\{links\.(?P<link>[\w-]+)\}"
STORE_URL: Final = re.compile(
    rf"(?<![\w.])(?P<store>redis|valkey|postgres)(?:ql)?(?:\+\w+)?://(?:[^/@\s]*@)?(?P<at>{LOCAL})(?![\w.])"
)


@dataclass
class Start:
    url: str
    command: list[str]
    env: dict[str, str]
    links: dict[str, dict[str, str]] = field(default_factory=dict)
    ready: str | None = None
    assumes_port: bool = False
    is_slow: bool = False

    @classmethod
    def of(cls, origin: str, command: Sequence[str], assignments: Sequence[str]) -> "Start":
        env = dict(map(_assignment, assignments))
        words = list(command)
        while words and re.match(r"[A-Za-z_]\w*=", words[0]):  # as a shell takes them
            env |= [_assignment(words.pop(0))]
        if env and not words:
            raise SetupError("--env is for a target that is started. Give its command after `--`.")
        start, parts = cls(origin, words, env), urlsplit(origin)
        if (
            words
            and not (is_loopback(parts.hostname or "") and parts.port)
            and not start.uses("port")
        ):
            start.env, start.assumes_port = {"PORT": "{port}", **env}, True
        if start.uses("port"):
            start.url = STARTED_URL
        start.env = {name: start._linked(name, value) for name, value in start.env.items()}
        start.command = [start._linked("", word) for word in words]
        return start

    def uses(self, placeholder: str) -> bool:
        return placeholder in names([self.command, self.env])

    def values(self) -> dict[str, Any]:
        """While it is learnt, the target reaches its stores directly."""
        known = {f"links.{name}": link["upstream"] for name, link in self.links.items()}
        for name in names([self.command, self.env]):
            if name.startswith(("$", "env.")):
                variable = name.removeprefix("$").removeprefix("env.")
                if not os.environ.get(variable):
                    raise SetupError(f"The environment variable {variable} is not set. Export it.")
                known[name] = os.environ[variable]
            elif name.startswith("links.") and name not in known:
                raise SetupError(
                    f"{{{name}}} has no upstream yet. Give the store's own address, as in"
                    " redis://127.0.0.1:6379, and the link will be written for you."
                )
            elif name not in ANYWHERE | known.keys():
                raise SetupError(f"{{{name}}} is not a placeholder. {suggestion(name, ANYWHERE)}")
        return known | {"python": sys.executable}

    def table(self) -> dict[str, Any]:
        given = {"url": self.url, "start": self.command, "ready": self.ready, "env": self.env}
        return {name: value for name, value in given.items() if value}

    def write(self, draft: Draft, folder: Path) -> None:
        table = self.table()
        if self.command and folder.resolve() != Path.cwd().resolve():
            draft.remark(
                "target", "`start` runs in this file's folder, so it first changes folder."
            )
            here = os.path.relpath(Path.cwd(), folder.resolve())
            table["start"] = ["sh", "-c", 'cd "$0" && exec "$@"', here, *self.command]
        if self.is_slow:
            table["start-within"] = f"{START_SECONDS}s"
        if self.assumes_port:
            draft.guess("target", "it listens on $PORT")
        draft.set("target", table)
        draft.remark(
            "target",
            "A run waits 60 s for a stuck key to be freed, and 20 s for a background resend. If"
            " your API is quicker, say so, and the run is too:",
        )
        draft.offer("target", {"lease": "5s", "watch": "5s"})
        for name, link in self.links.items():
            draft.set(f"links.{name}", link, "its store, which a run may then cut")

    def _linked(self, variable: str, value: str) -> str:
        """A local Redis or PostgreSQL is reached through a link."""
        store = next((each for each in STORE_PORTS if each in variable.lower()), None)
        if store and (bare := re.fullmatch(LOCAL, value)) and (bare["port"] or bare["link"]):
            protocol = "postgres" if store == "postgres" else "redis"
            return self._link(store, bare, {"protocol": protocol})
        return STORE_URL.sub(
            lambda url: url[0].removesuffix(url["at"]) + self._link(url["store"], url, {}), value
        )

    def _link(self, store: str, at: re.Match[str], more: dict[str, str]) -> str:
        port = at["port"] or STORE_PORTS[store]
        link = {"upstream": f"127.0.0.1:{port}", **more}
        name = at["link"] or store
        if self.links.get(name, link)["upstream"] != link["upstream"]:
            name = f"{store}-{port}"
        self.links[name] = self.links.get(name, {}) | link
        return f"{{links.{name}}}"


def _assignment(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not sign or not re.fullmatch(r"[\w.-]+", name):
        raise SetupError("Each --env is NAME=VALUE, as in --env 'PORT={port}'.")
    return name, value
