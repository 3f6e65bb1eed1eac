"""One payment in a story: what its caller asked for, and what the provider then had."""

from bisect import bisect_left
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from ...history.events import Moved
from ...history.story import NEVER, SUCCESS, Call, IntentTrace, ProviderCall, Story, per_story
from ...model import provider
from ...model.money import ZERO
from ...model.provider import ROOTS, Create, Object
from ..matching import cause_of, is_another_try


@dataclass(eq=False)
class Request:
    """One change, however often it was sent."""

    calls: list[Call]

    @property
    def moves(self) -> provider.Kind | None:
        return self.calls[0].kind.moves

    @property
    def start(self) -> int:
        return self.calls[0].start

    @property
    def granted(self) -> Call | None:
        return next((call for call in self.calls if call.outcome in SUCCESS), None)

    @property
    def done(self) -> Call | None:
        return next((call for call in self.calls if call.outcome == "committed"), None)

    @property
    def amount(self) -> Decimal | None:
        """With none, it asks for all that is left."""
        return (self.granted or self.calls[0]).sent.amount

    def may_move_at(self, seq: int) -> bool:
        """Whether it had been sent by then, and not only turned down."""
        sent = [call for call in self.calls if call.start < seq]
        return any(call.end > seq or not is_no(call) for call in sent)


def is_no(call: Call) -> bool:
    return call.outcome in ("refused", "failed") and call.heeded and not call.is_busy


def _opening(subject: IntentTrace) -> Call:
    """The act that made the payment, where acts of other content were sent too."""
    causes = (cause_of(subject, visit) for visit in subject.visits if visit.made)
    cause = next(filter(None, causes), None)
    alike = [call for call in subject.acts if not cause or call.content == cause.content]
    return next((call for call in alike if call.outcome in SUCCESS), (alike or subject.acts)[0])


def requests_of(subject: IntentTrace) -> list[Request]:
    """With no key, a call that has an amount is a new request each time."""
    found: dict[object, Request] = {}
    for call in subject.changes:
        sent = call.sent
        name: object = sent.key or None
        if not sent.key and sent.amount is not None:
            name = _capture_replayed(subject, call) or call
        found.setdefault((sent.kind, name), Request([])).calls.append(call)
    return list(found.values())


def _capture_replayed(subject: IntentTrace, call: Call) -> Call | None:
    """Many shops capture only once, and answer the same amount again as they did at first."""
    amount = call.sent.amount
    if call.kind.moves != "capture" or is_no(call):
        return None
    alike = [c for c in subject.of_kind(call.sent.kind) if c.sent.amount == amount and not is_no(c)]
    made = (v.arrived for v in subject.visits if v.made and v.arrived.kind == "capture")
    is_one = sum(each.amount in (None, amount) for each in made) <= 1
    if amount and not subject.visits:  # with no witness, the books say how many there were
        is_one = all((each.reading.captured or ZERO) < 2 * amount for each in subject.calls)
    return alike[0] if is_one and len({c.reading.id for c in alike if c.reading.id}) <= 1 else None


@dataclass(frozen=True)
class Figures:
    """What the provider has, over all the objects that were made for one payment."""

    roots: tuple[Object, ...]

    @property
    def held(self) -> Decimal:
        return sum((each.held for each in self.roots), ZERO)

    @property
    def captured(self) -> Decimal:
        return sum((each.captured for each in self.roots), ZERO)

    @property
    def refunded(self) -> Decimal:
        return sum((each.refunded for each in self.roots), ZERO)

    @property
    def net(self) -> Decimal:
        return self.captured - self.refunded

    @property
    def released(self) -> Decimal:
        """What was authorized, and is neither taken nor held."""
        ended = (each for each in self.roots if each.status not in ("pending", "failed"))
        return sum((each.amount - each.captured - each.held for each in ended), ZERO)

    @property
    def is_dead(self) -> bool:
        return all(each.status in ("failed", "voided") for each in self.roots)


class Payment:
    def __init__(self, story: Story, subject: IntentTrace) -> None:
        self.story, self.terms, self.subject = story, story.terms, subject
        self.requests = requests_of(subject)
        self.opening = _opening(subject)
        self.authorizes = self.opening.sent.operation in self.terms.authorizing
        self.visits = sorted([*subject.visits, *subject.reversals], key=lambda each: each.start)
        self.statements = [call for call in subject.calls if call.kind.shows_figures]
        made = {visit.made.id for visit in self.visits if visit.made}
        self.moves = [event for event in story.moves if event.move.id in made]
        self._places = [event.seq for event in self.moves]
        self._states: list[provider.Objects] = [{}]
        for event in self.moves:
            after = provider.step(self._states[-1], event.move)
            self._states.append(self._states[-1] if isinstance(after, str) else after)

    @cached_property
    def amount(self) -> Decimal | None:
        """What was asked for or, where the target sets the price, what it asked its provider."""
        asked = (self.opening.sent.amount, *(visit.arrived.amount for visit in self.visits[:1]))
        return next(filter(None, asked), None)

    @property
    def is_witnessed(self) -> bool:
        """The opening check may be what finds where the provider is sent an amount."""
        blind = [v for v in self.visits if v.made and v.arrived.amount is None]
        unread = [v for v in blind if v.arrived.kind in ROOTS]
        if self.story.began.purpose == "check" and any(r.amount for r in self.requests):
            unread += [v for v in blind if v.arrived.kind != "void"]
        return self.terms.has("witness") and not unread

    def objects(self, before: int = NEVER) -> provider.Objects:
        return self._states[bisect_left(self._places, before)]

    def figures(self, before: int = NEVER) -> Figures:
        return Figures(tuple(each for each in self.objects(before).values() if each.kind in ROOTS))

    def pending(self) -> list[Object]:
        """An order that was abandoned for another stays pending for ever, and is left out."""
        is_made = any(each.held or each.captured for each in self.figures().roots)
        waiting = (each for each in self.objects().values() if each.status == "pending")
        return [each for each in waiting if each.parent or not is_made]

    def surely_held(self, has: Figures) -> Decimal:
        """Unless the target file says otherwise, a first capture may release what it leaves."""
        keeps = self.terms.has("holds-the-rest")
        return sum((each.held for each in has.roots if keeps or not each.captured), ZERO)

    def made(self, *kinds: str | None) -> list[tuple[Moved, Object]]:
        """Each object of those kinds as it is at the end, with the event that created it."""
        created = (e for e in self.moves if isinstance(e.move, Create) and e.move.kind in kinds)
        return [(e, self.objects()[e.move.id]) for e in created if e.move.id in self.objects()]

    def asking(self, kind: provider.Kind | None) -> list[Request]:
        return [request for request in self.requests if request.moves == kind]

    def visit_of(self, event: Moved) -> ProviderCall:
        return next(visit for visit in self.visits if visit.arrived.visit == event.visit)

    def show(self, amount: Decimal) -> str:
        return self.terms.money.show(amount, self.opening.sent.currency)


@per_story
def payments(story: Story) -> list[Payment]:
    """The provider's objects cannot be shared out between two callers who sent the same bytes."""
    return [Payment(story, each) for each in story.subjects if each.acts and not each.sharers]


@per_story
def orders_tried_twice(story: Story) -> list[Payment]:
    """Both tries at an order are one payment, if the same request reads the books of each."""
    found = []
    for second in (each for each in story.subjects if is_another_try(story, each)):
        tries = second, *second.sharers
        calls = sorted((call for each in tries for call in each.calls), key=lambda c: c.start)
        reads = [{_request(c) for c in each.calls if c.kind.shows_figures} for each in tries]
        if len(reads[0]) == 1 and all(each == reads[0] for each in reads):
            acts = [call for call in calls if call.is_work and call.reached]
            whole = IntentTrace(second.name, calls, acts, second.visits, second.reversals)
            found += [] if whole.changes else [Payment(story, whole)]
    return found


def _request(call: Call) -> object:
    sent = call.sent.request
    return sent and (sent.line, sent.body)
