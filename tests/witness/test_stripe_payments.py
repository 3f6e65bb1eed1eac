"""`use = "stripe"`, through the official SDK: its objects, and what it refuses."""

from decimal import Decimal

import pytest
import stripe
from witness.rig import until
from witness.stripe_sdk import CALLBACK, fields, refused

ECHOED = {"customer": "cus_7", "metadata": {"order": "17", "note": "é & ✓"}}


def test_a_charge_and_an_intent_echo_their_requests_and_have_only_stripes_fields(merchant):
    shop = merchant()
    charge, intent = shop.charge(**ECHOED), shop.intent(confirm=True, **ECHOED)
    refund = shop.refunds.create({"charge": charge.id, "reason": "duplicate"})
    for made in (charge, intent, shop.charges.retrieve(intent.latest_charge)):
        assert made.to_dict().items() >= shop.order(**ECHOED, status="succeeded").items()
    assert fields(charge, "paid captured amount_captured payment_intent") == (
        True,
        True,
        1200,
        None,
    )
    assert (intent.amount_received, refund.reason, refund.metadata.to_dict()) == (
        1200,
        "duplicate",
        {},
    )
    classes = {stripe.Charge: charge, stripe.PaymentIntent: intent, stripe.Refund: refund}
    for kind, made in classes.items():
        assert type(made) is kind
        assert made.to_dict().keys() <= kind.__annotations__.keys()


def test_an_intents_charge_can_be_retrieved_or_expanded(merchant):
    shop, expand = merchant(), {"expand": ["customer", "latest_charge"]}
    intent = shop.intent(confirm=True, **expand)
    assert intent.latest_charge.payment_intent == intent.id
    assert shop.intents.retrieve(intent.id).latest_charge == intent.latest_charge.id
    assert shop.intents.retrieve(intent.id, expand).latest_charge.amount_captured == 1200
    assert refused(shop.intents.retrieve, shop.charge().id).code == "resource_missing"
    assert refused(shop.charges.retrieve, "ch_unknown").http_status == 404


def test_an_intent_takes_nothing_until_it_is_confirmed_and_is_confirmed_once(merchant):
    shop = merchant()
    assert shop.intent(payment_method=None).status == "requires_payment_method"
    intent = shop.intent()
    assert fields(intent, "status amount_received latest_charge") == (
        "requires_confirmation",
        0,
        None,
    )
    assert (shop.work.commits, shop.charges.list().data) == ([], [])
    assert (
        shop.intents.confirm(intent.id).status
        == shop.intents.retrieve(intent.id).status
        == "succeeded"
    )
    error = refused(shop.intents.confirm, intent.id)
    assert (error.code, error.error.payment_intent.status) == (
        "payment_intent_unexpected_state",
        "succeeded",
    )
    assert [intent.id] == [f"pi_{each}" for each in shop.work.commits]


@pytest.mark.parametrize("confirm", [True, False])
def test_a_manual_intent_is_captured_once_and_releases_the_rest(merchant, confirm):
    shop = merchant()
    intent = shop.intent(capture_method="manual", confirm=confirm)
    if not confirm:
        assert refused(shop.intents.capture, intent.id).code == "payment_intent_unexpected_state"
        intent = shop.intents.confirm(intent.id)
    figures = "status amount_capturable amount_received"
    assert (fields(intent, figures), shop.work.commits) == (("requires_capture", 1200, 0), [])
    assert refused(shop.refunds.create, {"payment_intent": intent.id}).http_status == 400
    error = refused(shop.intents.capture, intent.id, {"amount_to_capture": 1201})
    assert error.code == "amount_too_large"
    captured = shop.intents.capture(intent.id, {"amount_to_capture": 700})
    assert (captured.id, *fields(captured, figures)) == (intent.id, "succeeded", 0, 700)
    for again in (shop.intents.capture, shop.intents.cancel):
        assert refused(again, intent.id).error.payment_intent.amount_received == 700
    assert shop.work.net == 7


@pytest.mark.parametrize("options", [{}, {"confirm": True, "capture_method": "manual"}])
def test_a_canceled_intent_goes_no_further(merchant, options):
    shop = merchant()
    intent = shop.intents.cancel(shop.intent(**options).id)
    assert fields(intent, "status amount_capturable") == ("canceled", 0)
    assert len(shop.charges.list().data) == bool(intent.latest_charge) == bool(options)
    for action in (shop.intents.confirm, shop.intents.capture, shop.intents.cancel):
        assert refused(action, intent.id).code == "payment_intent_unexpected_state"


def test_an_intent_whose_payment_failed_can_be_canceled_once(merchant):
    shop = merchant()
    shop.work.arm("provider-decline")
    failed = refused(shop.intent, confirm=True, kind=stripe.CardError).error.payment_intent
    shop.rig.do(shop.work.watched.armed.disarm)
    assert failed.status == "requires_payment_method"
    assert shop.intents.cancel(failed.id).status == shop.intents.retrieve(failed.id).status
    assert refused(shop.intents.cancel, failed.id).error.payment_intent.status == "canceled"


def test_an_uncaptured_charge_is_captured_or_else_released_by_a_refund(merchant):
    shop, figures = merchant(), "status paid captured amount_captured refunded amount_refunded"
    kept, released = shop.charge(capture=False), shop.charge(capture=False)
    assert fields(kept, figures) == ("succeeded", True, False, 0, False, 0)
    kept = shop.charges.capture(kept.id, {"amount": 500})
    assert fields(kept, figures) == ("succeeded", True, True, 500, False, 0)
    assert refused(shop.charges.capture, kept.id).code == "charge_already_captured"
    refused(shop.refunds.create, {"charge": released.id, "amount": 1})
    assert fields(shop.refunds.create({"charge": released.id}), "status amount") == (
        "succeeded",
        1200,
    )
    assert fields(shop.charges.retrieve(released.id), figures)[2:] == (False, 0, True, 1200)
    assert refused(shop.charges.capture, released.id).code == "charge_already_refunded"
    assert shop.work.net == 5


def test_refunds_by_intent_and_by_charge_share_one_cap(merchant):
    shop = merchant()
    intent = shop.intent(confirm=True)
    by_intent, by_charge = {"payment_intent": intent.id}, {"charge": intent.latest_charge}
    first = shop.refunds.create(by_intent | {"amount": 200, "metadata": {"case": "3"}})
    assert first.to_dict().items() >= (by_intent | by_charge | {"currency": "usd"}).items()
    assert shop.refunds.retrieve(first.id).to_dict() == first.to_dict()
    assert refused(shop.refunds.create, by_charge | {"amount": 1001}).error.param == "amount"
    assert shop.refunds.create(by_charge).amount == 1000
    assert refused(shop.refunds.create, by_intent).code == "charge_already_refunded"
    assert refused(shop.refunds.create, {"charge": "ch_unknown"}).code == "resource_missing"
    assert fields(shop.charges.retrieve(intent.latest_charge), "refunded amount_refunded") == (
        True,
        1200,
    )
    assert (shop.intents.retrieve(intent.id).status, shop.work.net) == ("succeeded", 0)


@pytest.mark.parametrize(
    ("currency", "major"),
    [("usd", "12"), ("jpy", "1200"), ("isk", "12"), ("mga", "1200"), ("kwd", "1.2")],
)
def test_amounts_are_in_stripes_own_units(merchant, currency, major):
    shop = merchant()
    shop.begin(currency=currency)
    charge = shop.charge(currency=currency.upper())
    assert (charge.amount, charge.currency, shop.work.net) == (1200, currency, Decimal(major))
    assert shop.refunds.create({"charge": charge.id, "amount": 600}).amount == 600
    assert shop.work.net == Decimal(major) / 2


@pytest.mark.parametrize(
    ("completes", "plan", "status"),
    [
        ("", "later", "succeeded"),
        ('completes = "either"', "at-once", "succeeded"),
        ('completes = "either"', "later", "processing"),
        ('completes = "later"', "at-once", "processing"),
        ('completes = "later"\npayment-intent.completes = "at-once"', "later", "succeeded"),
    ],
)
def test_it_completes_at_once_unless_the_file_says_otherwise(merchant, completes, plan, status):
    shop = merchant(completes)
    shop.begin(completes=plan)
    intent = shop.intent(confirm=True)
    assert intent.status == status
    until(lambda: shop.intents.retrieve(intent.id).status == "succeeded")


def test_each_change_is_announced_by_stripes_events(merchant):
    shop = merchant(CALLBACK)
    intent = shop.intent(confirm=True, **ECHOED)
    events = shop.events()
    assert events.keys() == {"payment_intent.succeeded", "charge.succeeded"}
    assert events["payment_intent.succeeded"].to_dict() == intent.to_dict()
    assert events["charge.succeeded"].payment_intent == intent.id

    refund = shop.refunds.create({"payment_intent": intent.id, "amount": 200})
    events = shop.events()
    assert events.keys() == {"refund.created", "refund.updated", "charge.refunded"}
    assert events["refund.updated"].to_dict() == refund.to_dict()
    charge = events["charge.refunded"]
    assert (charge.id, charge.amount_refunded, charge.metadata.order) == (
        intent.latest_charge,
        200,
        "17",
    )

    intent = shop.intent(capture_method="manual")
    assert shop.events() == {}
    shop.intents.confirm(intent.id)
    assert shop.events().keys() == {"payment_intent.amount_capturable_updated", "charge.succeeded"}
    shop.intents.capture(intent.id)
    assert shop.events().keys() == {"payment_intent.succeeded", "charge.captured"}
    shop.intents.cancel(shop.intent().id)
    assert shop.events().keys() == {"payment_intent.canceled"}
    charge = shop.charge(capture=False)
    assert not shop.events().pop("charge.succeeded").captured
    shop.charges.capture(charge.id)
    assert shop.events().keys() == {"charge.captured"}


def test_a_callback_may_choose_its_types_and_hear_of_a_later_failure(merchant, unasked):
    types = '["payment_intent.payment_failed", "payment_intent.processing", "refund.failed"]'
    shop = merchant(f'completes = "either"\n{CALLBACK}types = {types}')
    shop.begin("provider-fails-later")
    shop.intent(confirm=True)
    [(kind, intent)] = shop.events().items()
    assert (kind, intent.status) == ("payment_intent.payment_failed", "requires_payment_method")
    assert intent.last_payment_error.code == "card_declined"
    charge = shop.charge()
    shop.work.arm("provider-fails-later")
    assert shop.refunds.create({"charge": charge.id}).status == "pending"
    assert (shop.events()["refund.failed"].status, shop.work.net) == ("failed", 12)


def test_a_forged_event_looks_like_a_real_one_but_for_its_signature(merchant, unasked):
    shop = merchant(f'completes = "either"\n{CALLBACK}types = "payment_intent.succeeded"')
    shop.begin("callback-forged bad-signature")
    shop.intent(confirm=True)
    [hook] = until(lambda: shop.rig.target.requests_for("POST /hooks"))
    assert fields(hook.json["data"]["object"], "status amount_received") == ("succeeded", 1200)
    refused(shop.events, kind=stripe.SignatureVerificationError)


def test_a_files_own_routes_change_only_what_they_name(merchant):
    shop = merchant("""
        effect = false
        payment-intent.deduplicates = false
        mine = { kind = "stub", request = "POST /v1/refunds", reply = { id = "re_mine" } }
    """)
    assert refused(shop.charge).http_status == 404
    assert shop.intent("k", confirm=True).id != shop.intent("k", confirm=True).id
    manual = {"confirm": True, "capture_method": "manual"}
    assert shop.intent("m", **manual).id == shop.intent("m", **manual).id
    assert shop.refunds.create({"charge": "ch_1"}).id == "re_mine"


def test_a_sandbox_is_asked_about_objects_that_the_witness_never_saw(merchant, serve):
    sandbox = serve()
    sandbox.routes["POST /v1/refunds"] = lambda _: (200, {"id": "re_1", "object": "refund"})
    shop = merchant(f'forward = "{sandbox.url}"')
    assert shop.refunds.create({"charge": "ch_older"}).id == "re_1"
