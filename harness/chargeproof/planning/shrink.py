"""Smaller plans that may still fail: fewer steps first, then simpler values."""

from collections.abc import Iterator, Sequence
from typing import Any, Final

from msgspec.structs import replace

from ..model.operations import CHANGES, MAIN
from ..model.plan import CONTROLS, Aim, Intent, Plan, Point, Step

LATE: Final = Aim(fault="provider-late", variant="after-next-step")


def smaller(plan: Plan, suspect: str) -> list[Plan]:
    """`suspect` is the intent that the breach was about."""
    candidates: list[Plan] = []
    for candidate in (*_fewer_steps(plan, suspect), *_simpler(plan)):
        if candidate != plan and candidate not in candidates and _has_its_payments(candidate):
            candidates.append(candidate)
    return candidates


def _has_its_payments(plan: Plan) -> bool:
    made = {step.intent for step in plan.steps if step.do == MAIN}
    return all(step.intent in made for step in plan.steps if step.do in CHANGES)


def steadier(plan: Plan, recurred: bool) -> Iterator[Plan]:
    """Plans that force a late provider, where this one may have had it by chance.

    Load can stretch a park. A short one that has `recurred` is kept, as it may show a race.
    """
    for index, step in enumerate(plan.steps):
        again = step.unfaulted if step.do in CHANGES else Step(intent=step.intent)
        before, after = plan.steps[:index], plan.steps[index + 1 :] or (again,)
        if _may_have_been_late(step.own, recurred):
            late = replace(step, fault=LATE.fault, variant=LATE.variant, park=None)
            yield _with(plan, (*before, late, *after))
        elif step.faults and _may_have_been_late(last := step.faults[-1], recurred):
            for variant in (LATE.variant, "after-a-while"):
                aims = (*step.faults[:-1], replace(LATE, variant=variant, at=last.at))
                yield _with(plan, (*before, replace(step, faults=aims), *after))


def _may_have_been_late(aim: Aim, recurred: bool) -> bool:
    is_short_park = aim.park and not aim.fault and not (aim.at and aim.at.link)
    return aim.fault in ("overlap", LATE.fault) or bool(is_short_park and not recurred)


def _fewer_steps(plan: Plan, suspect: str) -> Iterator[Plan]:
    steps = plan.steps
    own = [step for step in steps if step.intent == suspect or step.do in CONTROLS]
    choices: list[Sequence[Step]] = [own, steps[: len(steps) // 2], steps[len(steps) // 2 :]]
    choices += [[step] for step in steps]
    # An explored plan is long, and would take a round for each step that it loses.
    choices += [steps[:end] for end in range(2, len(steps) - 1)]
    choices += [[step for step in steps if step.intent != name] for name in plan.intents]
    choices += [steps[:index] + steps[index + 1 :] for index in range(len(steps))]
    for kept in choices:
        if any(step.do not in CONTROLS for step in kept):
            yield _with(plan, kept)


def _simpler(plan: Plan) -> Iterator[Plan]:
    for index, step in enumerate(plan.steps):
        plainer: list[dict[str, Any]] = [{"change": None}, {"replica": 0}, {"form": None}]
        if step.fault:
            unfaulted = dict.fromkeys(("fault", "variant", "link", "exchange", "reply"))
            plainer += [unfaulted | {"park": None, "copies": 3}, unfaulted | {"copies": 3}]
            plainer += [{"copies": 2}] if step.fault == "burst" else []
        elif step.park:
            plainer += [{"park": None}]
        for place, aim in enumerate(step.faults):
            before, after = step.faults[:place], step.faults[place + 1 :]
            plainer += [{"faults": (*before, *after)}]
            if aim.lasting and aim.fault != "store-read-only":
                plainer += [{"faults": (*before, replace(aim, lasting=False), *after)}]
        if step.by == "sibling":
            plainer += [{"by": "owner"}]
        for change in plainer:
            yield _with(
                plan, (*plan.steps[:index], replace(step, **change), *plan.steps[index + 1 :])
            )
    # A fault that was aimed at a later call may be enough on the first.
    later = (each for each in plan.steps[1:] if each.do not in CHANGES)
    for step in (each for each in later if each.faults and each.faults[-1].at):
        last = step.faults[-1]
        anywhere = (
            replace(last, at=Point(route=last.at.route)) if last.at and last.at.route else last
        )
        yield _with(plan, (Step(intent=step.intent, faults=(anywhere,)),))
    for name, intent in plan.intents.items():
        for simple in (
            Intent(account=intent.account, operation=intent.operation),
            replace(intent, operation=MAIN),
        ):
            yield _with(replace(plan, intents=plan.intents | {name: simple}), plan.steps)


def _with(plan: Plan, steps: Sequence[Step]) -> Plan:
    used = {step.intent for step in steps if step.do not in CONTROLS}
    intents = {
        name: each for name, each in plan.intents.items() if name in used and each != Intent()
    }
    return replace(plan, steps=tuple(steps), intents=intents)
