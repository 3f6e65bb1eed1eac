"""Sending a plan's set-up requests, in spite of other plans' restarts."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any, Final, TypeVar

from ..environment.callers import SetupFailed
from ..history.story import Call
from ..model import faults
from ..targetfile.requests import Setup
from ..targetfile.template import names
from .attempt import Attempt, BoundIntent
from .calls import Calls

SET_UP_TRIES: Final = 4
SET_UP_PAUSE: Final = 0.4
# The statuses that object to what a request holds, and not to its sender or its timing.
REFUSALS: Final = (400, 409, 422)

T = TypeVar("T")


class SetUps:
    def __init__(self, calls: Calls) -> None:
        self.calls, self.session, self.file = calls, calls.session, calls.session.file
        self._renewed: dict[BoundIntent, int] = {}  # after how many restarts

    async def run(
        self,
        per: str,
        attempt: Attempt,
        into: dict[str, Any],
        wanted: Callable[[Setup], bool] = lambda _: True,
    ) -> bool:
        chosen = [n for n, setup in self.file.setup.items() if setup.per == per and wanted(setup)]
        for name in chosen:
            values, secrets = await self.calls.requests.values(attempt), self.calls.log.secrets
            bound = attempt.bound
            bound.cookies = bound.account.cookies | bound.cookies
            jar = bound.cookies if per == "intent" else bound.account.cookies
            send = partial(self.session.callers.set_up, name, attempt.part, values, secrets, jar)
            into |= await self.despite_restarts(send)
        return bool(chosen)

    async def despite_restarts(self, set_up: Callable[[], Awaitable[T]]) -> T:
        """A set-up that another plan's fault, a rate limit or load cut short is made again."""
        with self.session.stores.setting_up():
            for _ in range(SET_UP_TRIES - 1):
                fired = len(self.calls.story.fired)
                await self.session.deployment.is_up.wait()
                try:
                    return await set_up()
                except SetupFailed as failure:
                    overloaded = failure.status in (0, 429) or failure.status >= 500
                    if len(self.calls.story.fired) == fired and not overloaded:
                        raise
                    await asyncio.sleep(SET_UP_PAUSE)
            return await set_up()

    async def renew_credentials(self, attempt: Attempt, call: Call) -> bool:
        """Whether a session of this plan's own, which a restart may end, was opened again."""
        restarts = sum(e.fault in faults.PROCESS and e.over for e in self.calls.story.fired)
        bound, status = attempt.bound, call.reply and call.reply.status
        if status not in (401, 403) or self._renewed.get(bound, 0) >= restarts:
            return False
        self._renewed[bound], renewed = restarts, False
        for per, into in (("account", bound.account.values), ("intent", bound.values)):
            own = replace(attempt, part=bound.account.tenant)
            renewed |= await self.run(per, own, into, self._only_mints_credentials)
        return renewed

    def _only_mints_credentials(self, setup: Setup) -> bool:
        operations = self.file.operations.values()
        in_content = names([[each.request, each.json_, each.form] for each in operations])
        return bool(setup.read) and setup.read.keys().isdisjoint(in_content)
