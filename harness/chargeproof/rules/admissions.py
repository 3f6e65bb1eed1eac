"""Holding what a gateway admitted and refused against the room that it had."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Final, Literal

from ..history.story import NEVER, Call, ProviderCall, Story, per_story
from ..model.admission import Move, explains_refusal
from ..model.money import ZERO
from ..model.plan import MOST_BUDGETS
from .funds import approved, fundings, is_in_force, top_ups
from .jobs import Job, all_jobs, first_jobs, is_modelled, jobs_of, margin
from .matching import key_sharers, may_be_admitted
from .periods import may_have_ended, unless_by_chance
from .rule import KEPT, Ask, Breach, Verdict, Verdicts, Waiting, after_patience

ESTIMATE_HINT: Final = (
    "Refuse a job only if its ceiling and its input cannot fit. That figure allows an input token"
    " for each byte, and `spare-tokens` more. If your estimate adds more by design, raise that"
    " setting in [prices]."
)
TOO_LARGE: Final = 413


@dataclass(frozen=True)
class Decision:
    rule: str
    verdict: Verdict


def decided(story: Story, rule_id: str) -> Verdicts:
    return (each.verdict for each in _decisions(story) if each.rule == rule_id)


def first_job_gets_in(story: Story) -> Verdicts:
    """What the search for room leaves out: errors, and refusals by a source besides the wallet."""
    for job in first_jobs(story) if not story.fired and len(story.accounts) == 1 else ():
        acts, spare = job.subject.acts, story.accounts[job.account].doubt
        if not story.terms.is_keyed(acts[0].sent.operation):
            continue
        if job.subject.visits or key_sharers(story, job.subject) or not all(map(_shut_out, acts)):
            continue
        if job.payer(spare + margin(story, job.account)) and not job.may_be_refused:
            breach = Breach(
                "valid work that fits is turned down", acts[-1].last, "", acts[-1], ask=None
            )
            yield after_patience(story, breach, acts[0].sent)


def _shut_out(call: Call) -> bool:
    error = call.outcome == "unknown" and not (call.reading.mapped or call.reading.unreadable)
    refused = call.outcome == "refused" and call.sent.funding != "wallet"
    respelt = call.sent.change or call.sent.form_is == "same-intent"
    return call.heeded and not respelt and (error or refused)


@per_story
def _decisions(story: Story) -> list[Decision]:
    decisions: list[Decision] = []
    for job in all_jobs(story) if is_modelled(story) else ():
        if job.source != "wallet" or job.account not in story.accounts:
            continue
        others = [other for other in jobs_of(story, job.account) if other is not job]
        for visit in _attempts(story, job):
            decisions += _admission(story, job, others, visit)
        if not job.visits and any(visit.commit for visit in job.all_visits):
            decisions.append(Decision("false-refusal", KEPT))
        # Some gateways make a job of what does not fit, and call it failed.
        if (first := job.subject.acts[0]).outcome == "failed" and not job.all_visits:
            decisions += _rightly_refused(story, job, others, first)
        for call in _refusals(job):
            decisions += _refusal(story, job, others, call)
    return decisions


def _attempts(story: Story, job: Job) -> list[ProviderCall]:
    """The provider calls that need room: the first, and a retry of what was never billed."""
    visits = job.visits
    if not story.terms.reserves:
        return visits[:1]
    billed = next((index for index, visit in enumerate(visits) if visit.commit), len(visits))
    return visits[: billed + 1]


def _admission(story: Story, job: Job, others: list[Job], visit: ProviderCall) -> list[Decision]:
    """Admitting as late, and releasing as early, as the history allows leaves the most room."""
    terms = story.terms
    holds = terms.reserves and not job.is_streamed
    at = visit.start if holds else job.visits[-1].end
    limit = approved(story, job.account, at, at)[1]
    own = job.least_hold if holds else job.billed
    own = ZERO if may_have_ended(story, job.asked, at) else own
    counted = [other.least(at, at) for other in others]
    if job.is_streamed:  # a hold may be released before the last of the stream is read
        counted = [min(least, other.billed) for least, other in zip(counted, others, strict=True)]
    total = own + sum(counted)
    over = total - limit - terms.allowance - margin(story, job.account)
    if over <= 0:
        settled = any(other.must_settle < job.asked for other in others)
        needed_release = own + sum(other.least_hold for other in others if other.billed) > limit
        kept = ["false-refusal", *(["leaked-hold"] if settled and needed_release else [])]
        return [Decision(rule, KEPT) for rule in kept]
    show, call = terms.money.show, job.subject.acts[0]
    rule, message = "overspend", f"{show(total)} spent or held of {show(limit)}"
    message += f": {show(total - limit)} over"
    doubtful = sum((other.least(at, at) for other in others if other.in_doubt(at, at)), ZERO)
    # Where the books show holds, they tell of a release themselves.
    if terms.reserves and terms.shows_holds == "none" and doubtful >= over:
        rule, message = "early-release", f"{show(doubtful)} whose fate is unknown was spent again"
    breach = Breach(message, visit.arrived, "does not fit", call)
    if terms.has("keyed-top-up") and sum(top_ups(story, job.account, at)) >= over:
        rule, message = "double-credit", f"after a top-up was repeated, {message}"
        breach = replace(breach, message=message, or_else="overspend")
    return [Decision(rule, unless_by_chance(story, breach))]


def _refusals(job: Job) -> list[Call]:
    """Those that rest on room alone: a first request, or the resume of a held job."""
    subject = job.subject
    if any(call.sent.change not in (None, "alias") for call in subject.acts):
        return []
    if subject.acts[0].sent.form_is == "same-intent":
        return []
    first = subject.acts[0]
    resumes = subject.of_kind("resume") if first.outcome == "held" else []
    return [
        call
        for call in (first, *([] if subject.of_kind("cancel") else resumes))
        if call.outcome in ("refused", "held") and not call.throttled
        if job.dispatched > call.end and not may_be_admitted(subject, call.end)
    ]


def _refusal(story: Story, job: Job, others: list[Job], call: Call) -> list[Decision]:
    most = story.terms.max_ceiling
    if call.is_called_invalid:
        most = most or story.terms.budget * MOST_BUDGETS
    is_too_large = most and (job.subject.acts[0].sent.amount or ZERO) > most
    if job.may_be_refused or is_too_large or (call.reply and call.reply.status == TOO_LARGE):
        return []
    # A gateway need not fall back from a free route, so after one its refusal may be the route's.
    if job.all_visits or _explained(story, job, call, call.start):
        return _rightly_refused(story, job, others, call)
    lapsed = any(other.billed and other.has_lapsed(call.start) for other in others)
    leaked = story.terms.reserves and not lapsed
    leaked = leaked and _explained(story, job, call, call.start, settle=False)
    rule = "leaked-hold" if leaked else "false-refusal"
    # A refusal may be stored under its key, so only a new intent can show that the lag passed.
    ask: Ask = "afresh" if call.is_work else "again"
    lagged = story.seq_before(call.sent, story.terms.settle_within)
    if not _explained(story, job, call, lagged):
        needed = story.terms.money.show(job.hold)
        why = "a new period has begun" if lapsed else "it was released" if leaked else "it fits"
        message = f"{needed} is refused, though {why}"
        hint = ESTIMATE_HINT if job.prices.input and not (lapsed or leaked) else ""
        return [Decision(rule, Breach(message, call.last, "refused", call, ask=ask, hint=hint))]
    later = [c for c in story.of_kind("act", "resume") if c.start > call.start and c.ordinary]
    if any(each.sent.account == job.account for each in later):
        return []
    return [Decision(rule, Waiting(call, ask))]


def _rightly_refused(story: Story, job: Job, others: list[Job], call: Call) -> list[Decision]:
    exposures = {other: other.least(call.start, call.end) for other in others}
    free = approved(story, job.account, call.start, call.end)[1] - sum(exposures.values())
    if job.hold <= free:
        return []
    doubtful = sum(
        held for other, held in exposures.items() if other.in_doubt(call.start, call.end)
    )
    kept = ["overspend", *(["early-release"] if job.hold <= free + doubtful else [])]
    if job.hold <= free + sum(top_ups(story, job.account, call.start)):
        kept.append("double-credit")
    return [Decision(rule, KEPT) for rule in kept]


def _explained(story: Story, job: Job, call: Call, start: int, settle: bool = True) -> bool:
    """Whether the refusal has a reason, if nothing from `start` on need have taken effect."""
    terms = story.terms
    if story.last_setback() >= start or not job.hold:
        return True
    admitted = [
        other
        for other in all_jobs(story)
        if other is not job and other.asked < call.end
        if not other.turned_away(call.start, call.end)
    ]
    own = [other for other in admitted if other.account == job.account]
    if terms.locks_account and any(other.must_settle >= start for other in own):
        return True
    if terms.slots and sum(not _left_slot(other, start) for other in admitted) >= terms.slots:
        return True
    rivals = [o for o in own if o.source in ("wallet", None) and not o.has_lapsed(start)]
    needed = job.hold + margin(story, job.account)
    # Most refusals are far from the edge, and need no search.
    given = approved(story, job.account, start, call.end)[0]
    if needed > given - sum(rival.least(start, call.end) for rival in rivals):
        return True
    if needed <= given - sum(rival.most(start if settle else 0, call.end) for rival in rivals):
        return False
    leeway = _leeway(story, job.account, rivals, call.end)
    moves = _approvals(story, job.account, start, leeway)
    moves += [_reservation(rival) for rival in rivals]
    moves += [_settlement(rival, start) for rival in rivals if settle]
    return explains_refusal(moves, needed + leeway, call.start, call.end)


def _leeway(story: Story, account: str, rivals: list[Job], end: int) -> Decimal:
    """How much more room the gateway may have had for the rivals than the search gives it.

    The search takes the least that was approved and the most that each rival counts for. Added
    to the approvals and to the refused hold alike, this lets in every rival that may have got in.
    """
    leeway = story.accounts[account].doubt + story.terms.allowance + margin(story, account)
    for rival in rivals:
        least_charge, most_charge = rival.charges
        # Between two attempts a job may have held nothing.
        least_hold = rival.least_hold if len(rival.visits) < 2 else ZERO
        if story.terms.tariff:
            least_hold = min(least_hold, rival.billed) if rival.visits else ZERO
        if may_have_ended(story, story.accounts[account].seq, end):
            least_hold = least_charge = ZERO
        leeway += max(_reservation(rival).amount - least_hold, most_charge - least_charge)
    return leeway


def _left_slot(job: Job, start: int) -> bool:
    ends = ("committed", "failed", "held")
    return any(call.outcome in ends and call.end < start for call in job.subject.views)


def _approvals(story: Story, account: str, start: int, leeway: Decimal) -> list[Move]:
    opening = story.accounts[account]
    adds = story.terms.has("top-up")
    kind: Literal["add", "approve"] = "add" if adds else "approve"
    moves = [Move(kind, "", opening.amount - opening.doubt + leeway, 0, opening.seq)]
    for each in fundings(story, account):
        end = each.end if is_in_force(story, each, start) else NEVER
        moves.append(Move(kind, "", each.least + (0 if adds else leeway), each.start, end))
    return [_lagging(move, start) for move in moves]


def _reservation(job: Job) -> Move:
    hold, never_sent = job.most(0, NEVER - 1), job.dispatched == NEVER
    return Move("reserve", str(job.asked), hold, job.asked, job.dispatched, optional=never_sent)


def _settlement(job: Job, start: int) -> Move:
    move = Move("settle", str(job.asked), job.charges[1], job.may_settle, job.must_settle)
    return _lagging(move, start)


def _lagging(move: Move, start: int) -> Move:
    """What had not ended by `start` need not have taken effect at all."""
    if move.end < start:
        return move
    return Move(move.kind, move.job, move.amount, move.start, NEVER, optional=True)
