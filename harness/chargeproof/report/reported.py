"""What every format is drawn from, and the wording that they share."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from ..history.store import History
from .model import Finding, Report, Status
from .text import baseline_note, finding_lines, replay_command

TRUTH: Final = {
    "witness": "the harness played the provider, and saw every effect as it happened",
    "probe": "effects were listed afterwards, by a probe",
    "replies": "only what the API says of itself",
}
MAX_TOLD_LINES: Final = 200


@dataclass(frozen=True)
class Reported:
    report: Report
    history: History
    folder: Path  # this and the target file are only named, in replay commands
    target: Path | None = None
    log: str = ""

    def command(self, finding: Finding) -> str:
        return replay_command(finding, self.folder, self.target)

    def told(self, finding: Finding) -> str:
        """The finding as the terminal shows it, without the middle of a long timeline."""
        story = self.history.story(finding.plan)
        lines = [clipped(text) for text, _ in finding_lines(finding, story, self.command(finding))]
        if (extra := len(lines) - MAX_TOLD_LINES) > 0:
            lines[10 : 10 + extra] = [f"     … {extra:,} more lines"]
        return "\n".join(lines).rstrip()


def status_of(finding: Finding) -> Status:
    return "waived" if finding.waiver else "failed" if finding.severity == "error" else "warned"


def headline(report: Report) -> str:
    broken = [rule.id for rule in report.rules if rule.status == "failed"]
    held = sum(rule.status == "passed" for rule in report.rules)
    if broken:
        count = sum(status_of(finding) == "failed" for finding in report.findings)
        return f"The target broke {', '.join(broken)}: {counted(count, 'finding')}."
    if report.verdict == "fail":
        return "A waiver has expired."
    if report.verdict == "inconclusive":
        return "This run does not show whether the target is safe."
    if known := sum(finding.is_known for finding in report.findings):
        return f"Nothing is worse than in the baseline. Known findings still there: {known}."
    aside = f", with {counted(len(report.findings), 'finding')} waived or only a warning"
    return f"{counted(held, 'rule')} held under test{aside if report.findings else ''}."


def gaps(report: Report) -> Iterator[str]:
    """What the run as a whole left untested. Rules have their own reasons."""
    yield from baseline_note(report)
    if report.partial:
        yield f"This run was partial: {'; '.join(report.partial)}."
    if unfired := [name for name, count in report.faults.items() if not count]:
        yield f"Faults that never fired: {', '.join(unfired)}."
    yield from report.notes


def untested(report: Report) -> dict[str, str]:
    return {
        rule.id: rule.to_test or "its trigger was never observed"
        for rule in report.rules
        if rule.status in ("not-applicable", "not-exercised") and rule.applies
    }


def builds(history: History) -> Iterator[tuple[str, str, str]]:
    """Each subject's name and digest, and who says so."""
    # A check of the version endpoint that fails, or is never reached, leaves a doubt.
    confirmed = history.opened.asked_subjects if history.closed and not history.doubts else ()
    for name, digest in sorted(history.opened.subjects.items()):
        if name in confirmed:
            yield name, digest, "confirmed by the target before and after the run"
        else:
            yield name, digest, "as stated, not confirmed by the target"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def clipped(text: str, limit: int = 1000) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…"
