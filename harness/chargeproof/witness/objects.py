"""The life cycle of the provider's objects: each step is the model's, and goes on record."""

import asyncio
from decimal import Decimal
from typing import Final, cast

from ..history.events import Billed, Committed, Moved
from ..model import faults
from ..model import provider as model
from ..model.money import ZERO
from ..model.terms import Terms
from ..targetfile.witness import Refusal
from . import models
from .provider import Provider
from .record import Entry, WatchedIntent
from .webhooks import Webhooks

CALLS_IN_A_LONG_TURN: Final = 3
# A pending object that no lookup asks for finishes after so many seconds.
MOMENT: Final = 0.3
SLOW_LOOKUPS: Final = 10
SLOW_SHARE: Final = 0.8  # of `job-within`
MOST_LOOKUPS: Final = 500  # of a long job, by a target that polls with no pause
PAST_THE_LEASE: Final = 1.5


def long_job_seconds(terms: Terms) -> float:
    """Past the lease there is no more to learn, and the wait would only slow the run."""
    return min(terms.job_within * SLOW_SHARE, max(terms.lease, terms.watch) * PAST_THE_LEASE)


class LifeCycle:
    def __init__(self, provider: Provider, webhooks: Webhooks) -> None:
        self._provider, self._webhooks = provider, webhooks

    def create(
        self, entry: Entry, parent: Entry | None = None, kind: model.Kind | None = None
    ) -> model.Rejection | None:
        kind = kind or cast(model.Kind, entry.route.kind)
        amount = entry.amount if parent is None or parent.amount is not None else None
        move = model.Create(
            entry.id, kind, amount, parent.id if parent else None, entry.route.closes
        )
        if parent is None:
            self._price(entry)
        rejection = self._step(entry, move)
        if rejection is None:
            self._provider.record.add(entry)
        return rejection

    def doom(self, entry: Entry, why: Refusal, parent: Entry | None) -> None:
        """Keep what the model has refused as a pending object, which can only fail."""
        amount = entry.amount if entry.amount is not None or parent is None else parent.amount
        kind, payment = cast(model.Kind, entry.route.kind), parent.id if parent else None
        entry.refusal, entry.outside = why, model.Object(entry.id, kind, amount or ZERO, payment)
        self._provider.record.add(entry)

    def proceed(self, entry: Entry) -> None:
        """Finish the entry now, or leave it pending and finish it later."""
        route, fault = entry.route, entry.aim.fault
        drags = fault in ("provider-slow", "provider-fails-later", "callback-forged")
        later = drags or route.completes == "later" or entry.intent.completes == "later"
        if later and route.can_be_pending and not self._provider.forwards:
            self._webhooks.announce(entry)
            self._provider.in_background(entry.intent, self._finish_later(entry))
        else:
            self.finish(entry, fails=fault == "provider-fails-later" and route.bills_failed)

    def finish(self, entry: Entry, fails: bool = False) -> None:
        payment, log = entry.payment, entry.intent.log
        before, fails = payment.state, fails or entry.refusal is not None
        if self._step(entry, model.Fail(entry.id) if fails else model.Finish(entry.id)):
            return  # something else has ended it already
        takes = entry.state.kind in ("effect", "capture") and not fails
        takes = takes and entry.route_name not in self._provider.terms.drafts
        if takes and not before.captured:  # an effect for an amount of 0 commits too
            log.record(
                Committed(
                    visit=entry.visit,
                    effect=payment.id,
                    cost=payment.cost,
                    usage=payment.usage,
                    continues=payment.continues,
                    free=payment.route.free,
                )
            )
        if before.status == "pending" and payment.state.status in ("failed", "voided"):
            self._bill_the_waste(payment)
        self._webhooks.announce(entry)
        if payment is not entry and payment.state.status != before.status:
            self._webhooks.announce(payment, cause=entry)
        entry.intent.changed()

    def finalise_bills(self, intent: WatchedIntent) -> None:
        intent.billing = "final" if intent.billing == "provisional" else intent.billing
        for entry in [each for each in intent.entries.values() if not each.final]:
            entry.final = True
            if entry.state.status != "pending":
                self._webhooks.announce(entry, withheld=True)

    def _bill_the_waste(self, job: Entry) -> None:
        job.is_wasted = job.route.bills_failed and not job.shows_decline
        if job.is_wasted and job.cost and self._provider.terms.has("bills-failed"):
            job.intent.log.record(Billed(visit=job.visit, cost=job.cost))

    def _step(self, entry: Entry, move: model.Move) -> model.Rejection | None:
        intent = entry.intent
        after = model.step({entry.id: entry.outside} if entry.outside else intent.objects, move)
        if isinstance(after, str):
            return after
        if entry.outside:
            entry.outside = after[entry.id]
        else:
            intent.objects = after
            intent.log.record(Moved(visit=entry.visit, move=move))
        return None

    def _price(self, entry: Entry) -> None:
        """With no template that shows a cost, the provider bills what it was asked for."""
        intent, entry.cost = entry.intent, entry.amount
        if intent.cost is not None and intent.ceiling is not None:
            limit = intent.ceiling if entry.amount is None else entry.amount
            wanted = {"greedy": limit, "continued": intent.ceiling * Decimal("0.4")}
            cost = min(wanted.get(intent.billing, intent.cost), limit)
            shown = self._provider.terms.has("shown-cost")
            entry.cost = self._provider.money(entry.route).round_down(cost) if shown else limit
            unfinished = len(intent.entries) + 1 < CALLS_IN_A_LONG_TURN
            entry.continues = intent.billing == "continued" and unfinished
        models.meter(entry, self._provider.money(entry.route).unit(), self._provider.terms)
        entry.cost = ZERO if entry.route.free else entry.cost
        entry.final = intent.billing != "provisional"

    async def _finish_later(self, entry: Entry) -> None:
        intent, fault, within = entry.intent, entry.aim.fault, self._provider.terms.job_within
        slow = fault == "provider-slow"
        await intent.until(lambda: not entry.in_call)
        if fault == "callback-forged":
            await self._webhooks.forge(entry)
        lookups, seconds = (SLOW_LOOKUPS, within * SLOW_SHARE) if slow else (1, MOMENT)
        if slow and entry.aim.variant == faults.LONG:
            lookups, seconds = MOST_LOOKUPS, long_job_seconds(self._provider.terms)

        def ended() -> bool:
            return entry.state.status != "pending"

        await intent.until(lambda: ended() or entry.seen_pending >= lookups, seconds)
        # A lasting fault ends by the clock, which is no change of the intent.
        for _ in range(int(within * 2 / MOMENT)):
            if await intent.until(lambda: ended() or not intent.armed.aims_at_pending(), MOMENT):
                break
        await asyncio.sleep(0)  # so that a lookup which saw it pending has been answered
        fails = fault in ("provider-fails-later", "callback-forged") and entry.route.can_fail_later
        self.finish(entry, fails)
