"""`prepay`: a publisher that quotes, if it is paid first, acts once, and may deliver later."""

from collections.abc import Iterator

from ..model.plan import Plan, Step
from ..model.profile import Profile
from ..rules import access, deferred, effects, failures, quotes, retries
from .cancels import CANCEL, cancels
from .contract import GENERAL_RULES, RESENDS, AuditStep, Contract, plan

ACT = Step()
QUOTE = Step(do="quote")
POLL = Step(do="poll")


def boundaries(profile: Profile) -> Iterator[Plan]:
    yield from cancels(profile)
    yield plan(QUOTE)
    yield plan(QUOTE, QUOTE, ACT)
    yield plan(Step(change="ref"))
    yield plan(Step(by="intruder"))
    for step in ("act", "poll", "get"):
        yield plan(ACT, Step(do=step, by="intruder"))
    yield plan(ACT, POLL, POLL)


CONTRACT = Contract(
    "prepay",
    required=("act",),
    optional=("quote", "poll", "cancel", "clock"),
    rules=(
        access.cross_caller,
        quotes.quote_effect,
        effects.double_effect,
        effects.changed_content.also(quotes.bound_to_quoted_content),
        quotes.draft_as_result,
        effects.invented_success,
        failures.invented_failure.needing("witness", "failed", "deferred|failed.act"),
        retries.lost_result,
        deferred.lost_work,
        retries.unstable_replay,
        quotes.incomplete_quote,
        quotes.bad_declaration,
        quotes.receipt_mismatch,
        deferred.bad_acceptance,
        quotes.unclear_failure,
        deferred.paid_poll,
        deferred.broken_artifact,
        deferred.unsigned_artifact,
        retries.false_refusal,
        access.invalid_accepted,
        *GENERAL_RULES,
    ),
    audit=(AuditStep.DELIVER, AuditStep.RETRY),
    follow_ups=(*RESENDS, POLL, QUOTE, CANCEL),
    boundaries=boundaries,
    terms={"replays_other_content": True, "must_look_up": True},
    capabilities=frozenset({"publisher"}),
)
