"""The callers: their credentials, and the set-up requests that mint and refresh them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Final

from ..contracts.capabilities import cast
from ..errors import SetupError
from ..history.secrets import SENSITIVE_NAME, Secrets
from ..targetfile import expression
from ..targetfile.requests import Setup
from ..targetfile.schema import Caller, TargetFile
from ..targetfile.template import as_text, fill, fill_text, names
from ..transport import cookies
from ..transport.client import Certificate, Client, Response, same_origin
from ..transport.cookies import Jar
from ..transport.outgoing import Filled, Outgoing, absolute, basic, encoded, filled, oauth_basic

# A token is renewed with a fifth of its life left, so that it cannot expire in flight.
USEFUL_LIFE: Final = 0.8
# A shorter cookie is a setting, such as a language, and no session.
SHORTEST_SECRET_COOKIE: Final = 16


class SetupFailed(SetupError):
    """A set-up request got no usable reply. At the opening check that is a set-up fault."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class SetUpCall:
    """Without its secrets. The reply's body is left out, since it may hold one that is not read."""

    name: str
    line: str
    body: str
    status: int
    read: dict[str, str]


@dataclass
class Minted:
    values: dict[str, Any] = field(default_factory=dict)
    good_until: float = 0.0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Callers:
    def __init__(
        self,
        file: TargetFile,
        folder: Path,
        values: Mapping[str, Any],
        client: Client,
        secrets: Secrets,
        base: str,
    ) -> None:
        self._file, self._folder, self._values = file, folder, values
        self._client, self._secrets, self._base = client, secrets, base
        self.parts = cast(file)
        self.first_set_ups: dict[str, SetUpCall] = {}
        self._jars: dict[str, Jar] = defaultdict(dict)
        self._minted: dict[tuple[str, str], Minted] = {}
        credentials = [caller.headers | caller.query for caller in file.callers]
        credentials += [{"authorization": ":".join(c.basic)} for c in file.callers if c.basic]
        credentials += [file.probe.headers] if file.probe else []
        self._in_credentials = set(names(credentials))
        self._secret_reads = {
            name
            for table in credentials
            for header, value in table.items()
            if SENSITIVE_NAME.search(header)
            for name in names(value)
        }
        self._shared = {n: s for n, s in file.setup.items() if s.per in ("run", "caller")}

    def tenant(self, part: str) -> str:
        return "stranger" if part in ("stranger", "intruder") else "owner"

    def certificate(self, part: str) -> Certificate:
        caller = self.parts.get(part)
        if not caller or not caller.certificate:
            return None
        key = caller.private_key and self._file_named(caller.private_key)
        return self._file_named(caller.certificate), key

    def _file_named(self, template: str) -> str:
        return str(self._folder / fill_text(template, self._values))

    async def values(self, part: str) -> dict[str, Any]:
        """The run's placeholders, this caller's own, and fresh ones from its set-up requests."""
        values = {**self._values, **fill(self.parts[part].values, self._values)}
        for name, setup in self._shared.items():
            sender = part if setup.per == "caller" else "owner"
            minted = self._minted.setdefault((name, sender), Minted())
            if minted.good_until < time.monotonic():
                async with minted.lock:
                    if minted.good_until < time.monotonic():
                        given = values | fill(self.parts[sender].values, self._values)
                        minted.values = await self.set_up(name, sender, given, self._secrets)
                        minted.good_until = time.monotonic() + _life(setup, minted.values)
            values |= minted.values
        return values

    @property
    def has_set_up(self) -> bool:
        return bool(self._shared)

    def forget_set_up(self) -> dict[tuple[str, str], Minted]:
        """The set-up requests are sent again when next needed. Returns what they had minted."""
        earlier, self._minted = self._minted, {}
        return earlier

    def restore_set_up(self, earlier: dict[tuple[str, str], Minted]) -> None:
        self._minted = earlier

    def expire(self, part: str, used: Mapping[str, Any]) -> bool:
        """After a 401: whether the caller has a token that will now be minted anew."""
        renewable = False
        for name, setup in self._shared.items():
            minted = self._minted.get((name, part if setup.per == "caller" else "owner"))
            if minted and self._in_credentials.intersection(setup.read):
                renewable = True
                if all(used.get(read) == value for read, value in minted.values.items()):
                    minted.good_until = 0.0
        return renewable

    async def set_up(
        self,
        name: str,
        part: str,
        values: Mapping[str, Any],
        secrets: Secrets,
        jar: Jar | None = None,
    ) -> dict[str, Any]:
        """Its cookies go into `jar`, if it is given, and not into the caller's."""
        setup = self._file.setup[name]
        sender = f"role.{setup.role}" if setup.role else part
        unminted = {key: value for key, value in values.items() if key not in setup.read}
        request = self.with_credentials(filled(setup, values), sender, unminted, self._base)
        tries = [request]
        if (quoted := oauth_basic(setup, values)) and quoted != request["headers"]["Authorization"]:
            # Not every token endpoint decodes, so one that refuses this gets the plain pair next.
            tries.insert(0, request | {"headers": request["headers"] | {"Authorization": quoted}})
            secrets.add(quoted.removeprefix("Basic "))
        for each in tries:
            outgoing = self.outgoing(each, sender, self._base, jar if sender == part else None)
            response = await self._client.call_patiently(outgoing)
            if response.status not in (400, 401, 403):
                break
        self.keep_cookies(outgoing, response, sender, secrets, jar if sender == part else None)
        message = response.message()
        found = {what: expression.first(where, message) for what, where in setup.read.items()}
        self.hide(found, setup.secret, secrets)
        optional = ("expires_in", *setup.optional)
        missing = [what for what, value in found.items() if value is None and what not in optional]
        line = f"{outgoing.method} {outgoing.url.removeprefix(self._base)}"
        if response.status not in (setup.status or range(200, 300)) or missing:
            raise SetupFailed(
                secrets.scrub(_explained(name, setup, line, response, missing))[:600],
                response.status or 0,
            )
        if name not in self.first_set_ups:
            line, body = secrets.scrub(line), secrets.scrub(outgoing.body.decode())
            read = {what: secrets.scrub(as_text(value)) for what, value in found.items()}
            self.first_set_ups[name] = SetUpCall(name, line, body, response.status or 0, read)
        return found

    def forget_shown_accounts(self) -> None:
        """So that `check` shows the set-up of the account whose calls it shows."""
        for name, setup in self._file.setup.items():
            if setup.per in ("account", "intent"):
                self.first_set_ups.pop(name, None)

    def hide(self, found: Mapping[str, Any], declared: list[str], secrets: Secrets) -> None:
        for name, value in found.items():
            secret = name in declared or name in self._secret_reads or SENSITIVE_NAME.search(name)
            if value is not None and secret:
                secrets.add(as_text(value))

    def with_credentials(
        self, request: Filled, part: str, values: Mapping[str, Any], base: str
    ) -> Filled:
        """Only for the target's own origin, and only those that have been minted by now."""
        caller = self.parts.get(part) or Caller()
        if not same_origin(absolute(request["path"], base), base):
            return request
        result = dict(request)
        for place, own in (("headers", caller.headers), ("query", caller.query)):
            given = {name.lower() for name in request.get(place) or ()}
            ready = {
                name: fill(value, values)
                for name, value in own.items()
                if name.lower() not in given and all(each in values for each in names(value))
            }
            if place == "headers" and caller.basic and "authorization" not in given:
                is_minted = all(each in values for each in names(caller.basic))
                ready |= {"Authorization": basic(caller.basic, values)} if is_minted else {}
            result[place] = ready | (request.get(place) or {})
        return result

    def outgoing(self, request: Filled, part: str, base: str, jar: Jar | None = None) -> Outgoing:
        outgoing = encoded(request, base)
        certificate, kept = self.certificate(part), self._jars[part] | (jar or {})
        if not (certificate or kept) or not same_origin(outgoing.url, base):
            return outgoing
        outgoing = replace(outgoing, certificate=certificate)
        return cookies.with_cookies(outgoing, kept) if kept else outgoing

    def keep_cookies(
        self, request: Outgoing, response: Response, part: str, secrets: Secrets, jar: Jar | None
    ) -> None:
        if response.cookies and part in self.parts and same_origin(request.url, self._base):
            into = self._jars[part] if jar is None else jar
            cookies.keep(into, response.cookies)
            for value in (each for each in into.values() if len(each) >= SHORTEST_SECRET_COOKIE):
                secrets.add(value)


def _life(setup: Setup, values: Mapping[str, Any]) -> float:
    stated = as_text(values.get("expires_in"))
    seconds = float(stated) if stated.replace(".", "", 1).isdecimal() else setup.expires
    return float("inf") if seconds is None else seconds * USEFUL_LIFE


def _explained(name: str, setup: Setup, line: str, response: Response, missing: list[str]) -> str:
    if response.status is None:
        return f"[setup.{name}] got no reply to `{line}`: {response.error}. Check its `request`."
    if response.status not in (setup.status or range(200, 300)):
        said = response.body.decode(errors="replace")
        got = f"[setup.{name}] got {response.status} for `{line}`"
        return f"{got}. Check its request and credentials. {said}"
    # The body may hold a token under another name, so only its shape is shown.
    body = response.message().body
    fields = ", ".join(body) if isinstance(body, dict) else "no JSON object"
    where = setup.read[missing[0]][0]
    got = f"`{line}` got {response.status}, which has: {fields}."
    return f"[setup.{name}] read.{missing[0]} finds nothing at {where}. {got}"
