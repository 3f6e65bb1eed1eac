"""Checks that a payment gets on: accepted work is done, and a legal change is not turned down."""

from ...history.story import NEVER, SUCCESS, Story
from ...model import provider
from ..matching import is_doubtful
from ..rule import KEPT, Breach, Verdicts
from .books import agrees, is_untold, not_yet_quiet
from .trace import Payment, Request, is_no, payments


def work_is_done(story: Story) -> Verdicts:
    for payment in payments(story):
        if not payment.statements or _awaits_its_buyer(payment):
            continue
        read = payment.statements[-1]
        is_open = read.outcome != "committed" and (read.reading.mapped or read.outcome in SUCCESS)
        is_open = is_open or any(_is_under_way(payment, each) for each in payment.requests)
        dropped = next((each for each in payment.requests if _was_dropped(payment, each)), None)
        is_overdue = read.outcome == "accepted" and _knows_the_result(payment)
        if not is_open and not dropped:
            yield from [KEPT] if any(c.outcome == "accepted" for c in payment.subject.calls) else []
        elif wait := not_yet_quiet(payment, bool(dropped) or is_overdue):
            yield wait  # what the books come to show is judged, owed or not
        elif dropped:
            message = f"a {dropped.moves} was accepted, and never sent to the provider"
            yield Breach(message, read.last, "", read)
        elif is_overdue:
            yield Breach(
                "the provider gave the result, and the payment stays open", read.last, "", read
            )


def _is_under_way(payment: Payment, request: Request) -> bool:
    """An accepted change that has come to nothing may yet be tried again in the background."""
    if not request.moves or request.calls[-1].outcome != "accepted" or not payment.is_witnessed:
        return False
    tries = [visit for visit in payment.visits if visit.start > request.start]
    is_made = any(visit.made and visit.made.kind == request.moves for visit in tries)
    return not is_made and (not tries or is_doubtful(tries[-1]))


def _awaits_its_buyer(payment: Payment) -> bool:
    return payment.terms.has("approve") and not any(each.granted for each in payment.asking(None))


def _knows_the_result(payment: Payment) -> bool:
    """Books may say unknown for ever of what the provider never told them."""
    story, visits = payment.story, payment.visits
    is_plain = all(v.answer and v.answer.answer == "ok" and not is_doubtful(v) for v in visits)
    misled = any(v.answer and v.answer.answer in ("error", "lied", "dropped") for v in story.visits)
    calm = not (misled or story.last_setback() or "client-abort" in story.faults)
    return payment.is_witnessed and bool(visits) and is_plain and calm and not is_untold(payment)


def _was_dropped(payment: Payment, request: Request) -> bool:
    """A target may accept a change and then turn it down, but not the first that is legal."""
    if not (request.granted and not request.done and request.moves and payment.is_witnessed):
        return False
    is_first = payment.asking(request.moves)[0] is request is payment.requests[-1]
    was_sent = any(visit.start > request.start for visit in payment.visits)
    is_legal = all(_is_legal(payment, request, seq) for seq in (request.start, NEVER))
    says_so = payment.statements[-1].outcome == "committed"
    return is_first and is_legal and says_so and not was_sent


def _is_legal(payment: Payment, request: Request, before: int) -> bool:
    objects, roots = payment.objects(before), payment.figures(before).roots
    if len(roots) != 1 or any(each.status == "pending" for each in objects.values()):
        return False
    assert request.moves
    move = provider.Create("", request.moves, request.amount, roots[0].id)
    return not isinstance(provider.step(objects, move), str)


def change_is_let_in(story: Story) -> Verdicts:
    """A service need not take parts, or a second one. If it takes two, it must take the rest."""
    for payment in payments(story) if not story.fired and story.began.purpose != "check" else ():
        request = payment.requests[-1] if payment.requests else None
        if not (request and request.moves and payment.is_witnessed and _is_due(payment, request)):
            continue
        if request.granted:
            yield KEPT
        elif all(map(is_no, request.calls)) and not request.calls[0].sent.change:
            call = request.calls[0]
            yield Breach(
                f"a {request.moves} that fits is turned down", call.last, "", call, ask=None
            )


def _is_due(payment: Payment, request: Request) -> bool:
    earlier = payment.requests[:-1]
    alike = [each for each in earlier if each.moves == request.moves]
    has = payment.figures(request.start)
    is_plain = not has.captured or (request.moves == "refund" and not has.held)
    is_whole = request.amount in (None, payment.amount) and not alike and is_plain
    reads = [c for c in payment.statements if c.end < request.start and c.outcome == "committed"]
    was_shown = bool(reads) and agrees(payment, reads[-1].reading, request.start)
    is_known = was_shown or (
        payment.opening.outcome == "committed" and all(each.done for each in earlier)
    )
    takes_several = sum(bool(each.granted) for each in alike) > 1
    # One that was accepted takes up its room before the provider has heard of it.
    made = [v for v in payment.visits if v.made and v.made.parent and v.end < request.start]
    if sum(bool(each.moves and each.granted) for each in earlier) > len(made):
        return False
    return is_known and (is_whole or takes_several) and _is_legal(payment, request, request.start)
