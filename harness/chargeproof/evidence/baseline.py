"""The findings of an earlier run, as waivers that keep them from failing this one."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from ..errors import SetupError
from ..model.terms import Waiver
from ..report.reported import status_of
from .diff import read_report


@dataclass(frozen=True)
class Baseline:
    name: str | None = None
    waivers: tuple[Waiver, ...] = ()


def read(path: Path | None, contract: str) -> Baseline:
    """What the target file waived is left out, so that its expiry still counts."""
    if path is None:
        return Baseline()
    report = read_report(path)
    if report.contract != contract:
        raise SetupError(
            f"The baseline {path} tests the contract `{report.contract}`, and this run"
            f" `{contract}`. Name the evidence of an earlier run on this target."
        )
    name = f"the baseline of {report.started:%Y-%m-%d %H:%M %Z}, seed {report.seed}"
    waivers = (
        Waiver(each.rule, f"known from {name}", date.max, each.operation, faults, each.cause)
        for each in report.findings
        if each.is_known or status_of(each) == "failed"
        for faults in each.triggers
    )
    return Baseline(name, tuple(waivers))
