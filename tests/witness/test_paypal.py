"""`use = "paypal"`, spoken to in its wire format, as the official SDKs speak it."""

import json
import subprocess
import zlib
from base64 import b64decode
from pathlib import Path

import httpx
import pytest

CALLBACK = """
[witness.callback]
request = "POST /hooks"
sign = { scheme = "paypal", secret = "WEBHOOK1" }
"""
ORDERS, PAYMENTS = "/v2/checkout/orders", "/v2/payments"
CARD = {"payment_source": {"card": {"number": "4111111111111111"}}}
POSTED_BACK = ("auth_algo", "cert_url", "transmission_id", "transmission_sig", "transmission_time")


class Seller:
    def __init__(self, witness, settings=""):
        self.rig = witness(f'[witness]\nuse = "paypal"\nintercept = false\n{settings}')
        self.begin()

    def begin(self, *aims, **options):
        self.work = self.rig.intent(*aims, currency="usd", **options)

    def post(self, path, key=None, headers=(), value=None, **body):
        keyed = {"PayPal-Request-Id": key} if key else {}
        return self.rig.post(path, None, keyed | dict(headers), **body, **priced(value))

    def order(self, intent="CAPTURE", key=None, invoice=None, **more):
        unit = {"custom_id": self.work.ref, "description": "é ✓", **priced("12.00")}
        unit |= {"invoice_id": invoice} if invoice else {}
        return self.post(ORDERS, key, intent=intent, purchase_units=[unit], **more)

    def paid(self):
        [capture] = made(self.order(**CARD), "captures")
        return f"{PAYMENTS}/captures/{capture['id']}"

    def held(self):
        [authorization] = made(self.order("AUTHORIZE", **CARD), "authorizations")
        return f"{PAYMENTS}/authorizations/{authorization['id']}"

    def status(self, path):
        return self.rig.get(path).json()["status"]

    def hooks(self):
        self.work.quiet()
        hooks, self.rig.target.seen = self.rig.target.requests_for("POST /hooks"), []
        return hooks

    def events(self):
        return sorted((h.json["event_type"], h.json["resource"]["status"]) for h in self.hooks())

    def post_back(self, hook, **changes):
        body = {name: hook.headers.get(f"paypal-{name.replace('_', '-')}") for name in POSTED_BACK}
        body |= {"webhook_id": "WEBHOOK1", "webhook_event": hook.json} | changes
        path = "/v1/notifications/verify-webhook-signature"
        return self.rig.http.post(path, content=json.dumps(body)).json()["verification_status"]


@pytest.fixture
def seller(witness):
    return lambda settings="": Seller(witness, settings)


def priced(value):
    return {"amount": {"currency_code": "USD", "value": value}} if value else {}


def made(order, kind):
    return order.json()["purchase_units"][0]["payments"][kind]


def issue(reply):
    return reply.status_code, reply.json()["details"][0]["issue"]


def link(shown, relation):
    return next(each["href"] for each in shown["links"] if each["rel"] == relation)


def test_an_order_takes_nothing_until_it_is_captured_and_is_captured_once(seller):
    shop = seller()
    order = shop.order().json()
    assert (order["status"], shop.status(link(order, "self"))) == ("CREATED", "APPROVED")
    assert "payments" not in order["purchase_units"][0] and not shop.work.commits
    [capture] = made(first := shop.post(link(order, "capture"), "key-1"), "captures")
    assert (first.status_code, capture["status"]) == (201, "COMPLETED")
    assert capture.items() >= {**priced("12.00"), "custom_id": shop.work.ref}.items()
    assert made(shop.post(link(order, "capture"), "key-1"), "captures")[0]["id"] == capture["id"]
    assert issue(shop.post(link(order, "capture"))) == (422, "ORDER_ALREADY_CAPTURED")
    assert [capture["id"]] == [f"C{each}" for each in shop.work.commits]
    assert issue(shop.rig.get(f"{ORDERS}/NONE")) == (404, "INVALID_RESOURCE_ID")


def test_a_wallet_is_declined_with_an_error_and_a_card_inside_a_completed_order(seller):
    shop = seller()
    capture = link(shop.order().json(), "capture")
    shop.work.arm("provider-decline")
    assert issue(shop.post(capture)) == (422, "INSTRUMENT_DECLINED")
    shop.begin("provider-decline")
    order = shop.order(**CARD)
    assert (order.status_code, order.json()["status"]) == (201, "COMPLETED")
    assert (made(order, "captures")[0]["status"], shop.work.commits) == ("DECLINED", [])
    assert "4111111111111111" not in order.text


def test_each_capture_of_an_authorization_has_refunds_of_its_own(seller):
    shop = seller()
    held = shop.held()
    first, second = (shop.post(f"{held}/capture", value=v).json() for v in ("5.00", "4.00"))
    assert shop.status(held) == "PARTIALLY_CAPTURED"
    assert issue(shop.post(f"{held}/capture", value="3.01")) == (422, "MAX_CAPTURE_AMOUNT_EXCEEDED")
    assert issue(shop.post(link(second, "refund"), value="4.01")) == (422, "REFUND_AMOUNT_EXCEEDED")
    shop.post(link(first, "refund"), value="1.00")
    rest = shop.post(link(second, "refund")).json()
    assert rest["amount"] == rest["seller_payable_breakdown"]["total_refunded_amount"]
    assert (rest["amount"]["value"], link(rest, "up")) == ("4.00", link(second, "self"))
    assert issue(shop.post(link(second, "refund"))) == (422, "CAPTURE_FULLY_REFUNDED")
    order = shop.rig.get(link(shop.rig.get(held).json(), "up"))
    assert [c["status"] for c in made(order, "captures")] == ["PARTIALLY_REFUNDED", "REFUNDED"]
    assert (made(order, "refunds")[1]["id"], shop.work.net) == (rest["id"], 4)


def test_a_void_or_a_final_capture_ends_an_authorization(seller):
    shop = seller()
    held = shop.held()
    shop.post(f"{held}/capture", value="5.00")
    assert (shop.post(f"{held}/void").status_code, shop.status(held)) == (204, "VOIDED")
    assert issue(shop.post(f"{held}/void")) == (422, "PREVIOUSLY_VOIDED")
    assert issue(shop.post(f"{held}/capture")) == (422, "AUTHORIZATION_VOIDED")
    shop.post(f"{(held := shop.held())}/capture", value="5.00", final_capture=True)
    assert issue(shop.post(f"{held}/capture")) == (422, "AUTHORIZATION_ALREADY_CAPTURED")
    assert issue(shop.post(f"{held}/void")) == (422, "PREVIOUSLY_CAPTURED")
    shown = shop.post(f"{shop.held()}/void", headers={"Prefer": "return=representation"})
    assert (shown.status_code, shown.json()["status"]) == (200, "VOIDED")


def test_a_used_request_id_hides_a_second_refund_of_another_amount(seller):
    shop = seller()
    paid = shop.paid()
    first, second = (shop.post(f"{paid}/refund", "key-1", value=v) for v in ("2.00", "3.00"))
    assert (second.status_code, second.json()["id"]) == (201, first.json()["id"])
    assert (shop.work.net, shop.status(paid)) == (10, "PARTIALLY_REFUNDED")


def test_a_clients_keys_outlive_its_token_and_are_apart_from_anothers(seller):
    shop = seller()

    def order(client):
        token = shop.rig.http.post("/v1/oauth2/token", auth=(client, "s")).json()["access_token"]
        return shop.order(key="key-1", headers={"Authorization": f"Bearer {token}"}).json()["id"]

    assert order("one") == order("one") != order("two")


def test_an_invoice_is_paid_once(seller):
    shop = seller()
    first, second = (link(shop.order(invoice="17").json(), "capture") for _ in range(2))
    assert shop.post(first).status_code == 201
    assert issue(shop.post(second)) == (422, "DUPLICATE_INVOICE_ID")
    assert issue(shop.order(invoice="17", **CARD)) == (422, "DUPLICATE_INVOICE_ID")
    assert shop.order(invoice="18", **CARD).status_code == 201


def test_each_change_has_its_event(seller, unasked):
    shop = seller(f'completes = "either"\n{CALLBACK}')
    shop.post(link(shop.post(f"{shop.held()}/capture").json(), "refund"))
    shop.post(f"{shop.held()}/void")
    assert shop.events() == [
        *[("PAYMENT.AUTHORIZATION.CREATED", "CREATED")] * 2,
        ("PAYMENT.AUTHORIZATION.VOIDED", "VOIDED"),
        ("PAYMENT.CAPTURE.COMPLETED", "COMPLETED"),
        ("PAYMENT.CAPTURE.REFUNDED", "COMPLETED"),
    ]
    shop.begin("provider-fails-later")
    assert made(shop.order(**CARD), "captures")[0]["status"] == "PENDING"
    assert shop.events() == [(f"PAYMENT.CAPTURE.{n}", "DECLINED") for n in ("DECLINED", "DENIED")]


def test_a_callback_may_ask_to_hear_that_the_buyer_approved(seller):
    shop = seller(f'{CALLBACK}on = "unconfirmed"')
    shop.order()
    assert shop.events() == [("CHECKOUT.ORDER.APPROVED", "APPROVED")]


def by_certificate(shop, hook):
    """As PayPal documents it, with OpenSSL."""
    Path("cert").write_bytes(shop.rig.http.get(hook.headers["paypal-cert-url"]).content)
    Path("sig").write_bytes(b64decode(hook.headers["paypal-transmission-sig"]))
    subprocess.run(["openssl", "x509", "-in", "cert", "-pubkey", "-out", "key"], check=True)
    sent = [hook.headers[f"paypal-transmission-{part}"] for part in ("id", "time")]
    text = "|".join([*sent, "WEBHOOK1", str(zlib.crc32(hook.body))])
    verify = ["openssl", "dgst", "-sha256", "-verify", "key", "-signature", "sig"]
    return subprocess.run(verify, input=text.encode(), capture_output=True).stdout.strip().decode()


def test_only_an_honest_webhook_passes_either_check(seller, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop = seller(CALLBACK)
    shop.order(invoice="é ✓", **CARD)
    [honest] = shop.hooks()
    assert (shop.post_back(honest), by_certificate(shop, honest)) == ("SUCCESS", "Verified OK")
    altered = {"webhook_event": honest.json | {"id": "WH-2"}}
    for change in (altered, {"webhook_id": "OTHER"}, {"transmission_sig": "é"}):
        assert shop.post_back(honest, **change) == "FAILURE"

    for variant in ("unsigned", "bad-signature"):
        shop.begin()
        order = shop.order().json()
        shop.work.arm(f"callback-forged {variant}")
        with pytest.raises(httpx.TransportError):
            shop.post(link(order, "capture"))
        [forged] = shop.hooks()
        claim = forged.json["resource"]
        assert (claim["status"], link(claim, "up")) == ("COMPLETED", link(order, "self"))
        assert shop.post_back(forged) == "FAILURE"
        assert (shop.work.fired, shop.work.commits) == (["callback-forged"], [])
    assert by_certificate(shop, forged).lower() == "verification failure"


def test_the_certificate_is_on_paypals_host_only_for_a_target_that_is_intercepted(witness):
    rig = witness(f'[witness]\nuse = "paypal"\n{CALLBACK}')
    for headers in ({}, {"Host": "api-m.sandbox.paypal.com"}):
        work = rig.intent()
        rig.post(ORDERS, None, headers, intent="CAPTURE", note=work.ref, **CARD)
        work.quiet()
    urls = [hook.headers["paypal-cert-url"] for hook in rig.target.requests_for("POST /hooks")]
    assert [url.partition("/v1/")[0] for url in urls] == [rig.url, "https://api.sandbox.paypal.com"]


@pytest.mark.parametrize(
    ("status", "name"), [(401, "AUTHENTICATION_FAILURE"), (500, "INTERNAL_SERVER_ERROR")]
)
def test_an_error_has_paypals_shape_and_leaves_the_key_free(seller, status, name):
    shop = seller()
    shop.begin(f"provider-error {status}")
    error = shop.order(key="key-1", **CARD)
    assert (error.status_code, error.json()["name"]) == (status, name)
    assert shop.order(key="key-1", **CARD).status_code == 201
