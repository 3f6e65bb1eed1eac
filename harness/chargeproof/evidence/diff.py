"""What changed between two runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from msgspec.structs import replace

from ..errors import SetupError
from ..model.faults import RACES, SHARED
from ..report.folder import REPORT
from ..report.model import FORMAT, Finding, Report
from ..report.text import Line
from .manifest import read_json

STEADY: Final = 5
WEAKEST_FIRST: Final = ("replies", "probe", "witness")


@dataclass(frozen=True)
class Difference:
    new: list[Finding]
    remaining: list[Finding]
    fixed: list[Finding]
    lost: list[str]  # what is no longer tested

    @property
    def exit_status(self) -> int:
        return 1 if self.new or self.lost else 0


def read_report(path: Path) -> Report:
    return read_json(path / REPORT if path.is_dir() else path, Report, FORMAT)


def diff(old: Report, new: Report) -> Difference:
    if old.contract != new.contract:
        raise SetupError(
            f"One run tests the contract `{old.contract}`, and the other `{new.contract}`."
            " Compare runs of one target."
        )
    old, new = (replace(each, findings=_one_for_each_trigger(each)) for each in (old, new))
    known = [f for f in new.findings if any(_accounts_for(each, f) for each in old.findings)]
    gone = [
        finding
        for finding in old.findings
        if not any(_accounts_for(finding, f) or _accounts_for(f, finding) for f in new.findings)
    ]
    fresh = [finding for finding in new.findings if finding not in known]
    # A crash or a cut meets other plans too, so a new finding under one may hide an old one.
    shared = [finding for finding in fresh if SHARED.intersection(finding.faults)]
    hidden = [finding for finding in gone if any(_alike(finding, f) for f in shared)]
    fixed = [f for f in gone if f not in hidden and _tried_again(f, old, new)]
    unproven = [f"the finding {_named(finding)}" for finding in gone if finding not in fixed]
    return Difference(
        new=fresh,
        remaining=known,
        fixed=fixed,
        lost=[*unproven, *_lost(old, new)],
    )


def _one_for_each_trigger(report: Report) -> tuple[Finding, ...]:
    """A known finding that a further fault now brings out has got worse."""
    return tuple(
        replace(finding, faults=faults, also=())
        for finding in report.findings
        for faults in finding.triggers
    )


def difference_lines(difference: Difference) -> Iterator[Line]:
    sections = (
        ("New", "✗", "red", [f"{_named(f)}: {f.message}" for f in difference.new]),
        ("No longer tested", "?", "yellow", difference.lost),
        ("Fixed", "✓", "green", [_named(finding) for finding in difference.fixed]),
        ("Still there", "·", "", [_named(finding) for finding in difference.remaining]),
    )
    for title, mark, style, items in sections:
        if items:
            yield title, "bold"
            yield from ((f"  {mark} {' '.join(item.split())}", style) for item in items)
    counts = ", ".join(f"{len(items)} {title.lower()}" for title, _, _, items in sections)
    yield counts, "bold red" if difference.exit_status else "bold green"


def _accounts_for(one: Finding, other: Finding) -> bool:
    """The same breach under further faults is the same finding. Under fewer, it got worse."""
    seen = {*other.faults, *(RACES if RACES.intersection(other.faults) else ())}
    return _alike(one, other) and seen.issuperset(one.faults)


def _alike(one: Finding, other: Finding) -> bool:
    return (one.rule, one.operation, one.cause) == (other.rule, other.operation, other.cause)


def _tried_again(finding: Finding, old: Report, new: Report) -> bool:
    met = next((rule.under_fault for rule in new.rules if rule.id == finding.rule), {})
    dropped = finding.operation in _operations(old) - _operations(new)
    return not dropped and bool(met) and all(met.get(fault) for fault in finding.faults)


def _lost(old: Report, new: Report) -> Iterator[str]:
    if WEAKEST_FIRST.index(new.truth) < WEAKEST_FIRST.index(old.truth):
        yield f"truth fell from {old.truth} to {new.truth}"
    if new.partial and not old.partial:
        yield f"the run is now partial: {'; '.join(new.partial)}"
    if new.verdict == "inconclusive" != old.verdict:
        yield f"the run is now inconclusive: {' '.join(new.reasons[:1])}"
    now = {rule.id: rule for rule in new.rules}
    for rule in old.rules:
        if rule.exercised and not ((later := now.get(rule.id)) and later.exercised):
            yield f"the rule {rule.id}" + (f": {later.to_test}" if later and later.to_test else "")
    for fault, count in old.faults.items():
        if count and not new.faults.get(fault):
            yield f"the fault {fault}"
    tried = {each.point for each in new.points}
    for each in old.points:
        # A point that few plans passed may come and go with timing, and a fix may take one away.
        is_steady = each.plans >= STEADY and (each.usual or not old.findings)
        if each.point not in tried and is_steady and each.faults:
            yield f"the point {each.point}"
    yield from (f"the operation {name}" for name in sorted(_operations(old) - _operations(new)))


def _operations(report: Report) -> set[str]:
    return {each.operation for each in report.coverage if each.seen}


def _named(finding: Finding) -> str:
    aside = ", waived" if finding.waiver else ", a warning" if finding.severity == "warning" else ""
    faults = " + ".join(finding.faults) or "no fault"
    return f"{finding.rule} ({finding.operation}) under {faults}{aside}"
