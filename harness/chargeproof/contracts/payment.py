"""`payment`: card payments that are authorized, captured, voided and refunded."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Final

from ..model.plan import Intent, Plan, Step
from ..model.profile import Profile
from ..rules import access, amounts, deferred, effects, failures, retries
from ..rules.payment import books, changes, limits, progress
from .contract import GENERAL_RULES, RESENDS, AuditStep, Contract, plan

ACT: Final = Step()
# An amount that no other field of a request is likely to equal.
ODD_PART: Final = Decimal("4.37")
CHANGES: Final = (
    *(Step(do=kind) for kind in ("approve", "capture", "void", "refund")),
    *(Step(do="capture", amount=Decimal(4), request=number) for number in (1, 2)),
    *(Step(do="refund", amount=Decimal(3), request=number) for number in (1, 2)),
    Step(do="refund", amount=Decimal(1)),
)

RULES: Final = (
    access.cross_caller,
    effects.double_effect.also(changes.moved_once)
    .echoing("books-mismatch orphaned-hold over-capture over-refund")
    .hinting(
        "Claim each payment, capture and refund durably before you call the provider, and send it"
        " a key of its own that every retry repeats. A timeout or a crash is not a failure."
    ),
    effects.changed_content.also(changes.content_is_kept)
    .echoing("books-mismatch orphaned-hold")
    .needing("keyed|keyed.capture|keyed.refund", "content"),
    limits.illegal_transition,
    limits.over_capture,
    limits.over_refund,
    effects.invented_success.also(changes.success_is_real)
    .echoing("books-mismatch orphaned-hold false-refusal")
    .hinting(
        "Report a payment, capture, void or refund as done only after the provider has confirmed"
        " it. A 5xx, a refusal or a pending capture is no success."
    ),
    failures.invented_failure.also(changes.failure_is_real)
    .echoing("books-mismatch orphaned-hold")
    .needing("witness"),
    amounts.wrong_amount.also(changes.moved_as_asked).echoing(
        "books-mismatch invented-success unchecked-request"
    ),
    books.orphaned_hold,
    books.books_mismatch,
    retries.lost_result,
    deferred.lost_work.using(progress.work_is_done).hinting(
        "Store each change before you accept it, resume it after a restart, and keep a webhook"
        " that comes before its payment is booked."
    ),
    retries.unstable_replay.also(changes.replay_is_stable).echoing("books-mismatch"),
    retries.false_refusal.also(progress.change_is_let_in),
    access.invalid_accepted,
    limits.unchecked_request,
    *GENERAL_RULES,
)


def opening(profile: Profile) -> Plan:
    return plan(ACT, *([Step(do="approve")] if profile.terms.has("approve") else []))


def checks(profile: Profile) -> Iterator[Plan]:
    """A service may take only parts, or only wholes, so both are tried."""
    terms = profile.terms
    holds = profile.acts[0] in terms.authorizing
    charged = next((e for e in profile.intents_by_operation if e.operation != "act"), Intent())
    first = [ACT, Step(do="capture")] if holds and terms.has("capture") else [ACT]
    for amount in (None, ODD_PART):
        if holds:
            yield plan(ACT, Step(do="capture", amount=amount))
        if len(first) > 1 or not holds or charged != Intent():
            paid = Intent() if len(first) > 1 else charged
            yield plan(*first, Step(do="refund", amount=amount), a=paid)
    if holds:
        yield plan(ACT, Step(do="void"))


CONTRACT = Contract(
    "payment",
    required=("act", "statement"),
    optional=("approve", "capture", "void", "refund", "clock"),
    names={"authorize": "act", "charge": "act", "get": "statement"},
    rules=RULES,
    audit=(
        *(AuditStep.DELIVER, AuditStep.RETRY, AuditStep.RETRY_CHANGES),
        *(AuditStep.DELIVER, AuditStep.READ_STATEMENTS),
    ),
    follow_ups=(*RESENDS, Step(do="statement"), *CHANGES),
    opening=opening,
    checks=checks,
    needs_key=False,
    terms={"authorizing": ("authorize",)},
    capabilities=frozenset({"keys-apart", "refuses-repeats"}),
)
