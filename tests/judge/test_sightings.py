"""What the casebook records of a breach, and which breaches it wants tried again."""

import pytest

from chargeproof.contracts import CONTRACTS
from chargeproof.history.events import Ended
from chargeproof.judge.casebook import Casebook
from support.stories import Writer, act, books, funded, provider, terms_of, wait

DONE = act("committed", provider())
REFUSED = (act("refused"), wait(), act("refused"))


class Run:
    def __init__(self, contract="idempotent"):
        self.book, self.plans = Casebook(terms_of(contract), CONTRACTS[contract].rules), 0

    def play(self, *steps, **began):
        self.plans += 1
        writer = Writer(self.book.terms, self.plans, **began)
        writer.play(steps)
        writer.add(Ended())
        self.book.add(writer.story)
        return self

    def unexamined(self):
        return [case.first.plan for case in self.book.unexamined()]


def test_a_sighting_names_its_intent_and_how_long_its_plan_took():
    run, stranger = Run(), act("committed", of="b@stranger", ref="b", by="stranger")
    story = Writer(run.book.terms).play([stranger])
    story.began.at, story.events[-1].at = 10.0, 12.5
    run.book.add(story)
    (case,) = run.book.findings()
    assert (case.first.intent, case.first.seconds, case.abandoned) == ("b", 2.5, False)


@pytest.mark.parametrize(
    ("rule", "reading"),
    [("leaked-hold", {"spent": 5, "held": 7}), ("unbilled-effect", {"spent": 0, "held": 0})],
)
def test_what_load_could_fake_is_no_finding_until_it_recurs_alone(rule, reading):
    steps = (funded(), DONE, wait(), books(**reading))
    run = Run("budget").play(*steps)
    assert (run.book.findings(), run.unexamined()) == ([], [1])
    run.play(*steps, purpose="confirm", origin=1, seeking=f"{rule} act")
    assert [case.first.rule.id for case in run.book.findings()] == [rule]


def test_only_the_three_smallest_of_alike_breaches_are_kept_for_trying():
    run = Run()
    for steps in (3, 9, 1, 2):
        run.play(*REFUSED, steps=steps)
    for origin in (1, 2, 3, 4):
        run.play(DONE, purpose="confirm", origin=origin, seeking="false-refusal act")
    assert [case.first.plan for case in run.book.dismissed()] == [1, 3, 4]


def test_a_finding_that_was_tried_is_not_opened_again_for_a_smaller_sighting():
    run = Run().play(DONE, DONE, steps=5)
    run.play(DONE, DONE, steps=5, purpose="shrink", origin=1, seeking="double-effect act")
    assert run.play(DONE, DONE, steps=2).unexamined() == []


def test_a_finding_explains_no_breach_of_another_operation():
    refund = {"operation": "refund"}
    changed = (act("committed", provider(), **refund), act("committed", amount=15, **refund))
    findings = Run().play(DONE, DONE).play(*changed).book.findings()
    assert [case.first.case for case in findings] == ["double-effect act", "changed-content refund"]
