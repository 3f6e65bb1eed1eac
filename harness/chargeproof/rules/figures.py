"""What a turn's replies say of money that is still at stake, and of what its owner pays."""

from collections.abc import Iterator
from decimal import Decimal

from ..history.story import Call, Story
from .blame import is_multiple
from .jobs import Job, all_jobs, jobs_of
from .rule import KEPT, Breach, Verdicts, after_patience
from .settlement import knowable


def stated(story: Story) -> Verdicts:
    show, tolerance = story.terms.money.show, story.terms.tolerance
    for job in all_jobs(story):
        for call in job.subject.views:
            for name, figure, least in _at_stake(job, call):
                if figure is not None and figure < least - tolerance:
                    message = f"an open turn gives {name} of {show(figure)}, not {show(least)}"
                    yield Breach(message, call.last, "too little", call)
                elif figure is not None:
                    yield KEPT
        yield from _owners_debit(story, job)


def _at_stake(job: Job, call: Call) -> Iterator[tuple[str, Decimal | None, Decimal]]:
    """Each figure of a turn that is open by its own word, with the least that it may be."""
    reading, terms = call.reading, job.story.terms
    begun = [visit for visit in job.subject.visits if visit.start < call.start]
    is_open = call.outcome in ("accepted", "held") and terms.reserves
    if not is_open or all(knowable(job.story, visit) < call.end for visit in begun):
        return
    if job.source == "wallet" and terms.has("charge-includes-hold"):
        yield "a charge", reading.charge, job.least(call.start, call.end)
    if job.source == "owner":  # whose hold need be no multiple of the ceiling
        yield "an owner's charge", reading.owner_charge, job.least_hold / terms.hold_factor
    if reading.cost is not None and reading.provider_reserved is not None:
        bills = (v.commit.cost for v in begun if v.commit and v.commit.cost)
        yield "spend and reservation", reading.cost + reading.provider_reserved, Decimal(sum(bills))


def _owners_debit(story: Story, job: Job) -> Verdicts:
    settled = [call for call in job.subject.views if call.outcome == "committed"]
    charge = settled[-1].reading.owner_charge if settled else None
    if job.source != "owner" or charge is None or len(jobs_of(story, job.account)) > 1:
        return
    reads = [
        call
        for call in story.of_kind("balance")
        if call.ordinary and call.sent.account == job.account and call.start > settled[0].end
    ]
    if not reads or (left := reads[-1].reading.owner) is None:
        return
    debit, show = story.accounts[job.account].owner - left, story.terms.money.show
    if abs(debit - charge) <= story.terms.tolerance:
        yield KEPT
    else:
        message = f"the owner is charged {show(debit)}, and the reply says {show(charge)}"
        again = "double-charge" if debit > charge and is_multiple(debit, charge) else ""
        breach = Breach(message, reads[-1].last, "the books", reads[-1], or_else=again)
        yield after_patience(story, breach, settled[0].last)
