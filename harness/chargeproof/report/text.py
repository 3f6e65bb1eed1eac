"""A report as lines of text, each with a style that a terminal may show."""

import shlex
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Final

from ..history.story import Story
from ..model.operations import MAIN
from ..printable import printable
from .model import Finding, Report, RuleResult
from .timeline import Row, timeline

Line = tuple[str, str]  # text, style

WIDTH: Final = 100
MOST_POINTS: Final = 6
MARKS: Final = {
    "passed": ("✓", "green"),
    "failed": ("✗", "red"),
    "warned": ("!", "yellow"),
    "waived": ("~", "yellow"),
    "explained": ("↳", "red"),
    "not-exercised": ("?", "yellow"),
    "not-applicable": ("–", "dim"),
}
VERDICT_STYLES: Final = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}


def replay_command(finding: Finding, folder: Path, target: Path | None) -> str:
    words = ["chargeproof", "replay", str(folder / finding.replay)]
    if target and target != Path("chargeproof.toml"):
        words += ["--target", str(target)]
    return shlex.join(words)


def row_lines(rows: list[Row], note: str = "") -> Iterator[Line]:
    for row in rows:
        text = f"{row.number or '':>3}  {row.who:<8} {row.text}"
        if row.offending:
            yield f"{text:<59} ← {note or 'here'}", "bold red"
        else:
            yield text, "yellow" if row.lane == "fault" else ""


def finding_lines(finding: Finding, story: Story, command: str) -> Iterator[Line]:
    status = "waived" if finding.waiver else "failed" if finding.severity == "error" else "warned"
    mark, colour = MARKS[status]
    where = "" if finding.operation == MAIN else f" ({finding.operation})"
    headline = printable(f"{mark} {finding.rule}{where}   {finding.message}")
    yield f"{headline:<58}  needs: {', '.join(finding.faults) or 'no fault'}", f"bold {colour}"
    yield "", ""
    yield from row_lines(timeline(story, finding.event), finding.note)
    yield "", ""
    if finding.also:
        yield from wrapped(f"Also brought out by: {listed(finding.also)}.", "")
    if finding.waiver:
        yield from wrapped(sentence(str(finding.waiver)), "yellow")
    yield from wrapped(finding.hint, "")
    rate = (
        f"Reproduced {finding.reproduced} of {finding.replays}" if finding.replays else "Seen once"
    )
    yield f"  {rate}:  {command}", "dim"
    yield "", ""


def summary_lines(report: Report) -> Iterator[Line]:
    width = max(len(rule.id) for rule in report.rules)
    for rule in (each for each in report.rules if each.applies):
        mark, style = MARKS[rule.status]
        detail = f"untested: {rule.to_test}" if rule.to_test else f"exercised {rule.exercised}×"
        status = "" if rule.status in ("passed", "not-applicable") else f"{rule.status}, "
        if rule.explained_by:
            status, detail = "", broken_too(rule)
        yield f"  {mark} {rule.id:<{width}}  {status}{detail}", style
    yield "", ""
    if report.points:
        yield "  Where faults were fired:", "bold"
    for point in report.points[:MOST_POINTS]:
        told = f"{point.point}: {', '.join(point.faults) or 'none'}"
        yield from ((f"  {line}", style) for line, style in wrapped(told, "dim"))
    if more := len(report.points[MOST_POINTS:]):
        yield f"    and {more} more points, in report.html", "dim"
    if unfired := [name for name, count in report.faults.items() if not count]:
        yield from wrapped(f"Faults that never fired: {', '.join(unfired)}.", "dim")
    if report.partial:
        yield from wrapped(f"This run was partial: {'; '.join(report.partial)}.", "yellow")
    for note in baseline_note(report):
        yield from wrapped(note, "yellow")
    for note in report.notes:
        yield from wrapped(note, "dim")
    for reason in report.reasons:
        yield from wrapped(reason, "yellow")
    count = len(report.findings)
    found = f"{count} finding{'' if count == 1 else 's'}"
    work = f"{report.plans} plans and {report.requests} requests in {report.seconds:.1f} s"
    line = f"{verdict_words(report)}  {found}; {work}; truth: {report.truth}; seed {report.seed}"
    yield line, VERDICT_STYLES[report.verdict]


def verdict_words(report: Report) -> str:
    is_relative = report.baseline and report.verdict == "pass"
    return report.verdict.upper() + (" against a baseline" if is_relative else "")


def baseline_note(report: Report) -> Iterator[str]:
    if report.baseline:
        known = sum(finding.is_known for finding in report.findings)
        yield f"This run was judged against {report.baseline}. Findings known from it: {known}."


def listed(triggers: Iterable[tuple[str, ...]]) -> str:
    return ", ".join(" + ".join(each) or "no fault" for each in triggers)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def broken_too(rule: RuleResult) -> str:
    return f"broken too, by the cause of the {rule.explained_by} finding"


def wrapped(text: str, style: str, hanging: str = "") -> Iterator[Line]:
    wrapper = textwrap.TextWrapper(
        WIDTH - 2, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
    )
    for paragraph in printable(text).split("\n"):
        for line in wrapper.wrap(paragraph) or [""]:
            yield f"  {line}", style
