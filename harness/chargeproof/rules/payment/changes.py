"""Checks of each capture, void and refund against what the provider moved.

They go by sums, since one request may be split over several of the provider's objects.
"""

from decimal import Decimal

from ...history.events import Moved
from ...history.story import SUCCESS, Call, Story
from ...model import provider
from ...model.money import ZERO
from ...model.provider import Object
from ..effects import unsure_of_keys
from ..rule import KEPT, Breach, Verdicts, Waiting
from .trace import Payment, Request, is_no, payments

AMOUNTS: tuple[provider.Kind, ...] = ("capture", "refund")


def _witnessed(story: Story) -> list[Payment]:
    return [payment for payment in payments(story) if payment.is_witnessed]


def moved_once(story: Story) -> Verdicts:
    for payment in _witnessed(story):
        for kind in AMOUNTS:
            surplus = _surplus(payment, kind)
            if surplus and surplus[1]:
                first, second = payment.visit_of(surplus[1]), payment.visit_of(surplus[0])
                message, call = f"one request, two {kind}s", _last_asked(payment, kind, surplus[0])
                yield unsure_of_keys(story, first, second) or Breach(
                    message, second.commit or surplus[0], f"the second {kind}", call
                )
            elif any(len(request.calls) > 1 for request in payment.asking(kind)):
                yield KEPT


def _surplus(payment: Payment, kind: provider.Kind) -> tuple[Moved, Moved | None] | None:
    """The first move that is more than was asked for, and the earlier one that it repeats."""
    made = payment.made(kind)
    for index, (event, moved) in enumerate(made):
        if (most := _most_asked(payment, kind, event.seq)) is None:
            continue
        now = payment.objects(event.seq + 1)
        standing = [
            (earlier, each)
            for earlier, each in made[: index + 1]
            if each.parent == moved.parent and now[each.id].status != "failed"
        ]
        if sum(each.amount for _, each in standing) > most + payment.terms.tolerance:
            return event, next((e for e, o in standing[:-1] if o.amount == moved.amount), None)
    return None


def _most_asked(payment: Payment, kind: provider.Kind, before: int) -> Decimal | None:
    """Unasked, a target may capture its own charge, or give back what it took by mistake."""
    asked = [request for request in payment.asking(kind) if request.may_move_at(before)]
    by_void = kind == "refund" and any(each.start < before for each in payment.asking("void"))
    if not asked or by_void or (kind == "capture" and not payment.authorizes):
        return None
    whole = payment.amount or ZERO
    return sum((max(c.sent.amount or whole for c in each.calls) for each in asked), ZERO)


def _last_asked(payment: Payment, kind: provider.Kind, event: Moved) -> Call:
    asked = (c for c in payment.subject.changes if c.kind.moves == kind and c.start < event.seq)
    return max(asked, key=lambda call: call.start)


def moved_as_asked(story: Story) -> Verdicts:
    for payment in _witnessed(story):
        for kind in AMOUNTS:
            if (surplus := _surplus(payment, kind)) and not surplus[1]:
                call = _last_asked(payment, kind, surplus[0])
                yield _other_amount(
                    payment, call, surplus[0], payment.objects()[surplus[0].move.id]
                )
            for request in payment.asking(kind):
                yield from _asked_alike(payment, request)


def _asked_alike(payment: Payment, request: Request) -> Verdicts:
    """The first request of its kind shows what it asks for, even if the provider refuses that."""
    first, rivals = request.calls[0], payment.asking(request.moves)
    until = min((each.start for each in rivals if each is not request), default=first.end)
    if (
        first.sent.amount is None
        or until < request.start
        or len({c.content for c in request.calls}) > 1
    ):
        return
    visits = [v for v in payment.visits if v.arrived.kind == request.moves]
    own = [v for v in visits if first.start < v.start < (until if rivals[1:] else v.start + 1)]
    for visit in own:
        if visit.arrived.currency not in (None, first.sent.currency or visit.arrived.currency):
            message = (
                f"the provider was asked for {visit.arrived.currency}, not {first.sent.currency}"
            )
            yield Breach(message, visit.arrived, "another currency", first)
    asked = [amount for visit in own if (amount := visit.arrived.amount) is not None]
    is_split = len(payment.made("capture")) > 1 and request.moves == "refund"
    left = payment.figures(first.start)
    rest = left.held if request.moves == "capture" else left.net
    if asked and not is_split and first.sent.amount <= rest:
        if abs(asked[0] - first.sent.amount) > payment.terms.tolerance:
            found, due = payment.show(asked[0]), payment.show(first.sent.amount)
            message = f"the provider was asked to {request.moves} {found}, not {due}"
            yield Breach(message, own[0].arrived, "another amount", first)
        else:
            yield KEPT


def _other_amount(payment: Payment, call: Call, event: Moved, moved: Object) -> Breach:
    due = payment.show(call.sent.amount or payment.amount or ZERO)
    message = f"the provider made a {moved.kind} of {payment.show(moved.amount)}, not {due}"
    return Breach(message, payment.visit_of(event).arrived, "another amount", call)


def success_is_real(story: Story) -> Verdicts:
    for payment in _witnessed(story):
        for request in payment.requests:
            if (call := request.done) and (missing := _missing(payment, request, call)):
                yield Breach(f"success, and {missing}", call.last, "invented", call)
            elif call:
                yield KEPT


def _missing(payment: Payment, request: Request, call: Call) -> str | None:
    """A refund or a void may be shown as done while it is pending. A capture may not."""
    has, kind = payment.figures(call.end), request.moves
    if kind is None:
        is_made = has.held or has.captured or payment.figures().released
        return None if is_made else "the provider had neither held nor taken anything"
    if kind == "void":
        asked = any(event.seq < call.end for event, _ in payment.made("void"))
        return "the provider still held it" if payment.surely_held(has) and not asked else None
    kinds = (kind, "effect") if kind == "capture" else (kind, "void")
    made = [(e, each) for e, each in payment.made(*kinds) if e.seq < call.end]
    if kind == "capture":
        made = [
            (e, each)
            for e, each in made
            if payment.objects(call.end)[each.id].status == "succeeded"
        ]
    is_whole = request.amount is None or (kind == "capture" and request.amount == has.captured)
    if is_whole and has.captured and not (has.held if kind == "capture" else has.net):
        return None
    done = (each.done for each in payment.asking(kind))
    claimed = sum((c.sent.amount or ZERO for c in done if c and c.end <= call.end), ZERO)
    is_own = any(event.seq > request.start for event, _ in made)
    if is_own and claimed <= sum(each.amount for _, each in made) + payment.terms.tolerance:
        return None
    return f"the provider had not {'captured' if kind == 'capture' else 'refunded'} it"


def failure_is_real(story: Story) -> Verdicts:
    for payment in _witnessed(story):
        yield from _opening_refused(payment)
        for request in (each for each in payment.requests if each.moves and not each.done):
            for call in filter(is_no, request.calls):
                if request.granted and call.outcome != "failed":
                    continue  # a repeat of what is under way may be refused
                if moved := _moved_by(payment, request, call):
                    message = f"{call.outcome}, and the provider made the {moved.kind}"
                    yield Breach(message, call.last, "", call)
                else:
                    yield KEPT


def _moved_by(payment: Payment, request: Request, call: Call) -> Object | None:
    """A refusal speaks only of its own attempt, and a failure of them all."""
    since = request.start if call.outcome == "failed" else call.start
    others = [each for each in payment.asking(request.moves) if each is not request]
    overlaps = any(c is not call and c.start < call.end and c.end > since for c in request.calls)
    if call.outcome != "failed" and (overlaps or call is not request.calls[0]):
        return None
    for event, moved in payment.made(request.moves):
        is_own = not any(_may_be(payment, each, event) for each in others)
        if since < event.seq < call.end and moved.status == "succeeded" and is_own:
            return moved
    return None


def _may_be(payment: Payment, request: Request, event: Moved) -> bool:
    """A request that was reported done before the move began cannot have caused it."""
    was_over = request.done and request.done.end < payment.visit_of(event).start
    return request.may_move_at(event.seq) and not was_over


def _opening_refused(payment: Payment) -> Verdicts:
    """A hold that its caller was told is not there cannot be found through `get`."""
    acts, has = payment.subject.acts, payment.figures()
    if not all(map(is_no, acts)) or not (has.held or has.net):
        return
    message = "turned down, and the provider " + ("holds it" if has.held else "has taken it")
    # The target may say so first, and give the money back next.
    story = payment.story
    if story.calls[-1].sent.at < story.calm_since() + story.patience(payment.subject):
        yield Waiting((payment.statements or acts)[-1])
    else:
        yield Breach(message, acts[-1].last, "", acts[-1])


def content_is_kept(story: Story) -> Verdicts:
    for payment in payments(story):
        for request in (each for each in payment.requests if each.granted):
            for call in (each for each in request.calls if each.sent.amount != request.amount):
                if call.outcome in SUCCESS and not story.terms.replays_other_content:
                    message = "another amount under the key, answered as a success"
                    yield Breach(message, call.last, "not what was run", call)
                elif call.heeded:
                    yield KEPT
    yield from _used_key_is_not_replayed(story)


def _used_key_is_not_replayed(story: Story) -> Verdicts:
    """A target may refuse another change's key, or keep keys apart and do the work."""
    for payment in _witnessed(story) if not story.terms.replays_other_content else ():
        for request in (each for each in payment.requests if each.calls[0].sent.change == "reuse"):
            if (call := request.done) and _missing(payment, request, call):
                message = "another change under the key, answered as a success"
                yield Breach(message, call.last, "not what was run", call)
            elif request.calls[0].heeded:
                yield KEPT


def replay_is_stable(story: Story) -> Verdicts:
    for payment in payments(story):
        for request in payment.requests:
            done = [c for c in request.calls if c.outcome == "committed" and c.sent.key]
            names = [(call, call.reading.id) for call in done if call.reading.id]
            for call, name in names[1:]:
                changed = Breach("a retry returns another id", call.last, "changed", call)
                yield KEPT if name == names[0][1] else changed
