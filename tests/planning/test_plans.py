from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from chargeproof.contracts import CONTRACTS
from chargeproof.model.plan import CONTROLS, NOMINAL_BUDGET, Aim, Intent, Plan, Point, Step
from chargeproof.model.profile import Profile
from chargeproof.planning.machine import explore
from chargeproof.planning.shrink import smaller, steadier
from chargeproof.planning.workflows import step_choices, workflows
from support.seeded import seeded
from support.stories import terms_of


def profile_of(contract, **given):
    terms = terms_of(contract, **given)
    capabilities = terms.capabilities | {"act", "marker", "change.amount", "recover"}
    return Profile(terms=replace(terms, capabilities=capabilities))


def explored(profile, seed, count=6):
    plans = []
    explore(step_choices(CONTRACTS[profile.terms.contract], profile), seed, count, plans.append)
    return plans


def test_other_content_is_also_sent_where_the_budget_has_room_for_both():
    plans = [each.plan for each in workflows(CONTRACTS["budget"], profile_of("budget"))]
    resent = [plan for plan in plans if plan.steps == (Step(), Step(change="amount"))]
    assert min(plan.intent("a").amount for plan in resent) * 2 <= NOMINAL_BUDGET


def test_the_same_seed_gives_the_same_plans_and_another_gives_others():
    profile = profile_of("budget")
    assert explored(profile, 1) == explored(profile, 1) != explored(profile, 2)


@pytest.mark.parametrize("seed", range(3))
def test_a_stranger_tries_a_key_that_has_been_replayed_many_times(seed):
    def replays_before_a_stranger(plan):
        last = plan.steps[-1]
        return plan.steps.count(Step(intent=last.intent)) if last.by == "stranger" else 0

    plans = explored(profile_of("idempotent", faults=frozenset()), seed, 60)
    assert max(map(replays_before_a_stranger, plans)) >= 3


@pytest.mark.parametrize("contract", CONTRACTS)
def test_explored_plans_differ_and_need_only_what_the_target_has(contract):
    allowed = frozenset({"reply-lost", "overlap", "provider-decline"})
    plans = explored(profile_of(contract, faults=allowed, without="stranger"), 3)
    assert len({repr(plan) for plan in plans}) == 6
    for plan in plans:
        assert plan.planned_faults() <= allowed
        for step in plan.steps:
            assert step.by == "owner" and step.replica == 0 and step.change in (None, "amount")
            assert step.do in CONTROLS or plan.intents[step.intent].amount > 0


@pytest.mark.parametrize(
    ("step", "lacking"),
    [
        (Step(), None),
        (Step(do="balance"), None),
        (Step(fault="crash"), "the fault crash"),
        (Step(replica=1), "replica 1"),
        (Step(by="sibling"), "a second caller of the same tenant"),
        (Step(change="ref"), "an act that sends {key} and {ref}, to change the content of a retry"),
        (Step(invalid="negative"), "the invalid request `negative`"),
    ],
)
def test_a_plan_that_cannot_run_names_what_it_lacks(step, lacking):
    profile = profile_of("idempotent", faults=frozenset(), without="balance")
    assert profile.lacks(Plan(steps=(step,))) == lacking


NOISE = st.builds(
    Step,
    do=st.sampled_from(["act", "get", "balance", "release"]),
    intent=st.sampled_from("ab"),
    by=st.sampled_from(["owner", "sibling"]),
    fault=st.sampled_from([None, "reply-lost", "burst"]),
    park=st.sampled_from([None, "after-commit"]),
    change=st.sampled_from([None, "amount"]),
    replica=st.integers(0, 1),
)
LOST = Step(fault="provider-reply-lost")


def retries_a_lost_call(plan):
    faults = [step.fault for step in plan.steps if (step.do, step.intent) == ("act", "a")]
    return LOST.fault in faults[:-1]


@seeded(20)
@given(st.lists(NOISE, max_size=3), st.lists(NOISE, max_size=4))
def test_shrinking_ends_at_the_two_steps_that_matter(before, after):
    retry = Step(by="sibling", fault="burst", copies=8, park="before-commit", replica=1)
    intents = {"a": Intent(stream=True), "b": Intent(account="B")}
    plan = Plan(steps=(*before, LOST, *after, retry), intents=intents)
    for _ in range(30):
        candidates = smaller(plan, "a")
        assert plan not in candidates
        assert all(any(step.do not in CONTROLS for step in each.steps) for each in candidates)
        plan = next(filter(retries_a_lost_call, candidates), plan)
    assert plan == Plan(steps=(LOST, Step()))


def test_the_plainest_plan_has_nothing_smaller():
    assert smaller(Plan(steps=(Step(),)), "a") == []


PARKED = Step(park="before-commit")
FORCED = (Step(fault="provider-late", variant="after-next-step"), Step())


@pytest.mark.parametrize(
    ("steps", "recurred", "steadied"),
    [
        ((Step(fault="provider-late"),), True, [FORCED]),
        ((PARKED, Step()), False, [FORCED]),
        ((PARKED, Step()), True, []),
        ((replace(PARKED, fault="overlap", variant="late"), Step()), True, [FORCED]),
        ((replace(PARKED, fault="crash"), Step()), False, []),
    ],
)
def test_a_provider_that_was_late_by_chance_is_made_late(steps, recurred, steadied):
    assert [plan.steps for plan in steadier(Plan(steps=steps), recurred)] == steadied


def test_a_late_provider_at_a_point_is_made_later_and_its_change_is_sent_again():
    at, refund = Point(route="refund"), Step(do="refund", amount=Decimal(4))
    plan = Plan(steps=(Step(), replace(refund, faults=(Aim(fault="provider-late", at=at),))))
    steadied = [each.steps[1:] for each in steadier(plan, recurred=False)]
    assert [(late.faults[0].variant, late.faults[0].at, again) for late, again in steadied] == [
        ("after-next-step", at, refund),
        ("after-a-while", at, refund),
    ]


def test_each_currency_is_also_sent_again_after_a_call_that_did_nothing():
    profile = replace(profile_of("idempotent"), currencies=("jpy",))
    plans = (each.plan for each in workflows(CONTRACTS["idempotent"], profile))
    unmade = [
        plan for plan in plans if plan.steps == (Step(fault="provider-error", variant="500"),)
    ]
    assert "jpy" in {plan.intent("a").currency for plan in unmade}


@pytest.mark.parametrize("deduplicates", [True, False])
def test_a_slow_repeat_follows_a_timeout_only_where_a_repeat_is_safe(deduplicates):
    profile = profile_of("idempotent", deduplicates=deduplicates)
    plans = (each.plan for each in workflows(CONTRACTS["idempotent"], profile))
    faults = [[aim.fault for aim in plan.aims()] for plan in plans]
    assert (["provider-late", "overlap"] in faults) == deduplicates
