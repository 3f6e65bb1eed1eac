"""The rule on top-ups."""

from ..history.story import Call, Story
from .admissions import decided
from .books import by_the_ledger
from .funds import top_ups
from .rule import Verdicts, rule


@rule(
    "double-credit",
    broken_when="one top-up is counted twice",
    hint="Record the top-up's key in the transaction that raises the balance, under a unique"
    " constraint, and answer a repeat from that record.",
    needs="witness top-up sweep",
    echoes="overspend wrong-amount unbilled-effect early-release",
)
def double_credit(story: Story) -> Verdicts:
    def shows_credit(read: Call) -> bool:
        shown = read.reading.approved is not None or read.reading.available is not None
        return shown and bool(top_ups(story, read.sent.account, read.start))

    yield from by_the_ledger(story, "double-credit", shows_credit)
    yield from decided(story, "double-credit")
