"""Findings that rest on the size of an error, on luck, or on who sent the second call."""

from decimal import Decimal

from chargeproof.contracts import CONTRACTS
from chargeproof.history.events import Ended, Wire
from chargeproof.judge.findings import Findings
from chargeproof.rules import admissions
from support.stories import Writer, act, books, funded, judged, lost, provider, terms_of, wait

TERMS = terms_of("budget")


def charged(cost, charge, plan):
    steps = funded(), act("committed", provider(cost=cost)), wait(), books(available=20 - charge)
    return Writer(TERMS, plan).play(steps)


def found(*stories):
    book = Findings(stories[0].terms, CONTRACTS["budget"].rules)
    for story in stories:
        book.add(story)
    return book


def test_one_flat_fee_is_one_finding_whatever_it_happens_to_equal():
    with_a_fee_of_4 = [charged(cost, cost + 4, plan) for plan, cost in enumerate((4, 8, 5), 1)]
    alone = [judged(story).breaches[0][0].id for story in with_a_fee_of_4]
    assert alone == ["double-charge", "leaked-hold", "wrong-amount"]
    book = found(*with_a_fee_of_4)
    assert [case.best.rule.id for case in book.unexamined()] == ["wrong-amount"]
    assert book.explained() == dict.fromkeys(alone[:2], "wrong-amount")


def test_a_repeated_charge_is_not_hidden_by_a_sum_that_fits_no_rule():
    second = act("committed", provider(of="b", cost=3), of="b")
    several = funded(), act("committed", provider()), second, wait(), books(spent=9)
    book = found(charged(5, 10, 1), Writer(TERMS, 2).play(several))
    assert [case.best.rule.id for case in book.findings()] == ["double-charge", "wrong-amount"]


def test_spend_that_a_short_period_may_have_wiped_must_go_missing_twice_more():
    terms = terms_of("budget", period=10.0)
    steps = funded(), *(act("committed", provider(of=n, cost=12), of=n) for n in "ab")
    book = found(Writer(terms).play(steps))
    for plan in (2, 3):
        assert not book.findings()
        again = Writer(terms, plan, purpose="confirm", origin=1, seeking="overspend act")
        book.add(again.play([*steps, lambda writer: writer.add(Ended())]))
    assert [case.best.rule.id for case in book.findings()] == ["overspend"]


def test_the_hint_names_the_sdk_only_if_it_sent_the_second_call():
    def hint(retries):
        request = Wire(line="POST /", headers={"x-stainless-retry-count": retries})
        story = Writer(TERMS).play([funded(), act("committed", lost(), provider(request=request))])
        return found(story).findings()[0].best.hint

    assert "max_retries=0" in hint("1") and not hint("0")


def test_a_long_plan_needs_no_search_for_refusals_that_are_far_from_the_edge(monkeypatch):
    monkeypatch.delattr(admissions, "explains_refusal")
    steps = [funded(2000)]
    for n in range(100):
        steps += [act("committed", provider(of=f"j{n}", cost=5 + Decimal(n) / 100), of=f"j{n}")]
        steps += [act("refused", of=f"r{n}", amount=3000)]
    story = Writer(TERMS).play([*steps, wait(), books(spent=548, held=0)])
    assert [rule.id for rule, _ in judged(story).breaches] == ["wrong-amount"]
