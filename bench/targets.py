"""The servers that the peers are run on: the reference servers, and the field's targets."""

import os
import subprocess
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import chargeproof_fixtures
from chargeproof.ports import free_port
from chargeproof.processes import Child
from chargeproof_fixtures import catalog
from field import cell
from field.environments import FIELD, programs
from field.expected import TARGETS
from tasks import postgres

from .support import serving, wait_for

FIXTURES = Path(chargeproof_fixtures.__file__).parent


@dataclass(frozen=True)
class Target:
    group: str  # a contract, or "field"
    name: str
    api: str  # which binding of a peer speaks to it
    file: Path
    defective: bool

    @property
    def openapi(self) -> Path:
        return (FIELD if self.group == "field" else self.file.parent) / "openapi.yaml"


def fixture(contract: str, name: str) -> Target:
    variant = catalog.variants(contract)[name]
    file = FIXTURES / catalog.PACKAGES[contract] / variant.target_file
    return Target(contract, name, contract, file, bool(variant.breaks))


def targets(group: str) -> list[Target]:
    if group != "field":
        # That one is the default gateway again, in a wire format that neither peer is bound to.
        return [fixture(group, name) for name in catalog.variants(group) if name != "other-dialect"]
    return [
        Target(group, name, _field_api(FIELD / each.file), FIELD / each.file, defective)
        for name, each in TARGETS.items()
        if (defective := any(each.breaks.values())) or name in ("control", "inferrail")
    ]


def _field_api(file: Path) -> str:
    settings = tomllib.loads(file.read_text())
    return "charges" if "openapi" in settings else str(settings["preset"])


@contextmanager
def running(target: Target, provider: str, timeout: float = 1) -> Iterator[list[int]]:
    """Yields each replica's port. Only reference servers can be told their provider's `timeout`."""
    settings = tomllib.loads(target.file.read_text())["target"]
    with ExitStack() as stack:
        state = stack.enter_context(TemporaryDirectory(prefix="chargeproof-peer-"))
        env = {"PROVIDER_URL": provider, "PROVIDER_TIMEOUT": str(timeout), "STATE_DIR": state}
        if target.group == "field":
            yield [_start_in_field(stack, target, settings["start"], settings["env"] | env)]
            return
        if "DATABASE_URL" in settings["env"]:
            address = stack.enter_context(postgres.running())
            env["DATABASE_URL"] = f"postgres://postgres@{address}/postgres"
        module = ["chargeproof_fixtures", target.group, target.name]
        replicas = range(settings.get("replicas", 1))
        yield [stack.enter_context(serving(module, **env)) for _ in replicas]


def _start_in_field(stack: ExitStack, target: Target, start: list[str], env: dict[str, str]) -> int:
    known, port = TARGETS[target.name], free_port()
    own = programs(known.environment)
    if known.service:
        cell._start(known.service, Path(env["STATE_DIR"]))
        env["REDIS_URL"] = f"redis://127.0.0.1:{cell.PORTS['redis']}/0"
    env |= {"PORT": str(port), "NODE_PATH": str(own.parent)}
    env["PATH"] = f"{own}{os.pathsep}{os.environ['PATH']}"
    stack.callback(Child(start, subprocess.DEVNULL, target.file.parent, os.environ | env).kill)
    wait_for(port)
    return port
