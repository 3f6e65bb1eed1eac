"""Tasks. `nox` alone runs the tests."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import nox

nox.options.sessions = ["tests"]
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"


def prepare(session: nox.Session, *extras: str, toxiproxy: bool = False) -> None:
    session.install("-e", f".[{','.join(extras)}]", env={"UV_COMPILE_BYTECODE": "1"})
    if toxiproxy:
        session.run("python", "-m", "tasks.toxiproxy", session.bin)


@nox.session
def tests(session: nox.Session) -> None:
    """The test suite. A test skips without the Go, Node, PostgreSQL, Redis or Chromium it needs."""
    prepare(session, "test", toxiproxy=True)
    if shutil.which("npm"):
        session.run("npm", "install", "--prefix", "tests/links", external=True, silent=True)
    # Much of a live test is waiting, so there are more workers than cores.
    workers = min(8, 2 * (os.cpu_count() or 1))
    session.run("pytest", "-n", str(workers), "--dist", "loadgroup", *session.posargs)


@nox.session(python=["3.11", "3.12", "3.13"])
def pythons(session: nox.Session) -> None:
    """The test suite on each supported Python."""
    tests(session)


@nox.session(python="3.11", venv_backend="uv", reuse_venv=False)
def lowest(session: nox.Session) -> None:
    """The lowest declared version of each dependency, on a quick demo of each contract."""
    session.install("--resolution", "lowest-direct", ".", env={"UV_COMPILE_BYTECODE": "1"})
    listing = "from chargeproof_fixtures import catalog; print(*catalog.PACKAGES)"
    contracts = str(session.run("python", "-c", listing, silent=True)).split()
    with TemporaryDirectory() as reports:
        for contract in contracts:
            quick = "--phases", "sweep", "--faults", "none"
            folder = Path(reports, contract)
            session.run("chargeproof", "demo", contract, *quick, "--report-dir", folder)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff on all code, strict mypy on the source, and the direction of imports."""
    prepare(session, "test", "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports", "--no-cache")


@nox.session
def toxiproxy(session: nox.Session) -> None:
    """Build toxiproxy-server with Go, and say where it is."""
    prepare(session, "test", toxiproxy=True)
    session.log(f"Put this on PATH: {Path(session.bin).resolve()}")


@nox.session
def matrix(session: nox.Session) -> None:
    """Every reference server, correct and broken: nox -s matrix -- --seeds 1-20."""
    prepare(session, "test", toxiproxy="--toxiproxy" in session.posargs)
    session.run("python", "-m", "tasks.matrix", *session.posargs)


@nox.session
def field(session: nox.Session) -> None:
    """Real third-party software, against the verdicts that it deserves. Needs Linux and Redis."""
    prepare(session, "test")
    session.install("uv")
    session.run("python", "-m", "field.run", *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """Speed, beside Schemathesis, a hand-written suite and bare httpx."""
    prepare(session, "test", toxiproxy=True)
    session.run("python", "-m", "bench", *session.posargs)


@nox.session
def mutate(session: nox.Session) -> None:
    """Mutation-test the model and the judge."""
    prepare(session, "test")
    session.run("python", "-m", "tasks.mutate", *session.posargs)


@nox.session
def mutate_servers(session: nox.Session) -> None:
    """Run the harness against mutants of the reference servers."""
    prepare(session, "test")
    session.run("python", "-m", "tasks.mutate_servers", *session.posargs)
