"""Run chargeproof against mutants of the reference servers: python -m tasks.mutate_servers --help.

Each mutant is one small edit in a temporary copy. One that passes needs reading: if it
breaks its contract, a rule or the sweep has a hole.
"""

import ast
import compileall
import os
import random
import shutil
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

import click

from chargeproof.engine import launch
from chargeproof.environment.options import Options
from chargeproof.errors import SetupError
from chargeproof.report.model import Report
from chargeproof.targetfile.load import load
from chargeproof_fixtures import catalog

from .mutants import Mutant, changes, deletions, nodes

FIXTURES: Final = Path(catalog.__file__).parent
USUAL_PATH: Final = os.environ.get("PYTHONPATH")
SECONDS_FOR_A_MUTANT: Final = 240
OUTCOMES: Final = ("failed", "refused", "warned", "passed")
# Files, classes and functions that each contract's default correct style never runs.
NOT_RUN: Final = {
    "idempotent": {"styles", "reopen"},
    "budget": {"dialect", "postgres", "sign"},
    "wallet": {"KeepsHold", "RequiresKey"},
    "prepay": {
        "deferred",
        "BarePublisher",
        "UnquotedPublisher",
        "accepted",
        "job_succeeded",
        "owned",
        "secret",
    },
    "platform": set(),
}


@dataclass(frozen=True)
class Trial:
    contract: str
    mutant: Mutant | None
    source: Path
    options: Options


def mutants(contract: str, source: Path) -> Iterator[Mutant]:
    """Edits within functions. What lies outside them is limits, tables and schemas."""
    paths = [source / "provider.py", *sorted((source / catalog.PACKAGES[contract]).glob("*.py"))]
    for path in paths:
        if path.stem in {"__init__", *NOT_RUN[contract]} or path.stem.endswith("defects"):
            continue
        lines = set(_logic(ast.parse(path.read_bytes()), NOT_RUN[contract]))
        for mutant in (*changes(path), *deletions(path)):
            if mutant.original.lineno in lines and not _is_an_address(mutant.original):
                yield mutant


def _logic(scope: ast.Module | ast.ClassDef, not_run: set[str]) -> Iterator[int]:
    for node in scope.body:
        if isinstance(node, ast.ClassDef) and node.name not in not_run:
            yield from _logic(node, not_run)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name not in not_run:
            assert node.end_lineno
            yield from range(node.lineno, node.end_lineno + 1)


def _is_an_address(node: ast.AST) -> bool:
    """No edit may change where a server calls. No edit touches a string, or where it listens."""
    return any(isinstance(each, ast.Attribute) and each.attr == "url" for each in nodes(node))


def attempt(trial: Trial) -> tuple[str, str]:
    """The outcome and its reason. A worker runs one trial at a time, so it owns its environment."""
    with TemporaryDirectory(prefix="chargeproof-mutant-") as name:
        folder, mutant = Path(name), trial.mutant
        copy = shutil.copytree(trial.source, folder / "path" / FIXTURES.name)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(copy.parent), USUAL_PATH]))
        if mutant:
            mutant = replace(mutant, path=copy / mutant.path.relative_to(trial.source))
        file = catalog.write_target(trial.contract, "none", folder / "target")
        options = replace(trial.options, report_dir=folder / "report")
        try:
            with mutant.in_place() if mutant else nullcontext():
                return outcome_of(launch.run(load(file), options).report)
        except SetupError as error:
            return "refused", str(error).splitlines()[0]


def outcome_of(report: Report) -> tuple[str, str]:
    rules = ", ".join(dict.fromkeys(finding.rule for finding in report.findings))
    if report.verdict == "fail":
        return "failed", rules
    if report.verdict == "inconclusive":
        return "refused", report.reasons[0].splitlines()[0]
    return ("warned" if rules else "passed"), rules


@click.command()
@click.argument("contracts", nargs=-1, type=click.Choice(list(NOT_RUN)))
@click.option("--most", default=100, type=click.IntRange(1), help="Shared evenly by the contracts.")
@click.option("--seed", default=1, help="For the draw of mutants, and for each run.")
@click.option("--match", multiple=True, help="Only mutants whose line of output has this text.")
@click.option("--jobs", default=os.cpu_count() or 1, type=click.IntRange(1))
def main(
    contracts: tuple[str, ...], most: int, seed: int, match: tuple[str, ...], jobs: int
) -> None:
    """Mutate the correct server of each of CONTRACTS (default: all), and count what is caught."""
    contracts = tuple(dict.fromkeys(contracts or NOT_RUN))
    options = Options(seed=seed, fail_fast=True, max_time=SECONDS_FOR_A_MUTANT)
    with TemporaryDirectory(prefix="chargeproof-mutants-") as name:
        source = shutil.copytree(FIXTURES, Path(name) / FIXTURES.name)
        compileall.compile_dir(source, quiet=1)
        trials = []
        for index, contract in enumerate(contracts):
            possible = [
                mutant
                for mutant in mutants(contract, source)
                if not match or any(text in str(mutant) for text in match)
            ]
            share = min(len(range(index, most, len(contracts))), len(possible))
            click.echo(f"{contract}: {share} of {len(possible)} mutants")
            if drawn := random.Random(seed).sample(possible, share):
                trials += [Trial(contract, each, source, options) for each in (None, *drawn)]
        if not trials:
            raise click.UsageError("No mutant has that text. Try --match keys.py:")
        _run(trials, jobs)


def _run(trials: list[Trial], jobs: int) -> None:
    counts: dict[str, Counter[str]] = {trial.contract: Counter() for trial in trials}
    with ProcessPoolExecutor(jobs) as pool:
        for trial, (outcome, reason) in zip(trials, pool.map(attempt, trials), strict=True):
            if trial.mutant:
                counts[trial.contract][outcome] += 1
                why = f"  [{reason}]" if reason else ""
                click.echo(f"{outcome:8}{trial.contract:11}{trial.mutant}{why}")
            elif outcome != "passed":
                pool.shutdown(cancel_futures=True)
                raise click.ClickException(f"With no mutant, {trial.contract} {outcome}: {reason}")
    for name, count in {**counts, "all": sum(counts.values(), Counter[str]())}.items():
        click.echo(f"{name}: " + ", ".join(f"{count[each]} {each}" for each in OUTCOMES))


if __name__ == "__main__":
    main()
