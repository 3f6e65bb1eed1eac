"""For `check` to show: what the target answers to each invalid request and each variant."""

from msgspec.structs import replace

from ..contracts.contract import Contract
from ..model.operations import MAIN
from ..model.plan import FORM_CHECK, Intent, Plan, Step
from ..model.profile import Profile
from ..planning.workflows import workflows
from ..runner.plan_run import PlanRun


def runs(contract: Contract, profile: Profile) -> list[PlanRun]:
    """A variant follows the plain request, since it is meant as a retry or a rival of that."""
    variants = (
        Plan(steps=(Step(), Step(form=name)), intents={"a": Intent(operation=act)})
        for act, name, _ in profile.forms
    )
    plans = (*_reaching_each_invalid(contract, profile), *variants)
    return [PlanRun(replace(p, name=FORM_CHECK), "check") for p in plans if not profile.lacks(p)]


def _reaching_each_invalid(contract: Contract, profile: Profile) -> list[Plan]:
    """A refund needs a payment first, so the shortest fault-free workflow is borrowed."""
    found: dict[tuple[str, str], Plan] = {}
    swept = (each.plan for each in workflows(contract, profile)) if profile.invalid else ()
    for plan in sorted(swept, key=lambda each: len(each.steps)):
        last = plan.steps[-1]
        if last.invalid and not plan.planned_faults():
            act = profile.operation_of(plan.intent(last.intent))
            found.setdefault((act if last.do == MAIN else last.do, last.invalid), plan)
    return [found[each] for each in profile.invalid if each in found]
