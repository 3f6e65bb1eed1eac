"""From a plan's nominal amounts to ones that this target can take."""

from decimal import Decimal
from math import ceil
from typing import Final

from ..contracts.metering import size_of
from ..environment.session import Session
from ..history.story import Story
from ..model.money import ZERO, Money
from ..model.operations import MAIN
from ..model.plan import NOMINAL_BUDGET, USUAL_COST, Intent, Step
from ..model.prices import LEAST_LIMIT, LONGEST_REQUEST, USUAL_INPUT, WORD_BYTES
from ..rules.payment.trace import payments
from .attempt import BoundIntent, OpenAccount

CENT: Final = Decimal("0.01")
# The price of a long input, and of one that is too long, as shares of the budget.
LONG_SHARE: Final = Decimal("0.1")
PAST_THE_BUDGET: Final = Decimal("1.05")


class Amounts:
    def __init__(self, session: Session) -> None:
        self._file, self._terms, self._means = session.file, session.terms, session.profile
        self._ledger, self._prices = session.terms.has("ledger"), session.terms.tariff

    def money(self, operation: str | None) -> Money:
        """The format in which the operation's `{amount}` is written."""
        table = self._file.operations[operation] if operation else None
        if table and table.kind == MAIN and self._prices and self._prices.limit_unit:
            return Money("units", self._file.money.currency, price=self._prices.limit_unit)
        return self._file.money_of(table.money if table else None)

    def estimate(self, intent: Intent) -> Decimal:
        """The most that a gateway may hold for a short request, beyond its ceiling."""
        act = self._file.operations[intent.operation]
        return self._prices.estimate(size_of(act)) if self._prices else ZERO

    def of_intent(self, intent: Intent, account: OpenAccount) -> tuple[Decimal, Decimal]:
        """What it asks for, and what the provider will bill."""
        if self._ledger:
            scale = account.scale / (self._terms.hold_factor or 1)
        else:  # 12.00 becomes 1200 yen
            scale = max(self.money(intent.operation).unit(intent.currency) / CENT, Decimal(1))
        amount = self._rounded(intent, self._less_the_rest(intent, scale))
        if self._terms.has("sized-by-input") and intent.cost is None:
            # An estimate may take each byte for a token.
            return amount, amount if intent.billing == "greedy" else amount / WORD_BYTES
        cost = amount * USUAL_COST if intent.cost is None else intent.cost * scale
        return amount, min(cost, amount)

    def of_probe(self, intent: Intent, amount: Decimal) -> tuple[Decimal, Decimal]:
        """The same for a job that only asks whether there is room, and so costs next to nothing."""
        return max(amount, self.smallest(intent)), min(amount, self.money(intent.operation).unit())

    def smallest(self, intent: Intent) -> Decimal:
        money = self.money(intent.operation)
        in_tokens = self._prices and money.format == "units"
        least = money.unit(intent.currency) * (LEAST_LIMIT if in_tokens else 1)
        return max(least, self._terms.min_ceiling or least)

    def padding(self, bound: BoundIntent) -> int:
        """How many tokens to add to its prompt."""
        if not self._prices or not self._terms.has("priced-input"):
            return 0
        price, budget = self._prices.input, bound.account.scale * NOMINAL_BUDGET
        if bound.intent.input == "too-long":
            act = self._file.operations[bound.intent.operation]
            most = (LONGEST_REQUEST - size_of(act)) // WORD_BYTES
            return min(ceil(budget * PAST_THE_BUDGET / price), most)
        if self._terms.has("sized-by-input"):
            return min(int(bound.cost / price), USUAL_INPUT)
        is_long = bound.intent.input == "long" or bound.intent.cached
        return min(ceil(budget * LONG_SHARE / price), USUAL_INPUT) if is_long else 0

    def of_step(self, step: Step, bound: BoundIntent) -> tuple[Decimal | None, str | None]:
        """The amount and the currency, where the request has them."""
        intent, usual = bound.intent, self._file.money.currency
        made = (each.placeholders for each in self._file.setup.values() if each.per == "intent")
        sent = self._file.operations[intent.operation].placeholders.union(*made)
        currency = (intent.currency or usual) if "currency" in sent else None
        if step.change == "amount":
            other = bound.amount * Decimal("0.75" if self._ledger else "1.25")
            return self._rounded(intent, other), currency
        if step.change == "currency":  # and the same figure, so that nothing else differs
            money = self.money(intent.operation)
            changed = usual if intent.currency else self._means.currencies[0]
            return bound.amount / money.unit(currency) * money.unit(changed), changed
        priced = "amount" in sent and intent.funding != "default" and intent.ceiling
        return bound.amount if priced else None, currency

    def of_change(
        self, step: Step, bound: BoundIntent, operation: str, story: Story
    ) -> tuple[Decimal | None, str | None]:
        """The same share of the payment that was really made as of the plan's, and its currency."""
        nominal = bound.intent.amount
        made = (each for each in payments(story) if each.subject.name == bound.subject)
        payment = next(made, None)
        currency = payment.opening.sent.currency if payment else bound.intent.currency
        if not self._terms.allows("part", step.do):
            return None, currency
        money, whole = self.money(operation), (payment and payment.amount) or bound.amount
        share = whole * (nominal if step.amount is None else step.amount) / nominal
        is_other = step.change == "amount"
        amount = money.round_down(share * Decimal("0.75" if is_other else 1), currency)
        is_just_over = amount <= whole < share and not is_other
        return amount + money.unit(currency) * is_just_over, currency

    def _less_the_rest(self, intent: Intent, scale: Decimal) -> Decimal:
        """A plan's amount is for the whole job, and one that is meant to fit must surely fit."""
        if not self._prices:
            return intent.amount * scale
        amount = intent.amount * scale - (self._prices.call if self._prices.output else 0)
        fitting = NOMINAL_BUDGET * scale - self.estimate(intent) - 2 * self._terms.tolerance
        is_estimated = self._prices.input and intent.amount <= NOMINAL_BUDGET
        return min(amount, fitting) if is_estimated else amount

    def _rounded(self, intent: Intent, amount: Decimal) -> Decimal:
        money = self.money(intent.operation)
        amount = min(amount, self._terms.max_ceiling or amount)
        return max(money.round_down(amount, intent.currency), self.smallest(intent))
