"""The workflows around one request: how it is lost, raced, drawn out or tried a second time."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Final, get_args

from msgspec.structs import replace

from ..contracts.contract import plan
from ..model import faults
from ..model.choices import StepChoices
from ..model.operations import KINDS, MAIN, Role
from ..model.plan import Account, Aim, Intent, Park, Plan, Point, Step
from ..model.profile import Profile
from ..model.terms import Terms
from .changes import DOUBTS

ACT: Final = Step()
RIVAL: Final = Step(intent="b")
PARKED: Final = tuple(Step(park=park) for park in get_args(Park))
FITS_BESIDE: Final = Intent(amount=Decimal(8))
RICH: Final = Account(funds=Decimal(40))
AWKWARD: Final = Decimal("19.99")  # as a float, a hundred times this is just short of 1999
RACE_TRIES: Final = 4


def for_one_request(choices: StepChoices) -> Iterator[Plan]:
    profile, terms = choices.profile, choices.profile.terms
    for intent in profile.intents_by_operation:
        # In process, the ways to lose a message are alike.
        ways = None if terms.has("wire-losses") else 1
        for fault in ("request-lost", "reply-lost", "request-late"):
            for variant in faults.VARIANTS[fault][:ways]:
                yield plan(Step(fault=fault, variant=variant), ACT, a=intent)
        yield plan(replace(PARKED[0], fault="overlap", variant="late"), ACT, a=intent)
        # A caller whose work was accepted only polls. A retry would make good what was lost.
        only_polls = terms.has("deferred") and terms.bound(Role.POLL) is not None
        yield plan(ACT.killed_on_reply, a=replace(intent, gives_up=only_polls))
        for copies in (2, 5, 8):
            yield plan(Step(fault="burst", copies=copies), a=intent)
        for variant in ("together", *("finishing", "two-keys") * RACE_TRIES):
            yield plan(Step(fault="burst", variant=variant), a=intent)
    for step in choices.follow_ups[1:]:
        if step.do in (MAIN, "lookup"):
            yield plan(Step(fault="reply-lost"), step)
        if step.do == MAIN and terms.has("ledger"):  # or a lack of room could stop a second run
            yield plan(ACT, step, a=FITS_BESIDE)
    yield plan(ACT, Step(change="operation"))
    for doubt in (*DOUBTS, Step(fault="provider-late")) if terms.has("paid-once") else ():
        yield plan(doubt, Step(change="key"), a=Intent(gives_up=True))
    yield from _after_a_failed_try(terms)
    yield from _late_in_a_long_job(terms)
    yield from _slow_answers(terms)
    yield from _second_tries(profile)
    yield plan(Step(do="fund", amount=Decimal(30), fault="burst"), Step(do="balance"))
    if terms.binds("balance"):  # what is given back must not overwrite what was spent meanwhile
        declined = replace(PARKED[0], fault="provider-decline")
        yield plan(declined, RIVAL, a=FITS_BESIDE, b=FITS_BESIDE)
    yield plan(ACT, ACT, a=Intent(amount=AWKWARD))
    yield plan(ACT, a=Intent(amount=Decimal("7.5")))  # as a float, it has one decimal place
    # A watch ends with a late retry. It costs no time where plans in doubt are watched too.
    if terms.has("keyed") and not terms.has("command") and terms.faults & faults.DOUBTFUL:
        yield replace(plan(ACT), watch=terms.watch)
    yield plan(ACT, RIVAL, a=FITS_BESIDE, b=replace(FITS_BESIDE, alike=True))
    for stream in (False, True):  # a busy target may read several pieces at once
        yield from [plan(ACT, a=Intent(sliced=True, stream=stream))] * RACE_TRIES
    for operation, name in profile.invalid:
        if operation in profile.acts:
            invalid = plan(Step(invalid=name), a=Intent(operation=operation))
            yield replace(invalid, accounts={"A": RICH})  # or it may be refused for want of funds
        elif not KINDS[operation].dispatches:
            # A higher total shows in the books, if it is let in.
            yield plan(Step(do=operation, invalid=name, amount=Decimal(30)))


def _after_a_failed_try(terms: Terms) -> Iterator[Plan]:
    """Old news of one try at an order must not end the next."""
    if terms.has("keyed-order") or terms.has("order-is-intent"):
        failed = Step(fault="provider-fails-later", variant=faults.TOLD_AGAIN)
        again = Step(change="key") if terms.has("keyed-order") else ACT
        yield plan(failed, again)
        slow = replace(again, fault="provider-slow")
        yield plan(failed, slow)
        yield plan(failed, slow, replace(again, request=2) if again.change else again)


def _late_in_a_long_job(terms: Terms) -> Iterator[Plan]:
    """A claim, a lock or a hold must not expire while its job is still at the provider."""
    long = Step(fault="provider-slow", variant=faults.LONG)
    if terms.has("ledger"):
        yield plan(long, Step(do="balance"), RIVAL)
    if terms.has("keyed") and not terms.has("command"):
        yield plan(long, ACT)
    if terms.has("paid-once"):
        yield plan(long, Step(change="key"))


def _slow_answers(terms: Terms) -> Iterator[Plan]:
    """A worker or a poll may learn the result while the reply is on its way. One of them counts."""
    if not terms.has("provider-lookup") or terms.has("command"):
        return
    slow = [Step(park="after-commit", fault="overlap", variant="late")]
    if terms.has("kept-declines"):
        slow += [Step(park="after-commit", fault="provider-decline", variant=faults.SLOW)]
    asks = [ACT] * terms.has("keyed")
    asks += [Step(do=kind) for kind in map(terms.bound, (Role.POLL, Role.RECOVER)) if kind]
    yield from (plan(step, *asks) for step in slow)


def _second_tries(profile: Profile) -> Iterator[Plan]:
    """What a target sends or looks up after a doubt is code of its own, with its own slips."""
    terms, unmade = profile.terms, Step(fault="provider-error", variant="500")
    unusual = [Intent(currency=each) for each in profile.currencies] + [Intent(amount=AWKWARD)]
    yield from (plan(unmade, a=intent) for intent in unusual)
    if terms.has("provider-lookup"):  # which must not find another tenant's work under the name
        for doubt in (unmade, Step(fault="provider-reply-lost")):
            yield plan(ACT, replace(doubt, by="stranger", change="ref"))
    if terms.deduplicates and terms.has("keyed") and not terms.has("command"):
        # Two slow calls in a row outlast a lease that one does not.
        slow = Aim(fault="overlap", variant="late", park="after-commit", at=Point(meets="repeat"))
        yield plan(Step(fault="provider-late", faults=(slow,)), ACT)
