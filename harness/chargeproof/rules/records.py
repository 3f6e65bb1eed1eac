"""Rules on what a platform keeps of each purchase, for its support to read."""

from ..history.story import SUCCESS, Call, IntentTrace, Story
from . import access
from .rule import KEPT, Breach, Verdict, Verdicts, after_patience, rule


@rule(
    "missing-record",
    broken_when="a purchase that reached the publisher has no trace, no state that says what came"
    " of it, or no receipt for its price",
    hint="Write the attempt's state and its trace id whatever the publisher answers, and the"
    " receipt with the charge.",
    liveness=True,
    needs="witness act.trace|receipt.trace sweep",
)
def missing_record(story: Story) -> Verdicts:
    for subject in story.subjects if not story.last_setback() else ():
        tried = [c for c in subject.acts if any(v.end < c.end for v in subject.visits)]
        if subject.sharers or not (tried and tried[0].answered):
            continue
        if story.terms.allows("act", "trace"):
            yield from _attempt_on_record(story, subject, tried[0])
        served = next((call for call in tried if call.outcome in SUCCESS), None)
        if story.terms.has("own-queue"):  # what it has only accepted is not yet served
            served = next((call for call in subject.views if call.outcome == "committed"), None)
        if served and story.terms.allows("receipt", "trace"):
            for read in _reads(subject, "receipt", served)[-1:]:
                yield _verdict(story, served, read, _lacking_in_receipt(story, read))


def _attempt_on_record(story: Story, subject: IntentTrace, attempt: Call) -> Verdicts:
    """A retry soon mends the record. But one that agrees with the attempt's reply does not lag."""
    reads = _reads(subject, "get", attempt)
    for read in reads:
        current = read.reading.mapped and attempt.reading.mapped and read.outcome == attempt.outcome
        if current and (lack := _lacking_in_state(read)):
            yield Breach(lack, read.last, "not on record", read, ask=None)
            return
    for read in reads[-1:]:
        yield _verdict(story, attempt, read, _lacking_in_state(read))


def _reads(subject: IntentTrace, kind: str, after: Call) -> list[Call]:
    return [call for call in subject.of_kind(kind) if call.start > after.end and call.heeded]


def _lacking_in_state(read: Call) -> str | None:
    if read.outcome == "refused":
        return "the publisher was called, and the purchase shows no attempt"
    return None if read.reading.trace else "the purchase has no trace"


def _lacking_in_receipt(story: Story, read: Call) -> str | None:
    amount, price, show = read.reading.amount, story.terms.price, story.terms.money.show
    if read.outcome != "committed" or not read.reading.trace:
        return "a served purchase has no receipt with a trace"
    if amount is not None and price is not None and amount != price:
        return f"the receipt is for {show(amount)}, not {show(price)}"
    return None


def _verdict(story: Story, attempt: Call, read: Call, lack: str | None) -> Verdict:
    if lack is None:
        return KEPT
    return after_patience(story, Breach(lack, read.last, "not on record", read), attempt.last)


def _redacted(story: Story) -> Verdicts:
    for call in story.of_kind("receipt"):
        if call.reading.leaks or call.sent.ref in call.reading.mentions:
            whose = "publisher's error" if call.reading.leaks else "buyer's input"
            yield Breach(f"a record repeats the {whose}", call.last, "leak", call)
        elif call.ordinary and call.outcome == "committed":
            yield KEPT


leaked_text = access.leaked_text.using(_redacted).needing("witness", "receipt.trace", "sweep")
