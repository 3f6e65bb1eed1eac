"""What can be said of amounts where the target adds or deducts a fee of unknown size."""

from decimal import Decimal

from ..history.story import Call, IntentTrace, Story
from ..model.money import ZERO
from .rule import KEPT, Breach, Verdicts


def agree_but_for_a_fee(story: Story, subject: IntentTrace, acts: list[Call]) -> Verdicts:
    if len({call.sent.amount for call in acts}) == 1:
        yield from _retries_ask_the_same(story, subject, acts[0])
    yield from _replies_state_either(story, subject, acts)


def _retries_ask_the_same(story: Story, subject: IntentTrace, act: Call) -> Verdicts:
    in_parts, first = story.terms.effects_per_intent > 1, dict[object, Decimal]()
    for arrived in (visit.arrived for visit in subject.visits):
        # Parts may share a route and differ in amount, so there only a key shows a retry.
        part = arrived.route, (arrived.provider_key or arrived.visit) if in_parts else None
        if arrived.amount is None:
            continue
        if part not in first:
            first[part] = arrived.amount
        elif arrived.amount == first[part]:
            yield KEPT
        else:
            show, currency = story.terms.money.show, act.sent.currency
            now, was = show(arrived.amount, currency), show(first[part], currency)
            message = f"the provider was asked for {now}, and at first for {was}"
            yield Breach(message, arrived, "another amount", act)


def _replies_state_either(story: Story, subject: IntentTrace, acts: list[Call]) -> Verdicts:
    """A reply may give the amount with its fee or without, so both must be known."""
    sent = [v.arrived.amount for v in subject.visits if v.arrived.amount is not None]
    total = sum((visit.arrived.amount or ZERO for visit in subject.commits), ZERO)
    right = {*sent, total, *(call.sent.amount for call in acts)}
    for call in subject.views if sent else ():
        if call.outcome != "committed" or (stated := call.reading.amount) is None:
            continue
        if any(each and abs(stated - each) <= story.terms.tolerance for each in right):
            yield KEPT
        else:
            found, due = (story.terms.money.show(n, call.sent.currency) for n in (stated, sent[0]))
            yield Breach(f"the reply says {found}, not {due}", call.last, "another amount", acts[0])
