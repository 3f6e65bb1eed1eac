"""Within one story, the rules that another rule's breach accounts for."""

from dataclasses import replace

from chargeproof.judge.story import judge
from chargeproof.rules.effects import double_effect
from support.stories import Writer, act, judged, problem, provider, terms_of

DONE = act("committed", provider(), id="c1")
BUSY = act("in-progress")


def story(*steps):
    return Writer(terms_of()).play(steps)


def test_an_echo_gives_way_to_its_cause_though_it_broke_first():
    judgement = judged(story(DONE, act("committed", id="c2"), DONE))
    assert [rule.id for rule, _ in judgement.breaches] == ["double-effect"]


def test_of_rules_that_echo_in_a_circle_the_first_stands():
    circle = [
        replace(double_effect, id=name, echoes=frozenset(echo)) for name, echo in ("ab", "bc", "ca")
    ]
    assert [rule.id for rule, _ in judge(story(DONE, DONE), circle).breaches] == ["a"]


def test_a_breach_ends_the_wait_for_its_echoes_and_for_no_other_rule():
    def awaited(*steps):
        return [rule.id for rule, _ in judged(story(*steps)).waiting]

    assert awaited(DONE, DONE, BUSY) == []
    assert awaited(act("committed", provider(), **problem()), BUSY) == ["lost-result"]
