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
    yield plan(Step(fault="provider-late"), CANCEL)
    yield plan(Step(park="after-commit", fault="crash"), CANCEL)
    yield plan(Step(park="before-commit"), Step(do="cancel", by="intruder"))
