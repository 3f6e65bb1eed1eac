"""The settings of a metered gateway: its prices, and a pool of accounts that follow a pattern."""

from decimal import Decimal
from typing import Annotated, Any, Final, Self

from pydantic import BeforeValidator, Field, model_validator

from ..model.prices import SPARE_TOKENS
from .fields import Amount, Table, Trimmed, listed
from .template import fill_text, names

MOST_ACCOUNTS: Final = 10_000
MOST_SPARE_TOKENS: Final = 100_000


class PricesTable(Table):
    """What the provider bills, in major units."""

    input: Amount = Decimal(0)
    """For each token of input."""
    output: Amount = Decimal(0)
    """For each token of output."""
    cached: Amount | None = None
    """For each token of input that the provider had cached, if not `input`."""
    call: Amount = Decimal(0)
    """A flat price for each call."""
    spare_tokens: Annotated[int, Field(ge=0, le=MOST_SPARE_TOKENS)] = SPARE_TOKENS
    """How many input tokens the gateway's estimate may add to one for each byte of a request."""

    @model_validator(mode="after")
    def _something_costs(self) -> Self:
        if not (self.input or self.output or self.call):
            raise ValueError('nothing has a price. Give one, as in output = "0.000015"')
        return self


class PoolPattern(Table):
    pattern: Trimmed
    """An account's name, with `{n}` for its number."""
    count: Annotated[int, Field(ge=1, le=MOST_ACCOUNTS)]
    """How many there are. The first has the number 0."""

    @model_validator(mode="after")
    def _is_numbered(self) -> Self:
        if set(names(self.pattern)) != {"n"}:
            raise ValueError('its `pattern` needs {n} and no other placeholder, as in "acct-{n}"')
        return self


def _names_in_pool(value: object) -> object:
    if not isinstance(value, dict):
        return listed(value)
    pool = PoolPattern.model_validate(value)
    return [fill_text(pool.pattern, {"n": n}) for n in range(pool.count)]


PoolNames = Annotated[
    list[Trimmed],
    BeforeValidator(_names_in_pool, json_schema_input_type=list[str] | str | PoolPattern),
]


def under_prices(preset: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """With [prices], the act's replies are in the file's money, and not in the preset's tokens."""
    act = preset.get("operations", {}).get("act", {})
    if "prices" in own and act.get("money", {}).get("format") == "units":
        del act["money"]
    return preset
