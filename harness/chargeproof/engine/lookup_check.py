"""The opening check of the provider's lookups and the poll, which only doubt may lead to."""

from typing import Final

from msgspec.structs import replace

from ..contracts.capabilities import of_kind
from ..environment.session import Session
from ..model.operations import Role
from ..model.plan import LOOKUP_CHECK, Aim, Plan, Point, Step
from ..runner.plan_run import PlanRun

# A worker that is slower than this is left to the sweep.
REACHES_IN_SECONDS: Final = 1.0
LOST: Final = Aim(fault="provider-reply-lost")


def runs(session: Session, called: set[str], sent: set[str], thorough: bool) -> list[PlanRun]:
    """A run needs it only to learn by which parameter a list is asked for one object."""
    routes = session.file.witness.routes if session.file.witness else {}
    unseen = [
        name
        for name, route in routes.items()
        if route.kind == "lookup" and name not in called
        if session.binding.loaded.is_own("witness", name)
        if thorough or (route.is_list and route.leaves_key_open)
    ]
    if not unseen:
        return _for_the_poll(session, sent) if thorough else []
    # The park only keeps the plan open until the target comes to ask.
    asks = Aim(park="before-commit", at=Point(route=unseen[0]))
    if recover := session.terms.bound(Role.RECOVER):
        steps: tuple[Step, ...] = (Step(faults=(LOST,)), Step(do=recover, faults=(asks,)))
    else:
        steps = (Step(faults=(LOST, asks)),)
    plan = Plan(steps=steps, name=LOOKUP_CHECK)
    if session.profile.lacks(plan):
        return []
    return [PlanRun(plan, "check", alone=True, reaches_in=REACHES_IN_SECONDS)]


def _for_the_poll(session: Session, sent: set[str]) -> list[PlanRun]:
    """Many targets answer at once, and defer only when they are in doubt."""
    polls, plan = of_kind(session.file, "poll").keys(), Plan(steps=(Step(faults=(LOST,)),))
    if polls <= sent or session.profile.lacks(plan):
        return []
    return [PlanRun(replace(plan, name=LOOKUP_CHECK), "check", alone=True)]
