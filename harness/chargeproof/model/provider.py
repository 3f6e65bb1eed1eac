"""The reference provider: the objects of one intent and their life cycle, as pure steps.

                ┌─► failed
     pending ───┼─► succeeded ── refund, in parts ──► refunded
                └─► authorized ── capture, in parts ──► succeeded
                        └── void ──► voided

The witness answers with it, and the judge folds it over a history to learn what really moved.
"""

from collections.abc import Mapping
from decimal import Decimal
from typing import Final, Literal

from msgspec import Struct
from msgspec.structs import replace

from .money import ZERO

Kind = Literal["effect", "authorize", "capture", "void", "refund"]
Status = Literal["pending", "failed", "succeeded", "authorized", "voided", "refunded"]
Rejection = Literal["unknown", "wrong-state", "too-much", "nothing-left"]

ROOTS: Final = frozenset({"effect", "authorize"})
REVERSALS: Final = frozenset({"void", "refund"})
DONE: Final = {
    "authorize": "authorized",
    "capture": "captured",
    "void": "voided",
    "refund": "refunded",
}
# An object whose amount is not read still has to be told from one that is wholly reversed.
WHOLE: Final = Decimal(1)


class Object(Struct, frozen=True):
    id: str
    kind: Kind
    amount: Decimal
    parent: str | None = None  # the payment that a capture, void or refund belongs to
    status: Status = "pending"
    captured: Decimal = ZERO
    refunded: Decimal = ZERO
    closes: bool = False  # a capture that releases whatever it does not take

    @property
    def net(self) -> Decimal:
        """What the provider has taken and kept."""
        return self.captured - self.refunded

    @property
    def held(self) -> Decimal:
        return self.amount - self.captured if self.status == "authorized" else ZERO


Objects = Mapping[str, Object]


class Create(Struct, frozen=True, tag="create", omit_defaults=True):
    """A capture or refund with no amount takes the rest."""

    id: str
    kind: Kind
    amount: Decimal | None = None
    parent: str | None = None
    closes: bool = False


class Finish(Struct, frozen=True, tag="finish"):
    id: str


class Fail(Struct, frozen=True, tag="fail"):
    id: str


Move = Create | Finish | Fail


def step(objects: Objects, move: Move) -> Objects | Rejection:
    if isinstance(move, Create):
        return _create(objects, move)
    if (found := objects.get(move.id)) is None:
        return "unknown"
    if found.status != "pending":
        return "wrong-state"
    if isinstance(move, Fail):
        return {**objects, found.id: replace(found, status="failed")}
    return {**objects, **{each.id: each for each in _finished(objects, found)}}


def room(objects: Objects, parent: Object, kind: Kind) -> Decimal:
    """How much may still be captured or refunded. What is pending counts, so rivals cannot pass."""
    pending = sum((c.amount for c in _pending(objects, parent) if c.kind == kind), ZERO)
    return (parent.net if kind == "refund" else parent.held) - pending


def _create(objects: Objects, move: Create) -> Objects | Rejection:
    if move.id in objects:
        return "wrong-state"
    if move.kind in ROOTS:
        amount = WHOLE if move.amount is None else move.amount
        return {**objects, move.id: Object(move.id, move.kind, amount)}
    if (parent := objects.get(move.parent or "")) is None or parent.kind not in ROOTS:
        return "unknown"
    if not _allows(objects, parent, move.kind):
        return "wrong-state"
    left = room(objects, parent, move.kind)
    amount = left if move.amount is None or move.kind == "void" else move.amount
    if move.kind != "void" and not left:
        return "nothing-left"
    if move.kind != "void" and not 0 < amount <= left:
        return "too-much"
    return {**objects, move.id: Object(move.id, move.kind, amount, parent.id, closes=move.closes)}


def _allows(objects: Objects, parent: Object, kind: Kind) -> bool:
    if kind == "refund":
        return parent.captured > 0
    rivals = [each for each in _pending(objects, parent) if each.kind != "refund"]
    if kind == "void":
        return parent.status in ("pending", "authorized") and not rivals
    return parent.status == "authorized" and not any(r.closes or r.kind == "void" for r in rivals)


def _pending(objects: Objects, parent: Object) -> list[Object]:
    return [o for o in objects.values() if o.parent == parent.id and o.status == "pending"]


def _finished(objects: Objects, done: Object) -> list[Object]:
    if done.kind == "effect":
        return [replace(done, status="succeeded", captured=done.amount)]
    if done.kind == "authorize":
        return [replace(done, status="authorized")]
    parent = objects[done.parent or ""]
    if done.kind == "void" and parent.status not in ("pending", "authorized"):
        return [replace(done, status="failed")]  # the payment finished first
    captured = parent.captured + (done.amount if done.kind == "capture" else ZERO)
    refunded = parent.refunded + (done.amount if done.kind == "refund" else ZERO)
    closed = done.closes or done.kind == "void" or captured == parent.amount
    status: Status = "authorized"
    if closed or parent.status != "authorized":
        status = "voided" if not captured else "refunded" if refunded == captured else "succeeded"
    return [
        replace(done, status="succeeded"),
        replace(parent, status=status, captured=captured, refunded=refunded),
    ]
