"""The workflows of a payment: each change in each state of the provider's model, legal or not."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Final

from msgspec.structs import replace

from ..model import provider
from ..model.faults import CALL_LOST
from ..model.operations import CHANGES, KINDS
from ..model.plan import Aim, Intent, Plan, Step
from ..model.profile import Profile
from .faulting import PARKS

CENT: Final = Decimal("0.01")
PAYMENT: Final = "payment"
RACE_TRIES: Final = 3
LONGEST: Final = 3  # changes on the way to a state
# The ways to leave a change unfinished, or ended without effect.
UNFINISHED: Final = (
    *(Step(park=park) for park in PARKS),
    *(Step(fault=name) for name in ("provider-reply-lost", "provider-error", "provider-decline")),
    *(Step(fault=name) for name in ("provider-slow", "provider-fails-later", "callback-lost")),
    *(Step(fault="callback", variant=variant) for variant in ("again", "late")),
    Step(fault="provider-fails-later", park="after-commit"),  # it fails once the next has begun
)
DOUBTS: Final = (
    Step(faults=(Aim(fault="provider-reply-lost", lasting=True),)),
    Step(fault="provider-error"),
    Step(fault="crash", park="after-commit"),
)
# The ways in which a change is sent, and not made.
UNMADE: Final = (
    Step(fault="provider-error", variant="500"),
    Step(fault="crash", variant=CALL_LOST, park="before-commit"),
    *(Step(fault=name) for name in ("provider-decline", "provider-fails-later")),
)
# As a float, a hundred times this falls just short of a whole number.
AWKWARD: Final = Decimal("1.15")


@dataclass(frozen=True)
class State:
    profile: Profile
    intent: Intent
    steps: tuple[Step, ...]
    objects: provider.Objects

    @classmethod
    def first(cls, profile: Profile, intent: Intent) -> "State":
        holds = profile.operation_of(intent) in profile.terms.authorizing
        made = provider.Create(PAYMENT, "authorize" if holds else "effect", intent.amount)
        return cls(profile, intent, (Step(),), _finished({}, made) or {})

    @property
    def key(self) -> object:
        payment = self.objects[PAYMENT]
        taken = bool(payment.captured), payment.captured == payment.amount
        return payment.status, taken, bool(payment.refunded)

    def plan(self, *steps: Step) -> Plan:
        intents = {"a": self.intent} if self.intent != Intent() else {}
        return Plan(steps=(*self.steps, *steps), intents=intents)

    def after(self, step: Step) -> "State | None":
        """None if the provider would refuse it."""
        kind = KINDS[step.do].moves
        assert kind
        has_amount = self.profile.terms.allows("part", step.do)
        amount = step.amount or (self.intent.amount if has_amount else None)
        move = provider.Create(str(len(self.steps)), kind, amount, PAYMENT)
        objects = _finished(self.objects, move)
        return (objects and State(self.profile, self.intent, (*self.steps, step), objects)) or None

    def change(self, kind: str, share: Decimal | int = 1, more: Decimal | int = 0) -> Step:
        """A new request for a share of what is left or, with nothing left, of the payment."""
        moves, whole = KINDS[kind].moves, self.intent.amount
        assert moves
        room = provider.room(self.objects, self.objects[PAYMENT], moves) or whole
        amount = (room * share).quantize(CENT) + more
        takes_part = amount != whole and self.profile.terms.allows("part", kind)
        number = 1 + sum(step.do == kind for step in self.steps)
        return Step(do=kind, amount=amount if takes_part else None, request=number)

    def changes(self) -> list[Step]:
        kinds = (k.name for k in KINDS.values() if k.moves and self.profile.terms.binds(k.name))
        return _distinct([self.change(k, share) for k in kinds for share in (1, Decimal(1) / 3)])


def _distinct(steps: list[Step]) -> list[Step]:
    return [step for index, step in enumerate(steps) if step not in steps[:index]]


def _finished(objects: provider.Objects, made: provider.Create) -> provider.Objects | None:
    for move in (made, provider.Finish(made.id)):
        if isinstance(after := provider.step(objects, move), str):
            return None
        objects = after
    return objects


def workflows_of_changes(profile: Profile) -> Iterator[tuple[Plan, bool]]:
    """Each with whether the points of its last step are to be faulted."""
    if not any(map(profile.terms.binds, CHANGES)):
        return
    tried: list[tuple[str, bool]] = []
    for intent in profile.intents_by_operation:
        first = State.first(profile, intent)
        yield from _of_the_opening(first)
        for state in _states(first):
            for step in state.changes():
                after, sort = state.after(step), (step.do, step.amount is None)
                is_root = bool(after) and sort not in tried and (sort[1] or step.request == 1)
                yield state.plan(step), is_root
                if after and is_root:
                    tried.append(sort)
                    yield from ((plan, False) for plan in _upset(state, step, after))
            yield from ((plan, False) for plan in _at_the_edges(state))


def _states(first: State) -> Iterator[State]:
    frontier, seen = [first], {first.key}
    while frontier:
        yield (state := frontier.pop(0))
        for after in filter(None, map(state.after, state.changes())):
            if after.key not in seen and len(after.steps) <= LONGEST + 1:
                seen.add(after.key)
                frontier.append(after)


def _of_the_opening(first: State) -> Iterator[tuple[Plan, bool]]:
    """The payment is not yet made, or not known to be, when the first change comes."""
    preludes = [k.name for k in KINDS.values() if k.name in CHANGES and not k.moves]
    for prelude in (Step(do=name) for name in filter(first.profile.terms.binds, preludes)):
        yield first.plan(prelude), True
        for steps in _repeated(prelude):
            yield first.plan(*steps), False
        for way in UNFINISHED:
            for step in (prelude, *first.changes()):
                yield first.plan(replace(way, do=prelude.do), step), False
    yield from ((plan, False) for plan in _given_up(first, (), Step()))
    for way in UNFINISHED:
        for step in first.changes():
            plan = first.plan(step)
            yield replace(plan, steps=(way, *plan.steps[1:])), False


def _repeated(step: Step) -> Iterator[tuple[Step, ...]]:
    yield step, step
    yield from ((replace(step, fault=name), step) for name in ("reply-lost", "request-late"))
    yield (replace(step, by="intruder"),)
    yield step, replace(step, replica=1)
    for variant in ("together", "finishing"):
        yield from [(replace(step, fault="burst", variant=variant),)] * RACE_TRIES


def _upset(state: State, step: Step, after: State) -> Iterator[Plan]:
    """A legal change that is repeated, raced, or left unfinished before each other change."""
    for steps in _repeated(step):
        yield state.plan(*steps)
    yield state.plan(step, replace(step, change="amount"))
    yield from _under_one_key(state, step, after)
    yield state.plan(step, Step(do="crash"))
    yield from [state.plan(step.killed_on_reply)] if step.amount is None else ()
    yield state.plan(step, Step(do="statement", by="intruder"))
    for operation, name in state.profile.invalid:
        if operation == step.do:
            yield state.plan(replace(step, invalid=name))
    yield from _given_up(state, state.steps, step)
    equal = replace(step, request=step.request + 1)
    rivals = _distinct([step, equal, *after.changes(), *state.changes()])
    for way in UNFINISHED:
        unfinished = replace(way, do=step.do, amount=step.amount, request=step.request)
        yield from (state.plan(unfinished, rival) for rival in rivals)
    # What became of the second must not be taken from the first, which looks the same.
    for way in UNMADE if after.after(equal) else ():
        yield state.plan(
            step, replace(way, do=equal.do, amount=equal.amount, request=equal.request)
        )
    # The payment's own webhook comes again after each later step.
    plan = state.plan(step)
    for way in (each for each in UNFINISHED if each.fault == "callback" and state.steps[1:]):
        yield replace(plan, steps=(way, *plan.steps[1:]))


def _under_one_key(state: State, step: Step, after: State) -> Iterator[Plan]:
    """The same body goes to another path: to another payment, or as the next kind of change."""
    terms = state.profile.terms
    if terms.replays_other_content or not terms.allows("keyed", step.do):
        return
    again = (replace(each, intent="b") for each in (*state.steps, replace(step, change="reuse")))
    yield replace(state.plan(step, *again), intents=dict.fromkeys("ab", state.intent))
    for other in after.changes():
        if other.do != step.do and other.amount == step.amount and after.after(other):
            yield state.plan(step, replace(other, change="reuse"))


def _given_up(state: State, before: tuple[Step, ...], step: Step) -> Iterator[Plan]:
    """The books must not wait for a retry that may never come."""
    intents = {"a": replace(state.intent, gives_up=True)}
    for way in DOUBTS:
        last = replace(way, do=step.do, amount=step.amount, request=step.request)
        yield Plan(steps=(*before, last), intents=intents)


def _at_the_edges(state: State) -> Iterator[Plan]:
    """One unit too much, parts that come to the whole, and rivals that fit alone or together."""
    terms = state.profile.terms
    for step in (each for each in state.changes() if each.amount and state.after(each)):
        kind, third = step.do, Decimal(1) / 3
        if step != state.change(kind, third):
            continue
        spare = state.intent.amount * terms.over_capture if KINDS[kind].moves == "capture" else 0
        yield state.plan(state.change(kind, 1, spare + CENT))
        yield state.plan(replace(step, amount=AWKWARD))
        for currency in state.profile.currencies:
            foreign = {"a": replace(state.intent, currency=currency)}
            yield replace(state.plan(step), intents=foreign)
            resent = replace(UNMADE[0], do=kind, amount=step.amount, request=step.request)
            yield from [replace(state.plan(resent), intents=foreign)] * (step.request == 1)
        if len(state.steps) > LONGEST:
            continue
        yield state.plan(*(replace(step, request=step.request + n) for n in range(4)))
        for share in (Decimal("0.6"), Decimal("0.25")):
            one = state.change(kind, share)
            other = replace(one, request=one.request + 1)
            yield state.plan(one, other)
            yield from (state.plan(replace(one, park=park), other) for park in PARKS)
            race = replace(one, fault="burst", variant="rivals", copies=3)
            yield from [state.plan(race)] * RACE_TRIES
            yield from [state.plan(replace(race, variant="together"))] * RACE_TRIES
