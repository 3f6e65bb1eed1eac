"""The hard cases: a slow target, a long plan, and the wait for a first finding."""

import random
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from chargeproof_fixtures import catalog

from .support import CHARGEPROOF, HERE, counting_server, timed

LONGEST_PLAN = 200
# Only the median is wanted, so a run that is far past it is not waited for.
PATIENCE = "10"


def measure(folder: Path, sample: int, seed: int) -> Iterator[str]:
    yield "| Measure | Time |\n|---|---|"
    yield f"| Judging a wrong balance in {LONGEST_PLAN} steps | {long_plan(folder):.1f} s |"
    times = first_findings(folder, sample, seed)
    yield f"| Start to the first shrunk finding, median of {len(times)} | {median(times):.1f} s |"
    yield f"| A default run with 1 s replies and a 30 s timeout | {slow_target(folder):.0f} s |"


def slow_target(folder: Path) -> float:
    lines = (HERE / "chargeproof.toml").read_text().replace('"1s"', '"30s"').splitlines()
    kept = (line for line in lines if not line.startswith(("lease", "watch")))
    (folder / "chargeproof.toml").write_text("\n".join(kept))
    shutil.copy(HERE / "openapi.yaml", folder)
    with counting_server(latency=1, timeout=30) as env:
        run = timed([*CHARGEPROOF, "run", "--seed", "1"], folder, env)
    if run.status:
        raise RuntimeError(f"chargeproof exited with {run.status} on a correct server.")
    return run.seconds


def long_plan(folder: Path) -> float:
    """`verify` judges the whole history again, and sends nothing."""
    target = catalog.write_target("budget", "charges-the-maximum", folder / "gateway")
    names = [f"job{n}" for n in range(LONGEST_PLAN)]
    steps = ", ".join(f'{{ intent = "{name}" }}' for name in names)
    intents = "\n".join(f'{name} = {{ amount = "0.09", cost = "0.05" }}' for name in names)
    (folder / "long.toml").write_text(f"steps = [{steps}]\n[intents]\n{intents}")
    replay = [*CHARGEPROOF, "replay", "long.toml", "--target", target, "--report-dir", "long"]
    if timed(replay, folder).status != 1:
        raise RuntimeError("The wrong balance was not found.")
    return timed([*CHARGEPROOF, "verify", "long"], folder).seconds


def first_findings(folder: Path, sample: int, seed: int) -> list[float]:
    defects = [
        (contract, name)
        for contract in catalog.PACKAGES
        for name, variant in catalog.variants(contract).items()
        if variant.breaks and not variant.needs
    ]
    times = []
    for contract, name in random.Random(seed).sample(defects, min(sample, len(defects))):
        demo = ["demo", contract, "--defect", name, "--fail-fast", "--seed", str(seed)]
        options = ["--max-time", PATIENCE, "--report-dir", f"{contract}-{name}"]
        run = timed([*CHARGEPROOF, *demo, *options], folder)
        times.append(run.seconds if run.status == 1 else float("inf"))
    return times
