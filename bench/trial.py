"""One peer on one target. python -m bench.trial PEER NAME SEED is a field target's namespace."""

import json
import os
import subprocess
import sys
from dataclasses import asdict, dataclass

from field import cell

from . import fuzzer
from .handwritten import suite
from .support import HERE
from .targets import Target, targets

PEERS = {"schemathesis": fuzzer, "handwritten": suite}


@dataclass(frozen=True)
class Outcome:
    failures: list[str]
    not_run: str = ""


def attempt(peer: str, target: Target, seed: int) -> Outcome:
    if target.api not in PEERS[peer].BINDINGS:
        return Outcome([], "it has no binding")
    if target.group != "field":
        return _here(peer, target, seed)
    command = ["unshare", "-n" if os.geteuid() == 0 else "-rn", sys.executable, "-m", __name__]
    printed = subprocess.check_output([*command, peer, target.name, str(seed)], cwd=HERE.parent)
    return Outcome(**json.loads(printed))


def _here(peer: str, target: Target, seed: int) -> Outcome:
    try:
        return Outcome(sorted(PEERS[peer].failures(target, seed)))
    except Exception as error:
        return Outcome([], f"it crashed: {error!r}")


if __name__ == "__main__":
    cell._raise_loopback()
    [chosen] = (each for each in targets("field") if each.name == sys.argv[2])
    print(json.dumps(asdict(_here(sys.argv[1], chosen, int(sys.argv[3])))))
