"""The rules of budgets and holds. Each draws on the books, on admissions, or on both."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Final

from ..history.story import Call, Story
from ..model import faults
from ..model.money import ZERO
from . import access, amounts, retries
from .admissions import decided, first_job_gets_in
from .books import Statement, by_the_books, judged, ledger_statements
from .jobs import Job, all_jobs, jobs_of, priced_jobs
from .matching import is_doubtful, may_be_admitted
from .rule import KEPT, Breach, Verdicts, rule

# The share of `provider-timeout` for which books must miss a hold, if it is to count.
BLIND_SHARE: Final = 0.1


def _settled(job: Job, read: Call) -> bool:
    return job.must_settle < read.start


@rule(
    "double-charge",
    broken_when="the target's books were debited twice for one intent",
    hint="Settle in one transaction that also marks the job settled, so that a retry, a"
    " recovery or a webhook finds nothing left to do.",
    needs="witness balance",
    echoes="leaked-hold false-refusal wrong-amount",
)
def double_charge(story: Story) -> Verdicts:
    def repeated(job: Job, read: Call) -> bool:
        resent = sum(call.end < read.start for call in job.subject.acts) > 1
        return _settled(job, read) and (resent or not story.terms.has("keyed"))

    yield from by_the_books("double-charge", repeated)(story)


@rule(
    "unbilled-effect",
    broken_when="the provider billed, and the books neither hold nor charge for it",
    hint="Write the charge, or keep a hold, on every path out of a provider call: a hang-up,"
    " a lost reply and a shutdown too.",
    needs="witness balance",
    echoes="overspend wrong-amount wrong-funding",
)
def unbilled_effect(story: Story) -> Verdicts:
    yield from by_the_books(
        "unbilled-effect",
        lambda job, read: bool(job.billed and job.least_shown(read.start, read.end)),
    )(story)


@rule(
    "overspend",
    broken_when="more is spent or held than the funds allow",
    hint="Check the room and take the hold in one atomic step, on the store that all replicas"
    " share, before the provider is called.",
    needs="witness",
    echoes="schema-violation",
)
def overspend(story: Story) -> Verdicts:
    return decided(story, "overspend")


@rule(
    "early-release",
    broken_when="a hold is freed without final billing evidence",
    hint="A timeout, a restart, a cancel, a finished job or an empty lookup is not a final"
    " bill. Keep the hold until the provider states the cost of exactly this job.",
    needs="witness reserves",
    needs_fault=faults.DOUBTFUL,
    echoes="overspend unbilled-effect wrong-amount invented-success concurrent-turn",
    explains="overspend",
)
def early_release(story: Story) -> Verdicts:
    def kept_held(job: Job, read: Call) -> bool:
        # The target chose the amount of a capture, so only whether it was made is in doubt.
        captures = (v for v in job.visits if v.arrived.kind == "capture" and v.end < read.start)
        is_in_doubt = job.in_doubt(read.start, read.end) or any(map(is_doubtful, captures))
        return is_in_doubt and bool(job.least_shown(read.start, read.end))

    yield from by_the_books("early-release", kept_held)(story)
    yield from decided(story, "early-release")


@rule(
    "leaked-hold",
    broken_when="a hold outlives final evidence",
    hint="Release the unused part when the final cost or a definite no arrives, on every path:"
    " also when the caller has hung up.",
    liveness=True,
    needs="witness reserves",
    echoes="false-refusal",
)
def leaked_hold(story: Story) -> Verdicts:
    yield from by_the_books("leaked-hold", _settled)(story)
    yield from decided(story, "leaked-hold")


@rule(
    "unreserved-dispatch",
    broken_when="the provider is called before the hold is in place",
    hint="Commit the hold first, and dispatch only if that succeeded.",
    needs="witness reserves shown-holds",
    needs_fault={"overlap"},
    echoes="overspend early-release",
    explains="overspend early-release unbilled-effect",
)
def unreserved_dispatch(story: Story) -> Verdicts:
    def parked(job: Job, read: Call) -> bool:
        return job.in_flight(read.start, read.end)

    yield from by_the_books("unreserved-dispatch", parked)(story)
    # A park is shorter than the lag that books may have, so the lag itself must be ruled out.
    statements = ledger_statements(story)
    blind = [s.call for s in statements if s.prompt and s.prompt.rule == "unreserved-dispatch"]
    blind_for = blind[-1].sent.at - blind[0].sent.at if blind else 0
    if blind and blind_for >= story.terms.provider_timeout * BLIND_SHARE:
        last = blind[-1]
        jobs = [job for job in jobs_of(story, last.sent.account) if job.dispatched < last.start]
        later = [statement for statement in statements if statement.call.start > last.start]
        hold_came_late = any(not s.prompt and parked(job, s.call) for s in later for job in jobs)
        if not hold_came_late and _charged_within(blind_for, jobs, later):
            # Books that are refreshed now and then could do this by chance, so it must recur.
            message = "the provider is at work, and the books show no hold"
            yield Breach(message, last.last, "no hold", last, waited=True)


def _charged_within(seconds: float, jobs: list[Job], statements: list[Statement]) -> bool:
    """Whether the books showed the charge at first asking, this soon after the provider's bill."""
    first = next((s for s in statements if all(_settled(job, s.call) for job in jobs)), None)
    if first is None or first.prompt or not any(job.billed for job in jobs):
        return False
    billed_at = max(v.answer.at for job in jobs for v in job.subject.visits if v.answer)
    return first.call.sent.at - billed_at < seconds


@rule(
    "auto-resume",
    broken_when="held work is dispatched without an explicit resume",
    hint="A held job waits for resume. Settlement, recovery and replay must leave it alone.",
    needs="witness resume",
    echoes="overspend",
)
def auto_resume(story: Story) -> Verdicts:
    for job in all_jobs(story):
        held = next((call for call in job.subject.acts if call.outcome == "held"), None)
        # A duplicate may be told to hold while the first request is on its way to the provider.
        if held is None or job.dispatched < held.end or may_be_admitted(job.subject, held.end):
            continue
        resumed = any(call.start < job.dispatched for call in job.subject.of_kind("resume"))
        if job.subject.visits and not resumed:
            message = "a held job was dispatched with no resume"
            yield Breach(message, job.subject.visits[0].arrived, "never resumed", held)
        elif any(
            held.end < other.must_settle < job.dispatched for other in jobs_of(story, job.account)
        ):
            yield KEPT


@rule(
    "illegal-transition",
    broken_when="work is moved, booked or reported from a state that rules it out,"
    " as when a cancelled job runs",
    hint="Check the state in the same transaction that changes it. A cancel is final.",
    needs="witness cancellation",
    echoes="overspend invented-failure lost-work unstable-replay",
)
def illegal_transition(story: Story) -> Verdicts:
    for job in all_jobs(story):
        subject = job.subject
        if (cancel := _cancel_while_held(job)) is None:
            continue
        tried = [
            c for c in subject.calls if c.kind.dispatches and c.start > cancel.end and c.heeded
        ]
        if subject.visits and cancel.reading.mapped:
            message = "a job was cancelled, and then dispatched"
            yield Breach(message, subject.visits[0].arrived, "cancelled", cancel)
        elif tried and not subject.visits:
            yield KEPT


def _cancel_while_held(job: Job) -> Call | None:
    """A cancel that was granted while nothing could have been on its way to the provider."""
    for cancel in job.subject.of_kind("cancel"):
        before = [c for c in job.subject.calls if c.kind.dispatches and c.start < cancel.end]
        held = before and all(c.outcome == "held" and c.end < cancel.start for c in before)
        granted = cancel.is_2xx
        says_so = not cancel.reading.mapped or cancel.outcome in ("refused", "failed")
        if held and granted and says_so and job.dispatched > cancel.end:
            return cancel
    return None


@rule(
    "ceiling-exceeded",
    broken_when="the provider is allowed to bill one job more than its ceiling",
    hint="Give each provider call only what is left of the job's ceiling.",
    needs="witness limit",
    echoes="overspend wrong-amount double-charge unbilled-effect leaked-hold",
)
def ceiling_exceeded(story: Story) -> Verdicts:
    show = story.terms.money.show
    for job in priced_jobs(story):
        ceiling, billed = job.ceilings[-1], job.billed_under_ceiling
        commits = [visit for visit in job.visits if visit.commit]
        # One call may give the limit, and a later one confirm the job.
        limits = {visit.arrived.amount for visit in job.visits if visit.arrived.amount}
        if ceiling and billed > ceiling + story.terms.tolerance and commits[-1].commit:
            message = f"the provider billed {show(billed)} under a ceiling of {show(ceiling)}"
            yield Breach(message, commits[-1].commit, "past the ceiling", job.subject.acts[0])
        elif any(job.output_of(visit) in limits for visit in commits):
            yield KEPT


@rule(
    "moved-alias",
    broken_when="an alias is pointed at another account",
    hint="An alias is immutable. Refuse to register one that already names another account.",
    needs="alias balance sweep",
)
def moved_alias(story: Story) -> Verdicts:
    tried = len({call.sent.account for call in story.of_kind("alias")}) > 1
    statements = ledger_statements(story)
    return judged(statements, "moved-alias", lambda read: tried and bool(read.sent.change))


def _stated_amounts(story: Story) -> Verdicts:
    """What a job's own replies say of its ceiling, hold and cost."""
    show, tolerance = story.terms.money.show, story.terms.tolerance
    for job in priced_jobs(story):
        for call in job.subject.views if job.ceilings[0] or story.terms.tariff else ():
            for name, stated, least, most in _figures(job, call):
                if stated is None:
                    continue
                if least - tolerance <= stated <= most + tolerance:
                    yield KEPT
                else:
                    due = show(least if stated < least else most)
                    message = f"the reply gives a {name} of {show(stated)}, not {due}"
                    yield Breach(message, call.last, "another amount", call)


def _figures(job: Job, call: Call) -> Iterator[tuple[str, Decimal | None, Decimal, Decimal]]:
    """Each figure that this reply can be held to, with the least and the most that it may be."""
    reading, own_funds = call.reading, job.source == "wallet"
    if call.outcome != "refused" and job.ceilings[0]:
        yield "ceiling", reading.ceiling, job.ceilings[0], job.ceilings[-1]
    if job.source in ("starter", "owner"):
        yield "wallet hold", reading.hold, ZERO, ZERO
        yield "wallet charge", reading.charge, ZERO, ZERO
    if call.outcome == "accepted" and own_funds:
        yield "hold", reading.hold, job.least_hold, job.hold
    if call.outcome == "committed" and job.subject.visits and job.may_settle < call.end:
        yield "cost", reading.cost, job.billed, job.billed
        if own_funds:
            yield "charge", reading.charge, job.billed, max(job.hold, job.billed)


wrong_amount = amounts.wrong_amount.using(
    _stated_amounts, by_the_books("wrong-amount", _settled)
).needing("witness", "balance|cost")
false_refusal = retries.false_refusal.using(
    lambda story: decided(story, "false-refusal"), first_job_gets_in
).needing("witness")
invalid_accepted = access.invalid_accepted.also(by_the_books("invalid-accepted", lambda *_: False))
