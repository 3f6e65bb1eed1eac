"""`use = "stripe"` under faults: what each official SDK raises, and what its retries do."""

import json
import subprocess
from pathlib import Path

import stripe
from links.stores.clients import require_node
from witness.rig import until
from witness.stripe_sdk import CALLBACK, SECRET, refused

from chargeproof.model.plan import Aim
from chargeproof.witness.templates import PRIVATE_TEXT

# Each fault, with the error of each SDK, and how many commits it leaves.
FAULTS = {
    "provider-decline": (stripe.CardError, "StripeCardError", 0),
    "provider-error 401": (stripe.AuthenticationError, "StripeAuthenticationError", 0),
    "provider-error 429": (stripe.RateLimitError, "StripeRateLimitError", 0),
    "provider-error 500": (stripe.APIError, "StripeAPIError", 0),
    "provider-error 500-committed": (stripe.APIError, "StripeAPIError", 1),
    "provider-error 503-committed": (stripe.APIError, "StripeAPIError", 1),
    "provider-error unusable-committed": (stripe.APIError, "StripeAPIError", 1),
}


def test_no_fault_is_swallowed_by_the_python_sdks_retries(merchant):
    shop = merchant()
    for fault, (kind, _, commits) in FAULTS.items():
        work = shop.begin(fault)
        error = refused(shop.intent, confirm=True, kind=kind)
        assert (len(work.commits), len(work.answers)) == (commits, 1), fault
        assert (PRIVATE_TEXT in str(error)) == (kind is not stripe.CardError), fault


def test_the_sdks_retry_of_a_lost_reply_is_a_replay(merchant):
    shop = merchant()
    work = shop.begin("provider-reply-lost")
    charge = shop.charge()
    assert charge.last_response.headers["Idempotent-Replayed"] == "true"
    assert [charge.id] == [f"ch_{each}" for each in work.commits]


def test_a_key_keeps_its_500_its_parameters_and_its_account(merchant):
    shop = merchant()
    shop.begin("provider-error 500-committed")
    for _ in range(2):
        refused(shop.charge, "the-key", kind=stripe.APIError)
    refused(shop.charge, "the-key", metadata={"try": 2}, kind=stripe.IdempotencyError)
    refused(shop.intent, "the-key", kind=stripe.IdempotencyError)
    shop.client("sk_test_other").charges.create(shop.order(), {"idempotency_key": "the-key"})
    shop.charges.create(shop.order(), {"idempotency_key": "the-key", "stripe_account": "acct_2"})
    assert len(shop.work.commits) == 3


def test_a_key_in_use_is_retried_and_then_raised(merchant, meanwhile):
    shop = merchant()
    work = shop.begin(Aim(park="before-commit"))
    first = meanwhile(shop.charge, "the-key")
    work.parked()
    error = refused(shop.charge, "the-key", kind=stripe.APIError)
    assert (error.http_status, error.error.code) == (409, "idempotency_key_in_use")
    assert [answer.refusal for answer in work.answers] == ["in-use"] * 3
    work.release()
    assert first.result().id == shop.charge("the-key").id


def test_a_declined_intent_comes_with_the_error_and_stays(merchant):
    shop = merchant(CALLBACK)
    work = shop.begin("provider-decline")
    error = refused(shop.intent, confirm=True, kind=stripe.CardError).error
    intent = shop.intents.retrieve(error.payment_intent.id)
    assert (error.decline_code, intent.status) == ("generic_decline", "requires_payment_method")
    assert not shop.charges.retrieve(error.charge).paid
    assert [charge.status for charge in shop.charges.list()] == ["failed"]
    assert shop.events().keys() == {"payment_intent.payment_failed", "charge.failed"}
    assert work.objects == [("effect", "failed")]


def test_a_declined_confirm_may_be_tried_again(merchant):
    shop = merchant()
    intent = shop.intent()
    shop.work.arm("provider-decline")
    error = refused(shop.intents.confirm, intent.id, kind=stripe.CardError).error
    assert (error.payment_intent.id, error.payment_intent.status) == (
        intent.id,
        "requires_payment_method",
    )
    shop.rig.do(shop.work.watched.armed.disarm)
    assert shop.intents.retrieve(intent.id).last_payment_error.code == "card_declined"
    assert shop.intents.confirm(intent.id).status == "succeeded"


def test_the_node_sdk_agrees(merchant):
    require_node()
    shop = merchant(CALLBACK + 'types = "payment_intent.canceled"')
    works = {fault: shop.begin(fault) for fault in (*FAULTS, "provider-reply-lost")}
    shop.begin()
    shop.intents.cancel(shop.intent().id)
    [hook] = until(lambda: shop.rig.target.requests_for("POST /hooks"))
    given = {
        "url": shop.rig.url,
        "refs": {"plain": shop.begin().ref} | {fault: work.ref for fault, work in works.items()},
        "hook": [hook.body.decode(), hook.headers["stripe-signature"], SECRET],
    }
    command = ["node", str(Path(__file__).with_name("stripe_sdk.js")), json.dumps(given)]
    assert json.loads(subprocess.check_output(command, timeout=60)) == {
        **{fault: name for fault, (_, name, _) in FAULTS.items()},
        **dict.fromkeys(("plain", "provider-reply-lost"), "succeeded"),
        "other parameters": "StripeIdempotencyError",
        "second capture": "StripeInvalidRequestError payment_intent_unexpected_state succeeded",
        "second refund": "StripeInvalidRequestError charge_already_refunded",
        "refunds": [500, 200],
        "found": [700],
        "event": "payment_intent.canceled canceled",
    }
    assert [len(work.commits) for work in works.values()] == [*(n for *_, n in FAULTS.values()), 1]
