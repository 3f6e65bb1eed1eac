"""What the runner and the reader are told, besides which rule broke."""

from decimal import Decimal

import pytest

from chargeproof.contracts import CONTRACTS
from chargeproof.rules import jobs
from support.stories import Writer, act, books, call, funded, judged, lost, provider, terms_of, wait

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
