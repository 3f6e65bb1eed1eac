"""Matching the provider's commits to the calls that caused them, and to the evidence shown."""

from ..history.events import Reading
from ..history.story import SUCCESS, Call, IntentTrace, ProviderCall, Story
from .objects import lives

PAYMENT_REQUIRED = 402


def cause_of(subject: IntentTrace, visit: ProviderCall) -> Call | None:
    """The act whose content the visit carries, or None if acts of other content may have."""
    payment = visit.made and visit.made.parent
    visit = next((each for each in subject.visits if each.made and each.made.id == payment), visit)
    arrived = visit.arrived
    acts = (call for sender in (*subject.sharers, subject) for call in sender.acts)
    earlier = [c for c in acts if c.sent.ref == arrived.ref and c.start < visit.start]
    alike = [call for call in earlier if call.sent.amount == arrived.amount] or earlier
    timed = not (visit.commit and visit.commit.probed)  # a probe sees it at some later time
    live = [call for call in alike if timed and _may_still_dispatch(subject, call, visit)] or alike
    return live[-1] if len({call.content for call in live}) == 1 else None


def _may_still_dispatch(subject: IntentTrace, call: Call, visit: ProviderCall) -> bool:
    """Work can outlast its reply: it was accepted, or held, or the target timed itself out."""
    if call.end > visit.start or call.outcome == "accepted":
        return True
    dispatched = any(call.start < other.start < visit.start for other in subject.visits)
    return call.outcome in ("held", "unknown") and not dispatched


def held_content(subject: IntentTrace) -> Call | None:
    """An act that has the content which the key is known to hold."""
    causes = (cause_of(subject, visit) for visit in subject.commits if not subject.sharers)
    successes = (call for call in subject.acts if call.outcome in SUCCESS)
    return next(causes, None) or next(successes, None)


def is_unpriced(subject: IntentTrace) -> bool:
    """Whether a variant with other content may hold its key. That may cost anything."""

    def is_held_before(variant: Call) -> bool:
        earlier = (call for call in subject.acts if call.start < variant.start)
        return any(call.outcome in (*SUCCESS, "held") for call in earlier) or any(
            visit.made and visit.start < variant.start for visit in subject.visits
        )

    return any(
        call.outcome not in ("refused", "in-progress") and not is_held_before(call)
        for call in subject.acts
        if call.sent.form_is == "other-content"
    )


def latest_of_each_content(subject: IntentTrace) -> list[Call]:
    return list({call.content: call for call in subject.acts}.values())


def proven_effects(story: Story, subject: IntentTrace, call: Call) -> frozenset[str]:
    """The provider's payments for this intent that the reply names as its evidence."""
    return payments_named(story, subject, call.reading.evidence or "")


def payments_named(story: Story, subject: IntentTrace, evidence: str) -> frozenset[str]:
    life = lives(story)
    real = [v.object for v in subject.visits if v.commit or v.object in life.authorized]
    drafts = (v.object for v in subject.visits if v.made and v.arrived.route in story.terms.drafts)
    if any(each in evidence for each in drafts):  # a draft keeps its id once it is bought
        return frozenset(real)
    return frozenset(each for each in real if any(name in evidence for name in life.family(each)))


def key_sharers(story: Story, subject: IntentTrace) -> list[IntentTrace]:
    """Other intents sent under one of this one's keys."""
    keys = {call.sent.key for call in subject.acts}
    return [
        other
        for other in story.subjects
        if other is not subject and any(call.sent.key in keys for call in other.acts)
    ]


def is_another_try(story: Story, subject: IntentTrace) -> bool:
    """Whether it only sends another's order under a new key, where that must not pay again."""
    if not story.terms.has("paid-once") or any(c.sent.change != "key" for c in subject.acts):
        return False
    # Another tenant, or another operation, was given an order of its own.
    return any(
        first.start < own.start and _orderer(first) == _orderer(own)
        for own in subject.acts[:1]
        for other in subject.sharers
        for first in other.acts[:1]
    )


def _orderer(call: Call) -> tuple[bool, str]:
    return call.sent.by == "stranger", call.sent.operation


def is_doubtful(visit: ProviderCall) -> bool:
    """Whether the target was left not knowing what the provider did."""
    answer = visit.answer
    return (
        answer is None
        or not answer.heard
        or answer.answer in ("error", "dropped")
        or answer.refusal == "in-use"
    )


def may_be_admitted(subject: IntentTrace, before: int) -> bool:
    """Whether an act sent by then was anything but held or refused."""
    return any(c.start < before and c.outcome not in ("refused", "held") for c in subject.acts)


def is_replay(story: Story, call: Call, reading: Reading) -> bool:
    """A non-2xx that carries the real evidence, for identical content."""
    if not call.is_work or not (reading.evidence or reading.id):
        return False
    subject = next((each for each in story.subjects if call in each.acts), None)
    held = subject and held_content(subject)
    if not subject or (held and held.content != call.content):
        return False
    named = reading.evidence or reading.id or ""
    shown = (c.reading for c in subject.acts if c.outcome == "committed")
    return any(v.commit and v.commit.effect in named for v in subject.visits) or any(
        (earlier.evidence or earlier.id) == named for earlier in shown
    )


def may_lack_funds(story: Story, subject: IntentTrace) -> bool:
    """Whether a platform's buyer may have spent all that its account was given."""
    if not story.terms.has("quotes-apart"):
        return False
    account = subject.calls[0].sent.account
    quoted = (call.reading.price for call in story.calls if call.reading.price)
    price, funded = story.terms.price or max(quoted, default=None), story.accounts.get(account)
    if not (price and funded):
        return any(call.reply and call.reply.status == PAYMENT_REQUIRED for call in subject.calls)
    purchases = sum(each.calls[0].sent.account == account for each in story.subjects)
    return purchases * price > funded.amount - funded.doubt
