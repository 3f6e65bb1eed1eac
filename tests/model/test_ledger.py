from decimal import Decimal

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from chargeproof.model.ledger import Ledger
from support.seeded import seeded

JOBS = st.sampled_from("abcd")


class AgainstRunningTotals(RuleBasedStateMachine):
    """The ledger sums its jobs. This keeps whole-number counters, as a gateway would."""

    def __init__(self):
        super().__init__()
        self.ledger, self.approved, self.free, self.spent = Ledger(), 0, 0, 0
        self.open, self.known = {}, set()

    @rule(total=st.integers(0, 30))
    def approve(self, total):
        self.ledger = self.ledger.approve(Decimal(total))
        if total > self.approved:
            self.approved, self.free = total, self.free + total - self.approved

    @rule(job=JOBS, hold=st.integers(0, 15))
    def reserve(self, job, hold):
        after = self.ledger.reserve(job, Decimal(hold))
        assert (after is not None) == (job in self.known or hold <= self.free)
        if after and job not in self.known:
            self.known.add(job)
            self.open[job], self.free = hold, self.free - hold
        self.ledger = after or self.ledger

    @rule(job=JOBS, cost=st.integers(0, 15))
    def settle(self, job, cost):
        cost = min(cost, self.open.get(job, cost))
        self.ledger = self.ledger.settle(job, Decimal(cost))
        if job in self.open:
            self.free, self.spent = self.free + self.open.pop(job) - cost, self.spent + cost

    @invariant()
    def the_figures_agree_and_nothing_is_overspent(self):
        ledger = self.ledger
        assert (ledger.available, ledger.spent) == (self.free, self.spent)
        assert 0 <= ledger.held == sum(self.open.values()) <= ledger.approved - ledger.spent


TestLedger = AgainstRunningTotals.TestCase
TestLedger.settings = seeded(20, stateful_step_count=15)


def test_settling_frees_only_the_unused_part_and_only_once():
    held = Ledger().approve(Decimal(20)).reserve("a", Decimal(12))
    assert held.reserve("b", Decimal("8.01")) is None
    assert held.reserve("b", Decimal(8)).available == 0
    assert held.reserve("a", Decimal(12)) == held == held.approve(Decimal(10))
    settled = held.settle("a", Decimal(8))
    assert (settled.held, settled.spent, settled.available) == (0, 8, 12)
    assert settled.settle("a", Decimal(1)) == settled == settled.reserve("a", Decimal(1))
