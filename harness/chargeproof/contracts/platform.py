"""`platform`: the harness is the buyer, and the witness plays the publisher."""

from collections.abc import Iterator

from ..model.plan import Plan, Step
from ..model.profile import Profile
from ..rules import access, effects, platform, quotes, records, retries
from . import prepay
from .callers import keyless
from .contract import GENERAL_RULES, RESENDS, AuditStep, Contract, plan
from .prepay import ACT, POLL


def boundaries(profile: Profile) -> Iterator[Plan]:
    yield from prepay.boundaries(profile)
    yield plan(Step(change="unpaid"))
    yield plan(Step(intent="b"), Step(change="unpaid"))
    yield plan(*(Step(do=kind, by="intruder") for kind in ("quote", "pay", "act")))
    yield plan(Step(by="anonymous"))
    yield from keyless(profile, ("get", "poll"))
    yield from _replies(profile)
    yield from _other_ways_in(profile)
    yield from _records(profile)


def _replies(profile: Profile) -> Iterator[Plan]:
    late = [name for kind, name, _ in profile.other_replies if kind == "stub"]
    for kind, name, commits in profile.other_replies:
        if kind == "quote":
            yield plan(Step(do="quote", reply=name), ACT)
        elif kind == "effect" and commits:
            yield plan(Step(reply=name), Step(do="balance"), POLL, POLL)
            yield plan(Step(reply=name), ACT)
            yield from (plan(Step(reply=name), Step(do="poll", reply=each)) for each in late)


def _other_ways_in(profile: Profile) -> Iterator[Plan]:
    """A variant, such as a scheduled run, must read the publisher's replies as the act does."""
    for operation, form, is_ in profile.forms:
        if operation == ACT.do and is_ == "same-intent":
            yield plan(Step(form=form), ACT)
            yield plan(Step(form=form, change="unpaid"))
            for kind, name, commits in profile.other_replies:
                if kind == "effect":
                    fault = None if commits else "provider-error"
                    yield plan(Step(form=form, fault=fault, reply=name))


def _records(profile: Profile) -> Iterator[Plan]:
    terms = profile.terms
    reads = [Step(do="get")] * terms.allows("act", "trace")
    reads += [Step(do="receipt")] * terms.allows("receipt", "trace")
    for fault in (None, "provider-decline", "provider-error", "provider-reply-lost"):
        yield from (plan(Step(fault=fault), read) for read in reads)
    for kind, name, commits in profile.other_replies if terms.allows("act", "trace") else ():
        if kind == "effect" and not commits:
            yield plan(Step(fault="provider-error", reply=name), Step(do="get"))
    if terms.allows("receipt", "trace"):
        yield plan(ACT, Step(do="receipt", by="intruder"))


CONTRACT = Contract(
    "platform",
    required=("act",),
    optional=("quote", "fund", "pay", "get", "poll", "receipt", "balance", "clock"),
    rules=(
        platform.cross_caller,
        access.unauthorized,
        platform.unpaid_action,
        effects.double_effect,
        platform.wrong_token,
        effects.changed_content.also(quotes.bound_to_quoted_content),
        platform.invented_success,
        platform.unsettled_acceptance,
        platform.double_charge,
        platform.paid_poll,
        platform.wrong_amount,
        platform.unbilled_effect,
        retries.lost_result,
        retries.unstable_replay,
        retries.false_refusal,
        access.invalid_accepted,
        records.missing_record,
        records.leaked_text,
        *GENERAL_RULES,
    ),
    audit=(AuditStep.DELIVER, AuditStep.RETRY, AuditStep.READ_BOOKS),
    follow_ups=(*RESENDS, POLL, Step(do="get"), Step(do="pay")),
    boundaries=boundaries,
    terms={"replays_other_content": True},
    # Each quote is a purchase of its own, so a new one is never the same intent.
    capabilities=frozenset({"quotes-apart"}),
)
