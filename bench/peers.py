"""How many of the defects each peer finds, and what it reports of correct servers."""

import json
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from field.environments import ensure
from field.expected import TARGETS

from .targets import Target, targets
from .trial import Outcome, attempt

JOBS = 3


def measure(
    groups: Sequence[str], peers: Sequence[str], seeds: range, results: Path
) -> Iterator[str]:
    yield "| Targets | Peer | Found | Not run | Correct servers with an alarm |"
    yield "|---|---|---|---|---|"
    saved = json.loads(results.read_text()) if results.exists() else {}
    results.parent.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(JOBS) as workers:
        started = {
            (group, peer): [
                (target, workers.submit(attempt, peer, target, seed))
                for seed in seeds
                for target in _built(group)
            ]
            for group in groups
            for peer in peers
        }
        for (group, peer), futures in started.items():
            runs = [(target, future.result()) for target, future in futures]
            found, row = _judge(runs)
            saved.setdefault(peer, {})[group] = found
            results.write_text(json.dumps(saved, indent=2))
            yield f"| `{group}` | {peer} | {row} |"


def _built(group: str) -> list[Target]:
    """Environments are built now, since there is no network where they run."""
    listed = targets(group)
    if group == "field":
        for target in listed:
            ensure(TARGETS[target.name].environment)
    return listed


def _judge(runs: list[tuple[Target, Outcome]]) -> tuple[dict[str, list[str]], str]:
    """A defect is found by a failure that no correct server with the same API got."""
    correct = [(target, run) for target, run in runs if not target.defective and not run.not_run]
    found, hits = {}, 0
    for target, run in runs:
        usual = [twin_run.failures for twin, twin_run in correct if twin.api == target.api]
        if run.not_run or (run.failures and not target.defective):
            print(f"{target.group}:{target.name}: {run.not_run or run.failures}", file=sys.stderr)
        elif usual and (own := set(run.failures).difference(*usual)):
            found[target.name], hits = sorted(own), hits + 1
    defective = [run for target, run in runs if target.defective]
    not_run = sum(bool(run.not_run) for run in defective)
    alarms = sum(bool(run.failures) for _, run in correct)
    return found, f"{hits} of {len(defective)} | {not_run} | {alarms} of {len(correct)}"
