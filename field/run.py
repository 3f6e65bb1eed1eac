"""Runs the harness on the field targets, and fails unless each gets its expected verdicts."""

import asyncio
import json
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import click
import msgspec
import psutil

from chargeproof.report.model import Report

from . import cell, compare, learning
from .environments import FIELD, ensure
from .expected import COLUMNS, PROVIDER_ERROR, RARE_RACE, TARGETS, Column

REPORTS: Final = FIELD.parent / "reports" / "field"
DEFAULT: Final = Column("default", ())
LEARNT: Final = Column("learnt", ())
MEASURED: Final = ("control", DEFAULT)
EVERY_COLUMN: Final = (*COLUMNS, PROVIDER_ERROR, DEFAULT, LEARNT, RARE_RACE.column)
IDLE_SAMPLES: Final = 30


@dataclass(frozen=True)
class Cell:
    name: str
    column: Column
    seed: int

    @property
    def folder(self) -> Path:
        return REPORTS / f"{self.name}-{self.column.name}-{self.seed}"

    def options(self) -> list[str]:
        seed, left_out = ["--seed", str(self.seed)], TARGETS[self.name].leave_out
        if self.column is LEARNT:
            return [*seed, learning.FLAG]
        if self.column is not DEFAULT:
            fired = ",".join(self.column.faults) or "none"
            return [*seed, "--faults", fired, "--phases", "sweep,explore"]  # fuzzing fires no fault
        return [*seed, "--skip-faults", ",".join(left_out)] if left_out else seed

    def problems(self, report: Report) -> Iterator[str]:
        target, is_default = TARGETS[self.name], self.column in (DEFAULT, LEARNT)
        yield from compare.missing(
            target, [*target.breaks] if is_default else [self.column], report
        )
        yield from compare.unsupported(target, report)
        if is_default:
            yield from compare.unexercised(target, report)


@dataclass(frozen=True)
class Result:
    cell: Cell
    problems: list[str]
    report: Report | None = None
    seconds: float = 0
    megabytes: float = 0
    learnt_in: float = 0

    def __str__(self) -> str:
        findings = map(compare.described, self.report.findings) if self.report else ["no report"]
        found = ", ".join(dict.fromkeys(findings)) or (self.report and self.report.verdict)
        where = f"{self.cell.name:30} {self.cell.column.name:9} seed {self.cell.seed:<3}"
        row = f"{where} {self.seconds:5.1f} s  {found}"
        row += f"; learnt in {self.learnt_in:.1f} s" if self.learnt_in else ""
        if not self.problems:
            return f"✓ {row}"
        return "\n    ".join([f"✗ {row}", *self.problems, f"See {self.cell.folder}"])


def cells_of(name: str, seed: int, seeds: int) -> Iterator[Cell]:
    target = TARGETS[name]
    whole = [DEFAULT] * (not target.by_column_only) + [LEARNT] * target.can_be_learnt
    for column in (*target.breaks, *whole):
        yield from (Cell(name, column, seed + n) for n in range(seeds))
    if name == RARE_RACE.target:
        yield from (Cell(name, RARE_RACE.column, seed + n) for n in range(RARE_RACE.seeds))


async def perform(each: Cell, busy: asyncio.Semaphore) -> Result:
    process = None
    try:
        async with busy:
            shutil.rmtree(each.folder, ignore_errors=True)
            each.folder.mkdir(parents=True)
            with (each.folder / "output.log").open("wb") as log:
                process = await asyncio.create_subprocess_exec(
                    *cell.command(each.name, each.folder, each.options()),
                    cwd=FIELD.parent,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            ended = asyncio.create_task(process.wait())
            with suppress(psutil.NoSuchProcess):
                while not ended.done() and not await _is_idle(process.pid, ended):
                    pass
        result = _result(each, await ended)
    finally:
        if process and process.returncode is None:
            process.terminate()
            await process.wait()
    click.echo(result, err=True)
    return result


async def _is_idle(pid: int, ended: asyncio.Task[int]) -> bool:
    """Whether it has next to no use for a core, as when it waits out a lease."""
    family, busy = psutil.Process(pid).children(recursive=True), 0
    for _ in range(IDLE_SAMPLES):
        await asyncio.wait([ended], timeout=0.15)
        try:
            busy += not family or any(each.status() != psutil.STATUS_SLEEPING for each in family)
        except psutil.NoSuchProcess:
            return False
    return busy <= IDLE_SAMPLES // 10


def _result(each: Cell, status: int) -> Result:
    written = each.folder / "report" / "report.json"
    if not written.exists():
        last = (each.folder / "output.log").read_text(errors="replace").splitlines()[-3:]
        return Result(each, [f"the run exited with {status}", *last])
    report = msgspec.json.decode(written.read_bytes(), type=Report)
    problems = list(each.problems(report))
    if status != report.exit_status:
        problems.append(f"the run exited with {status}, and its verdict is {report.verdict}")
    return Result(each, problems, report, **json.loads((each.folder / cell.COST_FILE).read_text()))


async def perform_all(cells: list[Cell], jobs: int) -> list[Result]:
    """The measured run has the machine to itself. A run that idles makes room for the next."""
    busy = asyncio.Semaphore(jobs)
    alone = [each for each in cells if (each.name, each.column) == MEASURED]
    results = {each: await perform(each, busy) for each in alone}
    rest = [each for each in cells if each not in alone]
    async with asyncio.TaskGroup() as group:
        tasks = {each: group.create_task(perform(each, busy)) for each in rest}
    return [results.get(each) or tasks[each].result() for each in cells]


def conclude(results: list[Result]) -> bool:
    click.echo("\n" + "\n".join(map(str, results)))
    for result in results:
        if (result.cell.name, result.cell.column) == MEASURED and result.report:
            cost = f"{result.seconds:.1f} s, and {result.megabytes:.0f} MB at its peak"
            click.echo(f"A default run on {result.cell.name} took {cost}.")
    races = [result.report for result in results if result.cell.column is RARE_RACE.column]
    hits = sum(
        any(each.rule == RARE_RACE.rule for each in report.findings) for report in races if report
    )
    if races:
        count = f"{hits} of {len(races)} seeds; the goal is {RARE_RACE.goal}"
        click.echo(f"The race in {RARE_RACE.target} was found on {count}.")
    return not any(result.problems for result in results) and (not races or hits >= RARE_RACE.goal)


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...", type=click.Choice(list(TARGETS)))
@click.option("--seed", type=click.IntRange(0), default=1, show_default=True)
@click.option("--seeds", type=click.IntRange(1), default=1, help="How many, from --seed on.")
@click.option("--jobs", type=click.IntRange(1), default=2, help="How many runs are busy at once.")
@click.option(
    "--column",
    "columns",
    multiple=True,
    type=click.Choice([column.name for column in EVERY_COLUMN]),
    help="Run only this column. May be repeated.",
)
def main(
    names: tuple[str, ...], seed: int, seeds: int, jobs: int, columns: tuple[str, ...]
) -> None:
    """Run the named field targets, or all of them."""
    cells = [
        each
        for name in dict.fromkeys(names or TARGETS)
        for each in cells_of(name, seed, seeds)
        if not columns or each.column.name in columns
    ]
    if not cells:
        raise click.UsageError("None of those targets has such a column.")
    # Built now, since there is no network where they run.
    for target in (TARGETS[name] for name in dict.fromkeys(each.name for each in cells)):
        ensure(target.environment)
        if target.service == "localstripe":
            ensure(target.service)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    began = time.monotonic()
    as_expected = conclude(asyncio.run(perform_all(cells, jobs)))
    verdict = "All as expected" if as_expected else "Not as expected"
    click.echo(f"{verdict}: {len(cells)} runs in {time.monotonic() - began:.0f} s.")
    sys.exit(0 if as_expected else 1)


if __name__ == "__main__":
    main()
