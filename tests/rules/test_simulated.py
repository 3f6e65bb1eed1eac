from hypothesis import given
from hypothesis import strategies as st
from rules.gateway import BUDGET, Gateway

from chargeproof.rules import jobs
from support.seeded import seeded
from support.stories import judged

RANDOMS = st.randoms(use_true_random=True)


def broken(story):
    return {rule.id for rule, _ in judged(story).breaches}


@seeded(150)
@given(RANDOMS)
def test_a_correct_gateway_is_never_accused_in_any_interleaving(random):
    story = Gateway(random, settles_late=True).run()
    assert broken(story) == set()
    assert not [rule.id for rule, wait in judged(story).waiting if wait.call.sent.kind == "balance"]


@seeded(30)
@given(RANDOMS)
def test_what_each_job_really_counted_for_is_always_within_its_bounds(random):
    gateway = Gateway(random)
    story = gateway.run()
    for seq, counted in gateway.truth:
        for job in jobs.all_jobs(story):
            now = seq + 0.5
            assert job.least(now, now) <= counted.get(job.subject.name, 0) <= job.most(now, now)
    least, most = jobs.room(story, "A")
    assert least <= BUDGET - sum(gateway.truth[-1][1].values()) <= most


def overspent_in_every_order(story):
    """Whether at some dispatch the open ceilings and the final bills alone pass the budget."""
    for now in (visit.start for visit in story.visits):
        total = 0
        for visit in (visit for visit in story.visits if visit.start <= now):
            closed = visit.end < now and visit.answer.answer != "dropped"
            total += (visit.commit.cost if visit.commit else 0) if closed else visit.arrived.amount
        if total > BUDGET:
            return True
    return False


@seeded(60)
@given(RANDOMS)
def test_an_overspend_is_reported_exactly_when_no_order_explains_it(random):
    story = Gateway(random, "overspend").run()
    assert broken(story) == ({"overspend"} if overspent_in_every_order(story) else set())


@seeded(60)
@given(RANDOMS)
def test_an_early_release_is_reported_if_it_happened(random):
    gateway = Gateway(random, "early-release")
    story = gateway.run()
    assert bool(broken(story) & {"early-release", "unreserved-dispatch"}) == gateway.misbehaved


@seeded(60)
@given(RANDOMS)
def test_a_double_charge_is_reported_unless_a_lost_request_could_cover_it(random):
    gateway = Gateway(random, "double-charge")
    story = gateway.run()
    if not gateway.may_hold_unseen:
        assert bool(broken(story)) == gateway.misbehaved
