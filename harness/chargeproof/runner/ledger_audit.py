"""The audit's questions to a ledger. A freed or a leaked hold shows even if the books hide it."""

from decimal import Decimal
from typing import Final

from ..history.story import SUCCESS
from ..model.operations import MAIN, Role
from ..model.prices import USUAL_INPUT, WORD_BYTES, Prices
from ..rules import jobs
from .attempt import BoundIntent
from .polling import Polling

MOST_CALLS: Final = 8


async def read_books(polling: Polling) -> None:
    await ask_for_books(polling)
    await polling.settle(books_only=True)


async def ask_for_books(polling: Polling) -> None:
    if kind := polling.terms.bound(Role.BOOKS):
        for bound in _one_for_each_account(polling):
            await polling.send_kind(kind, bound)


async def overdraw(polling: Polling) -> None:
    """Ask for a little more than can be left. Only a hold that was freed lets it in."""
    for bound in _one_for_each_account(polling) if polling.terms.reserves else ():
        most = jobs.room(polling.story, bound.account.name)[1]
        await _spend(polling, bound, most + polling.terms.allowance, too_much=True)


async def spend_the_rest(polling: Polling) -> None:
    """Ask for all that must be left. Only a hold that leaked keeps it out."""
    story = polling.story
    for bound in _one_for_each_account(polling):
        now, name = story.events[-1].seq, bound.account.name
        open_jobs = (job for job in jobs.jobs_of(story, name) if job.must_settle > now)
        locked = any(not job.turned_away(now + 1, now + 1) for job in open_jobs)
        if not (polling.terms.locks_account and locked):
            await _spend(polling, bound, jobs.room(story, name)[0], too_much=False)


async def _spend(polling: Polling, bound: BoundIntent, room: Decimal, too_much: bool) -> None:
    terms, bindings = polling.terms, polling.bindings
    if any(not job.is_on_the_books for job in jobs.jobs_of(polling.story, bound.account.name)):
        return
    room /= terms.hold_factor or 1
    if terms.has("one-size"):
        await _call_by_call(polling, bound, room, too_much)
        return
    money, prices = bindings.amounts.money(bound.intent.operation), terms.tariff or Prices()
    room -= prices.call if too_much else bindings.amounts.estimate(bound.intent)
    if terms.has("sized-by-input"):
        # It must be too much by the provider's count, or fit by an estimate of a token a byte.
        fitting = int(room / prices.dearest_input / WORD_BYTES)
        tokens = int(room / prices.input) + 1 if too_much else fitting
        if 0 < tokens <= USUAL_INPUT or (tokens > 0 and not too_much):
            twin = bindings.twin(bound, room)
            twin.cost = tokens * prices.input
            await polling.send_kind(MAIN, twin)
        return
    amount = money.round_down(room) + too_much * money.unit()
    least = money.unit() if too_much else bindings.amounts.smallest(bound.intent)
    if least <= amount <= (terms.max_ceiling or amount):
        await polling.send_kind(MAIN, bindings.twin(bound, amount))


async def _call_by_call(
    polling: Polling, bound: BoundIntent, room: Decimal, too_much: bool
) -> None:
    """At a flat price these really spend the money, of which a pool has only so much."""
    prices = polling.terms.tariff
    if not prices or prices.output:
        return
    count = int(room / prices.call) + too_much
    for _ in range(count if count <= (2 if polling.session.pool.size else MOST_CALLS) else 0):
        call = await polling.send_kind(MAIN, polling.bindings.twin(bound, bound.amount))
        if call.outcome not in SUCCESS:
            return


def _one_for_each_account(polling: Polling) -> list[BoundIntent]:
    first: dict[str, BoundIntent] = {}
    for bound in polling.bindings.intents.values():
        first.setdefault(bound.account.name, bound)
    return [bound for name, bound in first.items() if name in polling.story.accounts]
