"""The provider's objects, as a target sees them and as the judge finds them on record."""

from decimal import Decimal

import httpx
import pytest
from witness.rig import until

from chargeproof.model.plan import Aim, Point
from chargeproof.witness.objects import SLOW_LOOKUPS

JOBS = """
[witness.effect]
request = "POST /jobs"
read = { amount = "$request.body#/amount" }
reply = { id = "job_{id}", status = "{status}" }
statuses = { pending = "queued", succeeded = "done", failed = "error" }
decline.reply = { status = "{status}" }

[witness.lookup]
request = "GET /jobs/{job}"
reply = { id = "job_{id}", status = "{status}", asked = "{job}", note = "$request.body#/note" }

[witness.finished]
kind = "lookup"
request = "GET /finished"
reply = { jobs = "{items}" }
"""
CONFIRM = """
[witness.confirm]
request = "POST /jobs/{job}/confirm"
reply = { status = "{status}" }
"""
HOLDS = """
[witness.authorize]
request = "POST /holds"
read = { amount = "$request.body#/amount" }
reply = { id = "hold_{id}", status = "{status}" }
statuses = { authorized = "held", succeeded = "taken", voided = "freed", refunded = "returned" }

[witness.capture]
request = "POST /holds/{hold}/captures"
read = { amount = "$request.body#/amount" }
reply = { id = "cap_{id}", of = "hold_{parent}", amount = "{amount}", status = "{status}" }
decline = { status = 422, reply = { error = "no" } }

[witness.void]
like = "capture"
kind = "void"
request = "POST /holds/{hold}/void"

[witness.refund]
like = "capture"
kind = "refund"
request = "POST /holds/{hold}/refunds"
statuses = { pending = "sent", failed = "bounced" }

[witness.lookup]
request = "GET /objects/{object}"
reply = { status = "{status}", held = "{held}", captured = "{captured}", refunded = "{refunded}" }
"""
BARS = """
[witness.reversal]
kind = "refund"
request = "POST /reversals"
read = { object = "$request.body#/of" }
if-unknown = "bars"
reply = { status = "reversed" }
"""


def status_of(rig, job):
    return rig.get(f"/jobs/{job['id']}").json()["status"]


def outcome_of(rig, job):
    return until(lambda: (status := status_of(rig, job)) != "queued" and status)


def test_a_job_commits_in_its_call_unless_the_plan_asks_for_later(witness):
    rig = witness(JOBS)
    intent = rig.intent()
    job = rig.post("/jobs", ref=intent.ref, amount=500, note="n").json()
    assert [job["id"]] == [f"job_{each}" for each in intent.commits]
    assert rig.get(f"/jobs/{job['id']}").json() == job | {"asked": job["id"], "note": "n"}
    assert rig.get("/jobs/job_123456789012345678").status_code == 404


def test_a_pending_job_commits_only_after_a_lookup_has_seen_it(witness):
    rig = witness(JOBS)
    intent = rig.intent(completes="later")
    job = rig.post("/jobs", ref=intent.ref, amount=500).json()
    assert (job["status"], intent.commits) == ("queued", [])
    assert rig.get("/finished", ref=intent.ref).json() == {"jobs": []}  # it cannot say "queued"
    assert (status_of(rig, job), outcome_of(rig, job)) == ("queued", "done")
    assert rig.get("/finished", ref=intent.ref).json() == {"jobs": [{"id": intent.commits[0]}]}


def test_a_lookup_may_be_throttled(witness):
    rig = witness(JOBS)
    intent = rig.intent(Aim(fault="provider-lookup", variant="429"))
    job = rig.post("/jobs", ref=intent.ref, amount=500).json()
    assert rig.get(f"/jobs/{job['id']}").status_code == 429


def test_a_pending_job_has_a_status_of_its_own(witness):
    rig = witness(JOBS.replace('/jobs"\n', '/jobs"\nstatus = 201\npending-status = 202\n'))
    intents = rig.intent(completes="later"), rig.intent()
    assert [rig.post("/jobs", ref=each.ref, amount=5).status_code for each in intents] == [202, 201]


def test_a_repeat_of_a_job_that_has_failed_is_declined_if_its_status_tells_the_state(witness):
    rig = witness(JOBS.replace('/jobs"\n', '/jobs"\ndeduplicates = true\npending-status = 202\n'))
    intent = rig.intent("provider-fails-later")
    assert outcome_of(rig, rig.post("/jobs", key="k", ref=intent.ref, amount=5).json()) == "error"
    assert rig.post("/jobs", key="k", ref=intent.ref, amount=5).status_code == 402


def test_the_bill_of_a_failed_job_is_final_though_others_are_provisional(witness):
    rig = witness(JOBS.replace('asked = "{job}"', 'final = "{final}"'))
    intent = rig.intent("provider-fails-later")
    intent.watched.billing = "provisional"
    job = rig.post("/jobs", ref=intent.ref, amount=500).json()
    assert outcome_of(rig, job) == "error"
    assert rig.get(f"/jobs/{job['id']}").json()["final"] is True


def test_a_pending_job_that_nobody_asks_for_finishes_anyway(witness, unasked):
    rig = witness('[witness]\ncompletes = "later"' + JOBS)
    intent = rig.intent()
    assert rig.post("/jobs", ref=intent.ref).json()["status"] == "queued"
    assert len(intent.quiet().commits) == 1


def test_a_slow_job_outlasts_ten_lookups_and_then_succeeds(witness):
    rig = witness(JOBS)
    intent = rig.intent("provider-slow")
    job = rig.post("/jobs", ref=intent.ref).json()
    assert [status_of(rig, job) for _ in range(SLOW_LOOKUPS)] == ["queued"] * SLOW_LOOKUPS
    assert (outcome_of(rig, job), intent.fired) == ("done", ["provider-slow"])


def test_a_job_that_fails_later_never_commits(witness):
    rig = witness(JOBS)
    intent = rig.intent("provider-fails-later")
    job = rig.post("/jobs", ref=intent.ref).json()
    assert (job["status"], outcome_of(rig, job)) == ("queued", "error")
    assert (intent.commits, intent.fired) == ([], ["provider-fails-later"])


def test_a_job_stays_pending_while_a_fault_aims_at_that_state(witness, unasked):
    rig = witness(JOBS)
    aim = Aim(fault="provider-lookup", variant="fails", at=Point(route="lookup", meets="pending"))
    intent = rig.intent(aim, completes="later")
    job = rig.post("/jobs", ref=intent.ref).json()
    other = rig.intent(completes="later")
    rig.post("/jobs", ref=other.ref)
    assert (len(other.quiet().commits), intent.commits) == (1, [])
    assert rig.get(f"/jobs/{job['id']}").status_code == 500
    assert outcome_of(rig, job) == "done"


def test_a_decline_speaks_of_failure_and_makes_nothing(witness):
    rig = witness(JOBS)
    intent = rig.intent("provider-decline")
    reply = rig.post("/jobs", ref=intent.ref)
    assert (reply.status_code, reply.json(), intent.objects) == (402, {"status": "error"}, [])


@pytest.mark.parametrize(("may_decline", "status"), [("true", 422), ("false", 200)])
def test_a_void_is_declined_only_if_the_real_provider_may(witness, may_decline, status):
    rig = witness(HOLDS.replace('kind = "void"', f'kind = "void"\nmay-decline = {may_decline}'))
    intent = rig.intent()
    hold = rig.post("/holds", ref=intent.ref, amount=500).json()
    intent.arm("provider-decline")
    assert rig.post(f"/holds/{hold['id']}/void").status_code == status


def test_a_decline_may_be_kept_and_never_heard(witness):
    rig = witness(JOBS.replace("decline.reply", "keeps-declined = true\ndecline.reply"))
    intent = rig.intent("provider-decline unheard")
    with pytest.raises(httpx.TransportError):
        rig.post("/jobs", ref=intent.ref, amount=500)
    assert (rig.get(f"/jobs/{intent.ref}").json()["status"], intent.commits) == ("error", [])


@pytest.mark.parametrize(("lookup", "status"), [("as-made = true", 402), ("reply.id = 1", 404)])
def test_a_lookup_that_shows_no_state_passes_no_decline_off_as_a_success(witness, lookup, status):
    rig = witness(f"""
        [witness.effect]
        request = "POST /jobs"
        reply.id = "{{id}}"
        keeps-declined = true
        [witness.lookup]
        request = "GET /jobs/{{key}}"
        {lookup}
    """)
    intent = rig.intent("provider-decline")
    assert rig.post("/jobs", key="the-key-of-a-job", ref=intent.ref).status_code == 402
    assert rig.get("/jobs/the-key-of-a-job").status_code == status


def test_an_effect_for_nothing_is_still_a_commit(witness):
    rig = witness(JOBS)
    intent = rig.intent()
    rig.post("/jobs", ref=intent.ref, amount=0)
    assert rig.get("/finished", ref=intent.ref).json() == {"jobs": [{"id": intent.commits[0]}]}


def test_a_job_waits_for_its_confirm_and_takes_only_one(witness, unasked):
    rig = witness(JOBS + CONFIRM)
    intent = rig.intent()
    job = rig.post("/jobs", ref=intent.ref).json()
    assert (status_of(rig, job), intent.quiet().commits) == ("queued", [])
    assert rig.post(f"/jobs/{job['id']}/confirm").json() == {"status": "done"}
    assert rig.post(f"/jobs/{job['id']}/confirm").status_code == 402
    assert len(intent.commits) == 1


def test_a_confirm_that_was_taken_is_not_declined_afterwards(witness):
    rig = witness(JOBS + CONFIRM + "refusals.wrong-state.status = 409")
    intent = rig.intent(Aim(fault="provider-decline", at=Point(route="confirm")))
    job = rig.post("/jobs", ref=intent.ref).json()
    statuses = [rig.post(f"/jobs/{job['id']}/confirm").status_code for _ in range(2)]
    assert statuses == [402, 200]
    intent.arm(Aim(fault="provider-decline"))
    assert rig.post(f"/jobs/{job['id']}/confirm").status_code == 409


@pytest.mark.parametrize(
    ("status", "is_final"),
    [('"{status}"', True), ('{ "$status" = { pending = 0, other = 1 } }', True), ('"ok"', False)],
)
def test_a_reply_that_hides_the_state_is_no_final_bill(witness, status, is_final):
    rig = witness(JOBS.replace('status = "{status}" }', f"status = {status} }}", 1))
    intent = rig.intent()
    rig.post("/jobs", ref=intent.ref, amount=500)
    assert bool(intent.answers[0].final) == is_final


def test_a_fault_of_the_life_cycle_waits_for_the_confirm_too(witness):
    rig = witness(JOBS + CONFIRM)
    intent = rig.intent("provider-fails-later")
    job = rig.post("/jobs", ref=intent.ref).json()
    assert intent.fired == []
    rig.post(f"/jobs/{job['id']}/confirm")
    assert (outcome_of(rig, job), intent.fired) == ("error", ["provider-fails-later"])


def test_one_providers_confirm_holds_up_no_other_route(witness):
    rig = witness("""
        [witness]
        use = ["sendgrid", "stripe"]
        intercept = false
        job = { kind = "effect", request = "POST /jobs" }
    """)
    intent = rig.intent()
    rig.post("/v3/mail/send", ref=intent.ref)
    rig.post("/jobs", ref=intent.ref)
    assert len(intent.commits) == 2
    made = rig.post("/v1/payment_intents", ref=intent.ref, amount=500).json()
    assert len(intent.commits) == 2
    assert rig.post(f"/v1/payment_intents/{made['id']}/confirm").json()["status"] == "succeeded"


class Hold:
    def __init__(self, rig, amount=1000):
        self.rig, self.intent = rig, rig.intent()
        self.id = rig.post("/holds", "the-holds-key", ref=self.intent.ref, amount=amount).json()[
            "id"
        ]

    def send(self, what, **body):
        return self.rig.post(f"/holds/{self.id}/{what}", **body)

    def refusal(self, what, **body):
        assert self.send(what, **body).status_code == 422
        return self.intent.answers[-1].refusal

    @property
    def now(self):
        return tuple(self.rig.get(f"/objects/{self.id}").json().values())


def test_a_hold_is_captured_in_parts_up_to_its_amount(witness):
    hold = Hold(witness(HOLDS))
    assert (hold.now, hold.intent.commits) == (("held", 1000, 0, 0), [])
    assert hold.refusal("refunds") == "wrong-state"
    first = hold.send("captures", amount=300).json()
    assert (first["of"], first["amount"], first["status"]) == (hold.id, 300, "succeeded")
    assert hold.now == ("held", 700, 300, 0)
    assert hold.refusal("captures", amount=701) == "too-much"
    assert hold.send("captures").json()["amount"] == 700
    assert hold.now == ("taken", 0, 1000, 0)
    assert (hold.refusal("captures", amount=1), hold.refusal("void")) == ("wrong-state",) * 2
    assert (len(hold.intent.commits), hold.intent.net) == (1, 10)


@pytest.mark.parametrize(("taken", "after"), [(0, ("freed", 0, 0, 0)), (300, ("taken", 0, 300, 0))])
def test_a_void_frees_what_is_left(witness, taken, after):
    hold = Hold(witness(HOLDS))
    if taken:
        hold.send("captures", amount=taken)
    assert hold.send("void").json()["amount"] == 1000 - taken
    assert (hold.now, hold.refusal("captures", amount=1)) == (after, "wrong-state")


def test_refunds_come_to_no_more_than_was_captured(witness):
    hold = Hold(witness(HOLDS))
    hold.send("captures")
    hold.send("refunds", amount=400)
    assert (hold.now, hold.intent.net) == (("taken", 0, 1000, 400), 6)
    assert [hold.refusal("refunds", amount=n) for n in (601, 0, -1)] == ["too-much"] * 3
    assert hold.send("refunds").json()["amount"] == 600
    assert (hold.now, hold.refusal("refunds")) == (("returned", 0, 1000, 1000), "nothing-left")


def test_a_pending_refund_takes_up_room_until_it_fails(witness):
    hold = Hold(rig := witness(HOLDS))
    hold.send("captures")
    hold.intent.arm("provider-fails-later")
    refund = hold.send("refunds").json()
    assert (refund["status"], hold.refusal("refunds")) == ("sent", "nothing-left")
    until(lambda: rig.get(f"/objects/{refund['id']}").json()["status"] == "bounced")
    assert hold.now == ("taken", 0, 1000, 0)
    assert hold.send("refunds").json()["amount"] == 1000


def test_a_capture_of_nothing_known_is_not_found(witness):
    assert witness(HOLDS).post("/holds/hold_1/captures").status_code == 404


def test_a_reversal_that_bars_always_succeeds_and_undoes_once(witness):
    rig = witness(JOBS + BARS)
    intent = rig.intent()
    rig.post("/jobs", "the-first-key", ref=intent.ref, amount=500)
    assert intent.net == 5
    for key in ("the-first-key", "the-first-key", "never-seen"):
        assert rig.post("/reversals", of=key).json() == {"status": "reversed"}
    assert intent.objects == [("effect", "refunded"), ("refund", "succeeded")]
    assert rig.post("/jobs", "never-seen", ref=intent.ref).status_code == 402
    assert rig.post("/jobs", "another-key", ref=intent.ref).status_code == 200


def test_a_bar_may_answer_otherwise_when_it_finds_nothing(witness):
    rig = witness(JOBS + BARS + 'refusals.unknown = { status = 200, reply.status = "blocked" }')
    rig.post("/jobs", "the-first-key", ref=rig.intent().ref, amount=500)
    said = [rig.post("/reversals", of=key).json()["status"] for key in ("the-first-key", "unseen")]
    assert said == ["reversed", "blocked"]


def test_a_bar_stops_a_call_that_is_already_in_flight(witness, meanwhile):
    rig = witness(JOBS + BARS)
    intent = rig.intent(Aim(park="before-commit"))
    call = meanwhile(rig.post, "/jobs", "the-first-key", ref=intent.ref)
    intent.parked()
    rig.post("/reversals", of="the-first-key")
    intent.release()
    assert (call.result().status_code, intent.objects) == (402, [])


def test_a_bar_leaves_nothing_pending_held_or_taken(witness):
    hold = Hold(rig := witness(HOLDS + BARS + JOBS.partition("[witness.lookup]")[0]))
    hold.send("captures", amount=300)
    assert hold.intent.net == Decimal(3)
    rig.post("/reversals", of=hold.id)
    assert hold.now == ("returned", 0, 300, 300)
    intent = rig.intent(completes="later")
    rig.post("/reversals", of=rig.post("/jobs", ref=intent.ref).json()["id"])
    assert intent.quiet().objects == [("effect", "voided"), ("void", "succeeded")]


CLOSING = """
[witness.close]
kind = "lookup"
request = "POST /close"
read = { key = "$request.body#/of" }
if-unknown = "bars"
reply = { status = "{status}" }
refusals.unknown = { status = 200, reply = { status = "closed" } }
"""


def test_a_lookup_that_bars_stops_a_call_in_flight_and_lets_a_commit_stand(witness, meanwhile):
    rig = witness(JOBS + CLOSING)
    intent = rig.intent(Aim(park="before-commit"))
    call = meanwhile(rig.post, "/jobs", ours="the-first-key", ref=intent.ref)
    intent.parked()
    assert rig.post("/close", of="the-first-key").json() == {"status": "closed"}
    intent.release()
    assert (call.result().status_code, intent.objects) == (402, [])
    rig.post("/jobs", "another-key", ref=intent.ref)
    intent.arm("provider-lookup empty")
    assert rig.post("/close", of="another-key").json() == {"status": "done"}
    assert intent.objects == [("effect", "succeeded")]


@pytest.mark.parametrize(
    ("until_when", "commits"),
    [(1e9, 0), (10**12, 0), ("2001-09-09T01:46:40Z", 0), (4e9, 1), (4 * 10**12, 1), (None, 1)],
)
def test_a_late_call_does_nothing_once_it_has_expired(witness, until_when, commits):
    rig = witness(JOBS.replace("statuses", 'expires = "$request.body#/until"\nstatuses', 1))
    intent = rig.intent("provider-late")
    with pytest.raises(httpx.ReadTimeout):
        rig.http.post("/jobs", json={"ref": intent.ref, "until": until_when}, timeout=0.1)
    until(lambda: intent.answers)
    assert len(intent.quiet().commits) == commits
