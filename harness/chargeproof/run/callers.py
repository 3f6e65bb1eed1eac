"""The callers: their credentials, and the set-up requests that mint and refresh them."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..contracts.abilities import cast
from ..errors import SetupError
from ..history.secrets import SENSITIVE_NAME, Secrets
from ..targetfile import expression
from ..targetfile.requests import Setup
from ..targetfile.schema import Caller, TargetFile
from ..targetfile.template import as_text, fill, names
from ..transport.client import Certificate, Client, Response, address_of
from ..transport.outgoing import Filled, Outgoing, absolute, encoded, filled

# A token is renewed with a fifth of its life left, so that it cannot expire in flight.
USEFUL_LIFE = 0.8


class SetupFailed(SetupError):
    """A set-up request got no usable reply. At the opening check that is a set-up fault."""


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
        self._minted: dict[tuple[str, str], Minted] = {}
        self._in_credentials = set(names([[c.headers, c.query] for c in file.callers]))
        self._shared = {n: s for n, s in file.setup.items() if s.per in ("run", "caller")}

    def tenant(self, part: str) -> str:
        return "stranger" if part in ("stranger", "intruder") else "owner"

    def certificate(self, part: str) -> Certificate:
        caller = self.parts.get(part)
        if not caller or not caller.certificate:
            return None
        key = caller.private_key and str(self._folder / fill(caller.private_key, self._values))
        return str(self._folder / fill(caller.certificate, self._values)), key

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
        self, name: str, part: str, values: Mapping[str, Any], secrets: Secrets
    ) -> dict[str, Any]:
        setup = self._file.setup[name]
        sender = f"role.{setup.role}" if setup.role else part
        unminted = {key: value for key, value in values.items() if key not in setup.read}
        request = self.with_credentials(filled(setup, values), sender, unminted, self._base)
        response = await self._client.call(self.outgoing(request, sender, self._base))
        message = response.message()
        found = {what: expression.first(where, message) for what, where in setup.read.items()}
        self.hide(found, setup.secret, secrets)
        missing = [what for what, value in found.items() if value is None and what != "expires_in"]
        if not 200 <= (response.status or 0) < 300 or missing:
            raise SetupFailed(secrets.scrub(_explained(name, setup, response, missing)))
        return found

    def hide(self, found: Mapping[str, Any], declared: list[str], secrets: Secrets) -> None:
        for name, value in found.items():
            if value is not None and (name in declared or SENSITIVE_NAME.search(name)):
                secrets.add(as_text(value))

    def with_credentials(
        self, request: Filled, part: str, values: Mapping[str, Any], base: str
    ) -> Filled:
        """Only for the target's own origin, and only those that have been minted by now."""
        caller = self.parts.get(part) or Caller()
        if address_of(absolute(request["path"], base)) != address_of(base):
            return request
        result = dict(request)
        for place, own in (("headers", caller.headers), ("query", caller.query)):
            given = {name.lower() for name in request.get(place) or ()}
            ready = {
                name: fill(value, values)
                for name, value in own.items()
                if name.lower() not in given and all(each in values for each in names(value))
            }
            result[place] = ready | (request.get(place) or {})
        return result

    def outgoing(self, request: Filled, part: str, base: str) -> Outgoing:
        outgoing = encoded(request, base)
        certificate = self.certificate(part)
        return replace(outgoing, certificate=certificate) if certificate else outgoing


def _life(setup: Setup, values: Mapping[str, Any]) -> float:
    stated = as_text(values.get("expires_in"))
    seconds = float(stated) if stated.replace(".", "", 1).isdecimal() else setup.expires
    return float("inf") if seconds is None else seconds * USEFUL_LIFE


def _explained(name: str, setup: Setup, response: Response, missing: list[str]) -> str:
    if response.status is None:
        return f"[setup.{name}] got no reply: {response.error}. Check its `request`."
    if response.status >= 300:
        body = response.body.decode(errors="replace")
        return f"[setup.{name}] got {response.status}. Check its request and credentials. {body}"
    # The body may hold a token under another name, so only its shape is shown.
    body = response.message().body
    fields = ", ".join(body) if isinstance(body, dict) else "no JSON object"
    where = setup.read[missing[0]][0]
    return f"[setup.{name}] read.{missing[0]} finds nothing at {where}. The reply has: {fields}."
