"""A platform's top-ups, in plans that buy nothing, so that only they can move the balance."""

from ..history.events import Reading
from ..history.story import Call, Story, per_story
from . import credits
from .books import Discrepancy, Statement, judged, read_books
from .funds import approved, top_ups
from .rule import Verdicts


def _compare(story: Story, call: Call, start: int) -> Discrepancy | None:
    account, show = call.sent.account, story.terms.money.show
    opening, shown = story.accounts[account], call.reading.available
    before = (opening.baseline or Reading(available=opening.amount)).available
    if shown is None or before is None or opening.seq >= start:
        return None
    least, most = (before - opening.amount + n for n in approved(story, account, start, call.end))
    if least <= shown <= most:
        return None
    is_repeated = shown > most and top_ups(story, account, call.end)
    message = f"the buyer has {show(shown)}, not {show(most if shown > most else least)}"
    return Discrepancy("double-credit" if is_repeated else "wrong-amount", message)


@per_story
def _statements(story: Story) -> list[Statement]:
    is_plain = not story.subjects and not any(call.unusual for call in story.calls)
    return read_books(story, _compare) if is_plain and story.terms.has("top-up") else []


def _counted_once(story: Story) -> Verdicts:
    def follows_a_repeat(read: Call) -> bool:
        return bool(top_ups(story, read.sent.account, read.start))

    return judged(_statements(story), "double-credit", follows_a_repeat)


def are_credited(story: Story) -> Verdicts:
    return judged(_statements(story), "wrong-amount", lambda _: False)


double_credit = credits.double_credit.using(_counted_once).needing(
    "top-up", "balance.available", "sweep"
)
