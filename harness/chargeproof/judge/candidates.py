"""A breach that may become a finding, and what came of running its plan again."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Final

from msgspec.json import encode
from msgspec.structs import replace

from ..history.story import Story
from ..model import faults
from ..model.operations import KINDS, Role
from ..model.plan import Plan
from ..rules.rule import Breach, Rule
from .story import judge

TRIES_TO_TELL_LUCK: Final = 3
WATCH_MARGIN_SECONDS: Final = 2


@dataclass(frozen=True)
class Occurrence:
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
    needs_confirming: bool  # load or another plan could have faked it
    by_chance: bool = False
    or_else: str = ""
    hint: str = ""

    @property
    def case(self) -> str:
        return f"{self.rule.id} {self.operation} {self.cause}".strip()

    @property
    def identity(self) -> str:
        """It does not depend on which plan, or which fault of a family, came first."""
        families = "+".join(sorted({faults.family(name) for name in self.faults})) or "no-fault"
        return "/".join(filter(None, (self.rule.id, self.operation, families, self.cause)))

    @property
    def size(self) -> tuple[int, int, int]:
        return len(self.faults), len(self.spec.steps), len(encode(self.spec))


@dataclass(frozen=True)
class Rerun:
    spec: Plan
    alone: bool
    faults: frozenset[str]
    seen: Occurrence | None


@dataclass(eq=False)
class Candidate:
    """A first sighting, and what came of trying to repeat and shrink it."""

    first: Occurrence
    reruns: list[Rerun] = field(default_factory=list)

    abandoned: bool = False  # its plan could not be run again

    @property
    def best(self) -> Occurrence:
        """The smallest that needs no luck, if any. On a tie, the first failing history is kept."""
        seen = (rerun.seen for rerun in self.reruns if rerun.seen)
        return min((self.first, *seen), key=lambda each: (self.was_lucky(each), each.size))

    @property
    def confirmed(self) -> bool:
        recurred = sum(bool(rerun.alone and rerun.seen) for rerun in self.reruns)
        return not self.first.needs_confirming or recurred > self.first.by_chance

    @property
    def dismissed(self) -> bool:
        return not self.confirmed and any(rerun.alone for rerun in self.reruns)

    @property
    def reproduced(self) -> tuple[int, int]:
        return self._recurrences(self.best.spec)

    def was_lucky(self, occurrence: Occurrence) -> bool:
        """Its plan mostly passes, and is not a burst, of which that is expected."""
        recurred, tries = self._recurrences(occurrence.spec)
        seldom = tries >= TRIES_TO_TELL_LUCK and recurred < tries / 2
        return seldom and "burst" not in occurrence.faults

    def needs_more_than(self, faults: frozenset[str]) -> bool:
        """It recurs every time, and did not in a smaller plan that fired those faults."""
        recurred, replays = self.reproduced
        fewer = (rerun for rerun in self.reruns if faults <= rerun.faults < self.best.faults)
        return 0 < recurred == replays and any(rerun.seen is None for rerun in fewer)

    def _recurrences(self, spec: Plan) -> tuple[int, int]:
        replays = [rerun for rerun in self.reruns if rerun.spec == spec]
        return sum(rerun.seen is not None for rerun in replays), len(replays)


def occurrences_in(story: Story, rules: Sequence[Rule]) -> dict[str, Occurrence]:
    """By case. Once a plan has ended, only a late effect can clear a breach that stood."""
    found, seen = _persisting(story, rules), _as_it_was_seen(story)
    if seen is not story:
        judgement = judge(story, rules)
        uncleared = {rule.id for rule, _ in (*judgement.breaches, *judgement.waiting)}
        had_late_effect = _effects(story) != _effects(seen)
        for case, stood in _persisting(seen, rules).items():
            stands = stood.rule.id in uncleared or not had_late_effect
            if stands and (case not in found or found[case].needs_confirming):
                found[case] = stood
    return found


def _effects(story: Story) -> int:
    return len(story.moves) + sum(bool(visit.commit) for visit in story.visits)


def _as_it_was_seen(story: Story) -> Story:
    """Without what came once nobody was asking, which no later call could have answered."""
    ended, quiet = story.ended, story.quiet
    if ended is None or story.events[-1] is ended or not story.terms.has("witness"):
        return story
    last = max((call.last.seq for call in story.calls), default=0)
    seen = Story(story.terms)
    for event in story.events:
        was_asking = event.seq <= ended.seq or (quiet and quiet.seq <= event.seq <= last)
        if was_asking and seen.can_place(event):
            seen.add(event)
    return story if len(seen.events) == len(story.events) else seen


def _persisting(story: Story, rules: Sequence[Rule]) -> dict[str, Occurrence]:
    """One that load could have faked persists if it is still there when all is quiet."""
    quiet, found = story.quiet, dict[str, Occurrence]()
    busy = Story(story.terms, (e for e in story.events if e.seq < quiet.seq)) if quiet else story
    for rule, breach in judge(busy, rules).breaches:
        occurrence = _occurrence(busy, rule, breach)
        found.setdefault(occurrence.case, occurrence)
    for rule, breach in judge(story, rules).breaches if quiet else ():
        again = _occurrence(story, rule, breach)
        asked_again = breach.ask == "probe" or (
            quiet and breach.call and breach.call.start > quiet.seq
        )
        if not again.needs_confirming:
            found.setdefault(again.case, again)
        elif asked_again and again.case in found:
            found[again.case] = dataclasses.replace(found[again.case], needs_confirming=False)
    return found


def plan_showing(story: Story, event: int) -> Plan:
    """The story's plan, watched for as long as it takes for that event to come."""
    plan, audited = story.began.spec, story.watched or story.ended
    if plan.watch is not None or audited is None or event < audited.seq:
        return plan
    at = next(each.at for each in story.events if each.seq >= event)
    # The restarts of other plans can hold a watch up for minutes, which a replay need not wait.
    held_up = (e.at for e in story.fired if e.fault in faults.SHARED and e.seq < event)
    needed = max(story.terms.watch, story.terms.lease, at - max(held_up, default=audited.at))
    seconds = ceil(min(at - audited.at, needed)) + WATCH_MARGIN_SECONDS
    return replace(plan, watch=min(3600, seconds))


def _occurrence(story: Story, rule: Rule, breach: Breach) -> Occurrence:
    sent, spec = breach.call.sent if breach.call else None, plan_showing(story, breach.event.seq)
    intent = sent.subject.partition("@")[0] if sent else ""
    own = sent and (KINDS[sent.kind].role in (Role.WORK, Role.CHANGE) or breach.cause)
    works = (c.sent.operation for c in story.in_role(Role.WORK) if c.sent.subject == intent)
    operation = sent.operation if sent and own else next(works, spec.intent(intent).operation)
    return Occurrence(
        rule,
        breach.operation or operation,
        breach.cause,
        story.faults,
        story.began.plan,
        spec,
        breach.message,
        breach.note,
        breach.event.seq,
        intent,
        story.events[-1].at - story.began.at,
        rule.needs_confirming(breach) or any(visit.arrived.guessed for visit in story.visits),
        breach.by_chance,
        breach.or_else,
        breach.hint,
    )
