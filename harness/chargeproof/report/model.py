"""report.json."""

from datetime import datetime
from typing import Final, Literal

from msgspec import Struct

from ..model.terms import Truth, Waiver

FORMAT: Final = 2

Verdict = Literal["pass", "fail", "inconclusive"]
Severity = Literal["error", "warning"]
Status = Literal[
    "passed", "failed", "warned", "waived", "explained", "not-exercised", "not-applicable"
]

EXIT_STATUS: Final[dict[Verdict, int]] = {"pass": 0, "fail": 1, "inconclusive": 3}


class RuleResult(Struct, frozen=True, kw_only=True):
    id: str
    status: Status
    exercised: int
    severity: Severity
    broken_when: str
    to_test: str | None = None  # what to add, if it is not applicable
    applies: bool = True  # false if it is about something that this target does not do
    explained_by: str | None = None  # the rule whose finding stands for this one's breaches
    under_fault: dict[str, int] = {}  # how often it was exercised under each fault, or "none"


class Finding(Struct, frozen=True, kw_only=True):
    rule: str
    severity: Severity
    operation: str
    faults: tuple[str, ...]
    steps: int
    replay: str
    message: str
    hint: str
    reproduced: int
    replays: int
    plan: int  # the smallest failing run of a plan, in the history
    event: int  # its offending event
    note: str  # what to say beside that event
    first_plan: int  # the failing run that was found first
    cause: str = ""
    waiver: Waiver | None = None
    id: str = ""  # the same in every run that finds it
    also: tuple[tuple[str, ...], ...] = ()  # the other faults that bring it out

    @property
    def triggers(self) -> tuple[tuple[str, ...], ...]:
        return self.faults, *self.also

    @property
    def is_known(self) -> bool:
        return self.waiver is not None and self.waiver.known is not None


class Coverage(Struct, frozen=True, kw_only=True):
    """The statuses of one bound operation."""

    operation: str
    documented: tuple[str, ...]
    seen: dict[str, int]


class PointCoverage(Struct, frozen=True, kw_only=True):
    """One place in the target's work, and in how many plans each fault fired there."""

    point: str
    plans: int  # how many passed it
    usual: bool  # whether a plan passed it with no fault in play
    faults: dict[str, int]


class Report(Struct, frozen=True, kw_only=True):
    format: int
    verdict: Verdict
    seed: int
    truth: Truth
    injector: str
    contract: str
    version: str
    started: datetime
    seconds: float
    target: str
    subjects: dict[str, str]
    partial: tuple[str, ...]  # what options took out of the run
    shard: tuple[int, int] | None
    plans: int
    requests: int
    events: int
    watched: float  # the longest that any one plan was watched, in seconds
    faults: dict[str, int]  # in how many plans each fault that could fire did
    reasons: tuple[str, ...]  # why it is not a pass, besides its findings
    notes: tuple[str, ...]  # what was left unchecked, and other things that a reader should know
    rules: tuple[RuleResult, ...]
    findings: tuple[Finding, ...]
    coverage: tuple[Coverage, ...]
    points: tuple[PointCoverage, ...] = ()
    baseline: str | None = None  # the earlier run whose findings do not fail this one
    unused_waivers: tuple[str, ...] = ()  # their rules

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]
