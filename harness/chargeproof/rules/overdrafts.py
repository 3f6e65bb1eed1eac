"""The rule that purchases which arrive together get no more than they would one at a time.

A platform may give credit, so its limit is not assumed. It is read from a second account.
"""

from dataclasses import replace
from itertools import pairwise

from ..history.events import Event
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
    # Funds may be checked only as the purchase is executed, so like is compared with like.
    is_executed = any(each.acts for each in (*in_turn, *together))
    grants, word = (_deliveries, "served") if is_executed else (_confirmations, "paid for")
    served, most = sorted(grants(together), key=lambda each: each[0].seq), len(grants(in_turn))
    if len(served) <= most:
        yield KEPT
    elif most and _was_turned_away(in_turn[-1]):
        message = f"{len(served)} purchases at once were {word}, on funds that allow {most} in turn"
        event, purchase = served[most]
        yield Breach(message, event, "unfunded", purchase.calls[0])


def _deliveries(purchases: list[IntentTrace]) -> list[tuple[Event, IntentTrace]]:
    return [(visit.arrived, each) for each in purchases for visit in each.commits[:1]]


def _confirmations(purchases: list[IntentTrace]) -> list[tuple[Event, IntentTrace]]:
    payments = ((call, each) for each in purchases for call in each.of_kind("pay")[:1])
    return [(call.last, each) for call, each in payments if call.outcome == "committed"]


def _came_in_turn(purchases: list[IntentTrace]) -> bool:
    firsts = [(each.acts or each.of_kind("pay") or each.calls)[0] for each in purchases]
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
