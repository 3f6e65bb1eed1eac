"""Breaches that leave the usual totals right, and the correct histories most like them."""

from decimal import Decimal
from functools import partial

import pytest

from chargeproof.history.events import Reading, Wire
from support.stories import (
    Writer,
    act,
    books,
    declined,
    fired,
    funded,
    judged,
    lost,
    provider,
    terms_of,
    wait,
)

FULL_BILL = (funded(), act("unknown", provider(cost=12), mapped=True))
ERROR = partial(act, "unknown")
turn = partial(act, amount=2)
STARTER = (funded(0, starter=6), turn("accepted", provider(cost=1), funding="auto"))


def breaches(contract, *steps, **terms):
    judgement = judged(Writer(terms_of(contract, **terms)).play(steps))
    return [(rule.id, breach.message) for rule, breach in judgement.breaches]


def paid_by(source, **figures):
    """`funding` names a field of both request and reply, and here the reply's is meant."""
    return lambda writer: writer.reply(writer.send("get"), "committed", funding=source, **figures)


def test_a_hold_beside_the_right_charge_has_leaked_though_the_caller_never_heard():
    hung_up = act(None, provider(fired("client-abort")))
    found = breaches("budget", funded(), hung_up, wait(), books(spent=5, held=12))
    assert [rule for rule, _ in found] == ["leaked-hold"]


def test_a_job_that_cost_its_whole_hold_must_still_be_settled():
    assert breaches("budget", *FULL_BILL, wait(), books(spent=0, held=12)) == [
        ("leaked-hold", "the books hold 12, and at most 0 is unsettled")
    ]


@pytest.mark.parametrize(
    "steps",
    [
        (*FULL_BILL, wait(), books(spent=12, held=0)),
        (*FULL_BILL, books(spent=0, held=12)),
        (*FULL_BILL, wait(), books(available=8)),
        (funded(), act("unknown", lost(cost=12)), wait(), books(spent=0, held=12)),
        (
            funded(baseline=Reading(spent=Decimal(0), held=Decimal(5))),
            FULL_BILL[1],
            wait(),
            books(spent=12, held=5),
        ),
    ],
    ids=["settled", "may lag", "only the sum is shown", "no bill came", "an earlier plan's hold"],
)
def test_these_holds_have_not_leaked(steps):
    assert breaches("budget", *steps) == []


@pytest.mark.parametrize(
    ("contract", "opening", "asking"),
    [
        ("budget", funded(), ERROR()),
        ("wallet", funded(0, starter=6), turn("refused", funding="starter")),
        ("wallet", funded(6), ERROR(funding="default", amount=None)),
    ],
)
def test_a_first_job_that_fits_must_get_in(contract, opening, asking):
    assert breaches(contract, opening, asking) == []
    assert breaches(contract, opening, asking, wait(), asking) == [
        ("false-refusal", "valid work that fits is turned down")
    ]


@pytest.mark.parametrize(
    ("contract", "before", "asking"),
    [
        ("budget", [funded(11)], ERROR()),
        ("budget", [funded(20, doubt=9)], ERROR()),
        ("budget", [funded(), fired("link-down")], ERROR()),
        ("budget", [funded()], ERROR(throttled=True)),
        ("budget", [funded()], ERROR(mapped=True)),
        ("budget", [funded(), act("committed", provider(of="b", cost=12), of="b")], ERROR()),
        ("wallet", [funded(6, starter=3)], turn("refused", funding="starter")),
    ],
    ids=["too dear", "may be", "a fault", "rate limit", "a state", "a second job", "source is low"],
)
def test_these_jobs_may_be_turned_down(contract, before, asking):
    assert breaches(contract, *before, asking, wait(), asking) == []


@pytest.mark.parametrize("figure", ["hold", "charge"])
def test_a_turn_that_the_allowance_pays_for_shows_nothing_on_the_wallet(figure):
    assert breaches("wallet", *STARTER, paid_by("starter", **{figure: 0})) == []
    assert breaches("wallet", *STARTER, paid_by("starter", **{figure: 1})) == [
        ("wrong-amount", f"the reply gives a wallet {figure} of 1, not 0")
    ]


@pytest.mark.parametrize(("left", "rules"), [(5, []), (6, ["unbilled-effect"])])
def test_a_first_call_is_owed_though_the_second_is_declined(left, rules):
    steps = (funded(6), turn("failed", provider(cost=1, continues=True), declined()), wait())
    assert [rule for rule, _ in breaches("wallet", *steps, books(available=left))] == rules


@pytest.mark.parametrize(("spent", "rule"), [(1, "unbilled-effect"), (2, "wrong-amount")])
def test_two_whole_charges_that_are_missing_are_not_a_wrong_amount(spent, rule):
    costs = {"a": 7, "b": 3, "c": 1}
    jobs = [act("committed", provider(of=of, cost=cost), of=of) for of, cost in costs.items()]
    steps = (funded(), *jobs, wait(), books(spent=spent))
    assert [name for name, _ in breaches("budget", *steps, hold_factor=Decimal(0))] == [rule]


@pytest.mark.parametrize(("spent", "broken"), [(0, []), (5, []), (10, ["double-charge"])])
def test_a_void_that_was_refused_excuses_no_second_charge(spent, broken):
    steps = (funded(), act("committed", provider()), declined(kind="void"), wait())
    assert [rule for rule, _ in breaches("budget", *steps, books(spent=spent, held=0))] == broken


@pytest.mark.parametrize(
    ("having", "broken"), [("", ["leaked-hold"]), ("commits.500", []), ("errors-commit", [])]
)
def test_an_error_that_never_commits_is_a_final_no(having, broken):
    def fails(writer):
        writer.answer(writer.arrive(), "error", response=Wire("500"))

    steps = (funded(), act("failed", fails), wait(), books(spent=0, held=12))
    without = "" if having == "errors-commit" else "errors-commit"
    assert [r for r, _ in breaches("budget", *steps, having=having, without=without)] == broken
