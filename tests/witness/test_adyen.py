"""`use = "adyen"`, spoken to in its wire format, as the official SDKs speak it."""

import subprocess
from base64 import b64encode

import httpx
import pytest

from chargeproof.model.plan import Aim

KEY = "00ff" * 16
CALLBACK = f"""
[witness.callback]
request = "POST /hooks"
sign = {{ scheme = "adyen", secret = "{KEY}" }}
"""
MANUAL = {"additionalData": {"manualCapture": "true"}}
SIGNED = (
    "{pspReference}:{originalReference}:{merchantAccountCode}:{merchantReference}"
    ":{amount[value]}:{amount[currency]}:{eventCode}:{success}"
)


class Merchant:
    def __init__(self, witness, settings=""):
        self.rig = witness(f'[witness]\nuse = "adyen"\nintercept = false\n{settings}\n{CALLBACK}')
        self.begin()

    def begin(self, *aims):
        self.work = self.rig.intent(*aims, currency="usd")

    def post(self, path, value=None, key=None, prefix="/v72", **body):
        body |= {"amount": {"currency": "USD", "value": value}} if value else {}
        return self.rig.post(prefix + path, key, merchantAccount="Shop", **body)

    def pay(self, key=None, **more):
        order = {"reference": "#7 é", "metadata": {"order": self.work.ref}}
        return self.post("/payments", 1200, key, **order | more)

    def payment(self, **more):
        path = f"/payments/{self.pay(**more).json()['pspReference']}"
        assert self.events() == [("AUTHORISATION", "true", 1200)]
        return path

    def items(self):
        self.work.quiet()
        hooks, self.rig.target.seen = self.rig.target.requests_for("POST /hooks"), []
        return [hook.json["notificationItems"][0]["NotificationRequestItem"] for hook in hooks]

    def events(self):
        return [(i["eventCode"], i["success"], i["amount"]["value"]) for i in self.items()]

    def modify(self, path, value=None, **body):
        reply = self.post(path, value, **body)
        assert (reply.status_code, reply.json()["status"]) == (201, "received")
        [event] = self.events()
        return event


@pytest.fixture
def adyen(witness, unasked):
    return lambda settings="": Merchant(witness, settings)


def is_genuine(item):
    command = ["openssl", "dgst", "-sha256", "-binary", "-mac", "HMAC", "-macopt", f"hexkey:{KEY}"]
    text = SIGNED.format(**{"originalReference": ""} | item)
    mac = subprocess.check_output(command, input=text.encode())
    return item["additionalData"].get("hmacSignature") == b64encode(mac).decode()


def test_a_payment_is_captured_at_once_under_any_version_and_prefix(adyen):
    shop = adyen()
    replies = [shop.pay(prefix=prefix).json() for prefix in ("/v68", "/checkout/v72")]
    assert [reply["resultCode"] for reply in replies] == ["Authorised"] * 2
    assert [reply["pspReference"] for reply in replies] == shop.work.commits
    assert shop.pay(prefix="/checkout").status_code == 404


def test_a_refusal_is_inside_a_200_and_binds_its_key(adyen):
    shop = adyen()
    shop.begin("provider-decline")
    refused = shop.pay("key-1")
    assert (refused.status_code, refused.json()["resultCode"]) == (200, "Refused")
    assert (shop.pay("key-1").json(), shop.work.commits) == (refused.json(), [])
    assert shop.events() == [("AUTHORISATION", "false", 1200)]


def test_a_modification_is_received_and_its_webhook_says_whether_it_was_allowed(adyen):
    shop = adyen()
    payment = shop.payment(**MANUAL)
    assert shop.modify(f"{payment}/refunds", 100) == ("REFUND", "false", 100)
    assert shop.modify(f"{payment}/captures", 1201) == ("CAPTURE", "false", 1201)
    assert (shop.work.commits, shop.work.answers[-2].refusal) == ([], "too-much")
    assert shop.modify(f"{payment}/captures", 700) == ("CAPTURE", "true", 700)
    assert shop.modify(f"{payment}/captures", 100) == ("CAPTURE", "false", 100)
    assert shop.modify(f"{payment}/cancels")[:2] == ("CANCELLATION", "false")
    assert shop.modify(f"{payment}/refunds", 200) == ("REFUND", "true", 200)
    assert shop.modify(f"{payment}/refunds", 501) == ("REFUND", "false", 501)
    assert [kind for kind, _ in shop.work.objects] == ["authorize", "capture", "refund"]
    assert shop.work.net == 5
    assert shop.post("/payments/NONE/refunds", 1).json()["errorCode"] == "167"


@pytest.mark.parametrize("pace", ["at-once", "either"])
def test_a_receipt_never_counts_as_the_result(adyen, pace):
    shop = adyen(f'completes = "{pace}"')
    payment = shop.payment()
    shop.work.arm("provider-fails-later")
    assert shop.modify(f"{payment}/refunds", 200) == ("REFUND", "false", 200)
    receipt, webhook = shop.work.answers[-2:]
    assert (receipt.final, webhook.final, shop.work.net) == ((), receipt.shown, 12)


@pytest.mark.parametrize(("more", "action"), [(MANUAL, "cancel"), ({}, "refund")])
def test_a_reversal_cancels_or_refunds(adyen, more, action):
    shop = adyen()
    shop.post(f"{shop.payment(**more)}/reversals")
    [item] = shop.items()
    assert (item["eventCode"], item["success"]) == ("CANCEL_OR_REFUND", "true")
    assert (item["additionalData"]["modification.action"], shop.work.net) == (action, 0)


def test_a_payment_whose_reply_was_lost_is_cancelled_by_its_reference(adyen):
    shop = adyen("effect = false\nauthorize.when = {}")
    unknown = shop.modify("/cancels", paymentReference=shop.work.ref)
    assert unknown[:2] == ("TECHNICAL_CANCEL", "false")
    shop.work.arm("provider-reply-lost")
    with pytest.raises(httpx.TransportError):
        shop.pay()
    shop.post("/cancels", paymentReference="#7 é")
    shop.work.audit()
    assert ("TECHNICAL_CANCEL", "true", 1200) in shop.events()
    assert shop.work.objects == [("authorize", "voided"), ("void", "succeeded")]


def test_a_key_gets_its_first_reply_whatever_it_asks_and_a_409_meanwhile(adyen, meanwhile):
    shop = adyen()
    refunds = f"{shop.payment()}/refunds"
    shop.work.arm(Aim(park="before-commit"))
    first = meanwhile(shop.post, refunds, 200, "key-1")
    shop.work.parked()
    busy = shop.post(refunds, 200, "key-1")
    assert (busy.status_code, busy.json()["errorCode"]) == (409, "704")
    assert busy.headers["transient-error"] == "true"
    shop.work.release()
    assert first.result().headers["idempotency-key"] == "key-1"
    assert shop.post(refunds, 300, "key-1").json() == first.result().json()
    assert shop.work.quiet().net == 10


def test_a_webhook_names_its_payment_and_is_signed_in_its_body(adyen):
    shop = adyen()
    payment = shop.pay().json()["pspReference"]
    refund = shop.post(f"/payments/{payment}/refunds", 200, reference="return-1").json()
    paid, refunded = sorted(shop.items(), key=lambda item: item["eventCode"])
    names = ("pspReference", "originalReference", "merchantReference")
    assert [paid.get(name) for name in names] == [payment, None, "#7 é"]
    assert [refunded[name] for name in names] == [refund["pspReference"], payment, "return-1"]
    assert paid["additionalData"]["metadata.order"] == shop.work.ref
    assert is_genuine(paid) and is_genuine(refunded)


@pytest.mark.parametrize("variant", ["bad-signature", "unsigned"])
def test_a_forged_webhook_does_not_verify(adyen, variant):
    shop = adyen()
    refunds = f"{shop.payment()}/refunds"
    shop.work.arm(f"callback-forged {variant}")
    shop.post(refunds, 200)
    told = [(item["success"], is_genuine(item)) for item in shop.items()]
    assert (told, shop.work.net) == ([("true", False), ("false", True)], 12)
    shop.begin(f"callback-forged {variant}")
    with pytest.raises(httpx.TransportError):
        shop.pay(**MANUAL)
    [item] = shop.items()
    assert (item["success"], is_genuine(item), shop.work.objects) == ("true", False, [])
