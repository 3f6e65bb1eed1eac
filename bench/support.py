"""Starting servers and timing commands."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from chargeproof.ports import free_port
from chargeproof.processes import Child

HERE = Path(__file__).parent
CHARGEPROOF = (sys.executable, "-m", "chargeproof")


@dataclass(frozen=True)
class Timed:
    seconds: float
    megabytes: float  # the peak of the largest single process
    status: int


def timed(command: Sequence[str | Path], folder: Path, env: Mapping[str, str] = {}) -> Timed:
    began, quiet = time.monotonic(), subprocess.DEVNULL
    child = subprocess.Popen(
        command, cwd=folder, env={**os.environ, **env}, stdout=quiet, stderr=quiet
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    return Timed(time.monotonic() - began, usage.ru_maxrss / 1024, child.returncode)


@contextmanager
def serving(arguments: Sequence[str], **env: str) -> Iterator[int]:
    """Run a Python module that listens on $PORT, and yield that port."""
    port = free_port()
    environment = {**os.environ, **env, "PORT": str(port)}
    child = Child([sys.executable, "-m", *arguments], subprocess.DEVNULL, HERE.parent, environment)
    try:
        wait_for(port)
        yield port
    finally:
        child.kill()


def wait_for(port: int) -> None:
    for _ in range(12000):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.01)
    raise RuntimeError(f"Nothing came up on port {port}.")


@contextmanager
def counting_server(
    latency: float = 0, provider: int | None = None, timeout: float = 1
) -> Iterator[dict[str, str]]:
    """Yields the variables that bench/chargeproof.toml reads."""
    witness = provider or free_port()
    url = f"http://127.0.0.1:{witness}"
    times = {"LATENCY": str(latency), "PROVIDER_TIMEOUT": str(timeout)}
    with serving(["bench.server"], PROVIDER_URL=url, **times) as port:
        yield {"BENCH_PORT": str(port), "BENCH_WITNESS": str(witness)}


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}
