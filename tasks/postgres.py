"""A throwaway PostgreSQL server on loopback, from the system's own packages."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from chargeproof.ports import free_port


def programs() -> Path | None:
    """The folder that holds initdb. Debian keeps it off PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return Path(found).parent if found else None


@contextmanager
def running() -> Iterator[str]:
    """Yields host:port. The user `postgres` is trusted."""
    folder, port = programs(), free_port()
    if folder is None:
        raise RuntimeError("PostgreSQL is not installed. On Debian: apt-get install postgresql")
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with TemporaryDirectory(prefix="chargeproof-postgres-") as data:
        if user:
            shutil.chown(data, user)

        def run(program: str, *arguments: str) -> None:
            command = [str(folder / program), "-D", data, *arguments]
            subprocess.run(command, user=user, cwd=data, check=True, stdout=subprocess.DEVNULL)

        settings = f"-h 127.0.0.1 -p {port} -k {data} -c fsync=off -c max_connections=300"
        run("initdb", "--username=postgres", "--auth=trust", "--no-sync")
        run("pg_ctl", "start", "--wait", "--log", f"{data}/log", "-o", settings)
        try:
            yield f"127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
