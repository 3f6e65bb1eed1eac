"""When webhooks are sent, and whether verifiers that share no code with ours accept them."""

import subprocess
from base64 import b64encode

import httpx
import pytest
import standardwebhooks
import stripe

from chargeproof.model.plan import Aim, Point
from chargeproof.witness import webhooks

SECRET = "whsec_" + b64encode(b"a secret of twenty-four b").decode()
ROUTES = """
[witness.effect]
request = "POST /jobs"
reply = { id = "{id}" }
statuses = { pending = "queued", succeeded = "done", failed = "error" }

[witness.instant]
kind = "effect"
request = "POST /instant"

[witness.refund]
request = "POST /refunds"
"""
CALLBACK = """
[[witness.callback]]
request = "POST /hooks"
json = { event = "{event}", id = "{id}", status = "{status}", note = "$request.body#/note" }
"""


def by_stripe(hook):
    stripe.WebhookSignature.verify_header(hook.body.decode(), hook.headers["psp-sig"], SECRET, 300)
    return True


def by_standard_webhooks(hook):
    return bool(standardwebhooks.Webhook(SECRET).verify(hook.body, hook.headers))


def by_openssl(written, time=None):
    def verify(hook):
        message = f"{hook.headers[time]}.".encode() + hook.body if time else hook.body
        command = ["openssl", "dgst", "-sha256", "-binary", "-hmac", SECRET]
        return hook.headers["x-signature"] == written(
            subprocess.check_output(command, input=message)
        )

    return verify


SCHEMES = {
    'scheme = "stripe", header = "Psp-Sig"': by_stripe,
    'scheme = "standard-webhooks"': by_standard_webhooks,
    'scheme = "hmac-sha256"': by_openssl(bytes.hex),
    'scheme = "hmac-sha256", timestamp-header = "Sent-At"': by_openssl(bytes.hex, "sent-at"),
    'scheme = "hmac-sha256", prefix = "sha256="': by_openssl(lambda mac: f"sha256={mac.hex()}"),
    'scheme = "hmac-sha256", encoding = "base64"': by_openssl(lambda mac: b64encode(mac).decode()),
}
REJECTIONS = (
    KeyError,
    stripe.SignatureVerificationError,
    standardwebhooks.WebhookVerificationError,
)


def is_genuine(verify, hook):
    try:
        return verify(hook)
    except REJECTIONS:
        return False


def got(rig, field="status", path="/hooks"):
    return [hook.json[field] for hook in rig.target.requests_for(f"POST {path}")]


def job(rig, *aims, path="/jobs", **options):
    intent = rig.intent(*aims, **options)
    rig.post(path, ref=intent.ref, note="é ✓")
    return intent.quiet()


def acknowledgements(intent):
    return [visit.acknowledged.status for visit in intent.story.visits if visit.acknowledged]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_an_honest_webhook_verifies_and_a_forged_one_does_not(witness, unasked, scheme):
    rig = witness(f'{ROUTES}{CALLBACK}sign = {{ {scheme}, secret = "{SECRET}" }}')
    for variant in ("bad-signature", "unsigned"):
        intent = job(rig, f"callback-forged {variant}")
        assert (intent.commits, intent.fired) == ([], ["callback-forged"])
    hooks = rig.target.requests_for("POST /hooks")
    verdicts = [(hook.json["status"], is_genuine(SCHEMES[scheme], hook)) for hook in hooks]
    assert verdicts == [("done", False), ("error", True)] * 2
    assert got(rig, "note") == ["é ✓"] * 4


def test_where_nothing_can_be_pending_a_forgery_follows_a_lost_call(witness):
    rig = witness(ROUTES + CALLBACK + 'headers = { X-Secret = "right", X-Version = "2" }')
    intent = rig.intent("callback-forged bad-signature")
    with pytest.raises(httpx.TransportError):
        rig.post("/instant", ref=intent.ref)
    assert (intent.quiet().objects, got(rig)) == ([], ["succeeded"])
    [hook] = rig.target.requests_for("POST /hooks")
    assert hook.headers["x-secret"] != "right" and hook.headers["x-version"] == "2"


def test_an_acknowledged_webhook_is_sent_once(witness):
    intent = job(rig := witness(ROUTES + CALLBACK))
    intent.audit()
    assert (acknowledgements(intent.quiet()), got(rig, "id")) == ([200], intent.commits)


def test_a_refused_webhook_is_sent_again_as_the_same_event_until_it_is_accepted(witness):
    rig = witness(ROUTES + CALLBACK)
    statuses = iter([500, 302, 404, 503, 204])
    rig.target.routes["POST /hooks"] = lambda _: (next(statuses), b"")
    intent = job(rig)
    assert acknowledgements(intent) == [500, 302, 404]
    intent.audit()
    assert acknowledgements(intent.quiet()) == [500, 302, 404, 503]
    intent.audit()
    assert acknowledgements(intent.quiet())[-1] == 204
    assert len(set(got(rig, "event"))) == 1


def test_a_lost_webhook_never_comes(witness):
    intent = job(rig := witness(ROUTES + CALLBACK), "callback-lost")
    intent.audit()
    assert (len(intent.quiet().commits), intent.fired, got(rig)) == (1, ["callback-lost"], [])


@pytest.mark.parametrize("meets", ["unannounced", "final"])
def test_a_webhook_waits_only_for_a_lookup_that_is_meant_to_come_first(witness, meets):
    rig = witness(f'{ROUTES}{CALLBACK}[witness.lookup]\nrequest = "GET /jobs/{{id}}"')
    intent = rig.intent(Aim(fault="provider-lookup", variant="fails", at=Point(meets=meets)))
    made = rig.post("/jobs", ref=intent.ref).json()["id"]
    job(rig)  # a later webhook shows that the first has had its chance
    assert (made in got(rig, "id")) == (meets == "final")
    assert rig.get(f"/jobs/{made}").status_code == 500
    lookups = [v.arrived.point for v in intent.quiet().story.visits if v.arrived.kind == "lookup"]
    assert [point.meets for point in lookups] == [meets]
    assert made in got(rig, "id")


def test_a_webhook_does_not_wait_for_ever_for_a_lookup(witness, monkeypatch):
    monkeypatch.setattr(webhooks, "WAITS_FOR_A_LOOKUP", 0.001)
    rig = witness(ROUTES + CALLBACK)
    intent = job(rig, Aim(fault="provider-lookup", at=Point(meets="unannounced")))
    assert got(rig, "id") == intent.commits != []


def test_a_fault_aimed_at_a_final_object_does_not_need_its_webhook():
    final, unannounced = Point(meets="final"), Point(meets="unannounced")
    assert final.covers(unannounced) and not unannounced.covers(final)


def test_a_webhook_waits_until_the_target_has_answered_its_caller(witness, monkeypatch):
    monkeypatch.setattr(webhooks, "WAITS_FOR_THE_CALLER", 60)
    rig = witness(ROUTES + CALLBACK)
    intent = rig.intent()
    intent.watched.callers_waiting = 1
    rig.post("/jobs", ref=intent.ref)
    assert job(rig).commits == got(rig, "id")
    intent.watched.callers_waiting = 0
    rig.do(intent.watched.changed)
    assert intent.quiet().commits == got(rig, "id")[1:]


@pytest.mark.parametrize("fault", ["callback late", "provider-error 500-committed"])
def test_a_webhook_that_would_hide_a_doubt_waits_for_the_audit(witness, fault):
    intent = job(rig := witness(ROUTES + CALLBACK), fault)
    assert got(rig) == []
    intent.audit()
    assert (intent.quiet().commits, intent.fired) == (got(rig, "id"), [fault.split()[0]])


def test_a_webhook_may_come_early_twice_again_or_out_of_order(witness, unasked):
    rig = witness(ROUTES + CALLBACK + 'on = ["pending", "succeeded"]')
    early = rig.intent("callback early")
    rig.post("/jobs", ref=early.ref)
    assert got(rig) == ["done"]
    intents = [early.quiet(), job(rig, "callback twice"), job(rig, "callback again")]
    rig.after_a_step(intents[-1])
    intents.append(job(rig, "callback out-of-order"))
    assert got(rig) == ["done"] * 6 + ["queued"]
    assert len(set(got(rig, "event"))) == 5
    assert [intent.fired for intent in intents] == [["callback"]] * 4


def test_word_of_a_failure_may_outrun_the_reply(witness, unasked):
    rig = witness(ROUTES + CALLBACK)
    rig.post("/jobs", ref=rig.intent("provider-fails-later early").ref)
    assert got(rig) == ["error"]


def test_each_of_several_webhooks_is_sent_for_its_own_states_and_routes(witness, unasked):
    limits = {"/hooks": "", "/waits": 'on = "pending"', "/refunds": 'of = "refund"'}
    rig = witness(ROUTES + "".join(CALLBACK.replace("/hooks", p) + limits[p] for p in limits))
    rig.target.routes |= {f"POST {path}": lambda _: (200, {}) for path in limits}
    intent = job(rig, completes="later")
    assert [got(rig, path=path) for path in limits] == [["done"], ["queued"], []]
    rig.post("/refunds", of=intent.commits[0], note="why")
    intent.quiet()
    assert (got(rig, "note", "/refunds"), got(rig, path="/waits")) == (["why"], ["queued"])
    assert sorted(got(rig, "note")) == ["why", "é ✓", "é ✓"]


def test_a_stale_webhook_outlives_a_confirm_and_comes_after_the_later_news(witness):
    confirm = '[witness.confirm]\nrequest = "POST /confirm"\nof = "instant"\n'
    rig = witness(ROUTES + confirm + CALLBACK + 'of = "instant"')
    intent = job(rig, "callback again", path="/instant")
    rig.post("/confirm", ref=intent.ref)
    intent.quiet()
    rig.post("/refunds", ref=intent.ref)
    rig.after_a_step(intent)
    intent.quiet()
    assert (got(rig)[-1], "refunded" in got(rig), intent.fired) == ("succeeded", True, ["callback"])
