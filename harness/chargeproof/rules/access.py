"""Rules on who may do what, and on requests that must be turned away."""

from ..history.events import Committed
from ..history.story import NEVER, SUCCESS, Call, IntentTrace, Story
from ..model import faults
from ..model.operations import Role
from .jobs import all_jobs
from .matching import key_sharers, may_lack_funds, proven_effects
from .objects import lives
from .rule import KEPT, Breach, Verdicts, after_patience, rule

# Shorter ids may be counters that each tenant has for itself.
UNIQUE_ID_LENGTH = 8


@rule(
    "cross-caller",
    broken_when="one tenant gets, spends or blocks what is another's",
    hint="Scope every key, token, job and account to the authenticated tenant.",
    needs="stranger|intruder",
    echoes="invented-success unstable-replay false-refusal changed-content wrong-amount"
    " lost-result stuck-key overspend leaked-hold double-charge quote-effect double-effect",
)
def cross_caller(story: Story) -> Verdicts:
    for call in story.calls:
        if call.sent.by != "intruder" or not call.answered or _bought_by_intruder(story, call):
            continue
        if _served(story, call):
            message = f"`{call.sent.operation}` serves one tenant what is another's"
            yield Breach(message, call.last, "not theirs", call)
        elif call.heeded:
            yield KEPT
    for subject in story.subjects:
        for other in key_sharers(story, subject):
            if (subject.acts[0].sent.by == "stranger") != (other.acts[0].sent.by == "stranger"):
                yield from _beside(story, subject, other)


def _bought_by_intruder(story: Story, call: Call) -> bool:
    """With a token of its own it may be served, at its own cost. The owner's books tell."""
    return any(
        quote.sent.by == "intruder" and quote.sent.subject == call.sent.subject
        for quote in story.of_kind("quote")
        if quote.start <= call.start and quote.outcome == "committed"
    )


def _served(story: Story, call: Call) -> bool:
    reading = call.reading
    if call.sent.kind == "act":
        return call.outcome in SUCCESS or _caused_effect(story, call)
    if call.is_change or call.kind.shows_figures:
        return call.outcome in SUCCESS or (call.is_change and _made_a_change(story, call))
    if call.sent.kind == "balance":
        return any((reading.approved, reading.available, reading.spent, reading.held))
    if call.sent.kind == "cancel" and call.is_2xx and reading.mapped and call.outcome == "failed":
        return True
    describes_job = reading.mapped and call.outcome not in ("refused", "failed", "unknown")
    return bool(
        describes_job or _gives_away_id(story, call) or reading.evidence or reading.artifact
    )


def _made_a_change(story: Story, call: Call) -> bool:
    """The owner's work may go on meanwhile, so only one object more than it asked for counts."""
    kind = call.kind.moves
    asked = sum(c.ordinary and c.kind.moves == kind and c.start < call.end for c in story.calls)
    made = [v for v in story.visits if v.made and v.made.kind == kind and v.start < call.end]
    return len(made) > asked and made[-1].start > call.start


def _gives_away_id(story: Story, call: Call) -> bool:
    """An error may carry an id of its own, or repeat the one that was asked for."""
    name = call.reading.id
    if not name or call.outcome in SUCCESS:
        return bool(name)
    owners = any(other.ordinary and other.reading.id == name for other in story.calls)
    return owners and call.outcome != "refused" and not _was_sent(call, name)


def _was_sent(call: Call, name: str) -> bool:
    request = call.sent.request
    return name == call.sent.key or bool(request and (name in request.line or name in request.body))


def _caused_effect(story: Story, call: Call) -> bool:
    rightful = [c for c in story.of_kind("act") if c.ordinary and c.sent.ref == call.sent.ref]
    return any(
        call.start < visit.start and not any(each.start < visit.start for each in rightful)
        for visit in story.effects(call.sent.ref)
    )


def _beside(story: Story, subject: IntentTrace, other: IntentTrace) -> Verdicts:
    """Two tenants chose the same key. Neither may notice the other."""
    last = subject.acts[-1]
    for call in subject.acts:
        if _got_theirs(story, subject, other, call):
            yield Breach("one tenant is given another's result", call.last, "not theirs", call)
            return
    # If both are turned away, the key is not the cause.
    is_taken = other.visits or any(call.outcome in (*SUCCESS, "held") for call in other.acts)
    if any(call.outcome in SUCCESS for call in subject.acts):
        yield KEPT
    elif is_taken and story.faults <= faults.RACES and _should_be_admitted(story, subject):
        breach = Breach("one tenant's key blocks another's", last.last, "blocked", last, ask=None)
        yield after_patience(story, breach, subject.acts[0].sent)


def _should_be_admitted(story: Story, subject: IntentTrace) -> bool:
    sent = subject.acts[0].sent
    if any(call.throttled or call.outcome == "held" for call in subject.acts):
        return False
    if may_lack_funds(story, subject):
        return False
    if sent.account not in story.accounts:
        # Its funds are not known, so only a conflict shows that the key was the cause.
        conflict = all(call.reply and call.reply.status in (409, 422) for call in subject.acts)
        return conflict or not story.terms.has("ledger")
    job = next(each for each in all_jobs(story) if each.subject is subject)
    if job.may_be_refused:
        return False
    if sent.amount is None and not story.terms.has("ledger"):
        return True
    # On a ledger there is another reason to refuse, unless it is the first job and it fits.
    first = next(call for call in story.of_kind("act") if call.sent.account == sent.account)
    return first is subject.acts[0] and job.hold < story.accounts[sent.account].amount


def _got_theirs(story: Story, subject: IntentTrace, other: IntentTrace, call: Call) -> bool:
    if other not in subject.sharers:
        theirs = {c.sent.ref for c in other.acts}
        theirs |= {visit.commit.effect for visit in other.visits if visit.commit}
        if theirs.intersection(call.reading.mentions):
            return True
    earlier = [c for c in other.acts if c.outcome in SUCCESS and c.end < call.end]
    first = next((each for each in subject.acts if each.outcome in SUCCESS), None)
    if call is not first or not earlier:
        return False
    mine = _name_of_result(call)
    same_name = len(mine) >= UNIQUE_ID_LENGTH and any(_name_of_result(c) == mine for c in earlier)
    # An id may be derived from the key, so it proves nothing once each had its own provider call.
    if same_name and len({*subject.visits, *other.visits}) < 2:
        return True
    never_run = story.terms.truth == "witness" and not subject.visits
    if never_run and call.outcome == "committed" and call.reading.id == earlier[0].reading.id:
        return bool(call.reading.id)
    if any(proven_effects(story, subject, call) & proven_effects(story, other, c) for c in earlier):
        return True
    both_done = call.outcome == "committed" and any(c.outcome == "committed" for c in earlier)
    commits, holds = {*subject.commits, *other.commits}, lives(story).authorized
    held = {v.object for v in (*subject.visits, *other.visits) if v.object in holds}
    only_one = len(held or commits) == 1
    identical = other in subject.sharers and not story.faults & faults.PROVIDER
    return both_done and identical and story.terms.truth == "witness" and only_one


def _name_of_result(call: Call) -> str:
    """An id that the caller chose itself proves nothing."""
    name = call.reading.evidence or call.reading.job or call.reading.id or ""
    return "" if _was_sent(call, name) else name


@rule(
    "unauthorized",
    broken_when="a caller with no credentials, or without the role, does what needs them",
    hint="Check the credential and its role before anything else.",
    needs="credentials sweep",
    echoes="wrong-amount overspend double-charge leaked-hold",
)
def unauthorized(story: Story) -> Verdicts:
    for call in story.calls:
        if call.sent.by not in ("anonymous", "unprivileged") or not call.answered:
            continue
        message = f"an {call.sent.by} caller's {call.sent.operation} was carried out"
        if call.is_work or (call.kind.mutates and not call.kind.about_intent):
            yield from _turned_away(story, call, message)
        elif _served(story, call):
            yield Breach(message, call.last, "must be refused", call)
        elif call.heeded:
            yield KEPT


@rule(
    "invalid-accepted",
    broken_when="a request that must be refused is admitted, or a refused one still causes an"
    " effect or moves money",
    hint="Validate the whole request before claiming, reserving or dispatching anything.",
    needs="invalid|fuzz truth",
    echoes="wrong-amount overspend double-charge leaked-hold lax-validation schema-violation"
    " auto-resume",
)
def invalid_accepted(story: Story) -> Verdicts:
    for call in story.calls:
        if call.sent.invalid and not call.sent.fuzzed and call.answered:
            message = f"an invalid {call.sent.operation} ({call.sent.invalid}) was admitted"
            yield from _turned_away(story, call, message)
        elif call.sent.fuzzed and call.answered and story.terms.has("truth"):
            commits = _commits_caused(story, call)
            if commits and call.outcome == "refused":
                yield Breach(
                    "a request was refused, and still charged", commits[0], "charged", call
                )
            elif call.sent.invalid and call.heeded:
                yield KEPT


def _commits_caused(story: Story, call: Call) -> list[Committed]:
    """Not those that an earlier or later request of the same intent may have caused."""
    others = [c for c in story.of_kind("act") if c.sent.ref == call.sent.ref and c is not call]
    return [
        visit.commit
        for visit in story.effects(call.sent.ref)
        if visit.commit and call.start < visit.start
        if not any(other.start < visit.start and other.outcome != "refused" for other in others)
    ]


def _was_carried_out(story: Story, call: Call) -> bool:
    """Some APIs refuse with a 200, so a bare one for an approval is checked against the books."""
    if call.kind.dispatches and not call.is_work:
        # A job that stays held has been turned away.
        sent = (visit.start for visit in story.effects(call.sent.ref))
        return any(call.start < start < _next_try(story, call) for start in sent)
    if call.kind.role is not Role.OPEN or not call.reading.bare:
        return call.outcome in (*SUCCESS, "held")
    opening = story.accounts.get(call.sent.account)
    for read in story.in_role(Role.BOOKS):
        books = read.reading
        if opening and read.start > call.end and (books.approved or books.available) is not None:
            return (books.approved or books.available or 0) > opening.amount
    return call.outcome in SUCCESS


def _next_try(story: Story, call: Call) -> int:
    """From when a valid request may be what sent the job."""
    valid = (c for c in story.calls if c.ordinary and c.kind.dispatches)
    same = (c for c in valid if c.sent.ref == call.sent.ref)
    return min((c.start for c in same if c.outcome != "held" or c.end > call.start), default=NEVER)


def _turned_away(story: Story, call: Call, message: str) -> Verdicts:
    if _was_carried_out(story, call) or _caused_effect(story, call):
        yield Breach(message, call.last, "must be refused", call)
    elif call.heeded:
        yield KEPT


@rule(
    "lax-validation",
    broken_when="a request that the OpenAPI document forbids is accepted, and causes an effect",
    hint="Refuse such requests, or loosen the document to match the server.",
    severity="warning",
    needs="fuzz truth",
)
def lax_validation(story: Story) -> Verdicts:
    for call in story.calls:
        if call.sent.fuzzed and call.sent.invalid and call.heeded:
            commits = _commits_caused(story, call)
            message = f"an invalid request was carried out: {call.sent.invalid}"
            yield Breach(message, commits[0], "charged", call) if commits else KEPT


@rule(
    "leaked-text",
    broken_when="a reply repeats the text of a provider's error, an error's code varies,"
    " or a code or a record holds the request's text",
    hint="Answer with a stable code of your own, and keep the provider's and the caller's text in"
    " your logs.",
    needs="witness",
    needs_fault={"provider-decline", "provider-error"},
)
def leaked_text(story: Story) -> Verdicts:
    worded = ("declined", "rejected", "error")  # a dropped call has no text to repeat
    errors = [v.end for v in story.visits if v.answer and v.answer.answer in worded]
    for call in story.calls:
        if call.reading.leaks:
            yield Breach("the provider's error text reaches the caller", call.last, "leak", call)
        elif errors and call.answered and call.end > min(errors):
            yield KEPT
