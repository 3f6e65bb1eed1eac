from chargeproof.contracts import CONTRACTS
from chargeproof.judge.findings import Findings
from chargeproof.rules.applicability import why_not_applicable
from support.stories import Writer, act, get, judged, problem, provider, terms_of

RULES = CONTRACTS["idempotent"].rules
DONE = act("committed", provider())


def filed(*steps, **began):
    book = Findings(terms_of(), RULES)
    book.add(Writer(book.terms, **began).play(steps))
    return book


def broken(*steps):
    return {rule.id for rule, _ in judged(Writer(terms_of()).play(steps)).breaches}


def test_breaches_that_do_not_echo_each_other_both_stand():
    malformed = act("committed", provider(), **problem())
    assert broken(DONE, malformed) == {"double-effect", "schema-violation"}


def test_of_two_rules_that_echo_each_other_the_first_to_break_stands():
    changed = act("committed", amount=15)
    assert broken(DONE, DONE, changed) == {"double-effect"}
    assert broken(DONE, changed, DONE) == {"changed-content"}


def test_a_finding_belongs_to_the_act_unless_it_is_about_one_reply():
    def operations(*steps):
        return [case.best.operation for case in filed(*steps).findings()]

    assert operations(act("accepted"), get("committed")) == ["act"]
    assert operations(DONE, get("committed", **problem())) == ["get"]


def test_a_stored_plan_that_is_replayed_counts_and_a_trial_does_not():
    assert filed(DONE, DONE, purpose="replay").exercised["double-effect"] == 1
    assert not filed(DONE, DONE, purpose="replay", origin=7).exercised


def test_a_run_that_only_fuzzes_can_test_only_what_fuzzing_reaches():
    terms = terms_of(without="plans")
    assert {rule.id for rule in RULES if not why_not_applicable(rule, terms)} == {
        "invalid-accepted",
        "lax-validation",
        "schema-violation",
        "undocumented-status",
    }
