"""The rule that purchases which arrive together get no more than they would one at a time.

A platform may give credit, so its limit is not assumed. It is read from a second account.
"""

from dataclasses import replace
from itertools import pairwise

from ..history.story import IntentTrace, Story
from ..model import faults
from . import ledger
from .rule import KEPT, Breach, Verdicts


def _by_comparison(story: Story) -> Verdicts:
    if "burst" not in story.faults or not story.faults <= faults.RACES:
        return
    purchases = {
        name: [each for each in story.subjects if each.calls[0].sent.account == name]
        for name in story.accounts
    }
    for name, in_turn in purchases.items():
        for other, together in purchases.items():
            is_alike = story.accounts[name].amount == story.accounts[other].amount
            if is_alike and _came_in_turn(in_turn) and not _came_in_turn(together):
                yield from _compared(story, in_turn, together)


def _compared(story: Story, in_turn: list[IntentTrace], together: list[IntentTrace]) -> Verdicts:
    served = sorted((each for each in together if each.commits), key=lambda s: s.commits[0].start)
    most = sum(bool(each.commits) for each in in_turn)
    if len(served) <= most:
        yield KEPT
    elif most and _was_turned_away(in_turn[-1]):
        message = f"{len(served)} purchases at once were served, on funds that allow {most} in turn"
        yield Breach(message, served[most].commits[0].arrived, "unfunded", served[most].calls[0])


def _came_in_turn(purchases: list[IntentTrace]) -> bool:
    firsts = [(each.acts or each.calls)[0] for each in purchases]
    return all(one.end < later.start for one, later in pairwise(firsts))


def _was_turned_away(purchase: IntentTrace) -> bool:
    told = [call for call in purchase.calls if call.outcome in ("refused", "failed")]
    return bool(told) and not purchase.visits and not any(c.throttled for c in purchase.calls)


overspend = (
    replace(ledger.overspend, needs_fault=frozenset({"burst"}))
    .using(_by_comparison)
    .needing("witness", "marker", "sized-funds", "sweep")
    .hinting("Check the buyer's funds and take the price in one atomic step.")
)
