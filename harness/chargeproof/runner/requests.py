"""Building the request of an attempt: its placeholders, patches, credentials and rewriting."""

import re
import time
from collections.abc import Mapping
from typing import Any, Final

from ..environment.session import Session
from ..errors import UsageError
from ..hosts import is_loopback
from ..model.plan import Patch
from ..model.prices import words
from ..model.terms import Terms
from ..targetfile import patching
from ..targetfile.leaves import leaves
from ..targetfile.requests import Operation
from ..targetfile.template import Unbound, fill, fill_text
from ..transport import bodies
from ..transport.client import Heard, parse_url
from ..transport.outgoing import Filled, Outgoing, filled
from ..transport.signing import place_of, signed
from ..witness.models import HALFWAY, LAST_WORD
from ..witness.record import digits_of
from .amounts import Amounts
from .attempt import Attempt, new_uuid
from .outsiders import as_sent_by

PROMPT_NAME: Final = re.compile("content|input|prompt|text|message", re.IGNORECASE)


class Unsendable(Unbound):
    """The request names a result that the plan does not have."""

    def __init__(self, operation: str, placeholder: str) -> None:
        super().__init__(placeholder)
        self.operation = operation


class Requests:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._amounts = Amounts(session)
        self._rewritten: dict[bytes, Filled] = {}

    async def values(self, attempt: Attempt) -> dict[str, Any]:
        """A caller with a role acts for the tenant, so the tenant's own values fill its request."""
        session, bound, intent = self.session, attempt.bound, attempt.bound.intent
        money = self._amounts.money(attempt.operation)
        account = bound.account
        acting_for = attempt.part if attempt.part in session.callers.parts else account.tenant
        values = await session.callers.values(account.tenant)
        if acting_for != account.tenant:
            values |= await session.callers.values(acting_for)
        amount, currency = attempt.amount, attempt.currency or money.currency
        if amount is not None and attempt.is_work and intent.choices > 1:
            amount = money.round_down(amount / intent.choices)
        operation = session.file.operations[intent.operation]
        form = attempt.step.form if attempt.is_work and attempt.step.form else bound.form
        variant = operation.variants.get(form or "")
        known = {**values, **account.values, **bound.values}
        overrides = fill(variant.values, known) if variant else {}
        own = {
            "key": attempt.key,
            "ref": attempt.marker.ref,
            "digits": digits_of(attempt.marker.ref),
            "intent": bound.uuid,
            "amount": None if amount is None else money.write(amount, attempt.currency),
            "currency": currency.upper() if session.file.money.capitals else currency,
            "stream": intent.stream or None,
            "choices": intent.choices if intent.choices > 1 else None,
            "funding": None if intent.funding == "default" else intent.funding,
            "nonce": new_uuid(),
            "now": int(time.time()),
        }
        # A set-up may read a value of the same name, but a step's part or change is the step's.
        chosen = ["amount"] * attempt.is_change + [attempt.step.change or ""]
        kept = {name: own[name] for name in chosen if name in own}
        return values | account.values | own | bound.values | kept | overrides | attempt.values

    async def prepare(self, attempt: Attempt) -> tuple[Outgoing, dict[str, Any]]:
        try:
            return await self._prepared(attempt)
        except Unbound as error:
            raise Unsendable(attempt.operation, *error.args) from None

    async def _prepared(self, attempt: Attempt) -> tuple[Outgoing, dict[str, Any]]:
        session, step = self.session, attempt.step
        operation, values = session.file.operations[attempt.operation], await self.values(attempt)
        for later in operation.filled_after_its_reply:
            fill_text(later, values)  # or the request would be sent, and its reply be unreadable
        invalid = operation.invalid.get(step.invalid or "")
        request = filled(operation, values, invalid.request if invalid else None)
        if variant := operation.variants.get(step.form or ""):
            form = Patch(set=fill(variant.set, values), remove=(*variant.remove,))
            request = patching.apply(form, request)
            request = patching.apply(patching.in_capitals(variant.upper, request), request)
        if attempt.is_work and (padding := self._amounts.padding(attempt.bound)):
            request = _padded(request, attempt.marker.ref, padding)
        patches = (
            [Patch(set=fill(invalid.set, values), remove=(*invalid.remove,))] if invalid else []
        )
        patches += [step.patch] if step.patch else []
        valid = request
        for patch in patches:
            request = patching.apply(patch, request)
        differs = request != valid
        base = session.deployment.urls[step.replica]
        own = values | attempt.own_account.values
        request = as_sent_by(step.by, request, operation, session.file)
        request = session.callers.with_credentials(request, attempt.part, own, base)
        if operation.rewrite:
            patched, request = request, await self._rewrite(operation, request, values)
            valid = request
            for patch in patches:
                request = patching.restored(patch, patched, request)
            if invalid:
                tampered = patching.replacing(fill(invalid.tamper, values), request)
                request = patching.apply(tampered, request)
            differs |= request != valid
        outgoing = session.callers.outgoing(request, attempt.part, base, attempt.jar)
        if sign := operation.sign:
            spoilt = {at.lower() for patch in patches for at in (*patch.set, *patch.remove)}
            if not any(f"{place_of(sign).lower()}/".startswith(f"{at}/") for at in spoilt):
                secret, origin = fill_text(sign.secret, values), values.get("witness", "")
                outgoing = signed(outgoing, sign, secret, attempt.key, origin)
            else:
                differs = True
        if invalid and not (differs or invalid.request or invalid.after):
            session.note(f"The invalid request `{step.invalid}` changes nothing, and was not sent.")
            raise Unbound(step.invalid)
        if step.patch and not is_loopback(parse_url(outgoing.url).host):
            _require_our_amount(step.patch, operation, values)
        await session.client.admit(outgoing, attempt.amount if attempt.is_work else None)
        return outgoing, values

    async def _rewrite(
        self, operation: Operation, request: Filled, values: dict[str, Any]
    ) -> Filled:
        """Kept, so that a retry has the same bytes even if the command signs with a nonce."""
        if (given := bodies.to_json(request)) not in self._rewritten:
            command = [fill_text(word, values) for word in operation.rewrite or ()]
            made = await self.session.rewriter.rewrite(command, operation.rewrite_stays, request)
            self._rewritten.setdefault(given, made)
        return self._rewritten[given]


def relay_watcher(attempt: Attempt, terms: Terms) -> Heard | None:
    """Tells the witness, and a caller who is to hang up, how much of a stream has come through."""
    watched = attempt.marker

    def heard(body: bytearray) -> None:
        for word in {HALFWAY, LAST_WORD} - watched.relayed:
            if word.encode() in body or not terms.tariff:
                watched.relayed.add(word)
                watched.changed()

    return heard if attempt.is_work and attempt.bound.intent.stream else None


def _padded(request: Filled, ref: str, tokens: int) -> Filled:
    """The marker may be in a field of metadata too, so the likeliest prompt takes the words."""
    body = {part: request.get(part) for part in ("json", "form")}
    holding = {at: text for at, text in leaves(body) if isinstance(text, str) and ref in text}
    if (at := min(holding, key=lambda each: not PROMPT_NAME.search(each), default=None)) is None:
        return request
    return patching.apply(Patch(set={at: holding[at] + "".join(words(tokens))}), request)


def _require_our_amount(patch: Patch, operation: Operation, values: Mapping[str, Any]) -> None:
    mark = new_uuid()
    if not patching.keeps(patch, filled(operation, {**values, "amount": mark}), mark):
        raise UsageError(
            "The plan patches the amount, which would get past the cap on amounts."
            " Run it against a target on loopback."
        )
