"""The rules of a platform, which takes a buyer's payment and calls a publisher."""

from decimal import Decimal
from typing import Final

from ..history.events import Reading
from ..history.story import NEVER, SUCCESS, Call, IntentTrace, ProviderCall, Story, per_story
from ..model.money import ZERO
from . import access, amounts, deferred, effects, failures, ledger
from .blame import is_multiple
from .books import Discrepancy, Statement, judged, read_books
from .matching import is_unpriced
from .quotes import quotes
from .rule import KEPT, Breach, Check, Verdicts, after_patience, rule

NOT_DEFERRED: Final = (
    "Mark a purchase as deferred only on the publisher's whole acceptance. If this state only says"
    " that the platform is still trying, map it to `in-progress`."
)


@rule(
    "unpaid-action",
    broken_when="the publisher's live action is called before the payment is confirmed",
    hint="Call the live action only for a requirement whose payment is confirmed.",
    needs="witness pay sweep",
    echoes="wrong-amount double-charge",
)
def unpaid_action(story: Story) -> Verdicts:
    for subject in story.subjects if story.terms.has("pay") else ():
        payments = [call for each in (subject, *subject.sharers) for call in each.of_kind("pay")]
        paid = min((c.start for c in payments if c.outcome != "refused"), default=NEVER)
        if early := [visit for visit in subject.visits if visit.start < paid]:
            message = "the publisher was called before any payment"
            yield Breach(message, early[0].arrived, "unpaid", subject.acts[0])
        elif any(call.end < paid for call in subject.acts):
            yield KEPT


@rule(
    "wrong-token",
    broken_when="the live action carries another token than the publisher quoted",
    hint="Store the quote's token with the requirement, and send that one on every attempt.",
    needs="witness quoted-token",
)
def wrong_token(story: Story) -> Verdicts:
    for subject in story.subjects if story.terms.has("quoted-token") else ():
        for visit in subject.visits:
            issued = [
                token
                for quote in story.visits
                if quote.arrived.kind == "quote" and quote.arrived.ref == visit.arrived.ref
                for token in (quote.answer.shown if quote.answer else ())
            ]
            if any(token in (visit.arrived.token or "") for token in issued):
                yield KEPT
            elif issued:
                message = "the live action does not carry the quoted token"
                yield Breach(message, visit.arrived, "another token", subject.acts[0])


def _validly_accepted(subject: IntentTrace) -> bool:
    return any(v.answer and v.answer.heard and v.answer.note for v in subject.commits)


@rule(
    "unsettled-acceptance",
    broken_when="a publisher's valid acceptance is not recorded as deferred, or kept charged",
    hint="`accepted: true`, a job id and a queued status are a deferred result. Settle on it, and"
    " refund nothing if the job fails later. If that reply must not settle, take `commits` off it.",
    liveness=True,
    needs="witness other-success sweep",
    echoes="false-refusal unbilled-effect",
)
def unsettled_acceptance(story: Story) -> Verdicts:
    for subject in story.subjects:
        if not _validly_accepted(subject) or story.fired:
            continue
        last = subject.acts[-1]
        if any(call.outcome in SUCCESS for call in subject.views):
            yield KEPT
        else:
            breach = Breach("a valid acceptance is not settled", last.last, "", last)
            yield after_patience(story, breach, subject.acts[0].sent)
    yield from judged(_statements(story), "unsettled-acceptance", lambda _: False)


def _invented_deferral(story: Story) -> Verdicts:
    for subject in story.subjects if not story.terms.has("own-queue") else ():
        for call in subject.views:
            accepted = any(visit.committed_at < call.end for visit in subject.visits)
            if call.outcome == "accepted" and call.reading.mapped and not accepted:
                message = "deferred, and the publisher had accepted nothing"
                yield Breach(message, call.last, "invented", call, hint=NOT_DEFERRED)


def _guessed_delivery(story: Story) -> Verdicts:
    """The publisher may have committed, but a platform knows only what it is told."""
    for subject in story.subjects if story.terms.truth == "witness" else ():
        refs = {call.sent.ref for call in subject.acts}
        own = [v for v in story.visits if v.arrived.ref in refs and v.arrived.kind != "quote"]
        # A webhook tells as it is sent, and any other call as it is answered.
        news = (v.start if v.arrived.kind == "callback" else v.end for v in own if _informs(v))
        told = min(news, default=NEVER)
        for call in subject.views:
            lucky = any(visit.committed_at < call.end for visit in subject.visits)
            shows_nothing = call.outcome == "committed" and not call.reading.evidence
            if shows_nothing and lucky and call.end < told:
                message = "delivered, and the publisher had given no result"
                yield Breach(message, call.last, "a guess", call)


def _informs(visit: ProviderCall) -> bool:
    return visit.answer is None or visit.answer.answer == "ok"


def _price(story: Story, subject: IntentTrace) -> Decimal:
    quoted = (call.reading.price for call in subject.of_kind("quote"))
    return story.terms.price or next((price for price in quoted if price), ZERO)


def _spent(story: Story, read: Call) -> Decimal | None:
    """Books with no total of what was spent show it by what is no longer available."""
    before = story.accounts[read.sent.account].baseline or Reading()
    if read.reading.spent is None:
        return _no_longer_available(story, read)
    return read.reading.spent - (before.spent or ZERO)


def _no_longer_available(story: Story, read: Call) -> Decimal | None:
    opening, reading = story.accounts[read.sent.account], read.reading
    before = opening.baseline or Reading(available=opening.amount)
    fundings = sum(call.sent.account == read.sent.account for call in story.of_kind("fund"))
    is_known = fundings == 1 or (opening.baseline and not fundings)
    if not is_known or reading.available is None or before.available is None:
        return None
    return before.available - reading.available


def _held(story: Story, read: Call) -> Decimal:
    """What its purchases have reserved, where `spent` leaves that out."""
    before = story.accounts[read.sent.account].baseline or Reading()
    if read.reading.spent is None or read.reading.held is None:
        return ZERO
    return read.reading.held - (before.held or ZERO)


def _was_delivered(subject: IntentTrace, before: int) -> bool:
    return any(call.outcome == "committed" and call.end < before for call in subject.views)


def _has_failed(subject: IntentTrace, start: int, end: int) -> bool:
    """A platform may try a failed purchase again when it is asked to."""
    told = [call for call in subject.views if call.start < end]
    settled = [call for call in told if call.end < start]
    is_final = all(call.outcome == "failed" for call in told[max(len(settled) - 1, 0) :])
    return bool(settled) and is_final and not any(call.outcome == "committed" for call in told)


def _compare(story: Story, call: Call, start: int) -> Discrepancy | None:
    show = story.terms.money.show
    if (spent := _spent(story, call)) is None:
        return None
    subjects = [s for s in story.subjects if s.calls[0].sent.account == call.sent.account]
    paid = [s for s in subjects if any(c.start < call.end for c in s.of_kind("pay", "act"))]
    served = [s for s in paid if any(c.outcome in SUCCESS and c.end < start for c in s.acts)]
    refunds = story.terms.has("refunds")
    if refunds or story.terms.has("own-queue"):
        served = [subject for subject in served if _was_delivered(subject, start)]
    failed = [subject for subject in paid if refunds and _has_failed(subject, start, call.end)]
    least = sum((_price(story, subject) for subject in served), ZERO)
    most = sum((_price(story, subject) for subject in paid if subject not in failed), ZERO)
    held = _held(story, call)
    has_ended = all(s in failed or _was_delivered(s, start) for s in subjects)
    if held > 0 and has_ended:
        return Discrepancy("wrong-amount", f"{show(held)} is still held, though all has ended")
    # While a purchase is open, two figures that are read one after the other need not agree.
    gone = _no_longer_available(story, call) if has_ended and least <= spent <= most else None
    spent = spent if gone is None else gone
    if least - max(held, ZERO) <= spent <= most:
        return None
    if most < spent <= most + sum(_price(story, subject) for subject in failed):
        return Discrepancy("wrong-amount", f"the buyer pays {show(spent - most)} for what failed")
    message = f"the buyer is charged {show(spent)}, not {show(most if spent > most else least)}"
    if spent > most and any(q.sent.by == "intruder" for q in story.of_kind("quote")):
        return Discrepancy("cross-caller", f"after another tenant's purchase, {message}")
    polled = any(poll.start < call.end for poll in story.of_kind("poll"))
    if spent > most and polled and story.terms.has("other-success"):
        return Discrepancy("paid-poll", message)
    if spent < 0 or any(
        price and not is_multiple(spent, price) for price in (_price(story, s) for s in paid)
    ):
        return Discrepancy("wrong-amount", message)
    if spent > most:
        return Discrepancy("double-charge", message)
    accepted = any(map(_validly_accepted, served))
    return Discrepancy("unsettled-acceptance" if accepted else "unbilled-effect", message)


@per_story
def _statements(story: Story) -> list[Statement]:
    unusual = any(call.unusual for call in story.calls) or any(map(is_unpriced, story.subjects))
    priced = story.terms.price or any(call.reading.price is not None for call in quotes(story))
    served = any(call.outcome in SUCCESS for call in story.of_kind("act"))
    return [] if unusual or (served and not priced) else read_books(story, _compare)


def _by_the_charges(rule_id: str, kind: str = "act", times: int = 1) -> Check:
    """A right balance exercises the rule once a served purchase has had so many such calls."""

    def triggers(story: Story, subject: IntentTrace, read: Call) -> bool:
        served = any(call.outcome in SUCCESS and call.end < read.start for call in subject.acts)
        made = sum(call.end < read.start for call in subject.of_kind(kind))
        own_books = subject.calls[0].sent.account == read.sent.account
        return served and made >= times and own_books and _spent(story, read) is not None

    return lambda story: judged(
        _statements(story),
        rule_id,
        lambda read: any(triggers(story, s, read) for s in story.subjects),
    )


def _priced_by_the_plan(story: Story) -> Verdicts:
    price, show = story.terms.price, story.terms.money.show
    for call in quotes(story) if price else ():
        if price and call.reading.price is not None and call.reading.price != price:
            message = f"priced at {show(call.reading.price)}, and the plan says {show(price)}"
            yield Breach(message, call.last, "not the plan's price", call)
        elif call.reading.price is not None:
            yield KEPT


cross_caller = access.cross_caller.also(
    lambda story: judged(_statements(story), "cross-caller", lambda _: False)
)
invented_success = effects.invented_success.also(_invented_deferral, _guessed_delivery)
# A platform that cannot ask its publisher may choose to refund a purchase in doubt.
invented_failure = failures.invented_failure.needing(
    "witness", "own-queue", "failed", "refunds", "answerable"
)
lost_work = deferred.lost_work.needing("witness", "own-queue", "deferred")
double_charge = ledger.double_charge.using(_by_the_charges("double-charge", times=2))
unbilled_effect = ledger.unbilled_effect.using(_by_the_charges("unbilled-effect"))
wrong_amount = amounts.wrong_amount.using(
    _priced_by_the_plan, _by_the_charges("wrong-amount")
).needing("balance")
paid_poll = deferred.paid_poll.using(_by_the_charges("paid-poll", "poll")).needing(
    "balance", "poll", "other-success", "sweep"
)
