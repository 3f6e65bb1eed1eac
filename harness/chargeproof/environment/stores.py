"""The target's commands to its datastores: whose each is, and the fault that is aimed at it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Final

from ..history.events import Touched
from ..links.stores.command import Action, Command, Fault
from ..model.plan import Park, Point
from ..witness.arming import ArmedFault
from ..witness.provider import Provider
from ..witness.record import WatchedIntent

ACTIONS: Final[dict[tuple[str, str], Fault]] = {
    ("store-refuses", "refused"): "refuse",
    ("store-read-only", "read-only"): "read-only",
    ("link-down", "reset"): "reset",
    ("link-down", "timeout"): "swallow",
    ("link-reply-lost", "closed"): "close-reply",
    ("link-reply-lost", "timeout"): "swallow-reply",
}
SWALLOWS_FOR_SECONDS: Final = 0.3
MOST_SHAPES: Final = 500


class Stores:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._is_idle = False
        self._set_ups = 0  # how many are in flight
        self.unplaced: set[Point] = set()  # commands that no intent could be given
        self.unnamed: set[Point] = set()  # those that an intent was given only as it ran alone
        self._background: set[Point] = set()

    async def listen_while_idle(self, seconds: float) -> None:
        """What the target sends while no plan runs is its own business, and no point."""
        self._is_idle = True
        await asyncio.sleep(seconds)
        self._is_idle = False

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """The commands that open an account name no intent, and are not a lone intent's work."""
        self._set_ups += 1
        try:
            yield
        finally:
            self._set_ups -= 1

    def decide(self, link: str, command: Command) -> Action | None:
        record, point = self._provider.record, Point(link=link, command=command.shape)
        named = record.named_in(command.text)
        if named is None and point in self._background:
            return None
        if (intent := named or (None if self._set_ups else record.sole)) is None:
            noted = self._background if self._is_idle else self.unplaced
            if len(noted) < MOST_SHAPES:
                noted.add(point)
            return None
        if not (log := intent.log).story:
            return None
        if intent.touched.get(point) != (since := (len(log.story.fired), intent.step)):
            intent.touched[point] = since
            if unnamed := named is None:
                self.unnamed.add(point)
            log.record(Touched(ref=intent.ref, point=point, writes=command.writes, unnamed=unnamed))
        kind = "write" if command.writes else "read"
        armed = intent.armed.take(point, kind, self._provider.terms)
        return self._action(intent, armed, point) if armed else None

    def _action(self, intent: WatchedIntent, armed: ArmedFault, point: Point) -> Action:
        aim = armed.aim
        if fault := ACTIONS.get((aim.fault or "", aim.chosen_variant)):
            intent.log.fired(aim.fault or "", str(point), point=point)
            armed.finish()
            return Action(fault, SWALLOWS_FOR_SECONDS)
        hold: Callable[[], Awaitable[None]] = partial(self._park, armed, aim.park or "after-commit")
        return Action(before=hold) if aim.park == "before-commit" else Action(after=hold)

    async def _park(self, armed: ArmedFault, where: Park) -> None:
        try:
            await armed.park(where, self._provider.terms)
        finally:
            armed.finish()
