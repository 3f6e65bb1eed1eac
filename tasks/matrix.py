"""Every reference server, correct and broken, over many seeds: python -m tasks.matrix --help."""

import os
import shutil
import sys
import time
import traceback
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

import click

from chargeproof.engine import launch
from chargeproof.environment.options import Options
from chargeproof.errors import SetupError
from chargeproof.planning.scenarios import read_for_replay
from chargeproof.report.model import Finding, Report
from chargeproof.targetfile.load import load
from chargeproof_fixtures import catalog

from . import postgres

MOST_STEPS = {"idempotent": 4}
MOST_STEPS_ELSEWHERE = 6
SEEDS_FOR_EACH_MISS = 10  # of a defect that needs exploring


@dataclass(frozen=True)
class Cell:
    contract: str
    variant: str
    options: Options
    dialect: bool = False
    replay: bool = False
    preset: str | None = None

    def __str__(self) -> str:
        return (
            f"{self.contract}:{self.variant} {self.preset or ''}".strip()
            + f" seed {self.options.seed}"
        )

    @property
    def needs_exploring(self) -> bool:
        return catalog.variants(self.contract)[self.variant].needs_exploring

    @property
    def breaks(self) -> str | None:
        """A defect that needs exploring must pass a run that does not explore."""
        if self.needs_exploring and "explore" not in self.options.phases:
            return None
        return catalog.variants(self.contract)[self.variant].breaks


@dataclass(frozen=True)
class Result:
    cell: Cell
    problem: str | None
    seconds: float
    reproduced: tuple[int, int] = (0, 0)  # within the run
    replayed: tuple[int, int] = (0, 0)  # from the stored plan, against a new server
    remark: str = ""
    missed: bool = False  # the run ended with no finding at all


def try_cell(cell: Cell) -> Result:
    """A defect is run as far as its first error.

    It may break a second rule, which then can come first. A whole run must report that one too,
    under the same id, beside the rule that is wanted.
    """
    breaks = cell.breaks
    folder, began = Path(mkdtemp(prefix="chargeproof-matrix-")), time.monotonic()
    try:
        outcome = _run(cell, folder / "first")
        first = outcome.report.findings
        if breaks and cell.options.fail_fast and all(each.rule != breaks for each in first):
            outcome = _run(
                replace(cell, options=replace(cell.options, fail_fast=False)), folder / "full"
            )
    except SetupError as error:
        return Result(cell, f"set-up: {error}", 0)
    except Exception:
        return Result(cell, f"the harness failed: {traceback.format_exc(-2)}", 0)
    seconds, problem = (
        time.monotonic() - began,
        problem_with(outcome.report, breaks, cell.needs_exploring),
    )
    if renamed := {each.id for each in first} - {each.id for each in outcome.report.findings}:
        problem = problem or f"only --fail-fast reports {', '.join(sorted(renamed))}"
    if problem:
        return Result(cell, f"{problem} ({folder})", seconds, missed=not outcome.report.findings)
    result = Result(cell, None, seconds)
    finding = next((each for each in outcome.report.findings if each.rule == breaks), None)
    if finding and "burst" not in finding.faults:  # a burst needs timing luck
        replayed = (int(_replays(cell, outcome, finding)), 1) if cell.replay else (0, 0)
        result = replace(
            result, reproduced=(finding.reproduced, finding.replays), replayed=replayed
        )
        if finding.reproduced < finding.replays or replayed == (0, 1):
            rates = f"{finding.reproduced} of {finding.replays}, {replayed[0]} of {replayed[1]}"
            return replace(result, remark=f"{list(finding.faults)} reproduced {rates} ({folder})")
    shutil.rmtree(folder)
    return result


def _replays(cell: Cell, outcome: launch.Outcome, finding: Finding) -> bool:
    loaded = load(outcome.target_path)
    plan = read_for_replay(outcome.folder / finding.replay, loaded)
    options = Options(toxiproxy=cell.options.toxiproxy, report_dir=outcome.folder.parent / "replay")
    report = launch.replay(plan, loaded, options).report
    return any(each.rule == finding.rule for each in report.findings)


def problem_with(report: Report, breaks: str | None, is_long: bool = False) -> str | None:
    found = ", ".join(f"{f.rule}[{','.join(f.faults)}]" for f in report.findings) or "nothing"
    if breaks is None:
        # A share of the plans need not exercise every rule.
        is_short = report.shard and all("never exercised" in each for each in report.reasons)
        clean = (report.verdict == "pass" or is_short) and not report.findings
        return None if clean else f"{report.verdict}: {found} {' '.join(report.reasons)}"
    steps = min((f.steps for f in report.findings if f.rule == breaks), default=None)
    if steps is None:
        return f"wanted {breaks}, found {found} {' '.join(report.reasons)}"
    # A defect that lies beyond the sweep needs a long history by its nature.
    too_long = not is_long and steps > MOST_STEPS.get(report.contract, MOST_STEPS_ELSEWHERE)
    return f"shrunk only to {steps} steps" if too_long else None


def _run(cell: Cell, folder: Path) -> launch.Outcome:
    target = "dialect.toml" if cell.dialect else None
    file = catalog.write_target(cell.contract, cell.variant, folder / "target", target, cell.preset)
    return launch.run(load(file), replace(cell.options, report_dir=folder))


@click.command()
@click.argument("names", nargs=-1)
@click.option("--seeds", default="1-1", help="A range, as in 1-20.")
@click.option("--only", type=click.Choice(["correct", "defects"]))
@click.option("--whole", is_flag=True, help="Do not stop a defect's run at its first error.")
@click.option("--toxiproxy", is_flag=True)
@click.option("--dialect", is_flag=True, help="The budget gateway behind its other wire format.")
@click.option("--presets", is_flag=True, help="The metered proxy in each of its wire formats.")
@click.option("--replay", is_flag=True, help="Replay each stored plan against a new server.")
@click.option(
    "--explored",
    is_flag=True,
    help="The defects that need exploring: a sweep must miss each, and exploration alone find it.",
)
@click.option("--jobs", default=2 * (os.cpu_count() or 1))
def main(
    names: tuple[str, ...],
    seeds: str,
    only: str | None,
    whole: bool,
    toxiproxy: bool,
    dialect: bool,
    presets: bool,
    replay: bool,
    explored: bool,
    jobs: int,
) -> None:
    """NAMES are contracts, or CONTRACT:VARIANT. Default: all."""
    first, last = map(int, seeds.split("-"))
    chosen = [
        (contract, variant)
        for contract in (["budget"] if dialect else catalog.PACKAGES)
        for variant in catalog.variants(contract).values()
        if not names or contract in names or f"{contract}:{variant.name}" in names
        if only != ("correct" if variant.breaks else "defects")
        if not dialect or variant.target_file == "chargeproof.toml"
        if not explored or variant.needs_exploring
        if not presets or variant.presets
    ]
    cells = [
        Cell(
            contract,
            variant.name,
            Options(seed=seed, toxiproxy=toxiproxy, fail_fast=bool(variant.breaks) and not whole),
            dialect,
            replay,
            preset,
        )
        for seed in range(first, last + 1)
        for contract, variant in chosen
        for preset in (None, *(variant.presets if presets else ()))
    ]
    if explored:
        sweeps = [_in_phase(cell, "sweep") for cell in cells[: len(chosen)]]
        cells = [*sweeps, *(_in_phase(cell, "explore") for cell in cells)]
    results = []
    with ExitStack() as stack:
        if any(variant.needs == "postgres" for _, variant in chosen):
            os.environ["POSTGRES"] = stack.enter_context(postgres.running())
        for result in stack.enter_context(ProcessPoolExecutor(jobs)).map(try_cell, cells):
            results.append(result)
            if result.problem:
                click.echo(f"✗ {result.cell}: {result.problem}")
            elif result.remark:
                click.echo(f"~ {result.cell}: {result.remark}")
    _summarise(results)
    sys.exit(has_failed(results, seeds=last - first + 1))


def _in_phase(cell: Cell, phase: str) -> Cell:
    return replace(cell, options=replace(cell.options, phases=(phase,)))


def has_failed(results: list[Result], seeds: int) -> bool:
    """Exploration is a matter of chance, so it may miss a defect now and then."""
    wrong = [result for result in results if result.problem]
    misses = Counter(
        (each.cell.contract, each.cell.variant)
        for each in wrong
        if each.cell.needs_exploring and each.cell.breaks and each.missed
    )
    too_often = any(count > seeds // SEEDS_FOR_EACH_MISS for count in misses.values())
    return too_often or misses.total() < len(wrong)


def _summarise(results: list[Result]) -> None:
    groups: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        cell = result.cell
        passing = "defects beyond the sweep" if cell.needs_exploring else "correct"
        groups[cell.contract, "defects" if cell.breaks else passing].append(result)
    for (contract, kind), group in groups.items():
        right, times = sum(not each.problem for each in group), [each.seconds for each in group]
        hits, tries = (sum(each.reproduced[n] for each in group) for n in (0, 1))
        again, stored = (sum(each.replayed[n] for each in group) for n in (0, 1))
        click.echo(
            f"{contract} {kind}: {right} of {len(group)} runs right,"
            f" median {median(times):.1f} s, longest {max(times):.1f} s"
            + (f", {hits} of {tries} replays reproduced" if tries else "")
            + (f", {again} of {stored} stored plans on a new server" if stored else "")
        )


if __name__ == "__main__":
    main()
