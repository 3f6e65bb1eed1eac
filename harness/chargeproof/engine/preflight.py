"""The opening check: a fault-free call, which shows set-up faults before they become findings."""

from collections.abc import Iterator
from typing import Final, Literal

from msgspec.structs import replace

from ..environment.deployment import TRUST_FIX, UNTRUSTED
from ..environment.session import Session
from ..errors import SetupError
from ..history.events import Learnt
from ..history.story import SUCCESS, Call, ProviderCall, Story
from ..judge.story import judge
from ..model.operations import Role
from ..model.plan import Plan, Step
from ..runner.calls import Calls, described
from ..targetfile.template import names
from ..targetfile.witness import PAYING

OTHER_CALLERS: Final[tuple[Literal["stranger", "sibling"], ...]] = ("stranger", "sibling")
# A job has these only once it has run, or only in some states.
SOMETIMES_ABSENT: Final = frozenset(
    {"job", "artifact", "funding", "output", "owner_charge", "error_code"}
)
# These are proven by a reply alone, so they are findings whatever the witness saw.
SELF_EVIDENT: Final = frozenset({"draft-as-result", "bad-acceptance", "quote-effect"})
SHOWN_CALLS: Final = 3
TAKING_TURNS: Final = (
    "Plans take turns, which is slow and leaves out races between intents, since a provider call"
    " came with no marker. Send {ref}, or {digits}, in a field that reaches the provider at once."
)
NO_QUOTE: Final = (
    "If the listing is not prepay, set `quote = false` in [operations], and take {token} out of"
    " the act's `json`."
)


def further_checks(session: Session) -> Iterator[Plan]:
    """A wrong token for the second caller must not pass for a finding."""
    for part in OTHER_CALLERS:
        if session.terms.has(part):
            yield Plan(steps=(Step(by=part),), name=f"the {part}'s check")


def further_acts(session: Session) -> Iterator[Plan]:
    """Nor must a mistake in the request of a second act."""
    opening = session.contract.opening(session.profile)
    for n, intent in enumerate(session.profile.intents_by_operation[1:], 1):
        # A target that takes a second payment of one amount for a repeat is the sweep's to find.
        own = {"a": replace(intent, amount=intent.amount + n)}
        yield replace(opening, intents=own, name=f"the check of `{intent.operation}`")


def inspect_act(session: Session, calls: Calls) -> None:
    story = calls.story
    for call in story.of_kind("act")[:1]:
        if call.outcome in ("refused", "unknown") and not story.effects(call.sent.ref):
            problem = (*call.reading.unreadable, refusal(session, story, call))[0]
            unmatched = session.witness.unmatched if session.witness else ()
            raise SetupError(session.secrets.scrub_everything("\n".join((problem, *unmatched))))


def inspect(session: Session, calls: Calls) -> None:
    story = calls.story
    breaches = judge(story, session.rules).breaches
    if any(rule.id in SELF_EVIDENT for rule, _ in breaches):
        return
    if problem := next(_problems(session, calls), None):
        raise SetupError(session.secrets.scrub_everything(problem))


def inspect_caller(session: Session, calls: Calls) -> None:
    for call in calls.story.of_kind("quote", "pay", "act"):
        if call.reply and call.reply.status in (401, 403) and not call.sent.audit:
            raise SetupError(refusal(session, calls.story, call))


def learn(session: Session, calls: Calls) -> None:
    story, gained, lost = calls.story, set(), set()
    readings = [call.reading for call in story.calls]
    acts = story.of_kind("act")
    if any(call.outcome in ("accepted", "half-accepted") for call in acts):
        gained.add("deferred")
    if any(visit.arrived.kind == "authorize" for visit in story.visits):
        gained.add("authorizes")
    if any(reading.evidence for reading in readings):
        gained.add("evidence")
    if any(call.reading.amount is not None or call.reading.billed for call in acts):
        gained.add("stated-amount")
    if any(call.reading.size for call in story.of_kind("artifact")):
        gained.add("artifact")
    if story.of_kind("unsigned-artifact"):
        gained.add("signed-artifact")
    if not any(call.reading.checked for call in story.calls):
        lost.add("output-schema")
    effects = [visit.arrived for visit in story.visits if visit.arrived.kind in PAYING]
    if effects and session.record.unmarked and not session.terms.has("counted"):
        lost |= {"marker", "change.ref"}
    elif not session.terms.has("marker"):
        lost.add("change.ref")
    if effects and ("marker" in lost or not session.terms.has("marker")):
        session.note(TAKING_TURNS)
    if session.terms.has("quotes-apart"):
        prices = (session.terms.price, *(call.reading.price for call in story.calls))
        session.profile = replace(session.profile, price=next(filter(None, prices), None))
        lost |= set() if session.profile.price else {"sized-funds"}
    documented = {name: each.statuses for name, each in session.documents.checkers.items()}
    session.learn(Learnt(gained=frozenset(gained), lost=frozenset(lost), documented=documented))
    for name in session.profile.stores:
        if why := session.network.links[name][1].unreadable:
            session.note(f"The link `{name}` cannot be read: {why}. It keeps the faults of a link.")
            session.forgo_store(name)


def _problems(session: Session, calls: Calls) -> Iterator[str]:
    story, witness = calls.story, session.witness
    failed = next((c for c in story.calls if c.outcome not in SUCCESS and not c.sent.audit), None)
    for cause in (*(witness.unmatched if witness else ()), *session.doubts):
        yield f"{described(failed)}\n{cause}" if failed else cause
    for call in story.calls:
        yield from (f"{each}\n{described(call)}" for each in call.reading.unreadable)
    for call in story.of_kind("quote", "pay")[:2]:
        if call.outcome != "committed":
            yield refusal(session, story, call)
    acts = story.of_kind("act")
    if not acts:
        yield from _empty_reads(session, calls)
        values = ", ".join(f"{{{event.placeholder}}}" for event in story.skipped) or "a value"
        yield f"The act could not be sent: it names {values}, which no earlier reply gave."
    first = acts[0]
    status = (first.reply and first.reply.status) or 0
    if first.outcome not in SUCCESS and (status >= 300 or not status or first.reading.mapped):
        yield refusal(session, story, first)
    owed = session.terms.has("truth") and not session.terms.has("optional-effect")
    if owed and not story.effects(first.sent.ref):
        yield _unseen(session, story, first)
    yield from _empty_reads(session, calls)
    named = any(c.reading.evidence or c.reading.id or c.reading.job for c in story.calls)
    owes_a_name = first.outcome == "committed" and session.terms.has("quote")
    if first.outcome not in SUCCESS or (owes_a_name and not named):
        yield f"{described(first)}\nThat has no id or evidence. Set `read` in [operations.act]."
    for call in story.in_role(Role.BOOKS, Role.POLL)[-1:]:
        if not call.answered or (call.reply and (call.reply.status or 0) >= 300):
            yield refusal(session, story, call)
    yield from empty_witness_reads(session, story)


def refusal(session: Session, story: Story, call: Call) -> str:
    name, status = call.sent.operation, call.reply and call.reply.status
    seen = [each for each in story.visits if call.start < each.start < call.end]
    if status in (401, 403):
        which = "first" if call.sent.by == "owner" else call.sent.by
        fix = f"Check the credentials of the {which} caller, in [[callers]]."
    elif status and 300 <= status < 400:
        fix = "Redirects are not followed: give the final `url` and path."
    elif status == 402 and session.terms.has("ledger") and not seen:
        fix = "If the account has too little, raise `budget` in [terms], or check how it is funded."
    elif status == 429:
        fix = "Lift the target's rate limit for this caller, or wait and try again."
    elif not status:
        untrusted = call.reply and UNTRUSTED in (call.reply.error or "")
        fix = TRUST_FIX if untrusted else "Check `url` and `reply-within`, and the target's log."
    elif session.witness and not session.witness.requests and status >= 500:
        fix = f"The witness was never called. {_point_at_witness(session)}"
    elif call.outcome == "in-progress":
        fix = (
            "`in-progress` is for a duplicate that must wait. If the work goes on after this reply,"
            f" map it to `accepted` in [operations.{name}]."
        )
    else:
        fix = f"Check [operations.{name}]" + (" and the witness's `reply`." if seen else ".")
        sent = call.sent.request and call.sent.request.body
        fix = "".join(map(_exchanged, seen[:SHOWN_CALLS])) + fix
        fix = f"  caller   → {sent[:300]}\n{fix}" if sent else fix
    return f"With no fault in play, {described(call)}\n{fix}{session.deployment.log.ending()}"


def _exchanged(visit: ProviderCall) -> str:
    request, reply = visit.arrived.request, visit.answer and visit.answer.response
    if not (request and reply):
        return ""
    return (
        f"  provider ← {request.line} {request.body[:200]}\n"
        f"  provider → {reply.line} {reply.body[:200]}\n"
    )


def _unseen(session: Session, story: Story, call: Call) -> str:
    if session.prober:
        return f"{described(call)}\nThe probe lists no such effect. Check [probe]."
    if called := [v.arrived.request.line for v in story.visits if v.arrived.request]:
        return (
            f"The target made no effect at the witness, though {described(call)}\nIt sent only"
            f" {', '.join(dict.fromkeys(called))}. Check the `kind` of each route in [witness]."
        )
    return f"The witness was never called, though {described(call)}\n{_point_at_witness(session)}"


def _point_at_witness(session: Session) -> str:
    if session.interceptor and session.interceptor.failed_handshakes:
        return "The target does not trust this run's CA. Make its client use $SSL_CERT_FILE."
    if session.interceptor and "witness" not in names(session.file.target.env):
        return (
            "Its client may have ignored the proxy variables, and reached the real vendor. Make it"
            ' use $HTTPS_PROXY, or point its base URL at "{witness}". If it calls no provider,'
            ' leave [witness] out and set truth = "replies".'
        )
    if session.file.target.start or session.file.target.adapter:
        return 'Point the target\'s provider URL at it: env = { PROVIDER_URL = "{witness}" }.'
    return (
        f"Point the target's provider URL at {session.values['witness']}, set by [witness] listen."
    )


def _empty_reads(session: Session, calls: Calls) -> Iterator[str]:
    story, loaded = calls.story, session.binding.loaded
    for name, operation in session.file.operations.items():
        sent = [c for c in story.calls if c.sent.operation == name and c.reply and c.reply.status]
        views = (
            {c.sent.operation for c in story.calls if c.kind.shows_job != "no"}
            if operation.kind == "act"
            else set()
        )
        needed = {*loaded.own_reads("operations", name)} - SOMETIMES_ABSENT
        needed |= {"token"} & operation.read.keys() if operation.kind == "quote" else set()
        for what in sorted(needed) if sent else ():
            if all((each, what) not in calls.values_read for each in (name, *views)):
                message = f"it finds nothing at {operation.read[what][0]}: {described(sent[0])}"
                if what == "token" and session.terms.has("publisher"):
                    message += f"\n{NO_QUOTE}"
                yield loaded.source.describe(["operations", name, "read", what], message)


def empty_witness_reads(session: Session, story: Story) -> Iterator[str]:
    loaded = session.binding.loaded
    for arrived in (visit.arrived for visit in story.visits if visit.arrived.kind in PAYING):
        found = {"amount": arrived.amount, "currency": arrived.currency}
        found |= {"key": arrived.provider_key, "token": arrived.token}
        place = ("probe",) if session.prober else ("witness", arrived.route)
        for what in loaded.own_reads(*place):
            if found.get(what, True) is None and arrived.request:
                message = f"it finds nothing in {arrived.request.line} {arrived.request.body[:300]}"
                yield loaded.source.describe([*place, "read", what], message)
