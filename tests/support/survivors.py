"""Finding out whether the processes that a test's commands noted down have ended."""

import time
from contextlib import suppress
from pathlib import Path

import psutil


def eventually(condition, seconds=60):
    for _ in range(seconds * 50):
        if condition():
            return True
        time.sleep(0.02)
    return False


def noted():
    """The ids in the file `pids`, in the current folder."""
    return [int(pid) for pid in Path("pids").read_text().split()] if Path("pids").exists() else []


def runs(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def survivors(pids=None):
    """They are killed, so that a failing test leaves nothing behind either."""
    pids = pids or noted()
    assert pids
    eventually(lambda: not any(map(runs, pids)), seconds=10)
    left = [pid for pid in pids if runs(pid)]
    for pid in left:
        psutil.Process(pid).kill()
    return left
