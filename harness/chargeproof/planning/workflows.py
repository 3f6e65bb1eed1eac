"""The sweep's workflows: a short plan for each pair of a state and an operation, legal or not."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Final, get_args

from msgspec.structs import replace

from ..contracts.contract import Contract, plan
from ..model import faults
from ..model.choices import StepChoices
from ..model.operations import CHANGES, KINDS, MAIN
from ..model.plan import CONTROLS, Intent, Park, Plan, Step
from ..model.profile import Profile
from .changes import workflows_of_changes
from .one_request import ACT, FITS_BESIDE, PARKED, RACE_TRIES, RIVAL, for_one_request
from .situation import Situation

# The ways to bring a first intent into each of its states.
OPENINGS: Final = (
    ACT,
    *PARKED,
    *(Step(fault=f) for f in ("provider-reply-lost", "provider-decline", "provider-slow")),
)
# What changes a second intent's state under a ledger, or the room that it has.
MOVES: Final = (
    (Step(do="bill"), Step(do="recover")),
    (Step(do="fund", amount=Decimal(30)),),
    (Step(do="cancel", intent="b"),),
)
TOO_BIG: Final = Intent(amount=Decimal(24))
EXCHANGES: Final = 6


@dataclass(frozen=True)
class Workflow:
    plan: Plan
    is_root: bool = False  # the points of its last step are to be faulted


@dataclass(frozen=True)
class _State:
    plan: Plan
    situation: Situation
    focus: str = "a"

    def then(self, *steps: Step, **intents: Intent) -> "_State":
        longer = replace(
            self.plan, steps=(*self.plan.steps, *steps), intents=self.plan.intents | intents
        )
        situation = self.situation
        for step in steps:
            situation = situation.after(step, longer.intent(step.intent))
        return _State(longer, situation, self.focus)

    @property
    def key(self) -> object:
        situation, intent = self.situation, self.plan.intent(self.focus)
        return situation.stage(self.focus), situation.fits(intent), situation.stage("a")


def step_choices(contract: Contract, profile: Profile) -> StepChoices:
    forms = [
        Step(form=name) for operation, name, _ in profile.forms if operation == profile.acts[0]
    ]
    rekeyed = [
        Step(form=name, change="key") for _, name, is_ in profile.forms if is_ == "same-intent"
    ]
    kinds = (
        *profile.intents_by_operation,
        Intent(completes="later"),
        *contract.intents,
        *(Intent(currency=currency) for currency in profile.currencies),
    )
    return StepChoices(
        profile=profile,
        follow_ups=tuple(
            step
            for step in (*contract.follow_ups, *forms, *rekeyed)
            if not profile.lacks(plan(step))
        ),
        intents=tuple(each for each in kinds if not profile.lacks(plan(ACT, a=each))),
    )


def workflows(contract: Contract, profile: Profile) -> list[Workflow]:
    choices, found = step_choices(contract, profile), list[Workflow]()
    for state in _states(choices):
        found += _in_state(choices, state)
    plans = (*for_one_request(choices), *_of_links(profile), *contract.boundaries(profile))
    found += map(Workflow, plans)
    found += (Workflow(*each) for each in workflows_of_changes(profile))
    return [each for each in found if not profile.lacks(each.plan)]


def _states(choices: StepChoices) -> Iterator[_State]:
    """The shortest plan that reaches each state, of a first intent and then of a second."""
    profile, nothing = choices.profile, _State(Plan(steps=()), Situation(choices.profile.terms))
    firsts = [nothing.then(step) for step in OPENINGS]
    for intent in choices.intents[1:]:
        others = OPENINGS[:4] if intent.operation != MAIN else OPENINGS[:1]
        firsts += [nothing.then(step, a=intent) for step in others]
    firsts = [state for state in firsts if not profile.lacks(state.plan)]
    yield from firsts
    if not profile.terms.has("ledger"):
        return
    waiting = [each for each in firsts if each.situation.stage("a") == "open"]
    frontier = [each.then(RIVAL) for each in waiting] + [nothing.then(RIVAL, b=TOO_BIG)]
    seen = set()
    while frontier:
        state = _State(frontier[0].plan, frontier.pop(0).situation, "b")
        if state.key not in seen and not profile.lacks(state.plan):
            seen.add(state.key)
            yield state
            frontier += [state.then(*move) for move in MOVES]


def _in_state(choices: StepChoices, state: _State) -> Iterator[Workflow]:
    first, focus, terms = state.plan.steps[0], state.focus, choices.profile.terms
    parked, intent = first.stays_parked, state.plan.intent(focus)
    is_plain = intent == Intent(operation=intent.operation) or focus != "a"
    yield Workflow(state.plan, is_root=len(state.plan.steps) == 1 and not first.aims)
    for step in (
        replace(each, intent=focus) for each in choices.follow_ups if each.do not in CHANGES
    ):
        usual = step == Step(do=step.do, intent=focus)
        if not usual and (focus != "a" or not is_plain):
            continue  # other callers and other content are tried on the first, plain intent
        after = state.then(step)
        is_legal = after.key != state.key
        yield Workflow(after.plan, is_root=usual and KINDS[step.do].mutates and not parked)
        if usual and KINDS[step.do].mutates and not parked and (is_legal or step.do == MAIN):
            yield from (Workflow(state.then(*steps).plan) for steps in _lost_or_raced(step))
        if is_legal and step.do != MAIN:
            yield Workflow(state.then(step, step).plan)
            yield Workflow(state.then(replace(step, by="intruder")).plan)
            for operation, name in choices.profile.invalid if KINDS[step.do].dispatches else ():
                if operation == step.do:
                    yield Workflow(state.then(replace(step, invalid=name)).plan)
            yield from (Workflow(state.then(s).plan) for s in _at_exchanges(choices.profile, step))
    if focus == "a":
        rivals = [RIVAL, replace(RIVAL, replica=1)] + [
            replace(RIVAL, form=name)
            for _, name, is_ in choices.profile.forms
            if is_ == "same-account"
        ]
        yield from (Workflow(state.then(rival).plan) for rival in rivals)
        if terms.has("ledger"):
            yield Workflow(state.then(RIVAL, b=FITS_BESIDE).plan)
    if state.situation.unbilled and focus == "a":
        billed = state.then(Step(do="bill"))
        for steps in ([Step(do="recover")], [Step(do="recover", fault="burst")]):
            yield Workflow(billed.then(*steps).plan, is_root=not steps[0].fault)
    if not parked and intent.operation == MAIN and (is_plain or state.situation.unbilled):
        for fault in sorted((faults.PROCESS | {"wait"}) & CONTROLS if focus == "a" else {"crash"}):
            for variant in faults.VARIANTS[fault] if fault == "wait" else (None,):
                yield Workflow(state.then(Step(do=fault, variant=variant)).plan)


def _lost_or_raced(step: Step) -> Iterator[tuple[Step, ...]]:
    yield (replace(step, fault="burst"),)
    if step.do != MAIN:
        yield replace(step, fault="reply-lost"), step


def _of_links(profile: Profile) -> Iterator[Plan]:
    for link in profile.links:
        for fault in sorted(faults.LINK):
            for variant in faults.VARIANTS[fault]:
                for park in (None, *get_args(Park)):
                    yield plan(Step(fault=fault, variant=variant, link=link, park=park), ACT)
        for fault in ("link-down", "link-reply-lost"):
            yield plan(ACT, Step(fault=fault, link=link))
        # A slow store widens the gap between checking a key and claiming it.
        for variant in ("together", *("finishing",) * RACE_TRIES * 2):
            yield plan(Step(do="link-slow", link=link), Step(fault="burst", variant=variant))
    yield from (plan(step, ACT) for step in _at_exchanges(profile, ACT))


def _at_exchanges(profile: Profile, step: Step) -> Iterator[Step]:
    """On a link whose commands cannot be read, faults are aimed by counting."""
    for link in (each for each in profile.links if each not in profile.stores):
        for fault in ("link-down", "link-reply-lost"):
            for exchange in range(2 if step == ACT else 1, EXCHANGES + 1):
                yield replace(step, fault=fault, link=link, exchange=exchange)
