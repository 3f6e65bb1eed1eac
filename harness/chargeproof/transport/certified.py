"""PayPal's webhook signature: RSA under a certificate, which the receiver fetches or asks about.

One key serves the whole process. It guards nothing, and lets a postback be checked with no record
of what was sent.
"""

import uuid
import zlib
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, Final

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding

from .bodies import to_json

CERTIFICATE_PATH: Final = "/v1/notifications/certs/CERT-witness"
SIGNER: Final = "messageverificationcerts.paypal.com"
VALID_FOR: Final = timedelta(days=30)


def transmission(body: bytes, webhook_id: str, origin: str) -> tuple[dict[str, str], str]:
    """The headers of one delivery, and its signature. `origin` serves the certificate."""
    name, time = str(uuid.uuid4()), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    headers = {
        "Paypal-Transmission-Id": name,
        "Paypal-Transmission-Time": time,
        "Paypal-Auth-Algo": "SHA256withRSA",
        "Paypal-Auth-Version": "v2",
        # Receivers allow only the host that PayPal keeps its certificates on.
        "Paypal-Cert-Url": origin.replace("//api-m.", "//api.") + CERTIFICATE_PATH,
    }
    signature = _key().sign(_message(name, time, webhook_id, body), PKCS1v15(), SHA256())
    return headers, b64encode(signature).decode()


def verifies(postback: Any) -> bool:
    """The event may be spaced or escaped anew, but its keys must keep their order."""
    try:
        name, time = postback["transmission_id"], postback["transmission_time"]
        message = _message(name, time, postback["webhook_id"], to_json(postback["webhook_event"]))
        signature = b64decode(postback["transmission_sig"])
        _key().public_key().verify(signature, message, PKCS1v15(), SHA256())
    except (InvalidSignature, KeyError, TypeError, ValueError):
        return False
    return True


@cache
def certificate() -> str:
    """Self-signed, in PEM."""
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, SIGNER)])
    now, serial = datetime.now(UTC), x509.random_serial_number()
    draft = x509.CertificateBuilder(
        name, name, _key().public_key(), serial, now - VALID_FOR, now + VALID_FOR
    ).add_extension(x509.SubjectAlternativeName([x509.DNSName(SIGNER)]), critical=False)
    return draft.sign(_key(), SHA256()).public_bytes(Encoding.PEM).decode()


def _message(name: str, time: str, webhook_id: str, body: bytes) -> bytes:
    return f"{name}|{time}|{webhook_id}|{zlib.crc32(body)}".encode()


@cache
def _key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)
