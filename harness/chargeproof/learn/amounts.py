"""The units that an amount may be written in, and finding a planted one again."""

import re
from decimal import Decimal
from typing import Final

from ..model.money import NUMBER, Format, Money, NotMoney
from ..targetfile import guessing
from ..targetfile.leaves import currencies
from .shapes import BODIES, Field, Shape, ranked, seen_in
from .trial import Trial

# No quantity, limit or version is likely to equal it in any unit.
PLANTED_AMOUNT: Final = Decimal("17.43")
PLANTED_TOKENS: Final = 13
TOKENS: Final = Money("units", price=Decimal("0.001"))
CENT: Final = Decimal("0.01")


def money_for(amount: Field, shape: Shape) -> Money | None:
    """The format in which the command wrote its amount."""
    if not NUMBER.fullmatch(amount.text):
        return None
    typed = {code for _, code in currencies([shape.get(part) for part in (*BODIES, "query")])}
    currency, said = typed.pop() if len(typed) == 1 else "usd", guessing.words(amount.pointer)
    is_text = isinstance(amount.value, str) and amount.part == "json"
    format_: Format
    if "." in amount.text:
        format_ = "decimal-string" if isinstance(amount.value, str) else "float"
    elif re.search(r"\bmicro", said):
        format_ = "micro-string" if is_text else "micro"
    else:
        format_ = "minor-string" if is_text else "minor"
    return Money(format_, currency)


def planted_amount(money: Money, less: int = 0) -> Decimal:
    """17.43 dollars, or 1743 yen."""
    return money.round_down((PLANTED_AMOUNT - less) * max(money.unit() / CENT, Decimal(1)))


def amount_in(trial: Trial, amount: Decimal, money: Money) -> tuple[Field, Money] | None:
    found = (amount_among(seen_in(call.request), amount, money) for call in trial.writes)
    return next(filter(None, found), None)


def amount_among(among: list[Field], amount: Decimal, money: Money) -> tuple[Field, Money] | None:
    """Where the amount turned up, in the caller's unit or else in a usual one."""
    usual: tuple[Format, ...] = ("minor", "decimal-string", "micro")
    for unit in (money, *(Money(each, money.currency) for each in usual)):
        if found := [each for each in among if _read(unit, each) == amount]:
            return (ranked(found, guessing.amount_rank) or found)[0], unit
    return None


def _read(money: Money, found: Field) -> Decimal | None:
    try:
        return None if isinstance(found.value, bool) else money.read(found.value)
    except NotMoney:
        return None


def likely_units(
    found: Field, shape: Shape, is_gateway: bool, is_named: bool
) -> list[tuple[Money, Decimal]]:
    """A whole number most often counts cents. It may count dollars, or a gateway's seconds."""
    money = money_for(found, shape) or Money()
    less = 10 * is_gateway  # each trial spends from a budget
    usual = money, planted_amount(money, less)
    typed = _read(money, found)
    # An account may have too little for ours. It had enough for what was typed.
    small = [(money, typed - money.unit())] if is_gateway and typed and typed > 2 * CENT else []
    if not money.format.startswith("minor") or re.search(r"\b(cents|minor)\b", found.name):
        return [*(each for each in small if each[1] < usual[1]), usual]
    major = Money("decimal-string" if isinstance(found.value, str) else "float", money.currency)
    whole = Money("units", money.currency), Decimal(7 if is_gateway else 1743)
    if not is_named:
        return [whole if is_gateway else usual]
    return [usual, (major, planted_amount(major, less)), whole]
