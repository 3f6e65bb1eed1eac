"""Time from start to a shrunk finding, beside the hand-written suite."""

import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from .handwritten.suite import FOUND
from .support import CHARGEPROOF, HERE, timed
from .targets import fixture

STAGES = (
    "Python, imports, the target file and the report",
    "Starting the target, and loading the reply checks",
    "Plans, up to the first breach",
    "Shrinking, and ten replays",
)


def measure(folder: Path, results: Path, sample: int, seed: int) -> Iterator[str]:
    """Over a sample of the defects that `peers` saw the suite find, PostgreSQL's apart."""
    saved = json.loads(results.read_text()) if results.exists() else {}
    defects = sorted(
        (contract, name)
        for contract, found in saved.get("handwritten", {}).items()
        for name in found
        if contract != "field" and "postgres" not in fixture(contract, name).file.name
    )
    if not defects:
        raise SystemExit(
            f"{results} lists no defect that the suite finds. Run `bench peers` first."
        )
    yield "| Defect | chargeproof | By hand |\n|---|---|---|"
    both, profiles = [], []
    for contract, name in sorted(random.Random(seed).sample(defects, min(sample, len(defects)))):
        demo = ["demo", contract, "--defect", name, "--fail-fast", "--seed", str(seed)]
        report = folder / f"{contract}-{name}"
        ours = timed([*CHARGEPROOF, *demo, "--report-dir", report], folder)
        suite = [sys.executable, "-m", "bench.handwritten.suite", contract, name, str(seed)]
        theirs = timed(suite, HERE.parent)
        hits = ((ours, ours.status == 1), (theirs, theirs.status == FOUND))
        if all(hit for _, hit in hits):
            both.append((ours.seconds, theirs.seconds))
            profiles.append(stages(report / "history.jsonl", ours.seconds))
        cells = (f"{run.seconds:.1f} s" if hit else "missed" for run, hit in hits)
        yield f"| `{contract}` `{name}` | {' | '.join(cells)} |"
    if both:
        ours_median, theirs_median = (median(times) for times in zip(*both, strict=True))
        yield f"| Median of {len(both)} | {ours_median:.1f} s | {theirs_median:.1f} s |"
        yield "\n| Stage | Median |\n|---|---|"
        for stage, times in zip(STAGES, zip(*profiles, strict=True), strict=True):
            yield f"| {stage} | {median(times):.2f} s |"


def stages(history: Path, seconds: float) -> list[float]:
    events = [json.loads(line) for line in history.read_bytes().splitlines()]
    plans, end = [event for event in events if event["event"] == "began"], events[-1]["at"]
    shrinking = next(plan["at"] for plan in plans if plan.get("origin"))
    return [seconds - end, plans[0]["at"], shrinking - plans[0]["at"], end - shrinking]
