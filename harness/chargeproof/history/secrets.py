"""Removing secrets from text, in the forms that targets echo and log them in."""

import html
import json
import re
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterator, Mapping
from typing import Final
from urllib.parse import quote, quote_plus, unquote

REMOVED: Final = "[secret]"
SENSITIVE_NAME: Final = re.compile(
    r"^(?!.*idempoten).*(auth|token|secret|passw|cookie|signature|credential|session|key$)",
    re.IGNORECASE,
)
URL_PASSWORD: Final = re.compile(r"://[^/@\s:]*:([^/@\s]+)@")
# A shorter secret is removed only where it stands alone, or it would shred ordinary words.
SHORT: Final = 6


class Secrets:
    """A plan's scope knows the run's secrets and its own, so the cost per reply stays flat."""

    def __init__(self, run: "Secrets | None" = None) -> None:
        self._run = run
        self._forms: list[str] = []
        self._short: dict[str, re.Pattern[str]] = {}
        self._of_plans: set[str] = set()

    def add(self, secret: str) -> None:
        if not secret or secret in self._forms or secret in self._short:
            return
        if len(secret) < SHORT:
            forms = sorted({*_whole_forms(secret)}, key=len, reverse=True)
            alone = rf"(?<![\w.-])(?:{'|'.join(map(re.escape, forms))})(?![\w-]|\.\w)"
            self._short[secret] = re.compile(alone)
        else:
            self._forms = sorted({*self._forms, *_forms(secret)}, key=len, reverse=True)
        if self._run:
            self._run._of_plans.add(secret)

    def add_credential(self, header_value: str) -> None:
        """The part after a scheme such as Bearer, which is what a target would echo."""
        self.add(header_value.rpartition(" ")[2])

    def add_url_passwords(self, text: str) -> None:
        for password in URL_PASSWORD.findall(text):
            self.add(password)
            self.add(unquote(password))

    def scrub(self, text: str) -> str:
        for form in self._forms:
            if form in text:
                text = text.replace(form, REMOVED)
        for pattern in self._short.values():
            text = pattern.sub(REMOVED, text)
        return self._run.scrub(text) if self._run else text

    def scrub_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {
            name: REMOVED if SENSITIVE_NAME.search(name) else self.scrub(value)
            for name, value in headers.items()
        }

    def scrub_everything(self, text: str) -> str:
        """Also the secrets of every plan: for the target's log, which mixes them all."""
        every = Secrets(self)
        for secret in [*self._of_plans] if text else ():
            if len(secret) < SHORT:
                every.add(secret)
            else:
                for form in sorted({*_forms(secret)}, key=len, reverse=True):
                    text = text.replace(form, REMOVED)
        return every.scrub(text)


def _whole_forms(secret: str) -> Iterator[str]:
    raw = secret.encode(errors="replace")
    yield from (secret, html.escape(secret))
    for encoded in (quote(raw, safe=""), quote(raw), quote_plus(raw)):
        yield encoded
        yield re.sub("%..", lambda escape: escape[0].lower(), encoded)
    for escaped in (json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]):
        # JSON inside JSON, as when a target quotes its provider, is escaped twice.
        yield from (escaped, escaped.replace("/", "\\/"), json.dumps(escaped)[1:-1])
    for encode in (b64encode, urlsafe_b64encode):
        yield encode(raw).decode().rstrip("=")


def _forms(secret: str) -> Iterator[str]:
    yield from _whole_forms(secret)
    raw = secret.encode(errors="replace")
    for encode in (b64encode, urlsafe_b64encode):
        # Inside longer base64 the secret may start at any of three offsets.
        for offset in range(3):
            whole = (offset + len(raw)) * 4 // 3
            inner = encode(b"\0" * offset + raw).decode()[(0, 2, 3)[offset] : whole]
            yield from (inner, quote(inner, safe=""))
