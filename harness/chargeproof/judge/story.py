"""Judging one plan's story."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..history.story import Story
from ..rules.rule import Breach, Kept, Rule, Waiting


@dataclass
class Judgement:
    exercised: Counter[str] = field(default_factory=Counter)
    breaches: list[tuple[Rule, Breach]] = field(default_factory=list)
    waiting: list[tuple[Rule, Waiting]] = field(default_factory=list)
    # The rules that broke too, each with the rule whose breach stands for theirs.
    echoed: dict[str, str] = field(default_factory=dict)
    unsure: list[str] = field(default_factory=list)


def judge(story: Story, rules: Sequence[Rule]) -> Judgement:
    key = tuple(map(id, rules))
    judgement: Judgement = story.memo.get(key) or story.memo.setdefault(key, _judge(story, rules))
    return judgement


def _judge(story: Story, rules: Sequence[Rule]) -> Judgement:
    judgement = Judgement()
    breaches: list[tuple[Rule, Breach]] = []
    unproven: set[str] = set()
    for rule in rules:
        for check in rule.checks:
            for verdict in check(story):
                if isinstance(verdict, Kept):
                    judgement.exercised[rule.id] += 1
                elif isinstance(verdict, Breach):
                    breaches.append((rule, verdict))
                elif isinstance(verdict, Waiting):
                    judgement.waiting.append((rule, verdict))
                else:
                    judgement.unsure.append(verdict.message)
                    unproven |= rule.echoes if verdict.rests_on_a_guess else set()
    if unproven:
        breaches = [(rule, each) for rule, each in breaches if rule.id not in unproven]
        judgement.waiting = [(r, wait) for r, wait in judgement.waiting if r.id not in unproven]
    if (breaches or judgement.waiting) and story.began.spec.never_heals:
        breaches = [(rule, each) for rule, each in breaches if not (rule.liveness or each.waited)]
        judgement.waiting = []
    if breaches:
        causes = without_echoes(breaches)
        judgement.breaches = [(rule, breach) for rule, breach in breaches if rule in causes]
        judgement.exercised.update(rule.id for rule, _ in judgement.breaches)
        for rule in (rule for rule, _ in breaches if rule not in causes):
            judgement.echoed[rule.id] = next(
                (c for c in causes if rule.id in c.echoes), causes[0]
            ).id
        echoes = {echo for rule in causes for echo in rule.echoes}
        judgement.waiting = [(r, wait) for r, wait in judgement.waiting if r.id not in echoes]
    if unreadable := [call for call in story.calls if call.reading.unreadable]:
        # A reply may echo whatever an unusual request held, which says nothing of its format.
        unusual = {call.sent.subject for call in story.calls if call.unusual}
        usual = (call for call in unreadable if call.sent.subject not in unusual)
        judgement.unsure += (message for call in usual for message in call.reading.unreadable)
    return judgement


def without_echoes(breaches: Sequence[tuple[Rule, Breach]]) -> list[Rule]:
    """Of two rules that echo each other, the one that broke first stands."""
    in_time = sorted(breaches, key=lambda pair: pair[1].event.seq)
    broken = list(dict.fromkeys(rule for rule, _ in in_time))
    causes = [
        rule
        for index, rule in enumerate(broken)
        if not any(
            rule.id in other.echoes and (place < index or other.id not in rule.echoes)
            for place, other in enumerate(broken)
        )
    ]
    return causes or broken[:1]  # echoes may run in a circle
