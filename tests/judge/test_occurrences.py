"""What the casebook records of a breach, and which breaches it wants tried again."""

from datetime import date

import pytest

from chargeproof.contracts import CONTRACTS
from chargeproof.history.events import Ended, Watched
from chargeproof.judge.candidates import plan_showing
from chargeproof.judge.findings import Findings
from chargeproof.model.terms import Waiver
from support.stories import Writer, act, books, fired, funded, lost, provider, terms_of, wait

DONE = act("committed", provider())
REFUSED = (act("refused"), wait(), act("refused"))
AFTER_LOSS = (act("unknown", lost()), DONE)
AFTER_CRASH_TOO = (fired("crash"), *AFTER_LOSS)


class Run:
    def __init__(self, contract="idempotent", **terms):
        self.book = Findings(terms_of(contract, **terms), CONTRACTS[contract].rules)
        self.plans = 0

    def play(self, *steps, **began):
        self.plans += 1
        writer = Writer(self.book.terms, self.plans, **began)
        writer.play(steps)
        writer.add(Ended())
        self.book.add(writer.story)
        return self

    def unexamined(self):
        return plans_of(self.book.unexamined())


def plans_of(cases):
    return [case.first.plan for case in cases]


def waiving(faults):
    return Run(waivers=(Waiver("double-effect", "known", date.max, faults=faults),))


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


def test_a_call_that_may_be_another_plans_is_no_finding_until_it_recurs():
    steps = (DONE, provider(guessed=True))
    run = Run().play(*steps)
    assert (run.book.findings(), run.unexamined()) == ([], [1])
    run.play(*steps, purpose="confirm", origin=1, seeking="double-effect act")
    assert [case.first.rule.id for case in run.book.findings()] == ["double-effect"]


def test_only_the_three_smallest_of_alike_breaches_are_kept_for_trying():
    run = Run()
    for steps in (3, 9, 1, 2):
        run.play(*REFUSED, steps=steps)
    for origin in (1, 2, 3, 4):
        run.play(DONE, purpose="confirm", origin=origin, seeking="false-refusal act")
    assert plans_of(run.book.dismissed()) == [1, 3, 4]


def test_a_finding_that_was_tried_is_not_opened_again_for_a_smaller_sighting():
    run = Run().play(DONE, DONE, steps=5)
    run.play(DONE, DONE, steps=5, purpose="shrink", origin=1, seeking="double-effect act")
    assert run.play(DONE, DONE, steps=2).unexamined() == []


def test_a_finding_explains_no_breach_of_another_operation():
    refund = {"operation": "refund"}
    changed = (act("committed", provider(), **refund), act("committed", amount=15, **refund))
    findings = Run().play(DONE, DONE).play(*changed).book.findings()
    assert [case.first.case for case in findings] == ["double-effect act", "changed-content refund"]


def test_a_rule_is_breached_even_before_the_breach_is_confirmed():
    book = Run().play(*REFUSED).book
    assert book.breached("false-refusal") and not book.breached("double-effect")


def test_a_breach_that_adds_a_fault_to_a_waived_one_is_a_suspect_and_no_finding_yet():
    run = waiving(("provider-reply-lost",)).play(*AFTER_LOSS).play(*AFTER_CRASH_TOO)
    assert plans_of(run.book.findings()) == [1]
    assert plans_of(run.book.suspects()) == run.unexamined() == [1, 2]


@pytest.mark.parametrize("simplest", [(DONE, DONE), AFTER_LOSS], ids=["no fault", "a fault"])
def test_breaches_that_are_all_waived_are_one_suspect(simplest):
    run = waiving(None).play(*simplest).play(*AFTER_CRASH_TOO)
    assert plans_of(run.book.suspects()) == [1]


@pytest.mark.parametrize(
    ("replayed", "smaller", "findings"),
    [
        (True, AFTER_LOSS[:1], [1, 2]),
        (False, AFTER_LOSS[:1], [1]),
        (True, AFTER_CRASH_TOO[:2], [1]),
    ],
    ids=["both", "it was never replayed", "the smaller plan had the same faults"],
)
def test_a_suspect_is_a_finding_if_it_recurs_and_needs_its_further_fault(
    replayed, smaller, findings
):
    rerun = {"purpose": "shrink", "origin": 2, "seeking": "double-effect act"}
    run = waiving(("provider-reply-lost",)).play(*AFTER_LOSS).play(*AFTER_CRASH_TOO, steps=3)
    run.play(*smaller, steps=2, **rerun)
    if replayed:
        run.play(*AFTER_CRASH_TOO, steps=3, **rerun)
    assert plans_of(run.book.findings()) == findings


@pytest.mark.parametrize(
    ("fault", "recurrences", "tries", "steps"),
    [("crash", 1, 2, 1), ("crash", 1, 3, 2), ("crash", 2, 4, 1), ("burst", 1, 4, 1)],
    ids=["too few tries to tell", "it mostly passes", "it fails half the time", "a race"],
)
def test_the_smallest_plan_is_kept_unless_it_needs_luck(fault, recurrences, tries, steps):
    rerun = {"purpose": "replay", "origin": 1, "seeking": "double-effect act"}
    run = Run().play(fired(fault), DONE, DONE, steps=2)
    for number in range(tries):
        run.play(fired(fault), *[DONE] * (1 + (number < recurrences)), steps=1, **rerun)
    (case,) = run.book.findings()
    assert len(case.best.spec.steps) == steps


def ended(writer):
    writer.add(Ended())


def test_a_timeout_after_a_plans_end_does_not_put_its_breach_back_in_question():
    run, steps = Run(), (*REFUSED, ended, fired("provider-late", incidental=True))
    for began in ({}, {"purpose": "confirm", "origin": 1, "seeking": "false-refusal act"}):
        run.plans += 1
        run.book.add(Writer(run.book.terms, run.plans, **began).play(steps))
    assert [case.first.rule.id for case in run.book.findings()] == ["false-refusal"]


def test_work_that_is_done_after_a_plans_end_was_not_lost():
    steps = (act("accepted"), wait(), wait(), act("accepted"), ended)
    for after, suspected in (((), [1]), ((provider(),), [])):
        run = Run()
        run.book.add(Writer(run.book.terms, 1).play((*steps, *after)))
        assert run.unexamined() == suspected


@pytest.mark.parametrize(
    ("restarts", "watch"), [([], 603), ([fired("crash", incidental=True)], 33)]
)
def test_a_replay_does_not_wait_out_the_restarts_that_held_a_watch_up(restarts, watch):
    writer = Writer(terms_of(lease=5, watch=3))
    watched = [act("unknown", lost()), lambda writer: writer.add(Watched())]
    story = writer.play([*watched, wait(570), *restarts, wait(30), provider()])
    assert plan_showing(story, story.events[-1].seq).watch == watch
