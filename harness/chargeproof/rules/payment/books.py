"""Rules on what a payment's books show, once all is quiet."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import combinations
from typing import Final

from ...history.events import Reading
from ...history.story import NEVER, SUCCESS, Story
from ...model.money import ZERO
from ...model.provider import Status
from ..matching import is_doubtful
from ..rule import KEPT, Breach, Unsure, Verdict, Verdicts, Waiting, rule
from .trace import Figures, Payment, orders_tried_twice, payments, requests_of

FIGURES: Final = ("authorized", "captured", "refunded", "net")
NOTHING: Final = Reading(**dict.fromkeys(FIGURES, ZERO))  # type: ignore[arg-type]
MOST_ROOTS_APART: Final = 6


@rule(
    "books-mismatch",
    broken_when="once all is quiet, `get` disagrees with the provider, and does not say that the"
    " outcome is unknown",
    hint="Write each change down as pending before you call the provider, and settle it from the"
    " provider's answer, under the payment's lock. After a timeout, a 5xx or a crash, show it as"
    " unknown until a lookup or a webhook says. Apply each webhook once.",
    needs="statement",
    echoes="lost-work false-refusal",
)
def books_mismatch(story: Story) -> Verdicts:
    for payment in (*payments(story), *orders_tried_twice(story)):
        if story.terms.has("witness") and not payment.is_witnessed:
            yield from _unpriced(payment)
        elif books := _last_word(payment):
            if payment.statements[-1].start < _last_change(payment):
                yield Waiting(payment.statements[-1])
            elif agrees(payment, books):
                yield KEPT
            else:
                yield _once_quiet(payment, books, "the books disagree with the provider")


@rule(
    "orphaned-hold",
    broken_when="the provider holds an authorization that the books do not show",
    hint="Write the payment down before you ask for its hold, and mark it void only once the"
    " provider has released it. After a timeout or a crash, look the hold up, and book or void it.",
    needs="witness authorizes shown-authorization",
    echoes="books-mismatch lost-work",
)
def orphaned_hold(story: Story) -> Verdicts:
    for payment in payments(story):
        if payment.is_witnessed and (books := _last_word(payment)):
            held = payment.surely_held(payment.figures())
            is_short = books.authorized is not None and books.authorized < held - _slack(payment)
            is_ended = books.statuses and {*books.statuses} <= {"failed", "voided", "refunded"}
            if held and (is_short or is_ended) and not agrees(payment, books):
                yield _once_quiet(payment, books, "the books do not show the provider's hold")
            elif payment.made("authorize"):
                yield KEPT


def _unpriced(payment: Payment) -> Verdicts:
    if payment.story.began.purpose != "check":
        yield Unsure(
            "The books cannot be compared with the provider, since the amount that reaches it was"
            f" not found. Set `read.amount` in [witness.{payment.visits[0].arrived.route}]."
        )


def _last_word(payment: Payment) -> Reading | None:
    """What the books last said, unless they or the provider have yet to decide."""
    if not payment.statements or is_untold(payment):
        return None
    read = payment.statements[-1]
    is_gone = read.reply and read.reply.status == 404 and not read.reading.mapped
    if is_gone and payment.opening.outcome in SUCCESS and payment.is_witnessed:
        return NOTHING
    return read.reading if read.outcome == "committed" and not read.reading.unreadable else None


def is_untold(payment: Payment) -> bool:
    """Whether an object is pending, or the target waits for word that it has ended.

    With no webhook to wait for, a target that can look the object up has no such excuse.
    """
    terms = payment.terms
    must_ask = terms.has("provider-lookup") and not terms.has("webhook")
    return bool(payment.pending()) or (_last_heard_pending(payment) and not must_ask)


def _last_heard_pending(payment: Payment) -> bool:
    story = payment.story
    told = (v.answer for v in story.visits if v.answer and (v.answer.heard or v.accepted))
    said = [(answer.shown, answer.final) for answer in told if answer.answer == "ok"]
    waiting = {each for shown, _ in said for each in shown} - {
        n for _, final in said for n in final
    }
    ended = {e.move.id: e.seq for e in payment.moves}
    late = {v.made.id for v in payment.visits if v.made and v.end < ended[v.made.id]}
    return bool(waiting & late)


def _last_change(payment: Payment) -> int:
    asked = (call.start for call in payment.subject.calls if call.kind.mutates)
    hooks = (v.acknowledged.seq for v in payment.story.visits if v.acknowledged)
    return max((*asked, *hooks, *(event.seq for event in payment.moves)))


def _slack(payment: Payment) -> Decimal:
    return payment.terms.tolerance


def agrees(payment: Payment, books: Reading, before: int = NEVER) -> bool:
    if not payment.is_witnessed:
        return _fits_the_replies(payment, books)
    return any(_shows(payment, books, each) for each in _views(payment.figures(before)))


def _views(has: Figures) -> Iterator[Figures]:
    """The books may leave out a duplicate that was wholly given back."""
    undone = [each for each in has.roots if not each.net and not each.held][:MOST_ROOTS_APART]
    for count in range(len(undone) + 1):
        for left_out in combinations(undone, count):
            if kept := tuple(each for each in has.roots if each not in left_out):
                yield Figures(kept)
    if not has.held and not has.net:
        yield Figures(())


def _shows(payment: Payment, books: Reading, has: Figures) -> bool:
    def near(booked: Decimal | None, *real: Decimal) -> bool:
        return booked is None or any(abs(booked - each) <= _slack(payment) for each in real)

    was_asked = any(each.granted for each in payment.asking("refund"))
    if not has.roots and was_asked and payment.figures().refunded:
        return False  # a refund that the caller asked for is no duplicate
    # What a capture releases may be shown as a refund.
    rest = has.released + has.held - payment.surely_held(has)
    pairs = [(has.captured, has.refunded), (has.captured, has.refunded + rest)]
    pairs += [(has.captured + rest, has.refunded + rest)] if books.refunded is not None else []
    return (
        near(books.authorized, has.held, payment.surely_held(has))
        and near(books.net, has.net)
        and any(near(books.captured, c) and near(books.refunded, r) for c, r in pairs)
        and (not books.statuses or not _statuses(payment, books, has).isdisjoint(books.statuses))
    )


def _statuses(payment: Payment, books: Reading, has: Figures) -> set[Status]:
    """The words that are true of the payment.

    Books with figures, or with no word for refunded, may call it paid for good.
    """
    if not has.captured and has.held:
        return {"authorized", "failed"} if _was_given_up(payment) else {"authorized"}
    if not has.captured:
        return {"failed", "voided", "refunded"}
    has_figures = books.refunded is not None or books.net is not None
    is_cut_short = has.held or has.released
    true_if: dict[Status, object] = {
        "authorized": has.held,
        "succeeded": has.net or has_figures or payment.terms.has("stays-paid"),
        "refunded": has.refunded or is_cut_short,
        "voided": payment.asking("void") and (is_cut_short or not has.net),
        "failed": not has.net and not payment.requests,
    }
    return {status for status, holds in true_if.items() if holds}


def _was_given_up(payment: Payment) -> bool:
    """Whether the target asked, unbidden, to release the hold, and the provider would not."""
    voids = [visit.answer for visit in payment.subject.reversals if visit.answer]
    is_refused = bool(voids) and voids[-1].answer == "declined"
    return is_refused and not payment.asking("void")


def _fits_the_replies(payment: Payment, books: Reading) -> bool:
    """With no witness, each figure lies between what was reported done and what may be."""
    whole, slack = payment.amount, _slack(payment)
    if whole is None or payment.opening.outcome != "committed":
        return True

    def bounds(kind: str) -> tuple[Decimal, Decimal]:
        asked = [each for each in payment.requests if each.moves == kind]
        least = sum((each.amount or ZERO for each in asked if each.done), ZERO)
        return least, sum((r.amount or whole for r in asked if r.may_move_at(NEVER)), ZERO)

    least, most = bounds("capture") if payment.authorizes else (whole, whole)
    least, (fewest, furthest) = min(least, whole), bounds("refund")
    furthest += whole if payment.asking("void") else whole - least
    ranges = (
        (books.captured, least, max(most, whole if books.refunded else most)),
        (books.refunded, fewest, furthest),
        (books.net, least - furthest, max(most - fewest, ZERO)),
    )
    return all(n is None or low - slack <= n <= high + slack for n, low, high in ranges)


def _once_quiet(payment: Payment, books: Reading, message: str) -> Verdict:
    read = payment.statements[-1]
    if wait := not_yet_quiet(payment):
        return wait
    names = [name for name in FIGURES if getattr(read.reading, name) is not None]
    has = payment.figures()
    real = {"authorized": has.held, "captured": has.captured, "refunded": has.refunded}
    shown = {
        name: real.get(name, has.net) for name in (names if not books.statuses and names else real)
    }
    note = "the provider has " + ", ".join(f"{n} {payment.show(v)}" for n, v in shown.items())
    if not payment.is_witnessed:
        message, note = "the books disagree with the replies", ""
    return Breach(message, read.last, note, read, operation=_to_blame(payment), waited=True)


def _to_blame(payment: Payment) -> str:
    """The last change that a fault hit or, with no fault, that was granted."""
    changes, faults = payment.subject.changes, [e for e in payment.story.fired if e.is_own]
    firsts = [each.calls[0] for each in payment.requests if each.may_move_at(NEVER)]
    hit = [call for call in firsts if not faults or call.start < faults[-1].seq + 1]
    return (hit or firsts or changes or [payment.opening])[-1].sent.operation


def not_yet_quiet(payment: Payment, is_owed: bool = True) -> Waiting | None:
    """After doubt, a reconciler or a retry past the lease may still put the books right.

    Where nothing is owed, a target that backs off for ever is not waited for ever longer.
    """
    story, terms, subject = payment.story, payment.terms, payment.subject
    read, requests = payment.statements[-1], requests_of(subject)
    upset = bool(story.last_setback()) or any(map(is_doubtful, payment.visits))
    calm = story.calm_since(*(each.calls[0].sent for each in requests), subject.acts[0].sent)
    for calls in (subject.acts, *(each.calls for each in requests)) if upset else ():
        was_unsure = any(call.outcome == "unknown" for call in calls)
        if was_unsure and calls[-1].is_busy and calls[-1].sent.at < calm + terms.lease:
            return Waiting(calls[-1], long=True)
    is_deferred = any(call.outcome == "accepted" for call in subject.calls)
    is_deferred = is_deferred or _last_heard_pending(payment)
    patience = story.patience(subject) if is_owed else terms.job_within
    lag = terms.settle_within + (patience if is_deferred or upset else 0)
    lag = max(lag, terms.watch) if upset else lag
    if not read.heeded or read.sent.at < calm + lag or read.start < _last_change(payment):
        return Waiting(read, long=upset or is_deferred)
    return None
