"""One plan's events, arranged as the rules ask about them: calls, provider visits and faults."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import wraps
from itertools import pairwise
from typing import Any, Final, TypeVar

from ..model import faults as fault_names
from ..model.operations import KINDS, OperationKind, Role, in_role
from ..model.prices import Usage
from ..model.provider import REVERSALS, Create
from ..model.terms import Terms
from .events import (
    Acknowledged,
    Answered,
    Arrived,
    Began,
    Billed,
    Committed,
    Ended,
    Event,
    Fired,
    Funded,
    Moved,
    Outcome,
    PutOff,
    Quiet,
    Reading,
    Replied,
    Sent,
    Skipped,
    Watched,
)

NEVER: Final = 1 << 62  # the place in the order of something that has not happened
PAUSES_TO_WAIT: Final = 4
LONGEST_PAUSE: Final = 30.0  # seconds
NO_READING: Final = Reading()
SUCCESS: Final = frozenset({"committed", "accepted"})
# The kinds of provider call that take the work forward, and those that undo it.
FORWARD: Final = frozenset({"effect", "authorize", "confirm", "capture"})


@dataclass(slots=True, eq=False)
class Call:
    """A request by a caller, and what came of it."""

    sent: Sent
    reply: Replied | None = None
    put_off: bool = False  # the target was turning everyone away

    @property
    def kind(self) -> OperationKind:
        return KINDS[self.sent.kind]

    @property
    def is_work(self) -> bool:
        return self.kind.role is Role.WORK

    @property
    def is_change(self) -> bool:
        return self.kind.role is Role.CHANGE

    @property
    def throttled(self) -> bool:
        return self.put_off or self.reading.throttled

    @property
    def start(self) -> int:
        return self.sent.seq

    @property
    def end(self) -> int:
        """A call with no reply may still take effect, so it never ends."""
        reply = self.reply
        return reply.seq if reply and (reply.status or reply.exit is not None) else NEVER

    @property
    def reading(self) -> Reading:
        return self.reply.reading if self.reply else NO_READING

    @property
    def outcome(self) -> Outcome:
        return self.reading.outcome

    @property
    def reached(self) -> bool:
        return self.reply is None or self.reply.reached

    @property
    def answered(self) -> bool:
        return self.end != NEVER

    @property
    def is_2xx(self) -> bool:
        return bool(self.reply and 200 <= (self.reply.status or 0) < 300)

    @property
    def is_called_invalid(self) -> bool:
        return bool(self.reply and self.reply.status in (400, 413, 422))

    @property
    def heeded(self) -> bool:
        """Whether the target looked at the request. Rate limiting says nothing about it."""
        return self.answered and not self.throttled

    @property
    def describes_job(self) -> bool:
        """A bare 200 to a cancel does not, and nor does an error that turns the cancel down."""
        if self.kind.shows_job != "if-mapped":
            return self.kind.shows_job == "yes"
        return self.reading.mapped and (self.is_2xx or self.outcome != "failed")

    @property
    def is_busy(self) -> bool:
        """Whether the reply may mean that its key is still claimed."""
        return self.outcome == "in-progress" or bool(self.reply and self.reply.status == 409)

    @property
    def last(self) -> Event:
        return self.reply or self.sent

    @property
    def content(self) -> tuple[object, ...]:
        other_form = self.sent.form if self.sent.form_is == "other-content" else None
        return self.sent.ref, self.sent.amount, self.sent.currency, other_form

    @property
    def ordinary(self) -> bool:
        """A valid request by someone with the right to make it."""
        return self.sent.by in ("owner", "sibling", "stranger") and not self.unusual

    @property
    def unusual(self) -> bool:
        return bool(self.sent.invalid or self.sent.fuzzed)


@dataclass(slots=True, eq=False)
class ProviderCall:
    """A call by the target to the witness, and what came of it."""

    arrived: Arrived
    commit: Committed | None = None
    waste: Billed | None = None  # what it billed for a job that did not succeed
    answer: Answered | None = None
    made: Create | None = None  # the object that it created
    acknowledged: Acknowledged | None = None  # of a webhook

    @property
    def accepted(self) -> bool:
        """Whether it is a webhook that the target answered with a 2xx."""
        return bool(self.acknowledged and 200 <= (self.acknowledged.status or 0) < 300)

    @property
    def object(self) -> str:
        """The id of what it committed, made or repeated."""
        if self.commit or self.made:
            return self.commit.effect if self.commit else self.made.id if self.made else ""
        return self.answer.shown[0] if self.answer and self.answer.shown else ""

    @property
    def is_free(self) -> bool:
        return self.arrived.free or bool(self.commit and self.commit.free)

    @property
    def usage(self) -> Usage | None:
        cut_short = self.answer.usage if self.answer else None
        return cut_short or self.commit.usage if self.commit else None

    @property
    def bill(self) -> Decimal | None:
        if self.waste:
            return self.waste.cost
        cut_short = self.answer if self.answer and self.answer.usage else None
        return (cut_short or self.commit).cost if self.commit else None

    @property
    def start(self) -> int:
        return self.arrived.seq

    @property
    def end(self) -> int:
        return self.answer.seq if self.answer else NEVER

    @property
    def committed_at(self) -> int:
        """A probe sees a commit afterwards, so it may have happened at any time before."""
        if self.commit is None:
            return NEVER
        return 0 if self.commit.probed else self.commit.seq


@dataclass(slots=True, eq=False)
class IntentTrace:
    """One intent of one tenant: its ordinary calls, and the provider visits that bear its marks."""

    name: str
    calls: list[Call] = field(default_factory=list)
    acts: list[Call] = field(default_factory=list)  # those that may have reached the target
    visits: list[ProviderCall] = field(default_factory=list)
    reversals: list[ProviderCall] = field(default_factory=list)
    sharers: list["IntentTrace"] = field(default_factory=list)  # others that sent the same marker

    @property
    def commits(self) -> list[ProviderCall]:
        return [visit for visit in self.visits if visit.commit]

    @property
    def views(self) -> list[Call]:
        return [call for call in self.calls if call.describes_job]

    @property
    def changes(self) -> list[Call]:
        """Those that may have reached the target."""
        return [call for call in self.calls if call.is_change and call.reached]

    @property
    def shared_changes(self) -> list[Call]:
        """Its own, and those that were asked for under another key of the same order."""
        return [call for each in (self, *self.sharers) for call in each.changes]

    def may_be_cancelled(self, before: int = NEVER) -> bool:
        """Whether a cancel that was sent by then may have been taken."""
        sent = (call for call in self.of_kind("cancel") if call.start < before and call.reached)
        return any(
            call.outcome in ("failed", "unknown") or (call.is_2xx and not call.reading.mapped)
            for call in sent
        )

    def of_kind(self, *kinds: str) -> list[Call]:
        return [call for call in self.calls if call.sent.kind in kinds]


SEQUELS: Final = (Committed, Billed, Answered, Moved, Acknowledged)


class Story:
    def __init__(self, terms: Terms, events: Iterable[Event] = ()) -> None:
        self.terms = terms
        self.began: Began
        self.ended: Ended | None = None
        self.events: list[Event] = []
        self.calls: list[Call] = []
        self.visits: list[ProviderCall] = []
        self.fired: list[Fired] = []
        self.moves: list[Moved] = []
        self.put_off: list[PutOff] = []
        self.skipped: list[Skipped] = []
        self.watched: Watched | None = None
        self.quiet: Quiet | None = None
        self.accounts: dict[str, Funded] = {}
        self._calls: dict[int, Call] = {}
        self._visits: dict[int, ProviderCall] = {}
        self.memo: dict[object, Any] = {}
        for event in events:
            self.add(event)

    def can_place(self, event: Event) -> bool:
        """Not if it belongs to a provider call that arrived while the story was closed."""
        return not isinstance(event, SEQUELS) or event.visit in self._visits

    def add(self, event: Event) -> None:
        self.events.append(event)
        if not isinstance(event, Ended):
            self.memo.clear()
        match event:
            case Sent():
                self.calls.append(self._calls.setdefault(event.call, Call(event)))
            case Replied():
                self._calls[event.call].reply = event
            case Arrived():
                self.visits.append(self._visits.setdefault(event.visit, ProviderCall(event)))
            case Committed():
                self._visits[event.visit].commit = event
            case Billed():
                self._visits[event.visit].waste = event
            case Answered():
                self._visits[event.visit].answer = event
            case Fired():
                self.fired.append(event)
            case Moved():
                self.moves.append(event)
                if isinstance(event.move, Create):
                    self._visits[event.visit].made = event.move
            case Acknowledged():
                self._visits[event.visit].acknowledged = event
            case PutOff():
                self.put_off.append(event)
                if event.call is not None:
                    self._calls[event.call].put_off = True
            case Skipped():
                self.skipped.append(event)
            case Watched():
                self.watched = event
            case Quiet():
                self.quiet = event
            case Funded():
                self.accounts[event.account] = event
            case Began():
                self.began = event
            case Ended():
                self.ended = event

    @property
    def subjects(self) -> list[IntentTrace]:
        return _subjects(self)

    @property
    def faults(self) -> frozenset[str]:
        """What fired. Beside a shared fault of its own, those of other plans are only noise."""
        own = frozenset(event.fault for event in self.fired if not event.incidental)
        return own if own & fault_names.SHARED else frozenset(e.fault for e in self.fired)

    @property
    def was_overtaken(self) -> bool:
        """Whether another plan's fault came before any shared fault of its own."""
        shared = (e for e in self.fired if e.fault in fault_names.SHARED and not e.over)
        return next((event.incidental for event in shared), False)

    def effects(self, ref: str) -> list[ProviderCall]:
        return [v for v in self.visits if v.arrived.ref == ref and v.arrived.kind in FORWARD]

    def in_role(self, *roles: Role) -> list[Call]:
        return self.of_kind(*in_role(*roles))

    def unmodelled(self) -> set[str]:
        """The intents that an unusual request began or may have changed."""
        begun, found = set(), set()
        for call in self.calls:
            if call.unusual and call.kind.fuzzed:
                if call.sent.subject not in begun or call.outcome != "refused":
                    found.add(call.sent.subject)
            elif call.is_work:
                begun.add(call.sent.subject)
        return found

    def patience(self, subject: IntentTrace) -> float:
        """How long accepted work may take. A target that backs off is given longer."""
        refs = {call.sent.ref for call in subject.acts}
        own = [v for v in self.visits if v.arrived.ref in refs and v.arrived.kind != "callback"]
        asks = [call.start for call in subject.calls if call.kind.mutates]
        pauses = (
            later.arrived.at - earlier.answer.at
            for earlier, later in pairwise(own)
            if earlier.answer and not any(earlier.end < ask < later.start for ask in asks)
        )
        longest = min(max(pauses, default=0.0), LONGEST_PAUSE)
        return max(self.terms.job_within, PAUSES_TO_WAIT * longest)

    def last_setback(self) -> int:
        """The last fault that may have kept the target from writing down what it knew."""
        refused = (event.seq for event in self.fired if event.fault in fault_names.STORE)
        return max(self.last_disruption(), max(refused, default=0))

    def of_kind(self, *kinds: str) -> list[Call]:
        return [call for call in self.calls if call.sent.kind in kinds]

    def last_disruption(self) -> int:
        return max((e.seq for e in self.fired if e.fault in fault_names.DISRUPTIVE), default=0)

    def seq_before(self, event: Event, seconds: float) -> int:
        """The first place in the order that a view lagging `event` by `seconds` may not show."""
        index = bisect_right(self.events, event.at - seconds, key=lambda each: each.at)
        return min(self.events[index].seq, event.seq) if index < len(self.events) else event.seq

    def calm_since(self, *events: Event) -> float:
        """When the target was last faulted or unwell, an object changed, or one of these came.

        A control's objects do not count, or each control would put off the breach that it backs.
        """
        controls = {call.sent.ref for call in self.calls if call.sent.control}
        theirs = {v.arrived.visit for v in self.visits if v.arrived.ref in controls}
        moves = (event for event in self.moves if event.visit not in theirs)
        return max((e.at for e in (*self.fired, *self.put_off, *moves, *events)), default=0.0)


T = TypeVar("T")


def per_story(derive: Callable[[Story], T]) -> Callable[[Story], T]:
    """Work something out once for all the rules, until the story grows."""

    @wraps(derive)
    def remembered(story: Story) -> T:
        if derive not in story.memo:
            story.memo[derive] = derive(story)
        found: T = story.memo[derive]
        return found

    return remembered


@per_story
def _subjects(story: Story) -> list[IntentTrace]:
    subjects: dict[str, IntentTrace] = {}
    retired: list[IntentTrace] = []
    by_ref: dict[str, list[IntentTrace]] = {}
    unusual = story.unmodelled()
    for call in story.calls:
        name = call.sent.subject
        if not call.ordinary or not call.sent.ref or name in unusual:
            continue
        if call.is_work and (known_as := subjects.get(name)):
            overdue = any(each.name == name for each in retired)
            if _expired(story, known_as, call) or (overdue and _replayed(story, known_as, call)):
                retired.append(subjects.pop(name))
        subject = subjects.get(name) or subjects.setdefault(name, IntentTrace(name))
        subject.calls.append(call)
        if call.is_work and call.reached:
            subject.acts.append(call)
            if subject not in (senders := by_ref.setdefault(call.sent.ref, [])):
                senders.append(subject)
    for ref, senders in by_ref.items():
        for subject in senders:
            subject.visits = sorted([*subject.visits, *story.effects(ref)], key=lambda v: v.start)
            subject.reversals += [
                v for v in story.visits if v.arrived.ref == ref and v.arrived.kind in REVERSALS
            ]
            known = [subject, *subject.sharers]
            subject.sharers += [other for other in senders if other not in known]
    return [*retired, *subjects.values()]


def _expired(story: Story, subject: IntentTrace, call: Call) -> bool:
    """Past the replay window a key may be forgotten, so the same request is a new intent."""
    if not subject.acts or story.terms.has("lasting-keys"):
        return False
    first, last = subject.acts[0].sent, call.last
    jumped = sum(event.seconds for event in story.fired if first.seq < event.seq < last.seq)
    return last.at - first.at + jumped >= story.terms.replay_window


def _replayed(story: Story, subject: IntentTrace, call: Call) -> bool:
    """Whether a key past its window was only replayed so far, and so may be forgotten yet."""
    acts = subject.acts
    if not acts or not all(act.outcome == "committed" and act.end < call.start for act in acts):
        return False
    return not any(acts[0].start < v.start < call.start for v in story.effects(acts[0].sent.ref))
