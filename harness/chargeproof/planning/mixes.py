"""The features that each batch of explored plans may use.

A plan with a little of everything gets deep into nothing, so each batch has a mix of its own
(swarm testing: Groce and others, ISSTA 2012). A default run has few batches, and chance alone
would leave kinds of history out. So the mixes take turns at each fate and each length of opening.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, cycle, product
from random import Random
from typing import Final, TypeVar

from ..model import faults
from ..model.choices import StepChoices
from ..model.plan import Intent, Plan, Step
from .faulting import PARKS, aims_at
from .situation import Situation, Stage

OPENINGS: Final = (1, 4, 6)
# Each upset costs a wave of its own, so few batches have one.
UPSET_EVERY: Final = 8

T = TypeVar("T")


@dataclass(frozen=True)
class Mix:
    opening: int  # how many intents are sent before anything else is done
    fate: Stage | None  # where many intents end up; with none, nothing goes wrong
    fateful: tuple[Step, ...]  # faults that lead there
    faulted: tuple[Step, ...]  # any faults, each on a step that takes its operation later
    follow_ups: tuple[Step, ...]
    intents: tuple[Intent, ...]
    upset: Step | None  # one fault that all plans in flight share
    accounts: str


def mixes(choices: StepChoices, random: Random) -> Iterator[Mix]:
    def some(items: list[T], most: int) -> list[T]:
        return random.sample(items, min(len(items), random.randint(1, most)))

    def of_some_faults(steps: list[Step], most: int) -> tuple[Step, ...]:
        """A fault with many variants is no likelier than another."""
        names = some(sorted({_fault_of(step) for step in steps}), most)
        alike = ([step for step in steps if _fault_of(step) == name] for name in names)
        return tuple(random.choice(each) for each in alike for _ in range(2))

    faulted, upsets = _faulted_steps(choices), _upsets(choices)
    has_ledger = choices.profile.terms.has("ledger")
    by_fate: dict[Stage | None, list[Step]] = {None: [], **({"held": []} if has_ledger else {})}
    for step in faulted:
        after = Situation(choices.profile.terms).after(step, Intent())
        by_fate.setdefault(after.stage(step.intent), []).append(step)
    turns = list(product(by_fate, OPENINGS))
    for batch, (fate, opening) in zip(count(), cycle(random.sample(turns, len(turns)))):
        is_upset = upsets and batch % UPSET_EVERY == 1
        yield Mix(
            opening=opening,
            fate=fate,
            fateful=of_some_faults(by_fate[fate], 2) or (Step(),),
            faulted=of_some_faults(faulted if fate else [], 3) or (Step(),),
            follow_ups=(Step(), *some(list(choices.follow_ups), 5)),
            intents=(*choices.intents[:1] * 2, *some(list(choices.intents), 2)),
            upset=upsets[batch // UPSET_EVERY % len(upsets)] if is_upset else None,
            accounts=random.choice(("A", "A", "AB")) if has_ledger else "A",
        )


def _fault_of(step: Step) -> str:
    return step.aims[0].fault or "overlap"


def _faulted_steps(choices: StepChoices) -> list[Step]:
    """Every step that fires a fault on this target."""
    profile = choices.profile
    steps = [Step(park=park) for park in PARKS]
    steps += [Step(fault="client-abort", park=park) for park in PARKS]
    steps += [Step(fault=name) for name in ("request-lost", "reply-lost", "request-late")]
    steps += [Step(fault="burst", variant=variant) for variant in faults.VARIANTS["burst"]]
    lookups = (v for v in faults.VARIANTS["provider-lookup"] if v not in faults.NEVER_HEALED)
    steps += [Step(fault="provider-lookup", variant=variant) for variant in lookups]
    for point, kind in choices.points:
        aims = aims_at(profile, point, kind, depth=1)
        steps += [Step(faults=(aim,)) for aim in aims if aim.variant != "after-next-step"]
    return [step for step in steps if not profile.lacks(Plan(steps=(step,)))]


def _upsets(choices: StepChoices) -> list[Step]:
    links = (Step(do="link-slow", link=link) for link in choices.profile.links)
    steps = (Step(do="crash"), Step(do="crash"), Step(do="stop"), Step(do="wait"), *links)
    return [step for step in steps if not choices.profile.lacks(Plan(steps=(step,)))]
