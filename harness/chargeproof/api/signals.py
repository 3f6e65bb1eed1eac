"""Running the engine in a process that has signal handlers and an event loop of its own."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

from ..descriptors import fill_closed_descriptors
from ..engine.launch import Outcome
from ..errors import RunStopped
from ..interrupts import WAKE_SECONDS, Interrupts, handled_by

Work = Callable[[Interrupts], Outcome]


def as_guest(work: Work) -> Outcome:
    """The engine takes a signal as the end of its run. It must be the end of the caller's too."""
    fill_closed_descriptors()
    interrupts = Interrupts()
    with handled_by(interrupts.note), _child_handler_kept():
        outcome = _in_a_thread(work, interrupts) if _has_loop() else work(interrupts)
    if interrupts.arrived:
        raise KeyboardInterrupt(f"The run was interrupted. Evidence: {outcome.folder}")
    return outcome


def _has_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _in_a_thread(work: Work, interrupts: Interrupts) -> Outcome:
    with ThreadPoolExecutor(1, "chargeproof") as pool:
        running = pool.submit(work, interrupts)
        try:
            while not running.done():
                wait([running], WAKE_SECONDS)
        except BaseException:
            # A test's time limit, say, must not wait for the whole run.
            interrupts.stop(RunStopped("The run was interrupted."))
            raise
        return running.result()


@contextmanager
def _child_handler_kept() -> Iterator[None]:
    """An event loop that has started a process resets SIGCHLD as it closes."""
    handler = signal.getsignal(signal.SIGCHLD)  # None stands for one that was not set from Python
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGCHLD, handler)
