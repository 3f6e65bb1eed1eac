"""From breaches to findings: one cause, one finding."""

from collections import Counter
from collections.abc import Sequence
from typing import Final

from ..history.story import Story
from ..model import faults
from ..model.terms import Terms, Waiver
from ..rules.applicability import judgeable
from ..rules.rule import Rule
from .candidates import Candidate, Occurrence, Rerun, occurrences_in
from .story import Judgement, judge

RERUNS: Final = frozenset({"confirm", "shrink", "replay"})
# How many look-alike breaches of a liveness rule are tried alone before load takes the blame.
CONFIRMATIONS: Final = 3


class Findings:
    def __init__(self, terms: Terms, rules: Sequence[Rule]) -> None:
        self.terms = terms
        self.rules = judgeable(rules, terms)
        self.exercised: Counter[str] = Counter()
        self.under_fault: Counter[tuple[str, str]] = Counter()
        self.fired: Counter[str] = Counter()
        self.unsure: dict[str, None] = {}
        self.filed = 0  # how many breaches have been put on file
        self._echoed: dict[str, set[str]] = {}
        self._cases: dict[tuple[int, str], Candidate] = {}
        self._alike: dict[tuple[str, frozenset[str]], list[Candidate]] = {}

    def add(self, story: Story) -> None:
        """A story may be added again, once it has grown."""
        judgement, began = judge(story, self.rules), story.began
        occurrences = occurrences_in(story, self.rules)
        if began.purpose == "control":
            # It is sent to a target that may be unwell, so only what cannot be faked counts.
            occurrences = {n: each for n, each in occurrences.items() if not each.needs_confirming}
        elif began.purpose not in RERUNS or not began.origin:
            self._count(story, judgement)
        elif case := self._cases.get((began.origin, began.seeking)):
            self._note_rerun(case, story, occurrences.pop(began.seeking, None))
            occurrences = {n: each for n, each in occurrences.items() if not each.needs_confirming}
        for occurrence in occurrences.values():
            self._file(occurrence)
        for rule, cause in judgement.echoed.items():
            self._echoed.setdefault(rule, set()).add(cause)

    def _note_rerun(self, case: Candidate, story: Story, seen: Occurrence | None) -> None:
        """One whose fault did not fire says nothing of how often the breach recurs."""
        began = story.began
        missed = began.spec.planned_faults() & case.first.faults - story.faults
        if seen or (
            story.ended and story.ended.complete and (not missed or began.purpose == "confirm")
        ):
            case.reruns.append(Rerun(began.spec, began.purpose == "confirm", story.faults, seen))

    def findings(self) -> list[Candidate]:
        return self._distinct([case for case in self._cases.values() if case.confirmed])

    def by_cause(self) -> list[list[Candidate]]:
        """The findings, with those that only another fault of the same family tells apart."""
        groups: dict[object, list[Candidate]] = {}
        for case in self.findings():
            waiver = self.waiver_of(case.best)
            standing = waiver and (waiver.reason, waiver.expires)
            groups.setdefault((case.best.identity, standing), []).append(case)
        return [sorted(group, key=_plainest_first) for group in groups.values()]

    def suspects(self) -> list[Candidate]:
        """Confirmed candidates, with those that a waiver may cover until they are shrunk."""
        confirmed = [case for case in self._cases.values() if case.confirmed]
        return self._distinct(confirmed, inquiring=True)

    def unexamined(self) -> list[Candidate]:
        """Those that may be findings of their own, and have not been tried again."""
        standing = [case for case in self._cases.values() if not self._blamed_on_load(case)]
        return [case for case in self._distinct(standing, inquiring=True) if not case.reruns]

    def explained(self) -> dict[str, str]:
        """The rules that some history broke, each with that of the finding that stands for it."""
        findings = [case.best for case in self.findings()]
        standing = {finding.rule.id for finding in findings}
        found: dict[str, str] = {}
        for case in self._cases.values():
            causes = (each for each in findings if _accounts_for(each, case.best))
            if not case.dismissed and (cause := next(causes, None)):
                found.setdefault(case.first.rule.id, cause.rule.id)
        for rule, causes_ in self._echoed.items():
            if real := sorted(
                found.get(each, each) for each in causes_ & (standing | found.keys())
            ):
                found.setdefault(rule, real[0])
        return {rule: cause for rule, cause in found.items() if rule not in standing}

    def breached(self, rule: str) -> bool:
        return any(case.first.rule.id == rule for case in self._cases.values())

    def dismissed(self) -> list[Candidate]:
        return [case for case in self._cases.values() if case.dismissed]

    def waiver_of(self, occurrence: Occurrence) -> Waiver | None:
        key = occurrence.rule.id, occurrence.operation, occurrence.faults, occurrence.cause
        covering = (waiver for waiver in self.terms.waivers if waiver.covers(*key))
        return max(covering, key=lambda waiver: waiver.expires, default=None)

    def _count(self, story: Story, judgement: Judgement) -> None:
        self.exercised += judgement.exercised
        self.fired.update({event.fault for event in story.fired if not event.incidental})
        for fault in story.faults or ("none",):
            for rule, count in judgement.exercised.items():
                self.under_fault[rule, fault] += count
        self.unsure |= dict.fromkeys(judgement.unsure)

    def _file(self, occurrence: Occurrence) -> None:
        """Only the smallest few of a kind are worth trying again, so memory stays flat."""
        alike = self._alike.setdefault((occurrence.case, occurrence.faults), [])
        if known := self._cases.get((occurrence.plan, occurrence.case)):
            known.first = occurrence
            return
        self.filed += not any(each.confirmed for each in alike)
        alike.append(case := Candidate(occurrence))
        self._cases[occurrence.plan, occurrence.case] = case
        untried = [each for each in alike if not each.reruns]
        if len(untried) > CONFIRMATIONS:
            largest = max(
                untried, key=lambda each: (not each.confirmed, each.first.size, each.first.plan)
            )
            alike.remove(largest)
            del self._cases[largest.first.plan, largest.first.case]

    def _blamed_on_load(self, case: Candidate) -> bool:
        alike = self._alike[case.first.case, case.first.faults]
        tried_enough = sum(each.dismissed for each in alike) >= CONFIRMATIONS
        return case.dismissed or (tried_enough and not case.confirmed)

    def _distinct(self, cases: list[Candidate], inquiring: bool = False) -> list[Candidate]:
        order = {rule.id: index for index, rule in enumerate(self.rules)}
        ranked = sorted(
            ((case, case.best) for case in cases),
            key=lambda p: (len(p[1].faults), order[p[1].rule.id], not p[0].reruns, p[1].size),
        )
        kept: list[tuple[Candidate, Occurrence]] = []
        for case, best in ranked:
            if not any(self._covers(other, case, best, inquiring) for _, other in kept):
                kept = [each for each in kept if not self._covers(best, *each, inquiring)]
                kept.append((case, best))
        return [case for case, _ in kept]

    def _covers(
        self, cause: Occurrence, case: Candidate, best: Occurrence, inquiring: bool
    ) -> bool:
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


def _plainest_first(case: Candidate) -> tuple[bool, list[int]]:
    places = [place for place, name in enumerate(faults.ALL) if name in case.best.faults]
    return case.was_lucky(case.best), [len(places), *places]


def _accounts_for(cause: Occurrence, other: Occurrence) -> bool:
    same_place = cause.operation == other.operation and not other.cause
    plainer = other.or_else == cause.rule.id and not cause.or_else
    echoes = (other.rule.id in cause.rule.explains or plainer) and same_place
    return cause.faults <= other.faults and (cause.case == other.case or echoes)
