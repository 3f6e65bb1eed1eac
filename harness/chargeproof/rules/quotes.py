"""Rules on a publisher's quote, and on the live action that must honour it."""

from collections.abc import Iterator
from decimal import Decimal

from ..history.story import SUCCESS, Call, IntentTrace, Story
from .rule import KEPT, Breach, Verdicts, rule


def quotes(story: Story) -> list[Call]:
    return [
        call for call in story.of_kind("quote") if call.outcome == "committed" and call.ordinary
    ]


@rule(
    "quote-effect",
    broken_when="a quote costs money or causes an effect",
    hint="A quote only prices the work and issues a token. Its amount is 0, and its receipt"
    " does not name the paid operation.",
    needs="quote",
    echoes="double-effect invented-success changed-content",
)
def quote_effect(story: Story) -> Verdicts:
    for call in (each for each in story.of_kind("quote") if each.ordinary and each.answered):
        ref, reading = call.sent.ref, call.reading
        acts = [act.start for act in story.of_kind("act") if act.sent.ref == ref and act.reached]
        early = [v for v in story.effects(ref) if not any(start < v.start for start in acts)]
        if early:
            yield Breach(
                "a quote reached the provider", early[0].arrived, "before any action", call
            )
        elif reading.amount:
            yield Breach("a quote costs money", call.last, "must be free", call)
        elif reading.price and reading.billed and reading.billed == reading.priced:
            yield Breach("a quote's receipt names the paid operation", call.last, "billed", call)
        elif call.outcome == "committed":
            yield KEPT


@rule(
    "incomplete-quote",
    broken_when="a quote lacks its token, operation, price or currency",
    hint="Return a commit token and the priced operation with every quote.",
    needs="quote",
    echoes="receipt-mismatch bad-declaration false-refusal",
)
def incomplete_quote(story: Story) -> Verdicts:
    for call in quotes(story):
        reading = call.reading
        parts = {
            "token": reading.token,
            "priced": reading.priced,
            "price": reading.price,
            "price_currency": reading.price_currency,
        }
        missing = [
            name.replace("priced", "operation").removeprefix("price_")
            for name, value in parts.items()
            if value is None and story.terms.allows("quote", name)
        ]
        message = f"a quote has no {' or '.join(missing)}"
        yield Breach(message, call.last, "", call) if missing else KEPT


def bound_to_quoted_content(story: Story) -> Verdicts:
    for subject in story.subjects:
        quoted = {call.sent.ref for call in subject.of_kind("quote")}
        for call in subject.acts:
            if quoted and call.sent.ref not in quoted and call.answered:
                run = story.effects(call.sent.ref)
                if run:
                    message = "a token ran content that was never quoted"
                    yield Breach(message, run[0].arrived, "not quoted", call)
                elif call.heeded:
                    yield KEPT


@rule(
    "draft-as-result",
    broken_when='a live action answers with a draft, preview or "ready" as its success',
    hint="Until the effect has committed, answer in progress or a clear failure, to an"
    " overlapping retry above all.",
    echoes="lost-result false-refusal",
)
def draft_as_result(story: Story) -> Verdicts:
    for call in story.of_kind("act"):
        if call.outcome == "draft" and call.ordinary:
            yield Breach("a live action passes a draft off as success", call.last, "a draft", call)
        elif call.heeded and call.ordinary:
            yield KEPT


@rule(
    "unclear-failure",
    broken_when="after the provider's definite no, a live action answers with a 2xx that says"
    " neither that it worked nor that it failed",
    hint="Answer `success: false`, an error, or an error status. If the reply does say so in"
    " words of its own, map it in the act's `outcomes`.",
    severity="warning",
    needs="witness",
    needs_fault={"provider-decline"},
)
def unclear_failure(story: Story) -> Verdicts:
    for subject in story.subjects:
        declines = [v for v in subject.visits if v.answer and v.answer.answer == "declined"]
        for call in subject.acts if declines else ():
            declined = call.answered and any(call.start < v.end < call.end for v in declines)
            if not declined or any(visit.committed_at < call.end for visit in subject.visits):
                continue
            reading, status = call.reading, (call.reply and call.reply.status) or 0
            if reading.mapped or reading.error_code or status >= 300 or call.outcome in SUCCESS:
                yield KEPT
            else:
                yield Breach("declined, and the reply does not say so", call.last, "unclear", call)


@rule(
    "receipt-mismatch",
    broken_when="a receipt's operation, amount or currency is not the quote's,"
    " an acceptance names no operation, or a retry asks the provider for another amount",
    hint="Bill the operation, amount and currency that were quoted with the token.",
    needs="quote stated-amount",
)
def receipt_mismatch(story: Story) -> Verdicts:
    for subject in story.subjects:
        quoted = [call for call in subject.of_kind("quote") if call.outcome == "committed"]
        yield from _one_price_at_the_provider(story, subject) if quoted else ()
        for call in subject.acts if quoted else ():
            if call.outcome not in SUCCESS:
                continue
            replayed = any(other.start < call.end for other in subject.acts if other is not call)
            if replayed and call.reading.amount == 0:
                continue  # nothing more is due on a replay, and a receipt may say so
            differences = [_difference(story, quote, call) for quote in quoted]
            if all(differences):
                yield Breach(f"the receipt has {differences[0]}", call.last, "not as quoted", call)
            elif call.reading.amount is not None or call.reading.billed:
                yield KEPT


def _one_price_at_the_provider(story: Story, subject: IntentTrace) -> Verdicts:
    """The provider's price need not be the quote's, but one token's tries must agree on it."""
    is_one_job = len({call.content for call in subject.acts}) == 1 and not subject.sharers
    first: dict[str, Decimal] = {}
    for arrived in (visit.arrived for visit in subject.visits if is_one_job):
        if arrived.amount is None or story.terms.effects_per_intent > 1:
            continue
        if (due := first.setdefault(arrived.route, arrived.amount)) != arrived.amount:
            found, earlier = map(story.terms.money.show, (arrived.amount, due))
            message = f"the provider was asked for {earlier}, and on a later try for {found}"
            yield Breach(message, arrived, "another amount", subject.acts[0])


def _difference(story: Story, quote: Call, act: Call) -> str:
    quoted, receipt, show = quote.reading, act.reading, story.terms.money.show
    if quoted.priced and receipt.billed and receipt.billed != quoted.priced:
        return f"operation {receipt.billed}, not {quoted.priced}"
    has_receipts = quoted.amount is not None or receipt.amount is not None
    must_name = act.outcome == "accepted" and has_receipts and story.terms.allows("act", "billed")
    if must_name and quoted.price and quoted.priced and not receipt.billed:
        return f"no operation, and {quoted.priced} was quoted"
    if quoted.price_currency and receipt.currency not in (None, quoted.price_currency):
        return f"currency {receipt.currency}, not {quoted.price_currency}"
    if quoted.price is not None and receipt.amount is not None and receipt.amount != quoted.price:
        return f"amount {show(receipt.amount)}, not {show(quoted.price)}"
    return ""


@rule(
    "bad-declaration",
    broken_when="the manifest or tool manual omits prepay or a payment tool's refund note,"
    " or a quote (with none, a receipt) departs from the pricing plan",
    hint="Declare what the endpoint does, and bill only the plan's operations at its prices.",
    needs="declared",
    echoes="receipt-mismatch",
)
def bad_declaration(story: Story) -> Verdicts:
    terms, show = story.terms, story.terms.money.show
    for call, operation, price, currency in _prices_given(story):
        listed, faults = terms.prices.get(operation or ""), list(terms.declaration_faults)
        how = "billed" if call.is_work else "quoted"
        if terms.prices and operation and listed is None:
            faults.append(f"the pricing plan has no operation {operation}")
        elif listed is not None and price is not None and price != listed:
            faults.append(f"{how} at {show(price)}, and the plan says {show(listed)}")
        if terms.plan_currency and currency not in (None, terms.plan_currency):
            faults.append(f"{how} in {currency}, not {terms.plan_currency}")
        yield Breach("; ".join(faults), call.last, "", call) if faults else KEPT


def _prices_given(story: Story) -> Iterator[tuple[Call, str | None, Decimal | None, str | None]]:
    """Each quote's operation, price and currency. A listing with none is held to its receipts."""
    for call in quotes(story):
        yield call, call.reading.priced, call.reading.price, call.reading.price_currency
    for call in story.of_kind("act") if not story.terms.has("quote") else ():
        receipt = call.reading
        if call.ordinary and call.outcome in SUCCESS:
            # A free result keeps the SDK's default currency, and may name anything.
            paid = receipt.billed, receipt.amount, receipt.currency
            yield call, *(paid if receipt.amount else (None, None, None))
