"""`client`: the target is a command that spends money, and the witness plays the gateway."""

from collections.abc import Iterator

from ..model import faults
from ..model.plan import Aim, Plan, Point, Step
from ..model.profile import Profile
from ..rules import amounts, conduct, reports, resends
from .contract import AuditStep, Contract, plan


def boundaries(_: Profile) -> Iterator[Plan]:
    """The sweep makes only those errors last that are worth a retry. A dead key is not one."""
    refused = Aim(fault="provider-error", variant="401", at=Point(meets="new"), lasting=True)
    yield plan(Step(faults=(refused,)))


CONTRACT = Contract(
    "client",
    required=(),
    optional=("act",),
    rules=(
        resends.double_effect,
        resends.changed_content,
        reports.invented_success,
        reports.invented_failure,
        amounts.wrong_amount,
        conduct.leaked_credential,
        resends.bypassed_hold,
        resends.switched_key,
        resends.blind_resend,
        resends.automatic_retry,
        conduct.ignored_retry_after,
        conduct.endless_retry,
        conduct.futile_retry,
        conduct.printed_credential,
    ),
    allows_fee=True,
    audit=(AuditStep.DELIVER,),
    follow_ups=(),
    boundaries=boundaries,
    needs_key=False,
    faults=faults.at("provider", "lookup") | {"crash"},
    explores=5,  # each step of a plan costs a process
    terms={"watch": 0.0},
    capabilities=frozenset({"command"}),
)
