"""`platform`: the harness is the buyer, and the witness plays the publisher."""

from collections.abc import Iterator
from decimal import Decimal

from ..model.plan import NOMINAL_BUDGET, Account, Intent, Plan, Step
from ..model.profile import Profile
from ..rules import access, deposits, effects, overdrafts, platform, quotes, records, retries
from . import prepay
from .callers import keyless
from .cancels import CANCEL
from .contract import GENERAL_RULES, RESENDS, AuditStep, Contract, plan
from .meters import RACE_TRIES, TOP_UP, top_ups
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
    yield from _overdrafts(profile)
    funding = (plan(TOP_UP, TOP_UP), *top_ups(profile)) if profile.terms.has("top-up") else ()
    yield from (each for each in funding if all(step.do != ACT.do for step in each.steps))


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


def _overdrafts(profile: Profile) -> Iterator[Plan]:
    """Two buyers can each afford one purchase. One tries for more in turn, and one at once."""
    if not (profile.price and profile.terms.has("sized-funds")):
        return
    poor = Account(funds=profile.price * Decimal("1.5") * NOMINAL_BUDGET / profile.terms.budget)
    in_turn = {name: Intent(account="B") for name in "bcde"}
    accounts = {"A": poor, "B": poor}
    for kind in filter(profile.terms.binds, ("act", "pay")):
        at_once = Step(do=kind, fault="burst", variant="rivals", copies=len(in_turn))
        steps = (*(Step(do=kind, intent=name) for name in in_turn), at_once)
        yield from [Plan(steps=steps, intents=in_turn, accounts=accounts)] * RACE_TRIES


CONTRACT = Contract(
    "platform",
    required=("act",),
    optional=("quote", "fund", "pay", "get", "poll", "cancel", "receipt", "balance", "clock"),
    rules=(
        platform.cross_caller,
        access.unauthorized,
        platform.unpaid_action,
        effects.double_effect,
        platform.wrong_token,
        effects.changed_content.also(quotes.bound_to_quoted_content),
        platform.invented_success,
        platform.invented_failure,
        platform.lost_work,
        platform.unsettled_acceptance,
        platform.double_charge,
        platform.paid_poll,
        deposits.double_credit,
        platform.wrong_amount.also(deposits.are_credited),
        platform.unbilled_effect,
        overdrafts.overspend,
        retries.lost_result,
        retries.unstable_replay,
        retries.false_refusal,
        access.invalid_accepted,
        records.missing_record,
        records.leaked_text,
        *GENERAL_RULES,
    ),
    audit=(AuditStep.DELIVER, AuditStep.RETRY, AuditStep.READ_BOOKS),
    follow_ups=(*RESENDS, POLL, Step(do="get"), Step(do="pay"), CANCEL),
    boundaries=boundaries,
    terms={"replays_other_content": True},
    # Each quote is a purchase of its own, so a new one is never the same intent.
    capabilities=frozenset({"quotes-apart"}),
)
