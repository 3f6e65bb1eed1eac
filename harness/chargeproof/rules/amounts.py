"""The rule that the request, the provider and the reply agree on the amount and the currency."""

from collections.abc import Iterable
from decimal import Decimal

from ..history.story import Call, IntentTrace, Story
from ..model.provider import ROOTS
from .fees import agree_but_for_a_fee
from .matching import is_unpriced
from .objects import lives
from .rule import KEPT, Breach, Verdicts, rule


@rule(
    "wrong-amount",
    broken_when="provider, books and reply disagree on the amount",
    hint="Carry one exact amount, in one unit, from the request to the provider, the books and"
    " the reply. If only the units differ, set `money` for that side in the target file.",
    needs="amount",
    echoes="leaked-hold false-refusal",
)
def wrong_amount(story: Story) -> Verdicts:
    for subject in story.subjects:
        senders = subject, *subject.sharers
        acts = [call for each in senders for call in each.acts]
        if acts and not any(map(is_unpriced, senders)):
            has_fee = story.terms.has("fee")
            yield from (agree_but_for_a_fee if has_fee else _amounts_agree)(story, subject, acts)
            yield from _currencies_agree(subject, acts)
            if not has_fee and not any(call.kind.moves for call in subject.shared_changes):
                yield from _whole_amount_moved(story, subject, acts)


def _amounts_agree(story: Story, subject: IntentTrace, acts: list[Call]) -> Verdicts:
    terms, currency = story.terms, acts[0].sent.currency
    # An intent that takes several effects may split its amount among them.
    whole = [v for v in subject.visits if v.arrived.kind in ROOTS and terms.effects_per_intent == 1]
    paid = [(v.arrived, v.arrived.amount, "the provider was asked for") for v in whole]
    done = [call for call in subject.views if call.outcome == "committed"]
    stated = [(call.last, call.reading.amount, "the reply says") for call in done]
    expected = {call.sent.amount for call in acts if call.sent.amount is not None}
    if not expected and paid:  # the target sets the price, so the rest must match its first call
        _, price, _ = paid.pop(0)
        expected = set() if price is None else {price}

    def is_among(amount: Decimal, amounts: Iterable[Decimal | None]) -> bool:
        return any(each is not None and abs(amount - each) <= terms.tolerance for each in amounts)

    # Of several amounts that were offered for one intent, a reply must state the one that was paid.
    moved = [visit.arrived.amount for visit in whole if visit.commit or visit.made]
    taken = {each for each in expected if is_among(each, moved)} or expected
    for claims, right in ((paid, expected), (stated, taken)):
        for event, amount, who in claims:
            if amount is None or not right:
                continue
            if is_among(amount, right):
                yield KEPT
            else:
                found, due = (terms.money.show(each, currency) for each in (amount, min(right)))
                yield Breach(f"{who} {found}, not {due}", event, "another amount", acts[0])


def _whole_amount_moved(story: Story, subject: IntentTrace, acts: list[Call]) -> Verdicts:
    """Parts and captures must come to what was asked for, and none may be more."""
    terms, asked = story.terms, {call.sent.amount for call in acts}
    in_parts = terms.effects_per_intent > 1
    parts = [v for v in subject.visits if v.arrived.kind == "capture" or (in_parts and v.commit)]
    amounts = [visit.arrived.amount for visit in parts if visit.arrived.amount is not None]
    if asked == {None} and in_parts:  # the target sets the price, and its reply says what it is
        done = (call for call in subject.views if call.outcome == "committed")
        asked = {call.reading.amount for call in done} - {None}
    if len(asked) != 1 or (due := asked.pop()) is None or not amounts:
        return
    wrong = max(amounts) if max(amounts) > due + terms.tolerance else None
    if wrong is None and any(call.outcome == "committed" for call in subject.views):
        taken = amounts if in_parts else [lives(story).captured(v.object) for v in subject.commits]
        complete = not in_parts or len(amounts) == terms.effects_per_intent
        if complete and taken and all(abs(n - due) > terms.tolerance for n in (sum(taken), *taken)):
            wrong = Decimal(sum(taken))
    if wrong is None:
        yield KEPT
    else:
        found, owed = (terms.money.show(each, acts[0].sent.currency) for each in (wrong, due))
        message = f"the provider was asked for {found}, not {owed}"
        yield Breach(message, parts[-1].arrived, "another amount", acts[0])


def _currencies_agree(subject: IntentTrace, acts: list[Call]) -> Verdicts:
    asked = {call.sent.currency or call.sent.typed_currency for call in acts}
    for visit in subject.visits if None not in asked else ():
        if (currency := visit.arrived.currency) not in (None, *asked):
            message = f"the provider was asked for {currency}, not {min(filter(None, asked))}"
            yield Breach(message, visit.arrived, "another currency", acts[0])
        elif currency:
            yield KEPT
