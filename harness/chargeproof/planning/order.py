"""The order of a sweep: plans that try something new go first, so that findings come early."""

from collections.abc import Iterable, Iterator

from ..model.plan import Plan


def varied_first(plans: Iterable[Plan]) -> list[Plan]:
    seen: set[object] = set()
    new: list[Plan] = []
    familiar: list[Plan] = []
    for plan in plans:
        traits = set(_traits(plan))
        (familiar if traits <= seen else new).append(plan)
        seen |= traits
    return new + familiar


def _traits(plan: Plan) -> Iterator[object]:
    parked = False
    for step in plan.steps:
        intent = plan.intent(step.intent)
        yield step.do, step.by, step.change, step.invalid, step.reply
        yield (
            step.fault,
            step.variant if step.fault in ("provider-lookup", "callback", "burst") else None,
        )
        yield intent.billing, intent.funding, intent.currency, intent.amount
        yield parked, parked and (step.do == "balance", step.intent)
        parked = parked or step.stays_parked
