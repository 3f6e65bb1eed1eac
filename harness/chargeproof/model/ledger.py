"""The reference ledger: one account's approval, holds and spend, as pure steps."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal

from .money import ZERO


@dataclass(frozen=True)
class Ledger:
    approved: Decimal = ZERO
    holds: Mapping[str, Decimal] = field(default_factory=dict)
    charges: Mapping[str, Decimal] = field(default_factory=dict)

    @property
    def held(self) -> Decimal:
        return sum(self.holds.values(), ZERO)

    @property
    def spent(self) -> Decimal:
        return sum(self.charges.values(), ZERO)

    @property
    def available(self) -> Decimal:
        return self.approved - self.held - self.spent

    def approve(self, total: Decimal) -> "Ledger":
        """Approvals are cumulative totals, so a repeat adds nothing."""
        return replace(self, approved=max(self.approved, total))

    def add(self, top_up: Decimal) -> "Ledger":
        return replace(self, approved=self.approved + top_up)

    def reserve(self, job: str, hold: Decimal) -> "Ledger | None":
        """The ledger with the job admitted, or None if it does not fit. A repeat holds no more."""
        if job in self.holds or job in self.charges:
            return self
        return replace(self, holds={**self.holds, job: hold}) if hold <= self.available else None

    def settle(self, job: str, cost: Decimal) -> "Ledger":
        """Final billing evidence: the only way out of a hold. It acts once."""
        if job not in self.holds:
            return self
        holds = {name: hold for name, hold in self.holds.items() if name != job}
        return replace(self, holds=holds, charges={**self.charges, job: cost})
