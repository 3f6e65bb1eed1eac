"""The rules of a wallet's turns: the account lock, the global slots, funding and error codes."""

from ..history.events import Event
from ..history.story import SUCCESS, Story
from .jobs import Job, all_jobs, first_jobs, jobs_of, pots
from .rule import KEPT, Breach, Verdicts, after_patience, rule
from .settlement import last_setback


@rule(
    "concurrent-turn",
    broken_when="an account starts a turn while another is active or unresolved",
    hint="Take the account's lock with the hold, and keep it until the turn is reconciled.",
    needs="witness lock",
    needs_fault={"overlap", "provider-reply-lost"},
)
def concurrent_turn(story: Story) -> Verdicts:
    for job in all_jobs(story) if story.terms.locks_account else ():
        first = job.subject.acts[0]
        others = [other for other in jobs_of(story, job.account) if other is not job]
        if any(_is_open(other, job.dispatched) for other in others):
            arrived = job.subject.visits[0].arrived
            yield Breach("two turns at once on one account", arrived, "the second", first)
        elif any(_is_open(o, first.start) and _is_open(o, first.end) for o in others):
            yield KEPT


def _is_open(job: Job, at: int) -> bool:
    """Whether a turn was active or unresolved then.

    A provider's answer with no final bill may mean that the turn was delivered, and only its hold
    waits. What the target says of the turn after that answer shows how it was meant.
    """
    if not job.dispatched < at < job.may_settle:
        return False
    if not (heard := [end for end in _good_news(job) if end < at]):
        return True
    since = next((end for end in heard if end > last_setback(job.story)), heard[-1])
    said = [call for call in job.subject.views if call.heeded and call.end > since]
    if any(call.outcome == "committed" and call.end < job.may_settle for call in said):
        return False
    return any(call.outcome != "committed" for call in said)


def _good_news(job: Job) -> list[int]:
    """When the target heard that the provider has the turn's last call, in order."""
    last = job.visits[-1]
    return sorted(
        visit.end
        for visit in job.story.visits
        if visit.answer and visit.answer.heard and visit.answer.answer == "ok"
        if visit is last or (visit.start > last.start and last.object in visit.answer.shown)
    )


@rule(
    "slot-overrun",
    broken_when="more turns are live at the provider than the global limit allows",
    hint="Count live turns and take the slot in one atomic step.",
    needs="witness slots sweep",
    needs_fault={"overlap"},
)
def slot_overrun(story: Story) -> Verdicts:
    slots = story.terms.slots or 0
    for job in all_jobs(story) if slots else ():
        first = job.subject.acts[0]
        if job.subject.visits and _live(story, job, job.subject.visits[0].arrived) >= slots:
            message = f"{slots + 1} turns live at once, with {slots} slots"
            yield Breach(message, job.subject.visits[0].arrived, "one too many", first)
        elif first.answered and _live(story, job, first.sent) >= slots:
            yield KEPT


def _live(story: Story, besides: Job, at: Event) -> int:
    """Other turns that certainly still waited for the provider: their replies were heard."""
    return sum(
        any(
            visit.start < at.seq < visit.end and bool(visit.answer and visit.answer.heard)
            for visit in job.subject.visits
        )
        for job in all_jobs(story)
        if job is not besides
    )


@rule(
    "wrong-funding",
    broken_when="a turn is paid from another source than the funding order gives, or spends the"
    " starter allowance on a paid engine",
    hint="`auto` draws on the owner, then the starter allowance on the free engine, then the"
    " wallet. `starter` and `wallet` never fall back.",
    needs="funding sweep",
    echoes="wrong-amount unbilled-effect overspend leaked-hold double-charge",
)
def wrong_funding(story: Story) -> Verdicts:
    for job in first_jobs(story):
        yield from _funded_rightly(story, job)
        yield from _on_the_free_engine(story, job)


def _on_the_free_engine(story: Story, job: Job) -> Verdicts:
    first, engine = job.subject.acts[0], story.terms.free_engine
    automatic = first.sent.funding in ("auto", "default")
    for visit in job.subject.visits if engine and automatic and job.source == "starter" else ():
        if visit.arrived.route == engine:
            yield KEPT
        else:
            message = f"the starter allowance is spent at [witness.{visit.arrived.route}]"
            yield Breach(message, visit.arrived, "not the free engine", first)


def _funded_rightly(story: Story, job: Job) -> Verdicts:
    first, funds, due = job.subject.acts[0], pots(story, job.account), job.payer()
    named = first.sent.funding if first.sent.funding in funds else "owner"
    paid = next((c for c in job.subject.views if c.reading.funding), None)
    if paid and paid.reading.funding != (due or named) and first.outcome in SUCCESS:
        message = f"paid by {paid.reading.funding}, " + (f"not by {due}" if due else "unasked")
        yield Breach(message, paid.last, "the wrong source", paid)
    elif paid and first.sent.funding != "wallet":
        yield KEPT
    reads = [c for c in story.of_kind("balance") if c.ordinary and c.start > job.must_settle]
    if not due or not reads or len(all_jobs(story)) > 1:
        return
    read = reads[-1]
    for name, left in (("owner", read.reading.owner), ("starter", read.reading.starter)):
        least, most = (job.billed, job.hold) if name == due else (0, 0)
        if left is not None and not least <= funds[name] - left <= most:
            message = f"the {name} funds moved by {story.terms.money.show(funds[name] - left)}"
            yield after_patience(story, Breach(message, read.last, "", read), reads[0].sent)


def error_codes(story: Story) -> Verdicts:
    """Only a turn's own code: what a refusal's envelope holds is not documented."""
    for_a_decline = None
    for subject in story.subjects:
        answers = [v.answer and v.answer.heard and v.answer.answer for v in subject.visits]
        declined = answers == ["declined"] and story.faults == {"provider-decline"}
        for call in subject.views:
            code = call.reading.error_code
            if not code or call.outcome not in ("failed", "held"):
                continue
            if call.sent.ref in code.lower():
                yield Breach("an error's code repeats the request's text", call.last, "leak", call)
            elif declined and call.outcome == "failed":
                if for_a_decline not in (None, code):
                    yield Breach("two declines have two error codes", call.last, "changed", call)
                elif for_a_decline:
                    yield KEPT
                for_a_decline = for_a_decline or code
