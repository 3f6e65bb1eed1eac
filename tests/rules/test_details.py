"""What the runner and the reader are told, besides which rule broke."""

from decimal import Decimal

import pytest
from rules.histories.books import NO_HOLDS

from chargeproof.contracts import CONTRACTS
from chargeproof.history.events import Problem
from chargeproof.rules import jobs
from support.stories import (
    PAST_LEASE,
    Writer,
    act,
    books,
    call,
    fired,
    funded,
    judged,
    lost,
    provider,
    terms_of,
    wait,
)

DONE = (funded(), act("committed", provider()))
RIVAL = act("committed", provider(of="b"), of="b")


def story(*steps, **terms):
    return Writer(terms_of("budget", **terms)).play(steps)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([funded(), act("accepted", hold=13)], "the reply gives a hold of 13, not 12"),
        (
            [funded(), act("committed", provider(), charge=4)],
            "the reply gives a charge of 4, not 5",
        ),
        ([funded(), act("unknown", lost()), RIVAL], "24 spent or held of 20: 4 over"),
        ([*DONE, wait(), books(spent=10)], "the books show 10 spent, and at most 5 is due"),
        ([*DONE, wait(), act("refused", of="b")], "12 is refused, though it was released"),
    ],
)
def test_a_breach_gives_the_figures(steps, message):
    assert [breach.message for _, breach in judged(story(*steps)).breaches] == [message]


def test_the_room_allows_for_doubt_and_for_the_tolerance_of_each_figure():
    assert jobs.room(story(*DONE), "A") == (15, 15)
    assert jobs.room(story(*DONE, act(None, of="b")), "A") == (3, 15)
    assert jobs.room(story(*DONE, call("fund", "committed", amount=30)), "A") == (25, 25)
    assert jobs.room(story(*DONE, tolerance=Decimal(1)), "A") == (13, 17)


def test_the_overshoot_is_what_was_billed_past_the_budget():
    assert jobs.overshoot(story(funded(8), act("committed", provider()), RIVAL)) == 2


def test_a_refusal_that_may_be_lag_is_asked_afresh_and_a_resume_again():
    def asks(*steps):
        return [(wait.ask, wait.long) for _, wait in judged(story(*steps)).waiting]

    raised = call("fund", "committed", amount=30)
    assert asks(*DONE, act("refused", of="b")) == [("afresh", False)]
    assert asks(funded(10), act("held"), raised, call("resume", "held")) == [("again", False)]


def test_the_rules_that_wait_on_the_books_are_settled_in_mid_plan():
    of_books = {rule.id for rule in CONTRACTS["budget"].rules if rule.of_books}
    assert {"false-refusal", "leaked-hold", "double-charge"} <= of_books
    assert "lost-result" not in of_books


@pytest.mark.parametrize("terms", [{}, NO_HOLDS], ids=["holds", "no holds"])
def test_a_job_of_two_provider_calls_is_admitted_once(terms):
    twice = act("committed", provider(continues=True), provider())
    assert judged(story(funded(), twice, **terms)).exercised["false-refusal"] == 1


def test_a_reply_that_departs_from_its_document_twice_is_one_breach():
    problems = tuple(Problem(rule="schema-violation", message=text) for text in ("one", "two"))
    judgement = judged(story(act("accepted", checked=True, problems=problems)))
    assert [breach.message for _, breach in judgement.breaches] == ["one"]


def test_a_key_that_is_stuck_for_two_contents_is_one_breach():
    busy = (act("in-progress"), act("in-progress", amount=15))
    stuck = Writer(terms_of()).play([fired("crash"), *busy, wait(PAST_LEASE), *busy])
    assert [breach.call for _, breach in judged(stuck).breaches] == stuck.calls[-1:]


def test_a_missing_hold_is_shown_at_the_last_read_that_missed_it():
    empty = books(available=20)
    blind = story(
        funded(), act("committed", provider(empty, wait(0.3), empty)), books(available=15)
    )
    _, last, _ = blind.of_kind("balance")
    assert [breach.call for _, breach in judged(blind).breaches] == [last]
