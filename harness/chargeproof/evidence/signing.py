"""DSSE signatures. Import this only when one is wanted: it needs the `sign` extra."""

import json
import os
from pathlib import Path
from typing import Final

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes

from ..errors import SetupError
from .manifest import digest, read_bytes
from .statement import canonical

try:
    from securesystemslib.dsse import Envelope
    from securesystemslib.exceptions import Error as SignatureError
    from securesystemslib.signer import CryptoSigner, SSlibKey  # type: ignore[attr-defined]
except ImportError:
    raise SetupError("Signatures need an extra: pip install 'chargeproof[sign]'") from None

PAYLOAD_TYPE: Final = "application/vnd.in-toto+json"
PASSPHRASE: Final = "CHARGEPROOF_KEY_PASSPHRASE"
MIN_RSA_BITS: Final = 2048
KINDS: Final = "an Ed25519, ECDSA (P-256, P-384 or P-521) or RSA key, in PEM"


class PublicKey:
    def __init__(self, key: PublicKeyTypes) -> None:
        if isinstance(key, RSAPublicKey) and key.key_size < MIN_RSA_BITS:
            raise ValueError("the key is too short")
        self._key = SSlibKey.from_crypto(key)
        info = pem.PublicFormat.SubjectPublicKeyInfo
        self.text = key.public_bytes(pem.Encoding.PEM, info).decode()
        self.fingerprint = f"sha256:{digest(key.public_bytes(pem.Encoding.DER, info))}"

    @classmethod
    def parse(cls, content: bytes, source: object) -> "PublicKey":
        try:
            return cls(pem.load_pem_public_key(content))
        except (ValueError, UnsupportedAlgorithm):
            raise SetupError(
                f"{source} is not the public half of {KINDS}."
                " Make that with: openssl pkey -in KEY.pem -pubout"
            ) from None

    def signed(self, statement: bytes, sealed: bytes) -> bool:
        """Whether `sealed` is this key's envelope of the statement, and not a byte more."""
        try:
            signatures = Envelope.from_dict(json.loads(sealed)).signatures
            envelope = Envelope(statement, PAYLOAD_TYPE, signatures)
            envelope.verify([self._key], 1)
        except (SignatureError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return False
        bare = all(not each.unrecognized_fields for each in signatures.values())
        return bare and len(signatures) == 1 and canonical(envelope.to_dict()) == sealed


class Signer:
    def __init__(self, path: Path) -> None:
        content = read_bytes(path)
        passphrase = os.environ.get(PASSPHRASE, "").encode() if b"ENCRYPTED" in content else None
        try:
            key = pem.load_pem_private_key(content, passphrase)
            self.public = PublicKey(key.public_key())
            self._signer = CryptoSigner(key)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            if passphrase is not None:
                raise SetupError(
                    f"Cannot open {path}. Put its passphrase in {PASSPHRASE}."
                ) from None
            raise SetupError(
                f"{path} is not the private half of {KINDS}; RSA needs {MIN_RSA_BITS} bits."
                " Make one with: openssl genpkey -algorithm ed25519 -out KEY.pem"
            ) from None

    def seal(self, statement: bytes) -> bytes:
        envelope = Envelope(statement, PAYLOAD_TYPE, {})
        envelope.sign(self._signer)
        return canonical(envelope.to_dict())
