"""What a call of the Python API returns."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..engine.launch import Outcome
from ..printable import printable
from ..report import text
from ..report.checked import check_lines, check_status
from ..report.model import EXIT_STATUS, Finding, Report, Verdict


class FindingWarning(UserWarning):
    """A rule of the severity `warning` was broken."""


@dataclass(frozen=True)
class Result:
    """A verdict and its grounds. It is true only if it is a pass, and prints as the CLI does."""

    verdict: Verdict
    folder: Path | None
    """The evidence. A check keeps none."""
    report: Report = field(repr=False)
    """report.json, as typed values."""
    summary: str = field(repr=False)
    """The text that follows the findings."""
    _timelines: tuple[str, ...] = field(default=(), repr=False)

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.report.findings

    def explain(self, rule: str) -> str:
        """The timeline, hint and replay command of each finding of that rule."""
        pairs = zip(self.findings, self._timelines, strict=False)
        return "\n".join(timeline for finding, timeline in pairs if finding.rule == rule)

    def assert_passed(self) -> None:
        """Raise AssertionError on a fail or an inconclusive run. Warnings are issued as such."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError(f"chargeproof: {self.verdict}\n\n{self}")
        for rule in self.report.rules:
            if rule.status == "warned":
                warnings.warn(self.explain(rule.id) or rule.id, FindingWarning, stacklevel=2)

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __str__(self) -> str:
        return "\n".join((*self._timelines, self.summary))


def of_run(outcome: Outcome) -> Result:
    report, folder = outcome.report, outcome.folder.absolute()
    timelines = []
    for finding in report.findings:
        command = text.replay_command(finding, outcome.folder, outcome.target_path)
        story = outcome.history.story(finding.plan)
        timelines.append(_plain(text.finding_lines(finding, story, command)))
    summary = _plain((*text.summary_lines(report), (f"Evidence: {outcome.folder}", "")))
    return Result(report.verdict, folder, report, summary, tuple(timelines))


def of_check(outcome: Outcome) -> Result:
    report, history = outcome.report, outcome.history
    verdicts = {status: verdict for verdict, status in EXIT_STATUS.items()}
    verdict = verdicts[check_status(report, history)]
    return Result(
        verdict,
        None,
        report,
        _plain(check_lines(report, history, outcome.set_ups, [str(outcome.target_path)])),
    )


def _plain(lines: Iterable[text.Line]) -> str:
    return "\n".join(printable(line).rstrip() for line, _ in lines)
