"""Runs that are still being drawn elsewhere, and fill the lanes that a queue leaves free."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Final

from .plan_run import PlanRun

KEPT_READY: Final = 64


class Drawn:
    """Some are fetched ahead, so that a queue's own runs never wait for the drawing."""

    def __init__(self, runs: AsyncIterator[PlanRun], changed: Callable[[], None]) -> None:
        self._runs, self._changed = runs, changed
        self._ready: asyncio.Queue[PlanRun] = asyncio.Queue(KEPT_READY)
        self._is_fetched = False

    @property
    def is_ready(self) -> bool:
        return not self._ready.empty()

    @property
    def has_more(self) -> bool:
        return self.is_ready or not self._is_fetched

    def take(self) -> PlanRun:
        return self._ready.get_nowait()

    async def fetch(self) -> None:
        async for run in self._runs:
            await self._ready.put(run)
            self._changed()
        self._is_fetched = True
        self._changed()
