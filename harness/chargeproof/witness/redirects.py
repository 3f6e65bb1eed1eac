"""Redirects to the witness's other origin, and the requests that follow them there."""

import secrets
from dataclasses import replace
from typing import Final

from ..history.events import Followed
from ..targetfile.expression import Message
from .credentials import CREDENTIAL, credentials_in
from .record import WatchedIntent

PARAMETER: Final = "moved"


class Redirects:
    def __init__(self) -> None:
        self.origin = ""
        self._offers: dict[str, tuple[WatchedIntent, Message]] = {}

    def offer(self, intent: WatchedIntent, request: Message) -> str:
        """The Location. It holds no credential, or the witness would be the one to leak it."""
        token, url = secrets.token_hex(8), CREDENTIAL.sub("withheld", request.url)
        self._offers[token] = intent, request
        return f"{self.origin}{url}{'&' if '?' in url else '?'}{PARAMETER}={token}"

    def followed(self, request: Message, holder: WatchedIntent | None) -> Message | None:
        """Put a request to the other origin on record. What to serve, unless it became a GET.

        It is served with the first request's URL and account. Otherwise a client that rightly
        drops its credential would find its key unknown, and be blamed for paying twice.
        """
        intent, first = self._offers.get(request.query.get(PARAMETER, ""), (holder, request))
        if intent:
            place = next((place for _, place in credentials_in(request)), None)
            wire = intent.log.wire(f"{request.method} {request.url}", request.header, request.text)
            intent.log.record(Followed(ref=intent.ref, credential=place, request=wire))
        if request.method != first.method:
            return None
        headers = {**first.header, **request.header}
        return replace(request, url=first.url, query=first.query, header=headers)
