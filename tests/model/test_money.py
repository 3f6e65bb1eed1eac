from decimal import Decimal
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chargeproof.model.money import Format, Money, NotMoney
from support.seeded import seeded


@seeded(40)
@given(
    st.integers(0, 10**15), st.sampled_from(["usd", "JPY", "kwd"]), st.sampled_from([None, 0, 8])
)
def test_whole_units_come_back_exactly_in_every_format(count, currency, places):
    for format_ in get_args(Format):
        money = Money(format_, places=places, price=Decimal("0.0003"))
        unit = money.unit(currency)
        assert money.read(money.write(count * unit, currency), currency) == count * unit
        assert money.round_down(count * unit + unit * Decimal("0.9"), currency) == count * unit


@pytest.mark.parametrize(
    ("money", "amount", "written", "shown"),
    [
        (Money("minor"), "19.99", 1999, "1999"),
        (Money("minor", "jpy"), "1200", 1200, "1200"),
        (Money("minor", "xof"), "1200", 1200, "1200"),
        (Money("minor-string", "KWD"), "1.2", "1200", "1200"),
        (Money("minor", places=4), "1.2", 12000, "12000"),
        (Money("micro"), "0.29", 290000, "0.29"),
        (Money("micro-string"), "20", "20000000", "20"),
        (Money("decimal-string"), "3", "3.00", "3"),
        (Money("decimal-string"), "0.00000010", "0.0000001", "0.0000001"),
        (Money("float"), "0.1", Decimal("0.10"), "0.1"),
        (Money("units"), "6", 6, "6"),
        (Money("units", price=Decimal("0.002")), "1", 500, "1"),
    ],
)
def test_each_format_is_written_as_its_api_writes_it(money, amount, written, shown):
    assert repr(money.write(Decimal(amount))) == repr(written)
    assert money.read(written) == Decimal(amount)
    assert money.show(Decimal(amount)) == shown


@pytest.mark.parametrize(
    "value", [True, None, 0.1, "", "1,200", "$5", " 5", "NaN", "1e999", "٣", [5], Decimal("Inf")]
)
def test_what_is_not_a_number_is_never_guessed_at(value):
    with pytest.raises(NotMoney, match="not a number"):
        Money("float").read(value)


def test_a_fraction_of_a_counted_unit_is_refused():
    assert Money("minor").read(Decimal("1200.0")) == 12
    with pytest.raises(NotMoney, match="`minor` counts whole units"):
        Money("minor").read("12.5")
