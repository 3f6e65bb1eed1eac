"""The tables that bind a gateway: its prices, terms, accounts and balance."""

from decimal import Decimal
from typing import Any, Final

from ..model.money import Money
from .accounts import Fund
from .amounts import TOKENS
from .books import ROUNDING
from .cast import is_credential
from .draft import Draft
from .gateway import Gateway
from .shapes import Shape, as_table, fields, money_table, with_values

FILE_MONEY: Final = {"format": "float", "places": 9}
USUAL_TOKENS: Final = 1000
USUAL_BUDGET: Final = Decimal(20)
FUND_PLACES: Final = 4
FUND_STEP: Final = Decimal(10) ** -FUND_PLACES


def act_table(gateway: Gateway, shape: Shape) -> dict[str, Any]:
    if not (gateway.is_one and gateway.is_metered):
        return as_table(shape)
    streamed = with_values(shape, {"/json/stream": "{stream}"} if gateway.streams else {})
    return as_table(streamed) | (
        {} if gateway.preset else {"money": _units(TOKENS.price * gateway.scale)}
    )


def write(draft: Draft, gateway: Gateway) -> None:
    if gateway.is_metered:
        tolerance = _text(TOKENS.price * gateway.scale / 1000)
        draft.set("money", FILE_MONEY | {"tolerance": tolerance})
        _write_prices(draft, gateway)
    elif gateway.is_flat:
        draft.set("prices", {"call": _text(gateway.scale)}, "each call moved the balance alike")
    _write_terms(draft, gateway)
    _write_accounts(draft, gateway)
    if books := gateway.books:
        table, unit = as_table(books.shape), gateway.books_unit
        shown = {n: w for n, w in books.read.items() if n != "approved" or gateway.trusts_opening()}
        draft.set("operations.balance", table)
        guess = "its figures and their unit, by what moved when known amounts were billed"
        money = (
            _units(unit) if books.is_whole else None if gateway.is_metered else {"format": "float"}
        )
        draft.set(
            "operations.balance", {"read": shown} | ({"money": money} if money else {}), guess
        )


def _write_prices(draft: Draft, gateway: Gateway) -> None:
    others = {
        n: p * gateway.books_unit
        for n, p in (gateway.books.others if gateway.books else {}).items()
    }
    if not gateway.books:
        draft.to_do(
            "terms",
            "no balance was given, so prices could not be measured. Give the request that"
            " reads it as a further --curl, or set [prices] to the gateway's.",
        )
    elif any(others.values()) or gateway.scale != 1:
        prices = {"output": TOKENS.price * gateway.scale, **others}
        usual = {"cached": others["input"], "call": 0}
        table = {name: _text(each) for name, each in prices.items() if usual.get(name) != each}
        draft.set("prices", table, "what the balance moved by, for a token of each kind")


def _write_terms(draft: Draft, gateway: Gateway) -> None:
    budget, limit, books = gateway.budget(), gateway.limit, gateway.books
    usual = USUAL_TOKENS * TOKENS.price * gateway.scale if gateway.is_metered else USUAL_BUDGET
    if gateway.accounts.fund and gateway.fund_unit:
        step = FUND_STEP if gateway.funds_fractions else gateway.fund_unit * gateway.scale
        budget = usual * gateway.scale if gateway.is_flat else max(usual, 100 * step)
        draft.set("terms", {"budget": _text(budget), "cumulative": False})
    elif budget:
        draft.set("terms", {"budget": _text(budget)}, "what each account starts with")
    else:
        draft.set("terms", {"budget": _text(budget := usual)})
        draft.to_do(
            "terms",
            "no account was seen to run out. Set `budget` in [terms] to what each has, and keep"
            " it small.",
        )
    if books and books.hold > 1:
        draft.set("terms", {"hold-factor": _text(books.hold)}, "a job held so many ceilings")
    if books and books.locks:
        draft.set("terms", {"locks-account": True}, "a second job was turned away while one ran")
    overshot = limit and limit.spent * gateway.scale > (gateway.budget() or 0)
    if overshot or (books and not books.shows_a_hold and books.read.keys() & {"held", "available"}):
        share = _text(budget * Decimal("0.3"))
        draft.to_do(
            "terms",
            "it was not seen to reserve a call's ceiling, which a run will report. If that is"
            " by design, and the call that crosses the budget may pass, switch on the three"
            " settings in [terms].",
        )
        draft.offer("terms", {"hold-factor": 0, "max-ceiling": share, "allowance": share})


def _write_accounts(draft: Draft, gateway: Gateway) -> None:
    accounts = gateway.accounts
    if accounts.pool:
        draft.set("accounts", {"pool": accounts.pool_setting()}, accounts.guess)
    elif accounts.guess and accounts.are_many:
        draft.guess("terms", accounts.guess)
    elif not accounts.are_many:
        draft.to_do(
            "accounts",
            "each plan needs an account of its own, and only one was seen. Give the request"
            " that opens one as a further --curl, or list many in [accounts] and send {account}.",
        )
        draft.set("accounts", {"pool": ["the-only-one"]})
    if gateway.is_shared:
        draft.set(
            "accounts", {"shared-balance": True}, "the balance is one total over all accounts"
        )
    if accounts.fund and gateway.fund_unit:
        _write_fund(draft, gateway, accounts.fund, gateway.fund_unit * gateway.scale)


def _write_fund(draft: Draft, gateway: Gateway, fund: Fund, unit: Decimal) -> None:
    lab = gateway.lab
    lab.set_ups.remove(fund.set_up)
    shape, is_text = fund.set_up.shape, isinstance(fund.amount.value, str)
    own = [each for each in fields(shape, "headers") if is_credential(each)]
    shape = with_values(shape, {fund.amount.pointer: "{amount}"} | {e.pointer: None for e in own})
    table = as_table(shape) | {"money": _units(ROUNDING.plus(unit))}
    if gateway.funds_fractions:
        table["money"] = {"format": "decimal-string" if is_text else "float", "places": FUND_PLACES}
    elif ROUNDING.plus(unit) == 1 and (is_text or "." in fund.amount.text):
        table["money"] = {"format": "decimal-string" if is_text else "float"}
    if own:
        admin = {"role": "admin", "headers": {each.place[-1]: each.value for each in own}}
        draft.set(f"callers.{len(lab.callers)}", admin)
        table["role"] = "admin"
    table |= {"read": fund.set_up.read} if fund.set_up.read else {}
    draft.set("operations.fund", table, "this opens an account with {amount} in it")


def _units(price: Decimal) -> dict[str, Any]:
    return money_table(Money("units", price=price.normalize()))


def _text(amount: Decimal) -> str:
    return f"{ROUNDING.plus(amount).normalize():f}"
