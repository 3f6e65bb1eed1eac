"""Rules on what a payment's state and amount allow to be captured, voided and refunded."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Final

from ...history.story import Call, ProviderCall, Story
from ...model import faults
from ...model.money import ZERO
from .. import ledger
from ..rule import KEPT, Breach, Verdicts, rule
from .trace import Payment, Request, is_no, payments

ECHOES: Final = "invented-success books-mismatch wrong-amount orphaned-hold unchecked-request"


@rule(
    "over-capture",
    broken_when="more is captured, booked or reported than was authorized",
    hint="Compare each capture with what is left of the authorization, and count those in flight,"
    " under the payment's lock.",
    needs="capture",
    echoes=ECHOES,
)
def over_capture(story: Story) -> Verdicts:
    for payment in payments(story):
        if (amount := payment.amount) is None or not (requests := payment.asking("capture")):
            continue
        limit = amount * (1 + story.terms.over_capture) + story.terms.tolerance
        taken = ZERO if payment.authorizes else amount
        for call, total in _reported(payment, requests, repeats=amount):
            if taken + total > limit:
                yield _too_much(payment, call, "captured", taken + total, amount)
        for read in payment.statements:
            if (booked := read.reading.captured or read.reading.net or ZERO) > limit:
                yield _too_much(payment, read, "captured", booked, amount, requests[-1].calls[-1])
        yield from _past_no_cap(payment, "capture")
        yield from (KEPT for request in requests if request.calls[0].heeded)


@rule(
    "over-refund",
    broken_when="more is refunded, booked or reported than was captured",
    hint="Compare each refund with what was captured and not yet refunded, and count those in"
    " flight, under the payment's lock.",
    needs="refund",
    echoes=ECHOES,
)
def over_refund(story: Story) -> Verdicts:
    for payment in payments(story):
        if (amount := payment.amount) is None or not (requests := payment.asking("refund")):
            continue
        last, tolerance = requests[-1].calls[-1], story.terms.tolerance
        for call, total in _reported(payment, requests):
            taken = _most_captured(payment, call.end)
            if taken and total > taken + tolerance:
                yield _too_much(payment, call, "refunded", total, taken)
        for read in payment.statements:
            books = read.reading
            most = max(amount, books.captured or ZERO)
            if (booked := books.refunded or most - (books.net or ZERO)) > most + tolerance:
                yield _too_much(payment, read, "refunded", booked, most, last)
        yield from _past_no_cap(payment, "refund")
        yield from (KEPT for request in requests if request.calls[0].heeded)


def _reported(
    payment: Payment, requests: list[Request], repeats: Decimal | None = None
) -> Iterator[tuple[Call, Decimal]]:
    """Each success, with the total so far. One for the amount `repeats` may only be repeated."""
    done = sorted((call for each in requests if (call := each.done)), key=lambda call: call.end)
    amounts: list[Decimal] = []
    for call in done:
        if call.sent.amount is None or (call.sent.amount == repeats and repeats in amounts):
            continue
        amounts.append(call.sent.amount)
        failed = [o for o in payment.objects(call.end).values() if o.status == "failed"]
        freed = (each.amount for each in failed if each.kind == call.kind.moves)
        yield call, sum(amounts, ZERO) - sum(freed, ZERO)


def _most_captured(payment: Payment, before: int) -> Decimal:
    amount = payment.amount or ZERO
    if payment.is_witnessed:
        return payment.figures(before).captured
    asked = [r.amount or amount for r in payment.asking("capture") if r.may_move_at(before)]
    # Some providers end a hold by its refund.
    return sum(asked, ZERO) if asked and payment.authorizes else amount


def _too_much(
    payment: Payment, call: Call, did: str, total: Decimal, most: Decimal, cause: Call | None = None
) -> Breach:
    who = "the books say" if cause else "the replies say"
    message = f"{who} that {payment.show(total)} was {did}, of {payment.show(most)}"
    return Breach(message, call.last, "too much", cause or call)


def _out_of_turn(story: Story) -> Verdicts:
    for payment in payments(story):
        for request in payment.requests:
            why = request.moves and _why_ruled_out(payment, request)
            if why and request.done:
                message = f"a {request.moves} succeeds, though {why}"
                yield Breach(message, request.done.last, "must be refused", request.done)
            elif why and (breach := _carried_out_anyway(payment, request, why)):
                yield breach
            elif request.calls[0].heeded and (len(payment.requests) > 1 or not payment.authorizes):
                yield KEPT


def _why_ruled_out(payment: Payment, request: Request) -> str | None:
    end = (request.done or request.calls[0]).end
    voided, captured = (_done_before(payment, kind, request) for kind in ("void", "capture"))
    had_captures = any(each.may_move_at(request.start) for each in payment.asking("capture"))
    if request.moves == "capture" and voided and not had_captures and payment.authorizes:
        return "the payment was voided"
    if not payment.is_witnessed:
        is_whole = captured and captured.amount in (None, payment.amount)
        return "the payment was captured" if request.moves == "void" and is_whole else None
    has = payment.figures(end)
    if request.moves == "void":
        is_kept = has.net and has.captured >= (payment.amount or ZERO)
        reversing = any(event.seq > request.start for event, _ in payment.made("refund"))
        return "the payment was captured, and stays so" if is_kept and not reversing else None
    ended_the_hold = any(request.start < event.seq for event, _ in payment.made("void"))
    if request.moves == "refund" and not has.captured and not ended_the_hold:
        is_pending = any(each.status == "pending" for each in payment.objects(end).values())
        return None if is_pending else "nothing was captured"
    if request.moves == "capture" and has.roots and has.is_dead:
        return "the provider holds nothing"
    return None


def _done_before(payment: Payment, kind: str, request: Request) -> Request | None:
    done = (each for each in payment.requests if each.moves == kind and each.done)
    return next((each for each in done if each.done and each.done.end < request.start), None)


def _carried_out_anyway(payment: Payment, request: Request, why: str) -> Breach | None:
    """A capture after a void may be moved by a new payment, or only booked."""
    if request.moves != "capture" or not _done_before(payment, "void", request):
        return None
    for event, _ in payment.made("capture", "effect"):
        if event.seq > request.start:
            return Breach(f"money is taken, though {why}", event, "voided", request.calls[0])
    for read in payment.statements:
        if read.start > request.start and read.reading.net:
            return Breach(f"a capture is booked, though {why}", read.last, "", request.calls[0])
    return None


illegal_transition = (
    ledger.illegal_transition.using(_out_of_turn)
    .needing("capture|void")
    .echoing(f"{ECHOES} over-capture over-refund double-effect")
    .hinting(
        "Check the payment's state before each capture, void and refund, and hold its lock until"
        " the change is booked. Report what the provider refuses."
    )
)


@rule(
    "unchecked-request",
    broken_when="the provider is asked to capture or refund more than is left, and refuses",
    hint="The provider's cap saved this payment. Check the amount yourself, under the payment's"
    " lock, and count what is in flight. If the real provider has no cap, say `capped = false`.",
    severity="warning",
    needs="witness capture|refund",
)
def unchecked_request(story: Story) -> Verdicts:
    """After any other fault, asking again is how a target finds out."""
    for payment in payments(story) if story.faults <= faults.RACES else ():
        yield from _unchecked(payment, payment.visits)
        yield from (KEPT for call in payment.subject.changes if is_no(call))


def _past_no_cap(payment: Payment, kind: str) -> Verdicts:
    """The witness refuses these, where the real provider would move the money."""
    if payment.terms.allows("uncapped", kind):
        asks = [v for v in payment.visits if v.arrived.kind == kind and v.arrived.amount]
        yield from _unchecked(payment, asks)


def _unchecked(payment: Payment, visits: list[ProviderCall]) -> Verdicts:
    for visit in visits:
        if visit.answer and visit.answer.refusal in ("too-much", "nothing-left"):
            asked = [c for c in payment.subject.changes if c.start < visit.start]
            message = f"the provider is asked for a {visit.arrived.kind} that does not fit"
            causes = (call for call in reversed(asked) if call.kind.moves == visit.arrived.kind)
            yield Breach(message, visit.answer, "unchecked", next(causes, None))
