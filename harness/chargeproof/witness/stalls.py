"""How long a request may have lain unread, because this process was busy or not running."""

import asyncio
import time
from collections import deque
from typing import Final

BEAT_SECONDS: Final = 0.025
# Accepting a connection, reading it and starting its handler each take a turn of the loop.
BEATS: Final = 5


class Stalls:
    def __init__(self) -> None:
        self._late: deque[float] = deque(maxlen=BEATS)
        self._due = time.monotonic()
        self._beat()

    @property
    def recent(self) -> float:
        return sum(self._late) + self._overdue

    def close(self) -> None:
        self._timer.cancel()

    @property
    def _overdue(self) -> float:
        return max(0.0, time.monotonic() - self._due)

    def _beat(self) -> None:
        self._late.append(self._overdue)
        self._due = time.monotonic() + BEAT_SECONDS
        self._timer = asyncio.get_running_loop().call_later(BEAT_SECONDS, self._beat)
