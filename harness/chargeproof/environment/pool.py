"""A fixed pool of accounts, with what earlier plans have left in each."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from ..contracts.metering import smallest_hold
from ..errors import RunStopped
from ..model.money import ZERO
from ..model.terms import Terms
from ..targetfile.schema import TargetFile

# With less of its budget left, an account is too small to scale a plan to.
LEAST_USEFUL = Decimal("0.1")
# A watch keeps its account for about this many seconds at most.
LONGEST_WAIT = 70


@dataclass
class Pooled:
    name: str
    least: Decimal
    most: Decimal


class Pool:
    def __init__(self, file: TargetFile, terms: Terms) -> None:
        self._free = [Pooled(name, terms.budget, terms.budget) for name in file.accounts.pool]
        self._useful = max(terms.budget * LEAST_USEFUL, smallest_hold(file, terms))
        self._budget, self._refills = terms.budget, bool(terms.period)
        # A top-up may lapse with its period, and then says nothing of what is left.
        self._tops_up = terms.has("top-up") and not terms.period
        self.size = len(self._free)
        self._returned = asyncio.Event()

    @property
    def has_room(self) -> bool:
        return any(self._tops_up or account.least >= self._useful for account in self._free)

    def needs_top_up(self, account: Pooled) -> bool:
        return self._tops_up and account.least < self._useful

    def note_empty(self, account: Pooled) -> None:
        """Where `fund` adds to an account, it may be the only way in which one gets any money."""
        if self._tops_up and account.least == account.most == self._budget:
            account.least = account.most = ZERO

    async def take(self) -> Pooled:
        """The fullest account. While none that is free has room, one that is in use may."""
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_WAIT):
                while not self.has_room and len(self._free) < self.size:
                    self._returned.clear()
                    await self._returned.wait()
        if not self.has_room:
            raise RunStopped("The pool's accounts are spent. List more in [accounts] pool.")
        # One that was topped up comes after a fresh one, or it would be topped up without end.
        best = max(self._free, key=lambda each: (min(each.least, self._budget), -each.most))
        self._free.remove(best)
        return best

    def give_back(self, account: Pooled, least: Decimal, most: Decimal) -> None:
        if self._refills:  # a period may end while it lies idle, and a top-up with it
            least, most = min(least, self._budget), max(account.most, most, self._budget)
        self._free.append(Pooled(account.name, least, most))
        self._returned.set()
