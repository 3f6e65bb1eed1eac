"""Knowing a ready-made provider by its calls, and running its witness to answer them."""

import re
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Final

import tomli_w

from ..contracts.binding import bind
from ..environment.options import Options
from ..environment.session import Session
from ..history.events import Began
from ..history.secrets import Secrets
from ..history.store import Recorder
from ..model.plan import Aim, Plan
from ..runner.calls import Calls
from ..targetfile.expression import Message
from ..targetfile.load import Loaded, parse
from ..targetfile.source import Source
from ..targetfile.witness import Route
from ..witness.record import WatchedIntent
from ..witness.routes import Router
from .trial import ProviderCall, Trial

# Many an API has a `POST /v1/charges`. These vendors' take only forms.
TAKES_FORMS: Final = frozenset({"stripe"})
# As many have a `POST /v1/payments`. Each call to these vendors holds a field of their own.
OWN_FIELDS: Final = {"adyen": "merchantAccount"}


class ReadyMade:
    def __init__(self, name: str) -> None:
        self.name = name
        self._session: Session | None = None
        self._intents: dict[Trial, WatchedIntent] = {}
        self._loaded = _file_for(name, "http://127.0.0.1")
        assert self._loaded.file.witness
        self.routes = self._loaded.file.witness.routes
        self.hosts = self._loaded.file.witness.intercept
        self._router = Router(self.routes)

    @cached_property
    def is_metered(self) -> bool:
        return any("cost" in route.shown for route in self.routes.values())

    def match(self, call: ProviderCall) -> tuple[Route, Message] | None:
        """Its route for the call, and the call as the vendor itself would get it."""
        request = call.request
        at_its_host = call.host in self.hosts
        if self.is_metered and request.method == "POST":
            if not (isinstance(request.body, dict) and "model" in request.body):
                return None
            # Other vendors serve the same API, and a base URL may or may not end in /v1.
            tails = (f"/v1/{'/'.join(call.path[n:])}" for n in range(len(call.path)))
            spellings = [replace(request, url=url) for url in (request.url, *tails)]
        elif (
            (call.host and not at_its_host)
            or (self.name in TAKES_FORMS and re.match(r"\s*[{\[]", request.text))
            or (not at_its_host and OWN_FIELDS.get(self.name, "") not in request.text)
        ):
            return None
        else:
            spellings = [request]
        found = ((self._router.match(each), each) for each in spellings)
        return next(((matched[1], each) for matched, each in found if matched), None)

    async def url(self, cleanup: AsyncExitStack, scratch: Path, running: str) -> str:
        """Its witness is opened when first needed. `running` is any URL that accepts calls."""
        if not self._session:
            recorder = cleanup.enter_context(closing(Recorder(scratch / f"{self.name}.jsonl")))
            binding = bind(_file_for(self.name, running))
            session = Session(binding, Options(), recorder, Secrets())
            await cleanup.enter_async_context(session.opened())
            self._session = session
        return str(self._session.values["witness"])

    def expect(self, trial: Trial, declines: bool) -> None:
        """The witness answers only for an intent that it watches."""
        assert self._session
        if trial not in self._intents:
            log = Calls(self._session, Began(spec=Plan(steps=()), purpose="check")).log
            intent = WatchedIntent(trial.values["ref"], log, "final", "at-once")
            self._intents[trial] = self._session.record.watch(intent)
        if declines:
            self._intents[trial].armed.arm([Aim(fault="provider-decline")])
        self._session.record.sole = self._intents[trial]


def _file_for(provider: str, url: str) -> Loaded:
    file = {
        "contract": "idempotent",
        "target": {"url": url},
        "operations": {"act": {"request": "POST /{key}"}},
        "witness": {"use": provider},
    }
    return parse(Source(Path(provider), tomli_w.dumps(file)))
