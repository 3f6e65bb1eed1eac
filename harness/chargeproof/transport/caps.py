"""The caps on a run that leaves loopback, and the pause that a target asks for."""

import asyncio
import time
from decimal import Decimal
from email.utils import parsedate_to_datetime
from typing import Final

from ..errors import RunStopped
from ..targetfile.schema import Limits

LONGEST_PAUSE: Final = 120
ALL_PAUSES: Final = 600


class Caps:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._requests = 0
        self._amount = Decimal(0)
        self._next_slot = 0.0
        self._paused_until = 0.0
        self._paused_for = 0.0

    async def admit(self, remote: bool, amount: Decimal | None) -> None:
        while (pause := self._paused_until - time.monotonic()) > 0:
            await asyncio.sleep(pause)
        if not remote:
            return
        self._requests += 1
        self._amount += abs(amount or Decimal(0))
        for name, used in (("requests", self._requests), ("amount", self._amount)):
            if used > (cap := getattr(self._limits, name)):
                raise RunStopped(f"The run reached its cap on {name}, {cap}. See [limits].")
        now = time.monotonic()
        slot = max(now, self._next_slot)
        self._next_slot = slot + 1 / self._limits.rate
        await asyncio.sleep(slot - now)

    def retry_after(self, header: str) -> None:
        seconds, now = _seconds(header.strip()), time.monotonic()
        self._paused_for += max(0.0, now + seconds - max(now, self._paused_until))
        if seconds > LONGEST_PAUSE or self._paused_for > ALL_PAUSES:
            raise RunStopped(
                f"The target asks for pauses of {self._paused_for:.0f} s. Lift its rate limit."
            )
        self._paused_until = max(self._paused_until, now + seconds)


def _seconds(retry_after: str) -> float:
    try:
        if retry_after.replace(".", "", 1).isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
