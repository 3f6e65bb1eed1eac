"""`idempotent`: any keyed, effectful endpoint."""

from ..model.plan import Step
from ..rules import access, amounts, deferred, effects, failures, retries
from .cancels import cancels
from .contract import GENERAL_RULES, RESENDS, AuditStep, Contract

CONTRACT = Contract(
    "idempotent",
    required=("act",),
    optional=("poll", "get", "lookup", "cancel", "clock"),
    rules=(
        access.cross_caller,
        effects.double_effect,
        effects.changed_content,
        effects.invented_success,
        failures.invented_failure,
        retries.lost_result,
        deferred.lost_work,
        retries.unstable_replay,
        amounts.wrong_amount,
        retries.false_refusal,
        access.invalid_accepted,
        *GENERAL_RULES,
    ),
    allows_fee=True,
    audit=(AuditStep.DELIVER, AuditStep.RETRY),
    follow_ups=(*RESENDS, *(Step(do=kind) for kind in ("poll", "get", "lookup", "cancel"))),
    boundaries=cancels,
)
