"""The provider while nothing is known of it: it takes any call, and notes whose it is."""

import asyncio
import logging
import re
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Final
from urllib.parse import unquote

from aiohttp import web

from ..errors import SetupError
from ..history.credentials import is_opaque
from ..hosts import is_loopback
from ..targetfile import guessing
from ..targetfile.expression import Message
from ..targetfile.presets import available
from ..transport import bodies
from ..transport.client import Client, Response
from ..transport.outgoing import Outgoing
from ..witness.provider import HOP_BY_HOP
from ..witness.server import MAX_REQUEST_BYTES, message_of
from .invented import DECLINES, Invented
from .ready_made import ReadyMade
from .shapes import Field, best, mapped, seen_in
from .trial import Fault, Kind, ProviderCall, Trial, state_fields

MAX_CALLS: Final = 20_000
MAX_CALLS_A_TRIAL: Final = 60
NAME: Final = re.compile(r"[A-Za-z0-9]{8,}")
# By the last words of a path. The first that fits counts.
KINDS: Final[dict[Kind, str]] = {
    "login": r"o?auth\d?( \w+)* token|access token|login|authenticate|^token",
    "refund": r"refunds?|revers(e|als?)",
    "void": r"voids?|cancel(s|l?ations?)?|releases?",
    "lookup": r"status|search|query|lookup|find|[ie]nquiry|retrieve",
    "capture": r"captures?|commit|settle",
    "confirm": r"confirm|execute|approve",
}
ERROR: Final = {"error": {"code": "internal", "message": "internal"}}


class StandIn:
    def __init__(
        self, client: Client, mock: str | None, cleanup: AsyncExitStack, scratch: Path
    ) -> None:
        self.url = ""
        self.mock = mock
        self.invented = Invented()
        self.ready_made = {name: ReadyMade(name) for name in available("providers")}
        self.trials: list[Trial] = []
        self.current: Trial | None = None  # has the calls that name no trial
        self.strays: list[ProviderCall] = []
        self.failure: Exception | None = None
        quiet = logging.Logger("stand-in", logging.CRITICAL)
        self.protocol = web.Server(self._handle, access_log=None, logger=quiet)
        self._client, self._cleanup, self._scratch = client, cleanup, scratch
        self._named: dict[str, set[Trial]] = defaultdict(set)
        self._opening = asyncio.Lock()
        self._count = 0

    async def close(self) -> None:
        for trial in self.trials:
            trial.holding = False
        for connection in self.protocol.connections:
            connection.force_close()
        await asyncio.sleep(0)

    def note_names(self, trial: Trial, text: str) -> None:
        for name in filter(is_opaque, NAME.findall(unquote(text))):
            self._named[name].add(trial)

    async def ask_mock(self, request: Message) -> Response:
        assert self.mock
        response = await self._forward(self.mock, request)
        if response.status is None:
            raise SetupError(f"--provider gave no reply: {response.error}. Start it, or check it.")
        # A link to the mock would lead the target past us.
        response.body = response.body.replace(self.mock.encode(), self.url.encode())
        response.headers = {n: v.replace(self.mock, self.url) for n, v in response.headers.items()}
        return response

    async def _handle(self, connection: web.BaseRequest) -> web.StreamResponse:
        try:
            if connection.headers.get("Expect", "").lower() == "100-continue":
                await connection.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                connection.writer.output_size = 0
            raw = await connection.clone(client_max_size=MAX_REQUEST_BYTES).read()
            host = connection.url.host or "localhost"
            is_direct = is_loopback(host) or f"//{host}:" in self.url
            response = await self._serve(
                ProviderCall(message_of(connection, raw), None if is_direct else host)
            )
        except (ConnectionError, web.HTTPException, web.RequestPayloadError):
            return web.Response(status=400)
        except Exception as error:
            self.failure = error
            return web.Response(status=503)
        if response is None and connection.transport:
            connection.transport.close()
        if response is None or response.status is None:
            return web.Response(status=502)
        headers = {name: v for name, v in response.headers.items() if name not in HOP_BY_HOP}
        return web.Response(status=response.status, headers=headers, body=response.body)

    async def _serve(self, call: ProviderCall) -> Response | None:
        self._count += 1
        if self._count > MAX_CALLS:
            raise SetupError(f"The target called its provider over {MAX_CALLS:,} times.")
        trial, is_named = self._owner(call)
        call.parent = self._parent(call, trial) if trial and is_named else None
        call.kind = _kind(
            call,
            is_named,
            follows=bool(trial and trial.writes) and (is_named or self._is_new(call)),
        )
        ready = self._recognised(call)
        calls = trial.calls if trial else self.strays
        if len(calls) < MAX_CALLS_A_TRIAL:
            calls.append(call)
        fault = trial and _fault_for(call, trial)
        if trial:
            trial.active, call.faulted = time.monotonic(), fault not in (None, "hold")
            call.is_declined = fault == "decline"
            self.note_names(trial, _naming(call))
        while trial and fault == "hold" and trial.holding:
            await asyncio.sleep(0.01)
        if fault in ("error", "outage"):
            return _json(500, ERROR)
        if trial and fault == "decline" and not (ready or trial.script.declined):
            return _json(*DECLINES[trial.script.decline])
        if ready:
            async with self._opening:
                base = await ready[0].url(self._cleanup, self._scratch, self.url)
                if trial:
                    ready[0].expect(trial, declines=fault == "decline")
                response = await self._forward(base, ready[1])
        elif self.mock:
            response = await self.ask_mock(call.request)
        else:
            response = _json(*self.invented.answer(call, trial))
        call.reply = response.message()
        if call.changes and not call.id and (response.status or 500) < 300:
            call.id = _id_in(call)
        if trial:
            self._follow_script(call, trial, response)
        return None if fault == "drop" else response

    def _owner(self, call: ProviderCall) -> tuple[Trial | None, bool]:
        """And whether the call names it."""
        for trial in reversed(self.trials):
            planted = (trial.values[name] for name in ("ref", "key", "intent"))
            if any(call.holds(each) for each in (*planted, *filter(_is_long, trial.ids))):
                return trial, True
        names = NAME.findall(unquote(_naming(call)))
        owners = [next(iter(each)) for n in names if len(each := self._named.get(n, ())) == 1]
        # Trials on one account share its name, and one that is done makes no further call.
        is_awaited = self.current and not self.current.writes and call.request.method != "GET"
        owners = [each for each in owners if not (is_awaited and each.succeeded)]
        # Until two trials have called, what all calls hold looks like the first trial's own.
        if owners and (sum(bool(t.calls) for t in self.trials) > 1 or self.current in owners):
            return owners[0], True
        return self.current, bool(self.current and set(self.current.ids) & set(call.path))

    def _is_new(self, call: ProviderCall) -> bool:
        """Whether no trial has begun with a call to its route."""
        return all(each.step != call.step for t in self.trials for each in t.writes[:1])

    def _parent(self, call: ProviderCall, trial: Trial) -> ProviderCall | None:
        made = [each for each in trial.calls if each.id and each.changes]
        named = [each for each in made if each.id and call.holds(each.id)]
        return next(iter(named or made or [each for each in trial.calls if each.sampled]), None)

    def _recognised(self, call: ProviderCall) -> tuple[ReadyMade, Message] | None:
        in_use = {each.provider for trial in self.trials for each in trial.writes}
        for ready in sorted(self.ready_made.values(), key=lambda each: each.name not in in_use):
            if found := ready.match(call):
                route, request = found
                call.provider = ready.name
                call.kind = "read" if route.kind in ("stub", "lookup") else "ready-made"
                return ready, request
        return None

    async def _forward(self, base: str, request: Message) -> Response:
        headers = {name: v for name, v in request.header.items() if name not in HOP_BY_HOP}
        outgoing = Outgoing(request.method, base + request.url, headers, request.text.encode())
        return await self._client.call(outgoing)

    def _follow_script(self, call: ProviderCall, trial: Trial, response: Response) -> None:
        assert call.reply
        script, reply = trial.script, call.reply
        first = next(each for each in (*trial.calls, call) if each.kind == call.kind)
        words = {"lookup": script.later, "write": script.word}
        word = words.get(call.kind) if call is first else None
        word = script.declined if call.is_declined else word
        if "json" not in reply.header.get("content-type", "") or not (word or script.usage):
            return
        shown = {each.text for each in state_fields(reply)[:1]} | {self.invented.word}

        counts = _counts(*script.usage, reply) if script.usage else {}

        def scripted(found: Field) -> Any:
            if word and found.value in shown:
                return word
            return counts.get(found.name, found.value)

        response.body = bodies.to_json(mapped(reply.body, scripted, "/body"))
        call.reply = response.message()


def _kind(call: ProviderCall, is_named: bool, follows: bool) -> Kind:
    if call.request.method in ("GET", "HEAD"):
        return "lookup" if is_named else "read"
    if call.request.method == "DELETE" and follows:
        return "void"
    plain = [each for each in call.path if not is_opaque(each) and not each.isdecimal()]
    said, last = guessing.words(" ".join(plain)), guessing.words(" ".join(plain[-1:]))
    if re.search(f"({KINDS['login']})$", said) or "grant_type" in call.request.text:
        return "login"
    fitting = [kind for kind, name in KINDS.items() if re.search(rf"\b({name})\b", last)]
    kind: Kind = fitting[0] if fitting else "write"
    if kind == "lookup":
        return kind if is_named else "read"
    # A service that only refunds has the refund as its effect.
    return kind if follows and kind != "login" else "write"


def _fault_for(call: ProviderCall, trial: Trial) -> Fault | None:
    """A lost reply comes once. The rest last, so that a target's retries end in its last word."""
    script, steps = trial.script, trial.steps
    if trial.is_over or script.fault == "outage":
        return None if trial.is_over or call.kind in ("login", "read") else script.fault
    if not call.changes or call.step not in steps[script.step : script.step + 1]:
        return None
    is_repeat = any(each.step == call.step and each is not call for each in trial.writes)
    return None if script.fault == "drop" and is_repeat else script.fault


def _counts(sent: int, cached: int, written: int, reply: Message) -> dict[str, int]:
    """A model's usage, by each vendor's names. Anthropic's input leaves out what is cached."""
    apart = cached * ("cache_read_input_tokens" in reply.text)
    return {
        **dict.fromkeys(("prompt tokens", "input tokens"), sent - apart),
        **dict.fromkeys(("cached tokens", "cache read input tokens"), cached),
        **dict.fromkeys(("completion tokens", "output tokens"), written),
        "total tokens": sent + written,
    }


def _naming(call: ProviderCall) -> str:
    keys = (e.text for e in seen_in(call.request, "header") if guessing.key_rank(e.place))
    return " ".join([call.request.url, call.request.text, *keys])


def _id_in(call: ProviderCall) -> str | None:
    assert call.reply
    sent = {each.text for each in seen_in(call.request)}
    own = [each for each in seen_in(call.reply, "body") if each.text not in sent]
    in_headers = [e for e in seen_in(call.reply, "header") if e.name.endswith("message id")]
    found = best(own, lambda place: guessing.id_rank(place, call.request.url))
    opaque = (each for each in own if is_opaque(each.text) and not re.search("[:/]", each.text))
    found = found or next(iter((*in_headers, *opaque)), None)
    return found.text if found else None


def _is_long(name: str) -> bool:
    return len(name) >= 6


def _json(status: int, body: Any) -> Response:
    return Response(status, {"content-type": "application/json"}, bodies.to_json(body))
