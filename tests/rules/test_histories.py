import pytest
from rules.histories import (
    access,
    admissions,
    books,
    clients,
    deferred,
    effects,
    holds,
    intruders,
    lag,
    meters,
    payments,
    platform,
    quotes,
    retries,
    tolerance,
    turns,
)

from chargeproof.contracts import CONTRACTS
from support.stories import Writer, funded, judged, terms_of

MODULES = (access, admissions, books, deferred, effects, holds, intruders)
MODULES += (clients, lag, meters, payments, platform, quotes, retries, tolerance, turns)
CASES = [case for module in MODULES for case in module.CASES]


def verdict_of(judgement, rule_id):
    for rule, breach in judgement.breaches:
        if rule.id == rule_id:
            confirmed_alone = rule.liveness or (breach.waited and rule.severity == "error")
            return "suspected" if confirmed_alone else "broken"
    if judgement.unsure:
        return "unsure"
    if any(rule.id == rule_id for rule, _ in judgement.waiting):
        return "waiting"
    return "kept" if judgement.exercised[rule_id] else "untried"


@pytest.mark.parametrize("case", CASES, ids=lambda c: f"{c.contract} {c.rule}: {c.name}")
def test_a_history_gets_its_verdict_and_no_other_breach(case):
    judgement = judged(Writer(terms_of(case.contract, **case.terms)).play(case.steps))
    accused = {case.rule} if case.expected in ("broken", "suspected") else set()
    assert {rule.id for rule, _ in judgement.breaches} == accused
    assert verdict_of(judgement, case.rule) == case.expected


@pytest.mark.parametrize("contract", CONTRACTS)
def test_every_rule_has_a_history_that_breaks_it_and_one_that_keeps_it(contract):
    def checks(contract, rule_id):
        return next(rule.checks for rule in CONTRACTS[contract].rules if rule.id == rule_id)

    for rule in CONTRACTS[contract].rules:
        own = [c for c in CASES if c.rule == rule.id and checks(c.contract, c.rule) == rule.checks]
        expected = {case.expected for case in own}
        assert expected & {"broken", "suspected"} and "kept" in expected, rule.id


@pytest.mark.parametrize("contract", CONTRACTS)
def test_no_rule_is_exercised_where_nothing_happened(contract):
    assert not judged(Writer(terms_of(contract)).play([funded()])).exercised
