"""A webhook that the audit delivers must not hide what a retry does after a later call is lost."""

import pytest
from msgspec.structs import replace

from chargeproof.history.events import Sent
from chargeproof.model.plan import Aim, Plan, Point, Step
from chargeproof.model.profile import Profile, RouteFacts
from chargeproof.planning.faulting import armed_sooner, plans_at
from chargeproof.planning.trace import Found, came_early, points
from support.stories import Writer, act, fired, provider, terms_of


@pytest.mark.parametrize(("has", "lengths"), [({"keyed", "webhook"}, {1, 2}), ({"keyed"}, {1})])
def test_a_lost_confirm_is_also_retried_before_its_webhook_comes(has, lengths):
    terms = replace(terms_of(), capabilities=frozenset(has))
    profile = Profile(terms=terms, routes={"confirm": RouteFacts("confirm")})
    found = Found(
        Point(route="confirm", meets="new"), "confirm", Sent(call=1, step=0), Step(), True, 0, 0, 0
    )
    plans = plans_at(profile, Plan(steps=(Step(),)), found, 1)
    lost = [plan for plan in plans if "provider-reply-lost" in plan.planned_faults()]
    assert {len(plan.steps) for plan in lost} == lengths


@pytest.mark.parametrize(("variant", "replies"), [("call-lost", {"out-of-stock"}), (None, set())])
def test_a_restarted_target_meets_each_refusal_if_its_first_call_was_lost(variant, replies):
    point = Point(route="effect", meets="new")
    profile = Profile(
        terms=terms_of(),
        routes={"effect": RouteFacts("effect", other_replies=("out-of-stock",))},
        other_replies=(("effect", "out-of-stock", False), ("effect", "queued", True)),
    )
    crash = Aim(fault="crash", variant=variant, park="before-commit", at=point)
    found = Found(point, "effect", Sent(call=1, step=0), Step(), True, 0, 0, 0)
    plans = plans_at(profile, Plan(steps=(Step(faults=(crash,)),)), found, 2)
    assert {aim.reply for plan in plans for aim in plan.aims() if aim.reply} == replies


def test_a_lookup_after_a_lost_webhook_is_not_taken_for_one_whose_webhook_is_still_to_come():
    def shape(fault):
        point = Point(route="lookup", meets="unannounced")
        steps = act("accepted", provider(), step=0), fired(fault)
        writer = Writer(terms_of())
        writer.play(steps)
        writer.arrive(kind="lookup", point=point)
        [found] = points(writer.story, 0)
        return found.shape

    assert shape("callback") == shape("callback-forged") != shape("callback-lost")


@pytest.mark.parametrize("early", [True, False])
def test_a_fault_whose_point_a_worker_passes_before_its_step_is_armed_sooner(early):
    point = Point(route="lookup", meets="final")
    lost, fails = Aim(fault="provider-reply-lost"), Aim(fault="provider-lookup", at=point)
    plan = Plan(steps=(Step(faults=(lost,)), Step(faults=(fails,))))
    writer = Writer(terms_of())
    writer.story.began.spec = plan
    writer.play((act("unknown", provider(), step=0), fired("provider-reply-lost")))
    for is_due in (early, not early):
        if is_due:
            writer.arrive(kind="lookup", point=point)
        else:
            writer.play((act("committed", step=1),))
    assert came_early(writer.story, point) == early
    assert armed_sooner(plan) == Plan(steps=(Step(faults=(lost, fails)), Step()))
