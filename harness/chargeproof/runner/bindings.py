"""Turning a plan's symbolic names into accounts, keys, markers and tokens."""

from dataclasses import replace
from decimal import Decimal
from itertools import count
from typing import Any

import msgspec

from ..contracts.capabilities import is_opened_by_order, mints_keys, of_kind
from ..environment.callers import SetupFailed
from ..history.story import SUCCESS
from ..model.operations import CHANGES, KINDS, MAIN, Role
from ..model.plan import BY_ALIAS, Account, Intent, Plan, Step
from ..targetfile.template import Unbound
from ..witness.record import WatchedIntent, new_marker
from .accounts import Accounts
from .amounts import Amounts
from .attempt import Attempt, BoundIntent, new_uuid
from .calls import Calls, Result
from .requests import Unsendable
from .set_ups import REFUSALS, SetUps


class Bindings:
    def __init__(self, calls: Calls, plan: Plan) -> None:
        self.calls, self.plan = calls, plan
        self.session = session = calls.session
        self.terms, self.file = session.terms, session.file
        self.amounts, self.set_ups = Amounts(session), SetUps(calls)
        self.accounts = Accounts(plan, self.amounts, self.set_ups, self._bare, self.call)
        self.intents: dict[str, BoundIntent] = {}
        self.markers: dict[str, WatchedIntent] = {}
        self.is_alone = False  # so that a call with no marker can only be this plan's
        self.is_altered = False  # a set-up has changed what the models know of an account
        self._copies = count(2)
        self._last_change_key = new_uuid()
        self._made_first = {name for each in self.accounts.before_funding for name in each.read}

    def operation(self, kind: str) -> str | None:
        return next(iter(of_kind(self.file, kind)), None)

    def close_accounts(self) -> None:
        self.accounts.close(self.is_altered)

    async def bound_intent(self, step: Step) -> BoundIntent:
        name, intent = step.intent, self._resolved(self.plan.intent(step.intent))
        if name not in self.intents:
            account = await self.accounts.named(intent.account)
            bound = BoundIntent(name, intent, account, *self.amounts.of_intent(intent, account))
            if intent.alike:
                bound.resemble(list(self.intents.values()))
            self.intents[name] = bound
        own = self.intents[name]
        unkeyed_repeat = not self.terms.is_keyed(intent.operation) and own.was_sent
        variant = self.file.operations[intent.operation].variants.get(step.form or "")
        if variant and variant.is_ == "same-account":
            if not own.was_sent:
                own.form = step.form
            elif own.form != step.form:
                own = self.twin(own)
                own.form = step.form
                return own
        if step.do == MAIN and (step.invalid or step.by == "anonymous" or unkeyed_repeat):
            return self.twin(own)
        if step.by == "stranger":
            account = await self.accounts.named(intent.account, "stranger")
            # Jobs, counters, orders and changes are told apart by markers, so there those differ.
            apart = not self.terms.capabilities.isdisjoint({"ledger", "counted", "order-is-intent"})
            apart = apart or any(each.do in CHANGES for each in self.plan.steps)
            apart = apart or self.terms.has("unique-content")
            ref = new_marker() if apart else own.ref
            return self._variation(own, "stranger", account=account, ref=ref)
        if step.by == "intruder" and (
            KINDS[step.do].issues_token or f"{name}@intruder" in self.intents
        ):
            return self._variation(own, "intruder", ref=new_marker())  # a purchase of its own
        is_rekeyed = step.do == MAIN and step.change == "key" and own.was_sent
        if is_rekeyed and self.terms.has("keyed-order"):
            return self._another_try(own, step.request)
        if step.change == "operation":
            acts = self.session.profile.acts
            other = acts[(acts.index(intent.operation) + 1) % len(acts)]
            # The books would count each bill of a shared marker for both jobs.
            has_books = self.terms.bound(Role.BOOKS) or self.terms.has("ledger")
            ref = new_marker() if has_books or self.terms.has("unique-content") else own.ref
            elsewhere = msgspec.structs.replace(intent, operation=other)
            return self._variation(own, other, intent=elsewhere, ref=ref)
        return own

    def _another_try(self, own: BoundIntent, number: int) -> BoundIntent:
        """The same order under a new key is a request of its own, with a result of its own."""
        if number == 1:
            other = self._variation(own, "new-key")
        else:
            other = self._variation(own, f"new-key-{number}", other_key=new_uuid())
        if not other.was_sent:
            other.values = {name: v for name, v in own.values.items() if name not in ("id", "job")}
            other.done, other.cookies = {"setup"}, own.cookies
        return other

    def _resolved(self, intent: Intent) -> Intent:
        operation = self.session.profile.operation_of(intent)
        return msgspec.structs.replace(intent, operation=operation)

    def twin(self, bound: BoundIntent, amount: Decimal | None = None) -> BoundIntent:
        """A new intent, on the same account."""
        name = f"{bound.subject}@{next(self._copies)}"
        twin = BoundIntent(name, bound.intent, bound.account, bound.amount, bound.cost)
        if amount is not None:
            twin.intent = Intent(account=bound.intent.account, fallback=bound.intent.fallback)
            twin.amount, twin.cost = self.amounts.of_probe(bound.intent, amount)
        self.intents[name] = twin
        return twin

    async def attempt(self, step: Step, bound: BoundIntent | None = None) -> Attempt:
        """Also sends what must come first: set-up requests, the quote and the payment."""
        bound = bound or await self.bound_intent(step)
        attempt = await self._bare(step, bound)
        kind = KINDS[step.do]
        if kind.role in (Role.WORK, Role.PREPARE):
            try:
                await self._set_up(bound, attempt)
            except SetupFailed as failure:
                if failure.status not in REFUSALS or not self._give_own_names(bound):
                    raise
                attempt = await self._bare(step, bound)
                await self._set_up(bound, attempt)
        for earlier in (KINDS[name] for name in kind.after if self.terms.binds(name)):
            if earlier.issues_token:
                await self._token_first(earlier.name, step, bound)
            elif step.change != "unpaid":
                await self._once(earlier.name, bound)
        if step.change == "token":
            attempt = replace(attempt, values={"token": bound.other_token})
        if step.invalid:
            await self._invalidate(attempt, step.invalid)
        bound.done.add(step.do)
        bound.was_sent |= attempt.is_work
        return attempt

    def focus_on(self, attempt: Attempt) -> None:
        """From now on, what names only the attempt's key or account is its intent's doing."""
        record, watched, bound = self.session.record, attempt.marker, attempt.bound
        watched.step = self.calls.step
        if self.is_alone and (KINDS[attempt.step.do].dispatches or record.sole is None):
            record.sole = watched
        if self.session.profile.stores:
            own = (
                attempt.key,
                bound.uuid,
                *bound.values.values(),
                bound.account.values["account"],
            )
            for name in own:
                record.know_in_stores(str(name), watched)

    async def call(self, kind: str, bound: BoundIntent) -> Result:
        attempt = await self._bare(bound.account.plain_step(kind), bound)
        return self.bind(bound, await self.calls.call(attempt))

    def bind(self, bound: BoundIntent, result: Result) -> Result:
        """Save the reply's values: the first quote wins, and later job replies overwrite."""
        kind = result.call.kind
        if kind.role is Role.PREPARE:
            bound.values = result.found | bound.values
        elif kind.about_intent:
            # A refund has an id of its own, and later requests name the payment's.
            # A replay that gives another id is a finding, which must not lose the payment.
            is_replay = result.call.is_work and bound.is_made
            own_id = ("id",) if kind.role is Role.CHANGE or kind.shows_figures or is_replay else ()
            kept = ("token", "account", *own_id)
            bound.values |= {n: v for n, v in result.found.items() if n not in kept}
            if result.call.is_work and result.call.outcome == "committed" and "id" in result.found:
                bound.is_made = self.terms.is_keyed(result.call.sent.operation)
        return result

    async def _bare(self, step: Step, bound: BoundIntent) -> Attempt:
        intent = bound.intent
        name = intent.operation if step.do == MAIN else self.operation(step.do) or step.do
        operation = self.file.operations[name]
        amount, currency = self.amounts.of_step(step, bound)
        values: dict[str, Any] = {"account": self.accounts.alias} if step.change == BY_ALIAS else {}
        if KINDS[step.do].role is Role.OPEN:
            total = step.amount or (self.plan.accounts.get(intent.account) or Account()).funds
            amount = self.amounts.money(name).round_down(total * bound.account.scale)
            if "account" not in self._made_first:
                values["account"] = bound.account.values["order"]
            elif self.terms.has("top-up") and not is_opened_by_order(self.file):
                values["order"] = bound.key if self.terms.has("keyed-top-up") else new_uuid()
        elif step.do in CHANGES or KINDS[step.do].shows_figures:
            amount, currency = self.amounts.of_change(step, bound, name, self.calls.story)
        elif not KINDS[step.do].takes_amount:
            amount = None
        part = {"intruder": "stranger", "unprivileged": "owner"}.get(step.by, step.by)
        own = bound.account
        if step.by == "intruder" and mints_keys(self.file):
            own = await self.accounts.named(intent.account, "stranger")
        if operation.role and step.by in ("owner", "sibling", "stranger"):
            part = f"role.{operation.role}"
        ref = bound.other_ref if step.change == "ref" else bound.ref
        key = bound.other_key if step.change == "key" else bound.key
        if step.do in CHANGES:
            offered = self._last_change_key if step.change == "reuse" else new_uuid()
            key = bound.change_keys.setdefault((step.do, step.amount, step.request), offered)
            self._last_change_key = key
            key = key if self.terms.allows("keyed", step.do) else ""
        marker = self._marker(ref, bound, amount if step.do == MAIN else None, currency)
        return Attempt(step, name, bound, part, marker, key, amount, currency, values, own)

    def _marker(
        self, ref: str, bound: BoundIntent, amount: Decimal | None, currency: str | None
    ) -> WatchedIntent:
        if ref not in self.markers:
            marker = WatchedIntent(
                ref, self.calls.log, bound.intent.billing, bound.intent.completes
            )
            marker.currency, marker.audited = currency, self.calls.auditing
            marker.spec = bound.intent
            if self.terms.has("ledger"):
                marker.ceiling, marker.cost = bound.amount, bound.cost
            self.markers[ref] = self.session.record.watch(marker, self.terms.has("digits"))
        marker = self.markers[ref]
        marker.currency = currency if amount is not None and not marker.entries else marker.currency
        if amount is not None and marker.ceiling is not None:
            marker.ceiling = min(marker.ceiling, amount)
        return marker

    def _variation(self, own: BoundIntent, suffix: str, **changes: Any) -> BoundIntent:
        name = f"{own.subject}@{suffix}"
        fresh: dict[str, Any] = {
            "values": {},
            "done": set(),
            "other_ref": new_marker(),
            "other_token": None,
            "was_sent": False,
            "is_made": False,
            "cookies": {},
            "change_keys": {},
        }
        return self.intents.setdefault(name, replace(own, subject=name, **fresh, **changes))

    def _give_own_names(self, bound: BoundIntent) -> bool:
        """Whether it had another intent's, which a set-up may refuse even from another tenant."""
        if all(other is bound or other.uuid != bound.uuid for other in self.intents.values()):
            return False
        bound.uuid, bound.ref = new_uuid(), new_marker()
        bound.done.discard("setup")
        return True

    async def _token_first(self, kind: str, step: Step, bound: BoundIntent) -> None:
        if step.by == "stranger" and step.change == "ref" and kind not in bound.done:
            bound.ref = bound.other_ref  # a stranger's other content is what the stranger quotes
        await self._once(kind, bound)
        if step.change == "token" and bound.other_token is None:
            bound.other_token = (await self.call(kind, bound)).found.get("token")
            bound.other_token = bound.other_token or bound.values.get("token")

    async def _once(self, kind: str, bound: BoundIntent) -> None:
        if kind not in bound.done and (await self.call(kind, bound)).call.outcome in SUCCESS:
            bound.done.add(kind)

    async def _set_up(self, bound: BoundIntent, attempt: Attempt) -> None:
        if "setup" not in bound.done:
            bound.done.add("setup")
            own = replace(attempt, marker=self._marker(bound.ref, bound, None, attempt.currency))
            await self.set_ups.run("intent", replace(own, part=bound.account.tenant), bound.values)
            for value in bound.values.values() if self.terms.has("order-is-intent") else ():
                self.session.record.know_if_unique(str(value), own.marker)
        prober, probe = self.session.prober, self.file.probe
        if prober and probe and probe.counter:
            own = replace(attempt, marker=self.markers[bound.ref])
            counted = attempt if "ref" in probe.placeholders else own
            values = await self.calls.requests.values(counted)
            await prober.begin(counted.marker, bound.account.tenant, values)

    async def _invalidate(self, attempt: Attempt, invalid: str) -> None:
        after = self.file.operations[attempt.operation].invalid[invalid].after
        wanted, bound = [self.file.setup[name] for name in after], attempt.bound
        own = replace(attempt, part=bound.account.tenant)
        try:
            await self.set_ups.run("invalid", own, bound.values, wanted.__contains__)
        except Unbound as error:
            raise Unsendable(attempt.operation, *error.args) from None
        finally:
            self.is_altered |= bool(after)
