"""Time from start to a shrunk finding, beside the hand-written suite."""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from .support import CHARGEPROOF, HERE, timed

# One defect for each thing that the hand-written suite knows how to check.
DEFECTS = (
    "ignores-key",
    "frees-key-on-timeout",
    "success-on-decline",
    "forgets-result",
    "no-fingerprint",
    "key-spans-tenants",
    "hidden-fee",
)


def measure(folder: Path, _: int) -> Iterator[str]:
    def by_hand(variant: str) -> tuple[float, int]:
        command = [sys.executable, "-m", "bench.handwritten", variant, "1"]
        run = timed(command, folder, {"PYTHONPATH": str(HERE.parent)})
        return run.seconds, run.status

    if by_hand("answers-409")[1]:
        raise RuntimeError("The hand-written suite fails the correct server.")
    yield "| Defect | chargeproof | By hand |\n|---|---|---|"
    both = []
    for defect in DEFECTS:
        ours = timed(
            [*CHARGEPROOF, "demo", "--defect", defect, "--fail-fast", "--seed", "1"], folder
        )
        theirs, found = by_hand(defect)
        if ours.status == 1 and found:
            both.append((ours.seconds, theirs))
        cells = (
            f"{s:.1f} s" if hit else "missed"
            for s, hit in ((ours.seconds, ours.status == 1), (theirs, found))
        )
        yield f"| `{defect}` | {' | '.join(cells)} |"
    ours_median, theirs_median = (median(times) for times in zip(*both, strict=True))
    yield f"| Median | {ours_median:.1f} s | {theirs_median:.1f} s |"
