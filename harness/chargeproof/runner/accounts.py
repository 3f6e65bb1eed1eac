"""The accounts of one run of a plan: making or borrowing each, funding it, and giving it back."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from decimal import Decimal
from functools import partial
from math import ceil
from typing import Any, Final

from ..contracts.capabilities import before_funding, mints_keys, of_kind
from ..environment.callers import SetupFailed
from ..environment.pool import Pooled
from ..errors import SetupError
from ..history.events import Funded, Reading
from ..history.story import SUCCESS
from ..model.money import ZERO
from ..model.operations import Role
from ..model.plan import BY_ALIAS, NOMINAL_BUDGET, Account, Intent, Plan, Step
from ..targetfile.template import Unbound, names
from .amounts import Amounts
from .attempt import Attempt, BoundIntent, OpenAccount, new_uuid
from .calls import Result, described
from .leftovers import left_in, seconds_to_settle
from .set_ups import REFUSALS, SetUps

READ_AGAIN_SECONDS: Final = 0.1


class FundsRefused(SetupFailed):
    """The target opens no account with a plan's unusual amount, such as a very small one."""


class Accounts:
    def __init__(
        self,
        plan: Plan,
        amounts: Amounts,
        set_ups: SetUps,
        attempt: Callable[[Step, BoundIntent], Awaitable[Attempt]],
        call: Callable[[str, BoundIntent], Awaitable[Result]],
    ) -> None:
        self.plan, self.amounts, self.set_ups = plan, amounts, set_ups
        self._attempt, self._call = attempt, call
        self.calls, self.session = set_ups.calls, set_ups.session
        self.terms, self.file = self.session.terms, self.session.file
        self.alias = f"alias-{new_uuid()}"
        self.before_funding = before_funding(self.file)
        self._opened: dict[str, OpenAccount] = {}

    async def named(self, name: str, tenant: str = "owner") -> OpenAccount:
        full = name if tenant == "owner" else f"{name}@{tenant}"
        if full not in self._opened:
            spec = self.plan.accounts.get(name) or Account()
            try:
                await self.set_ups.despite_restarts(partial(self._open, full, tenant, spec))
            except Unbound as error:
                raise SetupError(
                    f"An account could not be opened: a request names {{{error}}}, which no earlier"
                    " reply gave. Check `read` in each request that opens one."
                ) from None
        return self._opened[full]

    def close(self, are_altered: bool) -> None:
        for account in self._opened.values():
            if (books := self._books_of(account)) is not None:
                due = time.monotonic() + seconds_to_settle(self.calls.story, account.name)
                settled_by = self.session.settled_by
                settled_by[books] = max(due, settled_by.get(books, 0))
            if account.pooled:
                least, most = left_in(self.calls, account.name, account.pooled)
                self.session.pool.give_back(account.pooled, ZERO if are_altered else least, most)

    async def _open(self, name: str, tenant: str, spec: Account) -> None:
        terms, books, opens = self.terms, self.terms.bound(Role.BOOKS), self.terms.bound(Role.OPEN)
        fund = opens and next(iter(of_kind(self.file, opens)))
        pooled = self._opened[name].pooled if name in self._opened else None
        # A fixed credential has an account of its own, whose funds are not known.
        is_fixed = mints_keys(self.file) and not mints_keys(self.file, tenant)
        is_fixed = tenant != "owner" and (is_fixed or self.session.pool.size == 1)
        if self.session.pool.size and not (pooled or is_fixed):
            pooled = await self.session.pool.take()
        scale = (pooled.least if pooled else terms.budget) / NOMINAL_BUDGET
        order = pooled.name if pooled else new_uuid()
        money = self.amounts.money(fund)
        funds, starter, owner = (
            money.round_down(each * scale) for each in (spec.funds, spec.starter, spec.owner)
        )
        values: dict[str, Any] = {"account": order, "order": order, BY_ALIAS: self.alias}
        values |= {"starter": money.write(starter), "owner": money.write(owner)}
        account = self._opened[name] = OpenAccount(name, tenant, scale, values, pooled)
        intent = Intent(operation=self.session.profile.acts[0], account=name.partition("@")[0])
        bound = BoundIntent(name, intent, account, ZERO, ZERO)
        if is_fixed:
            return
        opener, first = (
            replace(await self._attempt(Step(), bound), part=tenant),
            self.before_funding,
        )
        await self.set_ups.run("account", opener, account.values, first.__contains__)
        if opens and not (pooled and terms.has("top-up")):
            await self._fund(opens, bound, spec)
        else:
            funds = pooled.most if pooled else terms.budget
        await self.set_ups.run("account", opener, account.values, lambda each: each not in first)
        baseline: Reading | None = None
        is_unsettled = await self._may_yet_settle(account)
        if books and (pooled or not (fund or self._names_account(books))):
            baseline = await self._read(books, bound)
        if pooled and baseline and ZERO in (baseline.approved, baseline.available):
            self.session.pool.note_empty(pooled)
        if opens and pooled and self.session.pool.needs_top_up(pooled):
            await self._top_up(opens, bound, spec, pooled)
            funds = pooled.most
            baseline = await self._read(books, bound, stale=baseline) if books else None
        if self.terms.has("ledger") or books:
            doubt = pooled.most - pooled.least if pooled else ZERO
            self.calls.log.record(
                Funded(
                    account=name,
                    amount=funds,
                    doubt=doubt,
                    starter=starter,
                    owner=owner,
                    baseline=baseline,
                    unsettled=is_unsettled,
                )
            )

    async def _fund(self, kind: str, bound: BoundIntent, spec: Account) -> None:
        result = await self._call(kind, bound)
        if (call := result.call).outcome not in SUCCESS:
            status = call.reply and call.reply.status
            problem = f"An account could not be funded. {described(call)}"
            if status and status < 300:
                problem += f"\nCheck `read` and `outcomes` in [operations.{call.sent.operation}]."
            is_odd = spec != Account() and status in REFUSALS
            raise (FundsRefused if is_odd else SetupFailed)(problem, status or 0)
        bound.account.values |= result.found

    async def _top_up(self, kind: str, bound: BoundIntent, spec: Account, pooled: Pooled) -> None:
        """By a budget, or by several if the account may be overdrawn."""
        budgets = 1 + ceil(max(-pooled.least, ZERO) / self.terms.budget)
        bound.account.scale = budgets * self.terms.budget / NOMINAL_BUDGET
        added = spec.funds * bound.account.scale
        pooled.most += added  # even if a restart loses the reply
        await self._fund(kind, bound, spec)
        pooled.least += added
        bound.account.scale = pooled.least / NOMINAL_BUDGET

    async def _read(self, books: str, bound: BoundIntent, stale: Reading | None = None) -> Reading:
        """Books that lag are read until they have moved on from `stale`."""
        deadline = time.monotonic() + self.terms.settle_within
        while (call := (await self._call(books, bound)).call).outcome == "committed":
            if not (stale and _funds_in(stale) == _funds_in(call.reading) != (None, None)):
                return call.reading
            if time.monotonic() > deadline:
                return call.reading
            await asyncio.sleep(READ_AGAIN_SECONDS)
        raise SetupFailed(f"The balance could not be read. {described(call)}")

    async def _may_yet_settle(self, account: OpenAccount) -> bool:
        """Whether an earlier plan's work may change these books. A plan that confirms waits."""
        seconds = self.session.settled_by.get(self._books_of(account), 0) - time.monotonic()
        if seconds > 0 and self.calls.story.began.purpose == "confirm":
            await asyncio.sleep(seconds)
            return False
        return seconds > 0

    def _books_of(self, account: OpenAccount) -> str | None:
        """The name of books that later plans will read too."""
        if self.file.accounts.shared_balance:
            return ""
        return account.pooled.name if account.pooled else None

    def _names_account(self, kind: str) -> bool:
        """Books that name no account are shared, and so start where earlier plans left them."""
        operation = next(iter(of_kind(self.file, kind).values()))
        named = "account" in names([operation.templates(), operation.read])
        return named and not self.file.accounts.shared_balance


def _funds_in(books: Reading) -> tuple[Decimal | None, Decimal | None]:
    return books.approved, books.available
