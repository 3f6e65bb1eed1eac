"""What the model leaves out of a payment that is taken in parts: each capture's own refunds."""

from decimal import Decimal

from ..model.money import ZERO
from ..model.provider import Rejection, Status
from ..targetfile.witness import FinerWord, Route
from .record import Entry


def changes_of(entry: Entry, kind: str) -> list[Entry]:
    """The captures, voids or refunds of the entry's payment, oldest first."""
    payment, entries = entry.payment, entry.intent.entries.values()
    return [e for e in entries if e.state.parent == payment.id and e.state.kind == kind]


def source_of(entry: Entry) -> Entry:
    """The capture that the entry is, or was refunded from. Failing that, its payment."""
    return entry if entry.state.kind == "capture" else entry.capture or entry.payment


def refunded_from(source: Entry, *also: Status) -> Decimal:
    refunds = (e for e in changes_of(source, "refund") if source in (e.capture, e.payment))
    return sum((e.state.amount for e in refunds if e.state.status in ("succeeded", *also)), ZERO)


def cap_refund(refund: Entry, capture: Entry) -> Rejection | None:
    """A refund that names a capture takes from that one alone: with no amount, the rest of it."""
    refund.capture = capture
    if capture.state.status != "succeeded":
        return "wrong-state"
    if capture.payment.amount is None:
        return None
    left = capture.state.amount - refunded_from(capture, "pending")
    refund.amount = left if refund.amount is None else refund.amount
    return "nothing-left" if not left else "too-much" if refund.amount > left else None


def finer_word(route: Route, entry: Entry, shown: str) -> str | None:
    """What the route calls the entry's state, if it counts the parts or a void is under way."""
    for void in changes_of(entry, "void") if shown == "pending" else ():
        if void.route.as_made and void.state.status == "pending":
            return void.route.statuses.get("pending")
    finer = _finer_state(entry, shown)
    return route.statuses.get(finer) if finer else None


def _finer_state(entry: Entry, shown: str) -> FinerWord | None:
    state = entry.state
    if shown != state.status or not (state.captured or state.kind == "capture"):
        return None
    if shown == "authorized":
        return "partly-captured"
    voids = changes_of(entry, "void") if state.kind == "authorize" else []
    if any(void.state.status == "succeeded" for void in voids):
        return "partly-voided"
    if shown == "succeeded" and (refunded := refunded_from(entry)):
        return "refunded" if refunded == state.amount else "partly-refunded"
    return None
