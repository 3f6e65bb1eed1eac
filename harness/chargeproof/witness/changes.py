"""What a call to a changing route does to the provider's objects, and how it is answered."""

from dataclasses import replace
from itertools import product
from typing import Final, cast

from ..history.events import Answer as Word
from ..model.faults import EARLY
from ..model.provider import ROOTS, WHOLE, Kind, Object
from ..targetfile import expression
from ..targetfile.expression import Message
from ..targetfile.template import as_text, names
from ..targetfile.witness import Refusal, Route
from ..transport.client import Response
from . import parts
from .keys import Outcome, account_of
from .objects import LifeCycle
from .provider import Provider, text_at
from .record import Entry, new_id
from .templates import Answer, View
from .webhooks import Webhooks

UNDOING: Final[tuple[Kind, ...]] = ("void", "refund")


class Changes:
    def __init__(self, provider: Provider, life: LifeCycle, webhooks: Webhooks) -> None:
        self._webhooks = webhooks
        self._provider, self._life, self._views = provider, life, provider.views
        assert provider.file.witness
        self._confirms = provider.file.witness.of_kind("confirm")

    def apply(self, entry: Entry) -> Outcome:
        """`entry` is the object that the call asks for."""
        route, record = entry.route, self._provider.record
        if route.kind in ROOTS:
            if record.is_barred(entry):
                return self.refused(entry, None)
            waits = any(confirm.applies_to(entry.route_name) for confirm in self._confirms)
            entry.unconfirmed = waits and not route.confirmed
            if not entry.unconfirmed and _is_duplicate(entry):
                return self.refused(entry, "duplicate")
            self._life.create(entry)
            if entry.unconfirmed:
                self._webhooks.announce(entry)
            else:
                self._life.proceed(entry)
            return self.success(entry)
        payments = self._named(entry)
        if route.if_unknown == "bars":
            return self._bar(entry, payments)
        payment = payments[-1] if payments else None
        if payment and route.kind == "confirm":
            return self._confirm(entry, payment)
        has_failed = payment and payment.state.status == "failed" and not payment.is_withdrawn
        if payment and route.voids_failed and has_failed:
            payment.is_withdrawn = True
            return self.success(payment, route, entry.request)
        if why := self._change(entry, payment) if payment else "unknown":
            if not route.receipt or why in route.refusals:
                return self.refused(entry, why, payment)
            self._life.doom(entry, why, payment)
        self._life.proceed(entry)
        return self.success(entry)

    async def forward(self, entry: Entry, raw: bytes) -> Outcome:
        """A sandbox gives the reply. The same id twice is one object."""
        answer = await self._provider.forwarded(entry.request, raw)
        if answer is None or answer.status >= 300:
            return Outcome(answer, "declined" if answer and answer.status < 500 else "error")
        if entry.route.kind in ROOTS:
            entry.id = self._forwarded_id(entry, answer) or entry.id
            if earlier := entry.intent.entries.get(entry.id):
                return Outcome(answer, "ok", earlier, final=True)
        return replace(self.apply(entry), answer=answer, word="ok", refusal=None)

    def success(
        self, entry: Entry, route: Route | None = None, request: Message | None = None
    ) -> Outcome:
        """`route` and `request` are those of the call, if it is not the one that made the entry."""
        route = route or entry.route
        shown = entry.payment if route.as_made else entry
        template = shown.route if route.as_made else route
        if route.as_made and (own := route.model_fields_set & {"status", "pending_status"}):
            template = template.model_copy(update={name: getattr(route, name) for name in own})
        view = self._views.of(shown, (route, request or entry.request))
        other = route.replies.get(entry.reply or "")
        answer = view.answer(other) if other else view.success(template)
        # A whole stream is as good as a bill, since its reader can count what it got.
        bills = self._provider.bills(template.shown)
        is_mute = template.can_be_pending and not template.tells_state
        final = bills and bool(view.values["final"]) and not (route.receipt or is_mute)
        billed = entry.payment if _ends_a_job(route, entry.payment, view, template.shown) else None
        return Outcome(answer, "ok", entry, final=final, refusal=entry.refusal, billed=billed)

    def refused(self, entry: Entry, why: Refusal | None, payment: Entry | None = None) -> Outcome:
        """With no reason, it is a decline."""
        view = self._views.blank(entry.route, entry.request, "failed")
        if payment := payment if why else self._declined(entry):
            shown = self._views.of(payment, (entry.route, entry.request), None if why else "failed")
            view = self._views.whole(payment, shown)
        word: Word = "rejected" if why in ("in-use", "other-content") else "declined"
        own = entry.route.refusals.get(why) if why else None
        named = frozenset(names(own.reply) if own else ())
        billed = payment if payment and _ends_a_job(entry.route, payment, view, named) else None
        return Outcome(view.refusal(entry.route, why), word, refusal=why, billed=billed)

    def is_past(self, entry: Entry) -> bool:
        """Whether it asks for a confirm or a capture that the payment has had already."""
        is_step = entry.route.kind in ("confirm", "capture")
        if not (payment := next(reversed(self._named(entry)), None) if is_step else None):
            return False
        if entry.route.kind == "confirm":
            return not payment.unconfirmed
        return bool(payment.state.captured and not payment.state.held)

    async def outrun(self, entry: Entry, seconds: float, fails: bool = False) -> None:
        """Finish the object, and give its webhook time to arrive before the reply."""
        if not entry.unconfirmed:
            self._life.finish(entry, fails)
            await entry.intent.until(lambda: self._webhooks.were_accepted(entry), seconds)

    def forge(self, entry: Entry) -> bool:
        """Announce a payment that the call was to make or confirm, unless it can be pending."""
        route, amount = entry.route, entry.amount
        if route.kind in ROOTS:
            never_made = Object(entry.id, cast(Kind, route.kind), amount or WHOLE)
            cost = amount and self._provider.money(route).round_down(amount / 9)
            forged = replace(entry, outside=never_made, cost=cost)
        elif route.kind == "confirm" and (named := self._named(entry)) and named[-1].unconfirmed:
            forged = replace(named[-1], aim=entry.aim, point=entry.point)
        else:
            return False
        if not forged.route.can_be_pending:
            self._provider.in_background(entry.intent, self._webhooks.forge(forged))
        return not forged.route.can_be_pending

    def of_no_intent(self, route: Route, request: Message) -> Answer:
        """A capture, void or refund of something that the provider has never seen."""
        view = self._views.blank(route, request)
        if route.if_unknown == "bars":
            self._note_bar(route, request)
            return self._barring(route, request, known=False)
        if not route.receipt or "unknown" in route.refusals:
            return view.refusal(route, "unknown")
        return view.answer(route)

    def _change(self, entry: Entry, payment: Entry) -> Refusal | None:
        """Make the capture, void or refund, or say why not."""
        route, refunds = entry.route, entry.route.kind == "refund"
        may_void = route.refund_voids or payment.route.refund_voids
        voids = refunds and may_void and not payment.state.captured
        if voids and payment.amount is not None and entry.amount not in (None, payment.amount):
            return "wrong-state"  # a void is never of a part
        if _is_duplicate(entry):
            return "duplicate"
        name = text_at(route.read.get("object", []), entry.request)
        asked = name or f"{entry.request.url} {entry.request.text}"
        captures = [each for each in parts.changes_of(payment, "capture") if each.id in asked]
        if refunds and captures and (why := parts.cap_refund(entry, captures[-1])):
            return why
        return self._life.create(entry, payment, "void" if voids else None)

    def _declined(self, entry: Entry) -> Entry | None:
        """The payment that a decline is about, if the provider has one."""
        if entry.route.kind == "confirm":
            if payment := next(reversed(self._named(entry)), None):
                payment.shows_decline = entry.route.keeps_declined
            return payment
        if not entry.route.keeps_declined or entry.route.kind not in ROOTS:
            return None
        entry.in_call, entry.heard, entry.shows_decline = False, True, True
        self._life.create(entry)
        self._life.finish(entry, fails=True)
        return entry

    def _named(self, entry: Entry) -> list[Entry]:
        """The payments that the request names, by an id, a provider key or a reference."""
        entries = list(entry.intent.entries.values())
        if where := entry.route.read.get("object"):
            name = text_at(where, entry.request) or ""
            found = [e for e in entries if name and (e.id in name or name in (e.key, e.reference))]
            marked = entries if name.lower() == entry.intent.ref else []
        else:
            _, held = self._provider.record.named(entry.request)
            found = [e for e in entries if e.id in held] or [e for e in entries if e.key in held]
            marked = entries if entry.intent.ref in held else []
        payments = dict.fromkeys(each.payment for each in found or marked)
        return [p for p in payments if not p.outside and entry.route.applies_to(p.route_name)]

    def _confirm(self, entry: Entry, payment: Entry) -> Outcome:
        if not payment.unconfirmed or payment.state.status != "pending":
            return self.refused(entry, "wrong-state", payment)
        if _is_duplicate(payment):
            return self.refused(entry, "duplicate", payment)
        payment.unconfirmed, payment.in_call, payment.heard = False, True, False
        payment.visit, route, fault = entry.visit, payment.route, payment.aim.fault
        # A fault of the life cycle could not act on the call that only made the object.
        slowed = fault == "provider-slow" and route.can_be_pending
        fails = fault == "provider-fails-later" and route.can_fail_later
        if (slowed or fails) and fault and not entry.aim.fault:
            payment.intent.log.fired(fault, point=payment.point)
        elif entry.aim.fault or not _awaits_its_webhook(payment):
            payment.aim, payment.point = entry.aim, entry.point
        self._life.proceed(payment)
        return self.success(payment, entry.route, entry.request)

    def _bar(self, entry: Entry, payments: list[Entry]) -> Outcome:
        """Whatever state the payment is in, nothing of it is left afterwards."""
        self._note_bar(entry.route, entry.request)
        outcome = None
        for payment, kind in product(payments, UNDOING):
            reversal = entry if outcome is None else replace(entry, id=new_id())
            if self._life.create(reversal, payment, kind) is None:
                self._life.proceed(reversal)
                outcome = outcome or self.success(reversal)
        return outcome or Outcome(self._barring(entry.route, entry.request, known=bool(payments)))

    def _barring(self, route: Route, request: Message, known: bool) -> Answer:
        reply = route if known else route.refusals.get("unknown", route)
        return self._views.blank(route, request).answer(reply)

    def _note_bar(self, route: Route, request: Message) -> None:
        self._provider.record.bar(text_at(route.read.get("object", []), request), request)

    def _forwarded_id(self, entry: Entry, answer: Answer) -> str:
        where = entry.route.read.get("id") or ["$response.body#/id"]
        reply = Response(answer.status, answer.headers, answer.body).message()
        if (found := expression.first(where, reply)) is None:
            self._provider.complain(
                f"The forwarded reply has no id at {where[0]}."
                f" Set read.id in [witness.{entry.route_name}]."
            )
        return as_text(found)


def _awaits_its_webhook(payment: Entry) -> bool:
    """The fault that hit the call which made it is for a webhook that only the confirm brings."""
    return payment.aim.fault in ("callback", "callback-lost") and payment.aim.variant != EARLY


def _ends_a_job(route: Route, job: Entry, view: View, shown: frozenset[str]) -> bool:
    """Whether the answer to a void gives the final bill of a job that is billed however it ends."""
    shown |= job.route.shown if "object" in shown else set()
    is_abort = route.kind == "void" and job.route.bills_failed
    return is_abort and "cost" in shown and bool(view.values["final"])


def _is_duplicate(entry: Entry) -> bool:
    def identity(each: Entry) -> tuple[object, ...]:
        kind = each.route.kind
        return kind in ROOTS or kind, each.reference, account_of(each.route, each.request)

    if not entry.route.unique_reference or not entry.reference:
        return False
    others = (each for each in entry.intent.entries.values() if not each.unconfirmed)
    standing = (each for each in others if each.state.status not in ("failed", "voided"))
    return identity(entry) in map(identity, standing)
