"""`idempotent`: any keyed, effectful endpoint."""

from ..rules import access, deferred, effects, retries
from . import keyed_plans
from .contract import GENERAL_RULES, Contract

CONTRACT = Contract(
    "idempotent",
    required=("act",),
    optional=("poll", "get", "lookup", "clock"),
    rules=(
        access.cross_caller,
        effects.double_effect,
        effects.changed_content,
        effects.invented_success,
        effects.invented_failure,
        retries.lost_result,
        deferred.lost_work,
        retries.unstable_replay,
        effects.wrong_amount,
        retries.false_refusal,
        access.invalid_accepted,
        *GENERAL_RULES,
    ),
    sweep=keyed_plans.sweep,
    repertoire=keyed_plans.repertoire,
    heal=("retry",),
)
