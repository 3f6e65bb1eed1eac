"""The target, running between us and the stand-in, and the means to try a request on it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

from ..environment.deployment import Deployment
from ..environment.network import parse_address
from ..environment.target_log import TargetLog
from ..errors import SetupError
from ..history.credentials import SENSITIVE_NAME
from ..history.secrets import Secrets
from ..hosts import Hosts
from ..links.listener import Listener
from ..links.protocol import Address
from ..model.money import Money
from ..runner.attempt import new_uuid
from ..targetfile import expression
from ..targetfile.expression import Message
from ..targetfile.schema import Limits, Target
from ..targetfile.template import fill, names
from ..transport import cookies
from ..transport.caps import Caps
from ..transport.client import Client
from ..transport.outgoing import Outgoing, encoded
from ..witness.intercept import Interceptor
from ..witness.record import new_marker
from . import advice
from .amounts import PLANTED_AMOUNT
from .cast import Caller, is_credential
from .shapes import Shape, filled, line, seen_in
from .standin import StandIn
from .target import START_SECONDS, Start
from .trial import Script, Trial

REPLY_SECONDS: Final = 20
# How long accepted work is given: at first, and at least, once the target's pace is known.
FIRST_PATIENCE: Final = 8.0
LEAST_PATIENCE: Final = 1.0
READY_PATHS: Final = ("/readyz", "/ready", "/healthz", "/health")


class EveryHost(Interceptor):
    """While nothing is known of the target, none of its calls may get out."""

    def lists(self, host: str) -> bool:
        return True


@dataclass
class SetUp:
    name: str
    shape: Shape
    per: str = "run"
    read: dict[str, str] = field(default_factory=dict)
    optional: list[str] = field(default_factory=list)


class Lab:
    standin: StandIn
    deployment: Deployment
    interceptor: Interceptor

    def __init__(self, hosts: Hosts, secrets: Secrets, callers: list[Caller]) -> None:
        self.client = Client(hosts, Caps(Limits()), REPLY_SECONDS)
        self.secrets, self.callers = secrets, callers
        self.money, self.amount = Money(), PLANTED_AMOUNT
        self.values: dict[str, Any] = {}
        self.set_ups: list[SetUp] = []
        self.patience = FIRST_PATIENCE
        # Finds the request that shows how a trial's work stands, with its further values.
        self.poll: Callable[[Trial], tuple[Shape, dict[str, Any]] | None] = lambda _: None
        self.minted: dict[tuple[str, int], dict[str, Any]] = {}
        self._jars: dict[int, cookies.Jar] = defaultdict(dict)
        self._sending: dict[Trial, asyncio.Task[Message]] = {}

    @asynccontextmanager
    async def opened(
        self, start: Start, mock: str | None, listen: str | None
    ) -> AsyncIterator[None]:
        async with AsyncExitStack() as cleanup:
            folder = TemporaryDirectory(prefix="chargeproof-", ignore_cleanup_errors=True)
            scratch = Path(cleanup.enter_context(folder))
            (scratch / "state").mkdir()
            cleanup.push_async_callback(self.client.close)
            witnesses = await cleanup.enter_async_context(AsyncExitStack())
            self.standin = StandIn(self.client, mock, witnesses, scratch)
            cleanup.push_async_callback(self.standin.close)
            at = parse_address(listen or "127.0.0.1:0", "--listen")
            try:
                listener = await Listener.open(at, self.standin.protocol)
            except OSError as error:
                raise SetupError(
                    f"Cannot listen on {at}: {error.strerror}. Change --listen."
                ) from None
            cleanup.callback(listener.close)
            self.standin.url = f"http://{listener.address}"
            self.interceptor = await EveryHost.open(
                Address("127.0.0.1", 0),
                (),
                self.standin.protocol,
                scratch / "ca.pem",
                lambda _: None,
            )
            cleanup.push_async_callback(self.interceptor.close)
            values = start.values() | {
                "scratch": str(scratch / "state"),
                "witness": self.standin.url,
            }
            log = cleanup.enter_context(closing(TargetLog(scratch / "target.log", self.secrets)))
            table = Target.model_validate(start.table() | {"start-within": f"{START_SECONDS}s"})
            self.deployment = Deployment(table, Path.cwd(), values, self.client, log)
            proxy = f"http://{self.interceptor.address}"
            self.deployment.extra_env = self.interceptor.environment(proxy)
            cleanup.push_async_callback(self.deployment.close)
            cleanup.callback(self.abandon)
            began = time.monotonic()
            await self.deployment.start()
            start.is_slow = time.monotonic() - began > START_SECONDS / 6
            start.ready = await self._ready_path()
            yield

    @property
    def has_writes(self) -> bool:
        return any(trial.writes for trial in self.standin.trials)

    def abandon(self) -> None:
        for task in self._sending.values():
            task.cancel()

    def fresh_values(self) -> dict[str, Any]:
        planted = {"key": new_uuid(), "ref": new_marker(), "intent": new_uuid()}
        return {
            "account": new_uuid(),
            **self.values,
            **planted,
            "amount": self.money.write(self.amount),
        }

    async def send(self, shape: Shape, values: Mapping[str, Any], caller: int = 0) -> Message:
        """With no reply, its text says why."""
        own = self.callers[caller]
        known = {"nonce": new_uuid(), "now": int(time.time()), **own.values, **values}
        request = filled(shape, known)
        for part in ("headers", "query"):
            given = {name.lower() for name in request[part]}
            for name, value in getattr(own, part).items():
                if name.lower() not in given and set(names(value)) <= known.keys():
                    request[part][name] = fill(value, known)
        outgoing = encoded(request, self.deployment.urls[0])
        if jar := self._jars[caller]:
            outgoing = cookies.with_cookies(outgoing, jar)
        response = await self.client.call(outgoing)
        cookies.keep(jar, response.cookies)
        self._raise_failure()
        return response.message() if response.status else Message(text=response.error or "")

    async def prepared(self, caller: int = 0, **given: Any) -> dict[str, Any]:
        """Fresh values, with those that the set-up requests read."""
        values = self.fresh_values() | given
        for set_up in self.set_ups:
            mine = set_up.name, caller if set_up.per == "caller" else 0
            if set_up.per == "account" and "account_is_open" in given:
                continue
            if set_up.per in ("intent", "account") or mine not in self.minted:
                reply = await self.require(set_up.shape, values, caller)
                self.minted[mine] = self.read(set_up, reply)
            values |= self.minted[mine]
        return values

    async def new_account(self) -> dict[str, Any]:
        """The values with which several trials can use one account."""
        values = await self.prepared()
        minted = (name for each in self.set_ups if each.per == "account" for name in each.read)
        return {"account_is_open": True} | {name: values[name] for name in ("account", *minted)}

    def read(self, set_up: SetUp, reply: Message) -> dict[str, Any]:
        found = {name: expression.first([where], reply) for name, where in set_up.read.items()}
        for name, value in found.items():
            if value and SENSITIVE_NAME.search(name):
                self.secrets.add(str(value))
        return found

    async def require(self, shape: Shape, values: Mapping[str, Any], caller: int = 0) -> Message:
        reply = await self.send(shape, values, caller)
        if not 200 <= (reply.status or 0) < 300:
            raise self.error(shape, reply, advice.on_refusal(reply))
        return reply

    async def begin(
        self, shape: Shape, script: Script | None = None, caller: int = 0, **given: Any
    ) -> Trial:
        """Returns once the provider has its first write, or will evidently get none."""
        self.standin.current = None
        trial = Trial(shape, await self.prepared(caller, **given), script or Script(), caller)
        trial.holding = trial.script.fault == "hold"
        self.standin.trials.append(trial)
        self.standin.current = trial
        self.standin.note_names(trial, " ".join(map(str, trial.values.values())))
        sending = self._sending[trial] = asyncio.create_task(self.resend(trial))
        await self.until(lambda: trial.writes or sending.done(), REPLY_SECONDS + 1)
        if not trial.writes and trial.standing in ("committed", "accepted"):
            await self.until(lambda: trial.writes, self.patience)
        if trial.writes and not any(each.writes for each in self.standin.trials[:-1]):
            self.patience = LEAST_PATIENCE + 3 * (time.monotonic() - trial.began)
        return trial

    async def resend(self, trial: Trial) -> Message:
        trial.nonces.append(nonce := new_uuid())
        values = trial.values | {"nonce": nonce}
        trial.last = reply = await self.send(trial.shape, values, trial.caller)
        trial.replies.append(reply)
        self.standin.note_names(trial, reply.text)
        return reply

    async def follow(self, trial: Trial, seconds: float, despite: tuple[str, ...] = ()) -> Trial:
        """Wait for the reply, and ask again while the work is under way."""
        deadline, pause = time.monotonic() + seconds, 0.03
        if not await self.until(self._sending[trial].done, max(seconds, 0.1)):
            return trial
        self._sending[trial].result()
        while trial.standing in ("accepted", *despite) and time.monotonic() < deadline:
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.3)
            if poll := self.poll(trial):
                trial.last = await self.send(poll[0], trial.values | poll[1], trial.caller)
                trial.polls.append(trial.last)
            elif "key" in names(trial.shape) and time.monotonic() - trial.active < self.patience:
                await self.resend(trial)
            else:
                break
        return trial

    async def attempt(
        self, shape: Shape, script: Script | None = None, caller: int = 0, **given: Any
    ) -> Trial:
        trial = await self.begin(shape, script, caller, **given)
        await self.until(self._sending[trial].done, REPLY_SECONDS + 1)
        return await self.follow(trial, self.patience if trial.writes else 0)

    async def until(self, condition: Callable[[], object], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
            self._raise_failure()
        return bool(condition())

    def error(self, shape: Shape, reply: Message, fix: str) -> SetupError:
        for each in filter(is_credential, seen_in(reply, "body")):
            self.secrets.add(each.text)  # the target may have minted it just now
        said = " ".join(self.secrets.scrub_everything(reply.text).split())[:300]
        got = f"`{line(shape)}` got {reply.status or 'no reply:'} {said}".strip()
        return SetupError(f"{got}\n{fix}{self.deployment.log.ending()}")

    def _raise_failure(self) -> None:
        if self.standin.failure:
            raise self.standin.failure
        self.deployment.check_alive()

    async def _ready_path(self) -> str | None:
        for path in READY_PATHS:
            request = Outgoing("GET", self.deployment.urls[0] + path)
            with suppress(TimeoutError):
                async with asyncio.timeout(REPLY_SECONDS):
                    while (status := (await self.client.call(request)).status) == 503:
                        await asyncio.sleep(0.1)  # it is still warming up
                if status == 200:
                    return path
        return None
