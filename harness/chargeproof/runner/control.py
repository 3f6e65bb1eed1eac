"""The control: a fresh, fault-free intent, which shows whether the target serves anyone."""

from collections.abc import Callable
from decimal import Decimal
from random import SystemRandom
from typing import Final

from ..environment.callers import SetupFailed
from ..environment.session import Session
from ..history.events import Began, Ended
from ..history.story import SUCCESS
from ..model.operations import Role
from ..model.plan import Intent, Plan, Step
from .attempt import BoundIntent
from .bindings import Bindings
from .calls import Calls, described
from .commands import calls_for
from .health import Failure, Health, Lane
from .polling import Polling

LITTLE: Final = Decimal("0.05")


async def send_control(
    session: Session,
    health: Health,
    finished: Callable[[Calls], None],
    asker: Bindings | None,
    lane: Lane,
) -> Failure | None:
    """It runs while its asker waits, so it takes no slot from another plan."""
    (tenant, operation), ledger = lane, session.terms.has("ledger")
    step = Step(by="stranger" if tenant == "stranger" else "owner")
    lacks_account = session.pool.size and not session.pool.has_room
    bound = asker.intents.values() if asker else ()
    own = next((each for each in bound if each.account.tenant == tenant), None)
    if asker and own and (session.file.accounts.shared_balance or lacks_account):
        twin = asker.twin(own, asker.amounts.money(operation).unit())
        asker.calls.controlling = True
        try:
            return await _tried(Polling(asker, health, None), step, twin, may_not_fit=True)
        finally:
            asker.calls.controlling = False
    if lacks_account:
        return None
    # Its amount is its own, since some targets refuse a repeated one.
    cents = SystemRandom().randrange(*((100, 150) if ledger else (500, 2500)))
    cost = LITTLE if session.pool.size else None  # a pool has only so much to spend
    intent = Intent(operation=operation, amount=Decimal(cents) / 100, cost=cost)
    plan = Plan(steps=(step,), intents={step.intent: intent})
    calls = calls_for(session, Began(spec=plan, purpose="control"))
    bindings = Bindings(calls, plan)
    bindings.is_alone = session.record.sole is not None
    try:
        return await _tried(
            Polling(bindings, health, None), step, await bindings.bound_intent(step)
        )
    except SetupFailed as failure:
        return Failure(failure.status, str(failure))
    finally:
        calls.close(Ended())
        bindings.close_accounts()
        finished(calls)


async def _tried(
    polling: Polling, step: Step, bound: BoundIntent, may_not_fit: bool = False
) -> Failure | None:
    story, terms = polling.story, polling.terms
    known = len(story.calls)
    with polling.calls.skipping():
        await polling.send(await polling.bindings.attempt(step, bound))
    if not (made := story.calls[known:]):
        return Failure(0, "no request could be made")
    call = next((each for each in made if each.kind.role is Role.WORK), made[-1])
    dispatched = story.effects(bound.ref) if terms.has("witness") else call.outcome in SUCCESS
    awaits_buyer = terms.awaits_buyer and call.outcome == "accepted"
    no_room = terms.slots or (may_not_fit and not call.throttled)
    if (
        dispatched
        or awaits_buyer
        or call.outcome == "committed"
        or (no_room and call.outcome in ("refused", "held"))
    ):
        return None
    return Failure((call.reply and call.reply.status) or 0, described(call))
