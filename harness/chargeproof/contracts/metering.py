"""Reading prices, periods and top-ups off a target file."""

import json
from decimal import ROUND_UP, Decimal
from typing import Any, Final

from ..model.capabilities import Capability
from ..model.money import ZERO
from ..model.operations import MAIN
from ..model.prices import LEAST_LIMIT, Prices
from ..model.terms import Terms
from ..targetfile.load import Loaded
from ..targetfile.requests import Operation
from ..targetfile.schema import TargetFile
from ..targetfile.template import names, strings
from ..targetfile.witness import PAYING, Route
from .capabilities import SHORT_WINDOW, can_fund_again, of_kind, routes
from .contract import Contract

# Stands for a token of a limit where output is free, since plans speak only of money.
TOKENS_IN_A_BUDGET: Final = 1000
# A budget that the harness chooses buys so many tokens, or so many calls at a flat price.
SUITED_TOKENS: Final = 4000
SUITED_CALLS: Final = 4
# And it is so many times the coarsest step of the books, or the estimate of a short request.
SUITED_STEPS: Final = 200
SUITED_ESTIMATES: Final = 10
LONGEST_VALUE: Final = 40  # the bytes of a UUID, and a few more


def size_of(act: Operation) -> int:
    """How many bytes a request with a short prompt should have at most."""
    body = [act.json_, act.form]
    return len(json.dumps(body, default=str)) + LONGEST_VALUE * len(list(names(body)))


def settings(loaded: Loaded, contract: Contract, budget: Decimal) -> dict[str, Any]:
    """The terms that prices set: themselves, and a budget that plans can use up."""
    file = loaded.file
    if "ledger" not in contract.capabilities:
        for place in (
            ["prices"] * bool(file.prices),
            ["terms", "period"] * bool(file.terms.period),
        ):
            if place:
                raise loaded.source.error(place, f"`{contract.name}` has no budget. Take it out.")
        return {}
    models = [route for route in routes(file, *PAYING) if route.prompt and not route.free]
    if not file.prices:
        writers = (route for route in models if route.writes)
        units = [file.money_of(route.money).unit() for route in writers]
        return {"tariff": Prices(output=units[0])} if units else {}
    prices = _prices(loaded, models, budget)
    funds = [fund for fund in of_kind(file, "fund").values() if "amount" in fund.placeholders]
    if funds and not file.accounts.pool and not loaded.is_own("terms", "budget"):
        budget = _suited(file, prices, funds[0], budget)
    return {"tariff": prices, "budget": budget}


def _prices(loaded: Loaded, models: list[Route], budget: Decimal) -> Prices:
    file, act = loaded.file, loaded.file.operations[MAIN]
    assert file.prices
    given, limited = file.prices, "amount" in act.placeholders
    if (given.input or given.cached) and not models:
        raise loaded.source.error(
            ["prices", "input" if given.input else "cached"],
            "the witness counts no input. `use` a model provider, or give its route a `prompt`.",
        )
    output, unit = given.output, given.output or None
    if models:
        output = output if any(route.writes for route in models) else ZERO
        unit = output or budget / TOKENS_IN_A_BUDGET
    elif limited and not output:  # the ceiling is money, and the flat price comes on top
        output = file.money_of(act.money).unit()
    if not (given.input or output or given.call):
        raise loaded.source.error(["prices"], "this provider has no output. Price its `input`.")
    has_cache = any(route.writes for route in models)  # an embedding has none
    cached = given.cached if given.cached is not None and has_cache else given.input
    return Prices(given.input, cached, output, given.call, unit, given.spare_tokens)


def _suited(file: TargetFile, prices: Prices, fund: Operation, usual: Decimal) -> Decimal:
    step = file.money_of(fund.money).unit()
    if token := prices.output or prices.input:
        least = max(
            max(step, file.money.tolerance) * SUITED_STEPS,
            prices.estimate(size_of(file.operations[MAIN])) * SUITED_ESTIMATES,
        )
        suited = max(min(usual, max(token * SUITED_TOKENS, least)), prices.call * SUITED_CALLS)
    else:
        suited = prices.call * SUITED_CALLS
    return (suited / step).to_integral_value(ROUND_UP) * step


def _tops_up(file: TargetFile) -> bool:
    return not file.terms.cumulative and can_fund_again(file)


def deposits(file: TargetFile) -> dict[Capability, object]:
    """Top-ups with a key, which are judged where there is no ledger too."""
    is_keyed = all("key" in fund.placeholders for fund in of_kind(file, "fund").values())
    return {"top-up": True, "keyed-top-up": True} if _tops_up(file) and is_keyed else {}


def capabilities(file: TargetFile, terms: Terms) -> dict[Capability, object]:
    act, prices = file.operations[MAIN], terms.tariff
    found: dict[Capability, object] = {
        "period": terms.period and (of_kind(file, "clock") or terms.period <= SHORT_WINDOW),
        "top-up": _tops_up(file),
        **deposits(file),
        "free-route": {route.free for route in routes(file, *PAYING)} == {True, False},
    }
    if prices is None:
        return found
    body = [act.json_, act.form]
    counts_input = prices.input and "ref" in names(body)
    limited = prices.output and "amount" in act.placeholders
    writes = any(route.writes for route in routes(file, *PAYING))
    return found | {
        "priced-input": counts_input,
        "optional-ceiling": limited and writes and "{amount}" in strings([body, act.query]),
        "choices": limited
        and "choices" in act.placeholders
        and any("choices" in route.read for route in routes(file, *PAYING)),
        "sized-by-input": counts_input and not limited,
        "one-size": not (counts_input or limited),
    }


def check(loaded: Loaded, terms: Terms) -> None:
    if not (prices := terms.tariff) or not loaded.file.prices:
        return
    smallest = smallest_hold(loaded.file, terms)
    if smallest > terms.budget:
        raise loaded.source.error(
            ["prices"],
            f"the shortest request may need {smallest.normalize():f}, and the budget is"
            f" {terms.budget}. A price is for one token. Correct it, or set `budget` in [terms].",
        )
    if prices.input and not terms.has("priced-input"):
        message = "input has a price, so put {ref} in the prompt, which plans then make longer."
        raise loaded.source.error(["operations", MAIN], message)


def smallest_hold(file: TargetFile, terms: Terms) -> Decimal:
    """What an account must have for a gateway to owe it any work."""
    if not (prices := terms.tariff):
        return ZERO
    least = prices.estimate(size_of(file.operations[MAIN])) + LEAST_LIMIT * prices.output
    return least * (terms.hold_factor or 1)
