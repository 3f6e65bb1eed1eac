"""The credentials that clients are given, and finding them again in their requests."""

import re
import secrets
import string
from collections.abc import Iterator
from typing import Final

from ..targetfile.decoding import from_base64
from ..targetfile.expression import Message
from .record import WatchedIntent

# The fixed start finds one behind whatever prefix a vendor's keys have.
CREDENTIAL: Final = re.compile(r"cpk[A-Za-z0-9]{29}")


def new_credential() -> str:
    alphabet = string.ascii_letters + string.digits
    return "cpk" + "".join(secrets.choice(alphabet) for _ in range(29))


def credentials_in(request: Message) -> Iterator[tuple[str, str]]:
    """Each with the place that holds it."""
    places = {"the URL": request.url, "the body": request.text}
    for name, value in request.header.items():
        scheme, _, rest = value.partition(" ")
        decoded = from_base64(rest.strip()) if scheme.lower() == "basic" else None
        places[f"the header {name}"] = f"{value} {decoded or ''}"
    for place, text in places.items():
        yield from ((found, place) for found in CREDENTIAL.findall(text))


class Holders:
    """Which intent each credential is in use for, so that a call needs no marker."""

    def __init__(self) -> None:
        self._intents: dict[str, WatchedIntent] = {}
        self.were_seen = False

    def hand(self, credential: str, intent: WatchedIntent) -> None:
        self._intents[credential] = intent

    def of(self, request: Message) -> WatchedIntent | None:
        for credential, _ in credentials_in(request) if self._intents else ():
            if intent := self._intents.get(credential):
                self.were_seen = True
                return intent
        return None
