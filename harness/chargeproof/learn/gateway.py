"""Whether the target is a gateway that spends a budget, and what its figures are."""

import re
from decimal import Decimal
from functools import cached_property
from typing import Final

from ..errors import SetupError
from ..targetfile import guessing
from ..targetfile.presets import DATA, available
from ..targetfile.source import Source
from ..targetfile.template import names
from . import books as measuring
from .accounts import Accounts, Fund
from .amounts import TOKENS
from .books import ROUNDING, Books, Reader
from .cast import Cast
from .curl import Curl
from .lab import Lab
from .limit import Limit, exhaust
from .planting import Planting, is_chat
from .shapes import Shape, with_values

BALANCE: Final = re.compile(
    r"\b(balance|budget|credit|quota|usage|spend|wallet|account|subscription|limit|fund|scope|info"
    r"|me|ledger|billing)s?\b"
)
FRACTION: Final = Decimal("0.0431")


class Gateway:
    def __init__(self, lab: Lab, cast: Cast, is_ours: bool) -> None:
        self.lab, self._cast, self._is_ours = lab, cast, is_ours
        self.is_metered = is_chat(cast.acts[0].shape)
        paths = (guessing.words(" ".join(each.shape["path"])) for each in cast.reads)
        self.is_possible = self.is_metered or any(map(BALANCE.search, paths))
        self.accounts = Accounts(lab, cast)
        self.is_one = False
        self.is_flat = False  # each call has one price, which then serves as the act's major unit
        self.limit: Limit | None = None
        self.books: Books | None = None
        self._opening: Decimal | None = None  # what a new account's books show that it has
        self.fund_unit: Decimal | None = None
        self.is_shared = self.streams = self.funds_fractions = False

    async def measure(self, planting: Planting) -> None:
        lab, accounts = self.lab, self.accounts
        if not self.is_possible:
            return
        self.is_flat = not planting.has("amount")
        if not self.is_flat and "amount" not in names(planting.shape):
            return
        if not self.is_metered and not await self._find_books(planting.shape):
            return
        if not accounts.are_many and self._is_ours:
            await accounts.find_in_the_act(planting)
        act = planting.shape
        if found := await self._find_books(act):
            self._cast.reads.remove(found)
        if self.is_metered:
            reply = (await lab.attempt(with_values(act, {"/json/stream": True}))).last
            self.streams = "event-stream" in reply.header.get("content-type", "")
        if accounts.are_many:
            await self._find_the_budget(act)
        is_bound = accounts.are_many and (self.books or self.limit)
        self.is_one = bool(is_bound or (not planting.is_keyed and (self.books or self.is_metered)))

    async def _find_books(self, act: Shape) -> Curl | None:
        """The read whose figures follow what the act is billed."""
        account = await self.accounts.fresh()
        for curl in self._cast.reads:
            reader = Reader(self.lab, curl.shape, account)
            self.books = await measuring.measure(self.lab, act, reader, account, self.is_metered)
            if self.books:
                return curl
        return None

    async def _find_the_budget(self, act: Shape) -> None:
        lab, accounts, books = self.lab, self.accounts, self.books
        account = await accounts.fresh()
        if books:
            figures = await Reader(lab, books.shape, account).figures()
            shown = {name: figures.get(where) for name, where in books.read.items()}
            self.is_shared = bool(shown.get("spent"))
            self._opening = (
                None if self.is_shared else shown.get("available") or shown.get("approved")
            )
        if (fund := accounts.fund) and books and self._opening:
            self.fund_unit = self._opening / books.rate * self._per_rate / Decimal(fund.amount.text)
            self.funds_fractions = not books.is_whole and await self._funds_fractions(fund, books)
        self.limit = await exhaust(lab, act, account, self.is_metered)
        if self.limit and not (await lab.attempt(act, **await accounts.fresh())).writes:
            accounts.are_many, accounts.pool, accounts.fund = False, None, None  # they were one
        elif fund and self.limit and not self.fund_unit:
            self.fund_unit = self.limit.likeliest() / Decimal(fund.amount.text)

    async def _funds_fractions(self, fund: Fund, books: Books) -> bool:
        """A whole number in the example need not mean that only whole ones are taken."""
        given, shape = fund.amount, fund.set_up.shape
        fraction = str(FRACTION) if isinstance(given.value, str) else float(FRACTION)
        fund.set_up.shape = with_values(shape, {given.pointer: fraction})
        try:
            figures = await Reader(self.lab, books.shape, await self.accounts.fresh()).figures()
        except SetupError:
            return False
        finally:
            fund.set_up.shape = shape
        return FRACTION in figures.values()

    @property
    def _per_rate(self) -> Decimal:
        """How much of the act's major unit the books' rate is for."""
        return TOKENS.price if self.is_metered else Decimal(1)

    @property
    def books_unit(self) -> Decimal:
        """A count is priced so that the act's unit stays as it is, and a token costs 0.001."""
        books = self.books
        if not books or (self.is_metered and not books.is_whole):
            return Decimal(1)
        exact = self._per_rate / books.rate
        return ROUNDING.plus(exact).normalize() if ROUNDING.plus(exact) == exact else self._per_rate

    @property
    def scale(self) -> Decimal:
        """What the act's major unit, as it was tried, is worth in the file's."""
        return self.books.rate * self.books_unit / self._per_rate if self.books else Decimal(1)

    @cached_property
    def preset(self) -> str | None:
        """The one that knows this model API's replies and streams."""
        last = self._cast.acts[0].shape["path"][-1]
        for name in available("presets") if self.is_one and self.is_metered else ():
            act = Source.read(DATA / "presets" / f"{name}.toml", "preset").parse()
            act = act.get("operations", {}).get("act", {})
            if "model" in act.get("json", ()) and act["request"].endswith(f"/{last}"):
                return name
        return None

    def trusts_opening(self) -> bool:
        if not (self.books and self._opening):
            return False
        opening, limit = self._opening / self.books.rate * self._per_rate, self.limit
        return not limit or limit.least < opening <= limit.most * Decimal("1.5")

    def budget(self) -> Decimal | None:
        if self._opening and self.trusts_opening():
            return self._opening * self.books_unit
        return self.limit.likeliest(self.scale) * self.scale if self.limit else None
