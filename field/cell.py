"""One run of the harness, in a network namespace of its own that has only loopback.

Nothing that a target sends can leave the machine, and each run has its own Redis, PostgreSQL or
localstripe. `command` runs this module inside the namespace.
"""

import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Final

from chargeproof.processes import Child
from tasks import postgres

from . import learning
from .environments import FIELD, WITH_HARNESS, programs
from .expected import TARGETS, Service, Target

COST_FILE: Final = "cost.json"
PORTS: Final[dict[Service, int]] = {"redis": 6379, "localstripe": 8420}
START_SECONDS: Final = 30
SIOCSIFFLAGS: Final = 0x8914
IFF_UP: Final = 1


def command(name: str, folder: Path, options: list[str]) -> list[str]:
    unshare = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
    return [*unshare, sys.executable, "-m", "field.cell", name, str(folder), *options]


def _raise_loopback() -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def _start(service: Service, folder: Path) -> None:
    """It is killed when this process exits."""
    port = PORTS[service]
    if service == "redis":
        start = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    else:
        start = [str(programs(service) / "python"), str(FIELD / service / "app.py")]
    log = folder / f"{service}.log"
    with log.open("wb") as output:
        child = Child(start, output, folder, {**os.environ, "PORT": str(port)})
    deadline = time.monotonic() + START_SECONDS
    while not _accepts(port):
        if child.status is not None or time.monotonic() > deadline:
            raise SystemExit(f"{service} did not start. See {log}.")
        time.sleep(0.05)


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _run(name: str, folder: Path, options: list[str]) -> int:
    target = TARGETS[name]
    _raise_loopback()
    with ExitStack() as stack:
        if target.service == "postgres":
            os.environ["POSTGRES"] = stack.enter_context(postgres.running())
        elif target.service:
            _start(target.service, folder)
        return _test(target, folder, options)


def _test(target: Target, folder: Path, options: list[str]) -> int:
    own = programs(target.environment)
    python = own / "python" if target.environment in WITH_HARNESS else sys.executable
    path = f"{own}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "NODE_PATH": str(own.parent), **learning.TOKENS}
    file, learnt_in = FIELD / target.file, 0.0
    if learning.FLAG in options:
        options.remove(learning.FLAG)
        learnt_in = learning.learn(file, file := folder / "learnt.toml", env)
    arguments = ["run", str(file), "--report-dir", str(folder / "report"), *options]
    began = time.monotonic()
    harness = subprocess.Popen([python, "-m", "chargeproof", *arguments], env=env)
    # The harness stops its target, and only then may the service go.
    signal.signal(signal.SIGTERM, lambda number, _: os.kill(harness.pid, number))
    _, status, usage = os.wait4(harness.pid, 0)
    cost = {"seconds": time.monotonic() - began, "megabytes": usage.ru_maxrss / 1024}
    (folder / COST_FILE).write_text(json.dumps(cost | {"learnt_in": learnt_in}))
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_run(sys.argv[1], Path(sys.argv[2]), sys.argv[3:]))
