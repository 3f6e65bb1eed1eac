"""When a target can have known a job's final cost, and when it must have."""

from collections import defaultdict
from typing import Final

from ..history.story import NEVER, ProviderCall, Story, per_story
from .pricing import PricedJob

# Past this share of its timeout a target may have given up, since load stretches a measured one.
NEARLY: Final = 0.7
NO_BILL: Final = ("declined", "rejected")

last_setback = per_story(lambda story: story.last_setback())


def knowable(story: Story, visit: ProviderCall) -> int:
    """With no bill there is no money at stake, so an early release goes unaccused."""
    if visit.commit is None and visit.waste is None:
        return visit.end
    return next((each.end for each in _bills(story)[visit.object]), NEVER)


def known(job: PricedJob, may_settle: int) -> int:
    """The first of: the provider told it, it told its caller, and it passed a refusal on."""
    if not (visits := job.visits or job.all_visits):
        return NEVER
    told = max(*(_told(job, visit) for visit in visits), _released(job))
    real = all(visit.object or _was_a_no(job.story, visit) for visit in visits)
    # A stream answers 200 before its end is known.
    real = real and not (job.is_streamed and any(_may_have_timed_out(job, v) for v in visits))
    admitted = (
        call.end
        for call in job.subject.views
        if real and call.outcome in ("committed", "failed") and call.end > may_settle
    )
    return min(told, next(admitted, NEVER), _gave_up(job, visits))


def _released(job: PricedJob) -> int:
    """A target that voids an authorization may keep its own hold until it hears of success."""
    if job.subject.commits or job.billed or not (voids := job.subject.reversals):
        return 0
    heard = (v for v in voids if v.answer and v.answer.heard and v.answer.answer == "ok")
    return next((visit.end for visit in heard), NEVER)


def _was_a_no(story: Story, visit: ProviderCall) -> bool:
    """A 5xx is one, if the target file says that the provider never commits behind it."""
    answer, terms = visit.answer, story.terms
    if answer is None or answer.answer != "error":
        return bool(answer and answer.answer in NO_BILL)
    status = answer.response.line if answer.response and answer.heard else ""
    may_commit = terms.has("errors-commit") or terms.allows("commits", status)
    return status.startswith("5") and not may_commit


def _told(job: PricedJob, visit: ProviderCall) -> int:
    declined = visit.answer and visit.answer.answer == "declined"
    calm, lied = _trusted_span(job.story)
    for bill in [visit] if declined else _bills(job.story)[visit.object]:
        if calm < bill.start < lied:
            if bill.answer and bill.answer.heard and not _may_have_timed_out(job, bill):
                return bill.end
            # A webhook tells only a target that knows the id of its job.
            knows_id = visit.answer and visit.answer.heard and calm < visit.start
            if knows_id and bill.acknowledged and bill.accepted and visit.end < bill.start:
                return bill.acknowledged.seq
    return NEVER


def _gave_up(job: PricedJob, visits: list[ProviderCall]) -> int:
    """When a proxy passed on a 401 or a 429. With no key, nothing takes that job up again."""
    terms, call = job.story.terms, job.subject.acts[-1]
    is_keyed = terms.is_keyed(call.sent.operation)
    if not terms.tariff or is_keyed or last_setback(job.story) > job.asked:
        return NEVER
    no = all(v.answer and v.answer.heard and v.answer.answer in NO_BILL for v in visits)
    over = call.outcome in ("refused", "unknown") and call.end > visits[-1].end
    return call.end if no and over and not _may_have_timed_out(job, visits[-1]) else NEVER


def _may_have_timed_out(job: PricedJob, visit: ProviderCall) -> bool:
    """Under load a target's timer runs for longer than the witness sees."""
    return visit.arrived.kind != "callback" and any(
        call.start < visit.start < call.end < NEVER
        and (call.outcome == "unknown" or job.is_streamed)
        and call.last.at - call.sent.at >= job.story.terms.patience * NEARLY
        for call in job.subject.calls
    )


@per_story
def _trusted_span(story: Story) -> tuple[int, int]:
    """Between which places in the order the target must act on a bill that it hears."""
    # A refused write leaves what the target knew to be written again, unless it has `recover`.
    calm = story.last_setback() if story.terms.has("recover") else story.last_disruption()
    # A lookup that lied may rightly freeze the job for a person to look at.
    lies = (v.end for v in story.visits if v.answer and v.answer.answer == "lied")
    return calm, min(lies, default=NEVER)


@per_story
def _bills(story: Story) -> dict[str, list[ProviderCall]]:
    """By effect, the answers and webhooks that gave its final bill, in order."""
    bills = defaultdict(list)
    for visit in sorted(story.visits, key=lambda each: each.end):
        for effect in visit.answer.final if visit.answer else ():
            bills[effect].append(visit)
    return bills
