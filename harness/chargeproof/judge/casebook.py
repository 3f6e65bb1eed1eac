"""From breaches to findings: one cause, one finding."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final

from msgspec.json import encode

from ..history.story import Story
from ..model.plan import Plan
from ..model.terms import Terms, Waiver
from ..rules.rule import Breach, Rule
from .applicability import judgeable
from .story import Judgement, judge

TRIALS: Final = frozenset({"confirm", "shrink", "replay"})
# How many look-alike breaches of a liveness rule are tried alone before load takes the blame.
CONFIRMATIONS: Final = 3
TRIES_TO_TELL_LUCK: Final = 3


@dataclass(frozen=True)
class Sighting:
    """One breach, in one run of one plan."""

    rule: Rule
    operation: str
    cause: str
    faults: frozenset[str]
    plan: int
    spec: Plan
    message: str
    note: str
    event: int
    intent: str
    seconds: float
    needs_confirming: bool  # load could have faked it

    @property
    def case(self) -> str:
        return f"{self.rule.id} {self.operation} {self.cause}".strip()

    @property
    def size(self) -> tuple[int, int, int]:
        return len(self.faults), len(self.spec.steps), len(encode(self.spec))


@dataclass(frozen=True)
class Trial:
    spec: Plan
    alone: bool
    faults: frozenset[str]
    seen: Sighting | None


@dataclass(eq=False)
class Case:
    """A first sighting, and what came of trying to repeat and shrink it."""

    first: Sighting
    trials: list[Trial] = field(default_factory=list)

    abandoned: bool = False  # its plan could not be run again

    @property
    def best(self) -> Sighting:
        """The smallest that needs no luck, if any. On a tie, the first failing history is kept."""
        seen = (trial.seen for trial in self.trials if trial.seen)
        return min((self.first, *seen), key=lambda each: (self.was_lucky(each), each.size))

    @property
    def confirmed(self) -> bool:
        return not self.first.needs_confirming or any(t.alone and t.seen for t in self.trials)

    @property
    def dismissed(self) -> bool:
        return not self.confirmed and any(trial.alone for trial in self.trials)

    @property
    def reproduced(self) -> tuple[int, int]:
        return self._recurrences(self.best.spec)

    def was_lucky(self, sighting: Sighting) -> bool:
        """Its plan mostly passes, and is not a burst, of which that is expected."""
        recurred, tries = self._recurrences(sighting.spec)
        seldom = tries >= TRIES_TO_TELL_LUCK and recurred < tries / 2
        return seldom and "burst" not in sighting.faults

    def needs_more_than(self, faults: frozenset[str]) -> bool:
        """It recurs every time, and did not in a smaller plan that fired those faults."""
        recurred, replays = self.reproduced
        fewer = (trial for trial in self.trials if faults <= trial.faults < self.best.faults)
        return 0 < recurred == replays and any(trial.seen is None for trial in fewer)

    def _recurrences(self, spec: Plan) -> tuple[int, int]:
        replays = [trial for trial in self.trials if trial.spec == spec]
        return sum(trial.seen is not None for trial in replays), len(replays)


class Casebook:
    def __init__(self, terms: Terms, rules: Sequence[Rule]) -> None:
        self.terms = terms
        self.rules = judgeable(rules, terms)
        self.exercised: Counter[str] = Counter()
        self.under_fault: Counter[tuple[str, str]] = Counter()
        self.fired: Counter[str] = Counter()
        self.unsure: dict[str, None] = {}
        self._cases: dict[tuple[int, str], Case] = {}
        self._alike: dict[tuple[str, frozenset[str]], list[Case]] = {}

    def add(self, story: Story) -> None:
        judgement, began = judge(story, self.rules), story.began
        sightings: dict[str, Sighting] = {}
        for rule, breach in judgement.breaches:
            sighting = _sighting(story, rule, breach)
            sightings.setdefault(sighting.case, sighting)
        if began.purpose not in TRIALS or not began.origin:
            self._count(story, judgement)
        elif case := self._cases.get((began.origin, began.seeking)):
            seen = sightings.pop(began.seeking, None)
            if seen or (story.ended and story.ended.complete):
                case.trials.append(
                    Trial(began.spec, began.purpose == "confirm", story.faults, seen)
                )
            sightings = {
                name: each for name, each in sightings.items() if not each.needs_confirming
            }
        for sighting in sightings.values():
            self._file(sighting)

    def findings(self) -> list[Case]:
        return self._distinct([case for case in self._cases.values() if case.confirmed])

    def suspects(self) -> list[Case]:
        """The findings, and what only shrinking can tell from a waived one."""
        confirmed = [case for case in self._cases.values() if case.confirmed]
        return self._distinct(confirmed, inquiring=True)

    def unexamined(self) -> list[Case]:
        """Those that may be findings of their own, and have not been tried again."""
        standing = [case for case in self._cases.values() if not self._blamed_on_load(case)]
        return [case for case in self._distinct(standing, inquiring=True) if not case.trials]

    def broken(self) -> set[str]:
        """The rules that break with no fault in play, even if another finding is to blame."""
        firsts = (case.first for case in self._cases.values() if case.confirmed)
        return {first.rule.id for first in firsts if not first.faults}

    def breached(self, rule: str) -> bool:
        return any(case.first.rule.id == rule for case in self._cases.values())

    def dismissed(self) -> list[Case]:
        return [case for case in self._cases.values() if case.dismissed]

    def waiver_of(self, sighting: Sighting) -> Waiver | None:
        key = sighting.rule.id, sighting.operation, sighting.faults
        covering = (waiver for waiver in self.terms.waivers if waiver.covers(*key))
        return max(covering, key=lambda waiver: waiver.expires, default=None)

    def _count(self, story: Story, judgement: Judgement) -> None:
        self.exercised += judgement.exercised
        self.fired.update({event.fault for event in story.fired if not event.incidental})
        for fault in story.faults or ("none",):
            for rule, count in judgement.exercised.items():
                self.under_fault[rule, fault] += count
        self.unsure |= dict.fromkeys(judgement.unsure)

    def _file(self, sighting: Sighting) -> None:
        """Only the smallest few of a kind are worth trying again, so memory stays flat."""
        alike = self._alike.setdefault((sighting.case, sighting.faults), [])
        alike.append(case := Case(sighting))
        self._cases[sighting.plan, sighting.case] = case
        untried = [each for each in alike if not each.trials]
        if len(untried) > CONFIRMATIONS:
            largest = max(untried, key=lambda each: (each.first.size, each.first.plan))
            alike.remove(largest)
            del self._cases[largest.first.plan, largest.first.case]

    def _blamed_on_load(self, case: Case) -> bool:
        alike = self._alike[case.first.case, case.first.faults]
        tried_enough = sum(each.dismissed for each in alike) >= CONFIRMATIONS
        return case.dismissed or (tried_enough and not case.confirmed)

    def _distinct(self, cases: list[Case], inquiring: bool = False) -> list[Case]:
        order = {rule.id: index for index, rule in enumerate(self.rules)}
        ranked = sorted(
            ((case, case.best) for case in cases),
            key=lambda p: (len(p[1].faults), order[p[1].rule.id], not p[0].trials, p[1].size),
        )
        kept: list[tuple[Case, Sighting]] = []
        for case, best in ranked:
            if not any(self._covers(other, case, best, inquiring) for _, other in kept):
                kept = [each for each in kept if not self._covers(best, *each, inquiring)]
                kept.append((case, best))
        return [case for case, _ in kept]

    def _covers(self, cause: Sighting, case: Case, best: Sighting, inquiring: bool) -> bool:
        """A waived finding must not hide one that may have a cause of its own."""
        if not _accounts_for(cause, best):
            return False
        if not self.waiver_of(cause):
            return True
        if not cause.faults:
            return cause.case == best.case and bool(self.waiver_of(best))
        if self.waiver_of(best) or cause.faults == best.faults:
            return True
        return not (inquiring or case.needs_more_than(cause.faults))


def _accounts_for(cause: Sighting, other: Sighting) -> bool:
    same_place = cause.operation == other.operation and not other.cause
    echoes = other.rule.id in cause.rule.explains and same_place
    return cause.faults <= other.faults and (cause.case == other.case or echoes)


def _sighting(story: Story, rule: Rule, breach: Breach) -> Sighting:
    sent, spec = breach.call.sent if breach.call else None, story.began.spec
    intent = sent.subject.partition("@")[0] if sent else ""
    own = sent and (sent.kind == "act" or breach.cause)
    return Sighting(
        rule,
        sent.operation if sent and own else spec.intent(intent).operation,
        breach.cause,
        story.faults,
        story.began.plan,
        spec,
        breach.message,
        breach.note,
        breach.event.seq,
        intent,
        story.events[-1].at - story.began.at,
        rule.liveness or (breach.waited and rule.severity == "error"),
    )
