"""What one job may be held for, and what its provider billed."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from ..history.story import NEVER, IntentTrace, ProviderCall, Story
from ..model.money import ZERO
from ..model.prices import USUAL_INPUT, WORD_BYTES, Prices
from .funds import approved
from .matching import is_doubtful

# Of a long request, the part that is not its prompt.
ENVELOPE_BYTES = 4096


def cost_of(visits: Iterable[ProviderCall]) -> Decimal:
    return sum((visit.bill or ZERO for visit in visits), ZERO)


@dataclass(eq=False)
class PricedJob:
    story: Story
    subject: IntentTrace
    until: int = NEVER  # when its key, past the replay window, began another job

    @cached_property
    def account(self) -> str:
        return self.subject.acts[0].sent.account

    @cached_property
    def asked(self) -> int:
        return self.subject.acts[0].start

    @cached_property
    def all_visits(self) -> list[ProviderCall]:
        return [visit for visit in self.subject.visits if self.asked < visit.start < self.until]

    @cached_property
    def visits(self) -> list[ProviderCall]:
        """Its calls to routes that bill. A free one needs no hold."""
        return [visit for visit in self.all_visits if not visit.is_free]

    @cached_property
    def prices(self) -> Prices:
        """With no tariff, the ceiling is all that there is to hold."""
        return self.story.terms.tariff or Prices(output=Decimal(1))

    @cached_property
    def ceilings(self) -> list[Decimal]:
        """Those that may have been admitted. A request with none is told its ceiling."""
        acts = self.subject.acts
        admitted = [call for call in acts if call.outcome != "refused"] or acts
        asked = [call.sent.amount for call in admitted if call.sent.amount is not None]
        told = [call.reading.ceiling for call in self.subject.views if call.reading.ceiling]
        return sorted(asked or told or [ZERO]) if self.prices.output else [ZERO]

    @cached_property
    def is_open_ended(self) -> bool:
        """Whether its output has a price and no ceiling."""
        return bool(self.story.terms.tariff and self.prices.output and not self.ceilings[-1])

    @cached_property
    def may_be_refused(self) -> bool:
        """Whatever room there is."""
        too_long = self._size > USUAL_INPUT * WORD_BYTES + ENVELOPE_BYTES
        has_choices = self.subject.acts[0].sent.choices > 1
        return self.is_open_ended or has_choices or bool(self.story.terms.tariff and too_long)

    @cached_property
    def is_streamed(self) -> bool:
        """A gateway may meter a model's stream as it flows, and cut it when the money runs out."""
        return self.subject.acts[0].sent.stream and any(v.arrived.tokens for v in self.visits)

    @cached_property
    def least_hold(self) -> Decimal:
        """A gateway may lower the provider's limit to what is left, and hold only that."""
        if self.all_visits and not self.visits:
            return ZERO
        first, factor = (
            self.visits[0].arrived if self.visits else None,
            self.story.terms.hold_factor,
        )
        limit = first.amount if first else None
        if self.is_open_ended and limit is None and not self.is_streamed:
            return cost_of(self.visits[:1]) * min(factor, Decimal(1))
        output = min(self.ceilings[0], limit or self.ceilings[0])
        output = ZERO if self.is_streamed else limit if self.is_open_ended and limit else output
        rest = self.prices.call + (first.tokens if first else 0) * self.prices.input
        return output * factor + rest * min(factor, Decimal(1))

    @cached_property
    def hold(self) -> Decimal:
        """What must be free to admit it. A gateway with no holds needs as much."""
        ceiling = self.ceilings[-1]
        if self.is_open_ended and self.account in self.story.accounts:
            limits = (visit.arrived.amount or ZERO for visit in self.visits)
            whole = approved(self.story, self.account, NEVER, NEVER)[1]
            ceiling = max(whole + self.story.terms.allowance, *limits, self.story.terms.budget)
        return (ceiling + self.prices.estimate(self._size)) * (self.story.terms.hold_factor or 1)

    @cached_property
    def billed(self) -> Decimal:
        return cost_of(self.visits)

    @cached_property
    def billed_under_ceiling(self) -> Decimal:
        """The part of its bills that the ceiling bounds."""
        return sum(map(self.output_of, self.visits), ZERO)

    def output_of(self, visit: ProviderCall) -> Decimal:
        if visit.usage:
            return visit.usage.output * self.prices.output
        return visit.bill - self.prices.call if visit.bill else ZERO

    @cached_property
    def may_be_waived(self) -> bool:
        """Where the provider bills a job however it ends, a void undoes no charge."""
        undoing = {visit.arrived.kind for visit in self.subject.reversals}
        return bool(undoing - ({"void"} if self.story.terms.has("bills-failed") else set()))

    @cached_property
    def charges(self) -> tuple[Decimal, Decimal]:
        """The least and the most that it may be charged once settled."""
        if not self.may_be_waived:
            return self._usual_charges
        # A gateway may waive what it tried to undo, though the provider refused.
        may_be_undone = any(v.made or is_doubtful(v) for v in self.subject.reversals)
        return ZERO, max(self.hold, self.billed) if may_be_undone else self._usual_charges[1]

    @property
    def _usual_charges(self) -> tuple[Decimal, Decimal]:
        if self.story.terms.charges == "cost":
            return self.billed, self.billed
        ended = [call for call in self.subject.views if call.outcome in ("committed", "failed")]
        stated = [call.reading.charge for call in ended if call.reading.charge is not None]
        is_in_range = bool(stated) and self.billed <= stated[-1] <= self.hold
        most = stated[-1] if is_in_range else max(self.hold, self.billed)
        if ended and ended[-1].outcome == "failed" and not (self.subject.commits or self.billed):
            # Its reply may show the price that it had, though that was given back.
            is_free = self.story.terms.has("refunds") and not any(map(is_doubtful, self.visits))
            return ZERO, ZERO if is_free else most
        return most if is_in_range else self.billed, most

    @cached_property
    def _size(self) -> int:
        return max(call.sent.size for call in self.subject.acts)
