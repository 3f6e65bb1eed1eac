"""Plans that give up accepted work, where no ledger says when that is allowed."""

from collections.abc import Iterator
from typing import Final

from ..model.plan import Plan, Step
from ..model.profile import Profile
from .contract import plan

CANCEL: Final = Step(do="cancel")


def cancels(_: Profile) -> Iterator[Plan]:
    """The sweep cancels in each state. These add other ways into doubt, and another tenant."""
    for variant in ("500-committed", "500"):
        yield plan(Step(fault="provider-error", variant=variant), CANCEL)
    # A target that waits a while for its provider gives the job's id only late in the call.
    yield plan(Step(park="before-commit", fault="overlap", variant="late"), CANCEL)
    for variant in ("at-once", "after-next-step"):
        yield plan(Step(fault="provider-late", variant=variant), CANCEL)
    yield plan(Step(park="after-commit", fault="crash"), CANCEL)
    yield plan(Step(park="before-commit"), Step(do="cancel", by="intruder"))
