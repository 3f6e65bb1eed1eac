"""Whether some order of overlapping ledger moves explains a refusal."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Final, Literal

from .ledger import Ledger

SEARCH_LIMIT: Final = 5000


@dataclass(frozen=True)
class Move:
    """A ledger step that took effect at some moment from `start` to `end`, or perhaps never."""

    kind: Literal["approve", "add", "reserve", "settle"]
    job: str
    amount: Decimal
    start: int
    end: int
    optional: bool = False

    def apply(self, ledger: Ledger) -> Ledger | None:
        if self.kind == "approve":
            return ledger.approve(self.amount)
        if self.kind == "add":
            return ledger.add(self.amount)
        if self.kind == "reserve":
            return ledger.reserve(self.job, self.amount)
        return ledger.settle(self.job, self.amount) if self.job in ledger.holds else None


def explains_refusal(moves: Sequence[Move], hold: Decimal, start: int, end: int) -> bool:
    """Whether the ledger can lack room for `hold` at some moment from `start` to `end`.

    Adding up the most that each job may hold is not enough. With 20 approved, two calls of 12
    whose replies were lost may each be held, but never both: a refusal of 8 is still false.
    Past the limit the answer is yes, since only a finished search may accuse.

    A set of moves is visited once, which is sound only because it gives one ledger in any order.
    So totals and top-ups must not be mixed, and the end of a period is no move: the caller leaves
    out the jobs of a period that is over.
    """
    moves = [move for move in moves if move.start < end]
    stack = [(frozenset[int](), Ledger())]
    seen = {stack[0][0]}
    passed_start = False
    while stack:
        done, ledger = stack.pop()
        waiting = [index for index in range(len(moves)) if index not in done]
        # Nothing may take effect that started after a move still owed had ended.
        due = min((moves[i].end for i in waiting if not moves[i].optional), default=end)
        if start <= due:
            passed_start = True
            if hold > ledger.available:
                return True
        latest = max((moves[index].start for index in done), default=0)
        for index in waiting:
            move, following = moves[index], done | {index}
            in_time = move.start <= due and latest <= move.end
            if in_time and following not in seen and (after := move.apply(ledger)):
                seen.add(following)
                stack.append((following, after))
        if len(seen) > SEARCH_LIMIT:
            return True
    # With no legal order at all the account was overspent, which another rule reports.
    return not passed_start
