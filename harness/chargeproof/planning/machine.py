"""The Hypothesis state machine that draws long plans over several intents and accounts.

It never sees a reply, so its preconditions cannot be flaky: they come from the reference models.
"""

import sys
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from itertools import islice
from random import Random
from typing import Final, TypeVar

import hypothesis
import msgspec
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)
from msgspec.structs import replace

from ..gc_tuning import collecting_seldom
from ..model.choices import StepChoices
from ..model.operations import KINDS, MAIN
from ..model.plan import Intent, Plan, Step
from . import changes
from .mixes import Mix, mixes
from .situation import Situation, Stage

NAMES: Final = "abcdefghij"
STEPS: Final = 9  # after the opening
COMMAND_STEPS: Final = 3  # each costs a process
SHORTEST: Final = 3
# How often one step may meet its intent in one stage.
MOST_REPEATS: Final = 3
UNFINISHED: Final[tuple[Stage, ...]] = ("open", "held", "declined")
PLANS_A_MIX: Final = 2
# Plans of a long run come in larger batches, since each batch costs as much as several plans.
MOST_MIXES: Final = 120
CENT: Final = Decimal("0.01")
SHARES: Final = (None, Decimal("0.25"), Decimal("0.4"), Decimal("0.6"))  # of a payment
# A fault that lasts for a timeout is drawn once in a plan at most.
SLOW: Final = frozenset({"provider-late", "provider-slow"})
# Calls that no history may let through.
INTRUSIONS: Final = (Step(change="amount"), Step(by="stranger"))

T = TypeVar("T")


class Explorer(RuleBasedStateMachine):
    def __init__(self, choices: StepChoices, mix: Mix, emit: Callable[[Plan], None]) -> None:
        super().__init__()
        self.profile, self.mix, self.emit = choices.profile, mix, emit
        self.changing = tuple(
            step
            for step in choices.follow_ups
            if step == Step(do=step.do) and KINDS[step.do].mutates
        )
        self.changes = tuple(
            kind.name
            for kind in KINDS.values()
            if kind.moves and self.profile.terms.binds(kind.name)
        )
        self.intrusions = tuple(step for step in INTRUSIONS if step in choices.follow_ups)
        self.steps: list[Step] = []
        self.intents: dict[str, Intent] = {}
        self.situation = Situation(choices.profile.terms)
        self.repeats = Counter[tuple[bytes, Stage]]()

    @initialize(data=st.data())
    def opening(self, data: st.DataObject) -> None:
        """Hypothesis turns rules off at random, so a long history is not left to them."""
        for _ in range(self.mix.opening):
            self._begin(data, is_small=self.mix.opening > 1)

    @precondition(lambda self: len(self.intents) < len(NAMES))
    @rule(data=st.data())
    def new_intent(self, data: st.DataObject) -> None:
        self._begin(data, is_small=False)

    @precondition(lambda self: self.intents)
    @rule(data=st.data(), times=st.sampled_from((1, 1, 2)))
    def follow_up(self, data: st.DataObject, times: int) -> None:
        """What a step leaves behind may show only when it is sent again."""
        step = replace(_one(data, self.mix.follow_ups), intent=_one(data, tuple(self.intents)))
        for _ in range(times):
            self._add(step)

    @precondition(lambda self: self.situation.in_stage(*UNFINISHED))
    @rule(data=st.data())
    def press_on(self, data: st.DataObject) -> None:
        """Unfinished work is where a further fault has something to break."""
        name = _one(data, tuple(self.situation.in_stage(*UNFINISHED)))
        changing = [step for step in self.mix.follow_ups if KINDS[step.do].mutates]
        step = _one(data, tuple(changing))
        self._add(replace(self._fault(data), do=step.do, intent=name))

    @precondition(lambda self: self._moves())
    @rule(data=st.data())
    def move_on(self, data: st.DataObject) -> None:
        """Whatever the mix, work is recovered, resumed or given up where the model allows it."""
        self._add(_one(data, self._moves()))

    @precondition(lambda self: len(self.intents) > 1 and self.changing)
    @rule(data=st.data())
    def come_back(self, data: st.DataObject) -> None:
        """An earlier intent is taken up again, after later ones have had their turn."""
        self._add(replace(_one(data, self.changing), intent=_one(data, tuple(self.intents)[:-1])))

    @precondition(lambda self: self.intents and self.changes)
    @rule(data=st.data(), request=st.integers(1, 3))
    def change_a_payment(self, data: st.DataObject, request: int) -> None:
        """Requests of one number and amount are one request, so some of these are retries."""
        name, kind = _one(data, tuple(self.intents)), _one(data, self.changes)
        share = _one(data, SHARES) if self.profile.terms.allows("part", kind) else None
        amount = share and (self.intents[name].amount * share).quantize(CENT)
        way = _one(data, changes.UNFINISHED) if data.draw(st.booleans()) else Step()
        self._add(replace(way, do=kind, intent=name, amount=amount, request=request))

    @precondition(lambda self: self.situation.in_stage("running"))
    @rule()
    def release(self) -> None:
        self._add(Step(do="release"))

    @precondition(lambda self: self.situation.unbilled)
    @rule()
    def bill(self) -> None:
        self._add(Step(do="bill"))

    @precondition(lambda self: self.intents and self._may_approve())
    @rule(data=st.data(), more=st.integers(0, 20))
    def approve_more(self, data: st.DataObject, more: int) -> None:
        name = _one(data, tuple(self.situation.in_stage("held") or self.intents))
        total = self.situation.ledger(self.intents[name].account).approved + more
        self._add(Step(do="fund", intent=name, amount=total))

    @precondition(lambda self: len(self.steps) > 1 and self.mix.upset and not self._was_upset())
    @rule()
    def upset(self) -> None:
        assert self.mix.upset
        self._add(self.mix.upset)

    def teardown(self) -> None:
        self._intrude()
        self.emit(self._plan(self.steps))

    def _intrude(self) -> None:
        """Chance seldom brings an intrusion after many replays, so the plan ends with each."""
        done = self.situation.in_stage("done")
        sends = Counter(s.intent for s in self.steps if s.do == MAIN and s.intent in done)
        for busiest, count in sends.most_common(1):
            for step in self.intrusions if count >= MOST_REPEATS else ():
                self._add(replace(step, intent=busiest))

    def _begin(self, data: st.DataObject, is_small: bool) -> None:
        name, mix = NAMES[len(self.intents)], self.mix
        meets_fate = _one(data, (True, False, True))
        step = _one(data, mix.fateful) if meets_fate else Step() if is_small else self._fault(data)
        intent = replace(_one(data, mix.intents), account=_one(data, tuple(mix.accounts)))
        self.intents[name] = self._priced(data, intent, is_small, meets_fate and mix.fate == "held")
        if not (self._add(replace(step, intent=name)) or self._add(Step(intent=name))):
            del self.intents[name]

    def _fault(self, data: st.DataObject) -> Step:
        return _one(data, self.mix.faulted) if data.draw(st.booleans()) else Step()

    def _priced(self, data: st.DataObject, intent: Intent, is_small: bool, is_held: bool) -> Intent:
        """Amounts repeat. Under a ledger they leave room for more, or lie at the edge of it."""
        earlier = tuple(each.amount for each in self.intents.values())
        if not self.profile.terms.has("ledger"):
            amounts = st.integers(500, 2500).map(lambda cents: cents * CENT)
            return replace(
                intent, amount=data.draw(amounts | st.sampled_from(earlier) if earlier else amounts)
            )
        left = self.situation.ledger(intent.account).available
        if is_held:
            sizes: tuple[Decimal, ...] = (left + 1, left + CENT, left + 4)
        elif is_small:
            sizes = (Decimal(2), left / 7, left / 5)
        else:
            sizes = (left / 4, left / 3, left / 2, left, left + 1, *earlier)
        amount = max(_one(data, sizes), Decimal("0.5")).quantize(CENT)
        cost = amount * data.draw(st.integers(1, 9)) / 9
        return replace(intent, amount=amount, cost=cost.quantize(Decimal("0.000001")))

    def _moves(self) -> tuple[Step, ...]:
        """The steps that take an unfinished intent to another stage."""
        now = self.situation
        steps = (replace(s, intent=n) for n in now.in_stage(*UNFINISHED) for s in self.changing)
        return tuple(
            step
            for step in steps
            if now.after(step, self.intents[step.intent]).stage(step.intent)
            != now.stage(step.intent)
        )

    def _add(self, step: Step) -> bool:
        """Unless it is stale, the target lacks what it needs, or the plan would wait too long."""
        plan = self._plan([*self.steps, step])
        meeting = msgspec.json.encode(step), self.situation.stage(step.intent)
        if self.repeats[meeting] == MOST_REPEATS or self.profile.lacks(plan):
            return False
        if sum(aim.fault in SLOW for aim in plan.aims()) > 1:
            return False
        self.steps.append(step)
        self.repeats[meeting] += 1
        self.situation = self.situation.after(step, plan.intent(step.intent))
        return True

    def _may_approve(self) -> bool:
        approvals = sum(step.amount is not None for step in self.steps)
        return self.profile.terms.has("ledger", "funds-again") and approvals < MOST_REPEATS

    def _was_upset(self) -> bool:
        return self.mix.upset in self.steps

    def _plan(self, steps: list[Step]) -> Plan:
        return Plan(steps=tuple(steps), intents=dict(self.intents))


def _one(data: st.DataObject, choices: tuple[T, ...]) -> T:
    return choices[data.draw(st.integers(0, len(choices) - 1))] if choices[1:] else choices[0]


@collecting_seldom()
def explore(choices: StepChoices, seed: int, count: int, emit: Callable[[Plan], None]) -> None:
    seen: set[int] = set()
    size = max(PLANS_A_MIX, min(200, count // MOST_MIXES))
    for batch, mix in enumerate(islice(mixes(choices, Random(seed)), count + 5)):
        for plan in _batch(choices, mix, f"{seed}/{batch}", size):
            if (mark := hash(msgspec.json.encode(plan))) not in seen:
                seen.add(mark)
                emit(plan)
            if len(seen) == count:
                return


def _batch(choices: StepChoices, mix: Mix, seed: str, size: int) -> list[Plan]:
    drawn: list[Plan] = []
    settings = hypothesis.settings(
        max_examples=size + 1,
        stateful_step_count=COMMAND_STEPS if choices.profile.terms.has("command") else STEPS,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    machine = hypothesis.seed(seed)(lambda: Explorer(choices, mix, drawn.append))
    run_state_machine_as_test(machine, settings=settings)  # type: ignore[arg-type]
    # Hypothesis begins with its simplest example, which hardly differs from batch to batch.
    return [plan for plan in drawn[1:] if len(plan.steps) >= SHORTEST]


def _print(plan: Plan) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(plan) + b"\n")


if __name__ == "__main__":
    given = msgspec.json.decode(sys.stdin.buffer.read(), type=StepChoices)
    explore(given, int(sys.argv[1]), int(sys.argv[2]), _print)
