"""Signing a webhook, in the schemes that providers use."""

import hmac
import time
from base64 import b64decode, b64encode
from binascii import Error as NotBase64
from dataclasses import replace
from typing import Final

from ..errors import UsageError
from ..targetfile.expression import descend
from ..targetfile.requests import Sign
from ..targetfile.template import as_text
from . import bodies
from .outgoing import Outgoing

USUAL_HEADER: Final = {
    "stripe": "Stripe-Signature",
    "standard-webhooks": "webhook-signature",
    "hmac-sha256": "X-Signature",
    "paypal": "Paypal-Transmission-Sig",
}
ADYEN_ITEM: Final = "notificationItems/0/NotificationRequestItem"
ADYEN_SIGNED: Final = (
    *("pspReference", "originalReference", "merchantAccountCode", "merchantReference"),
    *("amount/value", "amount/currency", "eventCode", "success"),
)


def signed(request: Outgoing, sign: Sign, secret: str, event: str, origin: str = "") -> Outgoing:
    """`event` is the message's id, which a redelivery keeps. `origin` is the provider's."""
    now, headers = str(int(time.time())), dict(request.headers)
    given = {name.lower(): value for name, value in headers.items()}
    if sign.scheme == "adyen":
        return replace(request, body=_with_signed_item(request.body, secret))
    if sign.scheme == "paypal":
        from . import certified  # slow to import, and few runs need it

        more, signature = certified.transmission(request.body, secret, origin)
        headers |= {name: value for name, value in more.items() if name.lower() not in given}
    elif sign.scheme == "stripe":
        signature = f"t={now},v1={_mac(secret.encode(), f'{now}.', request).hex()}"
    elif sign.scheme == "standard-webhooks":
        event = given.get("webhook-id") or headers.setdefault("webhook-id", f"msg_{event}")
        now = given.get("webhook-timestamp") or headers.setdefault("webhook-timestamp", now)
        signature = f"v1,{b64encode(_mac(_decoded(secret), f'{event}.{now}.', request)).decode()}"
    else:
        if name := sign.timestamp_header:
            now = given.get(name.lower()) or headers.setdefault(name, now)
        mac = _mac(secret.encode(), f"{now}." if name else "", request)
        signature = sign.prefix + (mac.hex() if sign.encoding == "hex" else b64encode(mac).decode())
    return replace(request, headers=headers | {header_of(sign): signature})


def place_of(sign: Sign) -> str:
    """The JSON Pointer to the signature in a filled request."""
    if sign.scheme == "adyen":
        return f"/json/{ADYEN_ITEM}/additionalData/hmacSignature"
    return f"/headers/{header_of(sign)}"


def header_of(sign: Sign) -> str:
    return sign.header or USUAL_HEADER[sign.scheme]


def _mac(key: bytes, prefix: str, request: Outgoing) -> bytes:
    return hmac.digest(key, prefix.encode() + request.body, "sha256")


def _with_signed_item(body: bytes, secret: str) -> bytes:
    """A body that a plan has mangled has no item, and goes unsigned."""
    try:
        key = bytes.fromhex(secret)
    except ValueError:
        raise UsageError(
            "The secret of an `adyen` signature must be hexadecimal, as Adyen's HMAC keys are."
        ) from None
    message = bodies.from_json(body.decode(errors="replace"))
    item = descend(message, ADYEN_ITEM.split("/"))
    if not isinstance(item, dict) or not isinstance(item.setdefault("additionalData", {}), dict):
        return body
    text = ":".join(as_text(descend(item, field.split("/"))) for field in ADYEN_SIGNED)
    mac = hmac.digest(key, text.encode(), "sha256")
    item["additionalData"]["hmacSignature"] = b64encode(mac).decode()
    return bodies.to_json(message)


def _decoded(secret: str) -> bytes:
    try:
        return b64decode(secret.removeprefix("whsec_") + "==")
    except (NotBase64, ValueError):
        raise UsageError(
            "The secret of a `standard-webhooks` signature must be base64, with or without whsec_."
        ) from None
