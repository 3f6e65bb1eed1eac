"""For `check` to show: what the target answers to each invalid request and variant of an act."""

from ..model.plan import FORM_CHECK, Intent, Plan, Step
from ..model.profile import Profile
from ..runner.plan_run import PlanRun


def runs(profile: Profile) -> list[PlanRun]:
    """A variant follows the plain request, since it is meant as a retry or a rival of that."""
    tries: list[tuple[str, tuple[Step, ...]]] = [
        *((act, (Step(invalid=name),)) for act, name in profile.invalid),
        *((act, (Step(), Step(form=name))) for act, name, _ in profile.forms),
    ]
    plans = (
        Plan(steps=steps, intents={"a": Intent(operation=act)}, name=FORM_CHECK)
        for act, steps in tries
    )
    return [PlanRun(plan, "check") for plan in plans if not profile.lacks(plan)]
