"""The rules of budgets and holds. Each draws on the books, on admissions, or on both."""

from ..history.story import Call, Story
from ..model import faults
from . import access, effects, retries
from .admissions import decided
from .books import by_the_books, ledger_statements
from .jobs import Job, all_jobs, jobs_of
from .rule import KEPT, Breach, Verdicts, rule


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
        return _settled(job, read) and (resent or not story.terms.can("keyed"))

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
    broken_when="spent plus held passes the budget",
    hint="Check the room and take the hold in one atomic step, on the store that all replicas"
    " share, before the provider is called.",
    needs="witness",
    echoes="schema-violation",
    explains="early-release",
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
    echoes="overspend unbilled-effect wrong-amount invented-failure invented-success"
    " concurrent-turn",
)
def early_release(story: Story) -> Verdicts:
    def kept_held(job: Job, read: Call) -> bool:
        return job.in_doubt(read.start, read.end) and bool(job.least_shown(read.start, read.end))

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
    check = by_the_books(
        "unreserved-dispatch", lambda job, read: job.in_flight(read.start, read.end)
    )
    yield from check(story)
    # A park is shorter than the lag that books may have. But books that missed the hold for the
    # whole park, and then showed the charge at first asking, do not lag.
    statements = ledger_statements(story)
    blind = [s for s in statements if s.prompt and s.prompt.rule == "unreserved-dispatch"]
    if (
        blind
        and blind[-1].call.sent.at - blind[0].call.sent.at >= story.terms.provider_timeout / 10
    ):
        last = blind[-1].call
        jobs = [job for job in jobs_of(story, last.sent.account) if job.dispatched < last.start]
        parked = [s for s in statements if s.call.start > last.start]
        done = [s for s in parked if all(job.must_settle < s.call.start for job in jobs)]
        seen_in_flight = any(
            not s.prompt and any(job.in_flight(s.call.start, s.call.end) for job in jobs)
            for s in parked
        )
        prompt = done and not done[0].prompt
        settled_at = max(
            (v.answer.at for job in jobs for v in job.subject.visits if v.answer), default=0
        )
        quick = done and done[0].call.sent.at - settled_at < last.sent.at - blind[0].call.sent.at
        if prompt and quick and not seen_in_flight:
            message = "the provider is at work, and the books show no hold"
            yield Breach(message, last.last, "no hold", last)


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
        if held is None or job.dispatched < held.end:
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
    "ceiling-exceeded",
    broken_when="the provider is allowed to bill one job more than its ceiling",
    hint="Give each provider call only what is left of the job's ceiling.",
    needs="witness limit",
    echoes="overspend wrong-amount double-charge unbilled-effect leaked-hold",
)
def ceiling_exceeded(story: Story) -> Verdicts:
    show = story.terms.money.show
    for job in all_jobs(story):
        ceiling, commits = job.ceilings[-1], job.subject.commits
        if ceiling and job.billed > ceiling + story.terms.tolerance and commits[-1].commit:
            message = f"the provider billed {show(job.billed)} under a ceiling of {show(ceiling)}"
            yield Breach(message, commits[-1].commit, "past the ceiling", job.subject.acts[0])
        elif any(v.commit and v.commit.cost == v.arrived.amount for v in commits):
            yield KEPT


@rule(
    "moved-alias",
    broken_when="an alias is pointed at another account",
    hint="An alias is immutable. Refuse to register one that already names another account.",
    needs="alias balance sweep",
)
def moved_alias(story: Story) -> Verdicts:
    tried = len({call.sent.account for call in story.of_kind("alias")}) > 1
    yield from by_the_books("moved-alias", lambda _, read: tried and bool(read.sent.change))(story)


def _stated_amounts(story: Story) -> Verdicts:
    """What a job's own replies say of its ceiling, hold and cost."""
    show, tolerance = story.terms.money.show, story.terms.tolerance
    for job in all_jobs(story):
        for call in job.subject.views if job.ceilings[0] else ():
            reading = call.reading
            ranges = [("ceiling", reading.ceiling, job.ceilings[0], job.ceilings[-1])]
            if job.source == "wallet" and call.outcome == "accepted":
                ranges += [("hold", reading.hold, job.least_hold, job.hold)]
            if call.outcome == "committed" and job.subject.visits and job.may_settle < call.end:
                ranges += [("cost", reading.cost, job.billed, job.billed)]
                if job.source == "wallet":
                    ranges += [("charge", reading.charge, job.billed, job.hold)]
            for name, stated, least, most in ranges if call.outcome != "refused" else ():
                if stated is not None and not least - tolerance <= stated <= most + tolerance:
                    due = show(least if stated < least else most)
                    message = f"the reply gives a {name} of {show(stated)}, not {due}"
                    yield Breach(message, call.last, "another amount", call)
                elif stated is not None:
                    yield KEPT


wrong_amount = effects.wrong_amount.using(
    _stated_amounts, by_the_books("wrong-amount", _settled)
).needing("witness", "balance|cost")
false_refusal = retries.false_refusal.using(lambda story: decided(story, "false-refusal")).needing(
    "witness"
)
invalid_accepted = access.invalid_accepted.also(by_the_books("invalid-accepted", lambda *_: False))
