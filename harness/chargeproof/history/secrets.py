"""Removing secrets from text, in the forms that targets echo and log them in."""

import json
import re
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterator, Mapping
from typing import Final
from urllib.parse import quote, quote_plus

REMOVED: Final = "[secret]"
SENSITIVE_NAME: Final = re.compile(
    r"auth|token|secret|passw|cookie|signature|credential|session|(?<!idempotency[-_])key$",
    re.IGNORECASE,
)
# A shorter secret is removed only where it stands alone, or it would shred ordinary words.
SHORT: Final = 6


class Secrets:
    """A plan's scope knows the run's secrets and its own, so the cost per reply stays flat."""

    def __init__(self, run: "Secrets | None" = None) -> None:
        self._run = run
        self._forms: list[str] = []
        self._short: list[re.Pattern[str]] = []
        self._of_plans: list[str] = []

    def add(self, secret: str) -> None:
        if len(secret) < SHORT:
            if secret:
                self._short.append(re.compile(rf"(?<![\w.-]){re.escape(secret)}(?![\w-]|\.\w)"))
        elif secret not in self._forms:
            self._forms = sorted({*self._forms, *_forms(secret)}, key=len, reverse=True)
        if self._run:
            self._run._of_plans.append(secret)

    def add_credential(self, header_value: str) -> None:
        """The part after a scheme such as Bearer, which is what a target would echo."""
        self.add(header_value.rpartition(" ")[2])

    def scrub(self, text: str) -> str:
        for form in self._forms:
            if form in text:
                text = text.replace(form, REMOVED)
        for pattern in self._short:
            text = pattern.sub(REMOVED, text)
        return self._run.scrub(text) if self._run else text

    def scrub_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {
            name: REMOVED if SENSITIVE_NAME.search(name) else self.scrub(value)
            for name, value in headers.items()
        }

    def scrub_everything(self, text: str) -> str:
        """Also the secrets of every plan: for the target's log, which mixes them all."""
        for secret in self._of_plans if text else ():
            for form in _forms(secret) if len(secret) >= SHORT else ():
                text = text.replace(form, REMOVED)
        return self.scrub(text)


def _forms(secret: str) -> Iterator[str]:
    yield secret
    for encoded in (quote(secret, safe=""), quote(secret), quote_plus(secret)):
        yield encoded
        yield re.sub("%..", lambda escape: escape[0].lower(), encoded)
    for escaped in (json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]):
        yield escaped
        yield escaped.replace("/", "\\/")
    raw = secret.encode(errors="replace")
    for encode in (b64encode, urlsafe_b64encode):
        yield encode(raw).decode().rstrip("=")
        # Inside longer base64 the secret may start at any of three offsets.
        for offset in range(3):
            whole = (offset + len(raw)) * 4 // 3
            yield encode(b"\0" * offset + raw).decode()[(0, 2, 3)[offset] : whole]
