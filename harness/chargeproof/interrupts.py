"""The signals that end a run."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Final

from .errors import RunStopped

SIGNALS: Final = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Any thread may be handed a signal, but only the main one runs the handler, and only when it wakes.
WAKE_SECONDS: Final = 0.1


def ignored() -> list[signal.Signals]:
    """What `nohup`, or a shell that starts a background job, has told this process to ignore."""
    return [number for number in SIGNALS if signal.getsignal(number) is signal.SIG_IGN]


@contextmanager
def handled_by(handler: Callable[[signal.Signals], object]) -> Iterator[None]:
    """A signal that is ignored stays ignored. Only the main thread may handle signals."""
    in_main = threading.current_thread() is threading.main_thread()
    earlier = {
        number: signal.signal(number, lambda number, _: handler(signal.Signals(number)))
        for number in SIGNALS
        if in_main and number not in ignored()
    }
    try:
        yield
    finally:
        for number, was in earlier.items():
            signal.signal(number, was or signal.SIG_DFL)  # None: it was not set from Python


class Interrupts:
    """Signals stop the work and nothing else, so that not even a second one costs the report."""

    def __init__(self) -> None:
        self._reason: RunStopped | None = None
        self._stop: Callable[[], object] = lambda: None

    @property
    def arrived(self) -> bool:
        return self._reason is not None

    def note(self, number: signal.Signals) -> None:
        self.stop(RunStopped(f"The run was interrupted by {number.name}."))

    def stop(self, reason: RunStopped) -> None:
        self._reason = self._reason or reason
        self._stop()

    def pass_to(self, stop: Callable[[RunStopped], object]) -> None:
        """Call `stop` in the running loop at a signal, or at once if one has come already."""
        loop = asyncio.get_running_loop()

        def stop_soon() -> None:
            if self._reason:
                with suppress(RuntimeError):  # the loop has closed, so the work is over
                    loop.call_soon_threadsafe(stop, self._reason)

        self._stop = stop_soon
        stop_soon()
