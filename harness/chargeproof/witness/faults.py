"""What each of the provider's faults does to the call that it hits: one function for each."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Final

from aiohttp import web
from msgspec import structs

from ..history.events import Answer as Word
from ..history.events import Stalled
from ..model import faults
from .call import ChangingCall
from .keys import Outcome
from .templates import Answer

Unit = Callable[[ChangingCall], Awaitable[web.StreamResponse]]

LONGEST_WAIT: Final = 65.0
LONGEST_WHILE: Final = 5.0
# Past this share of its timeout, a target has certainly given up.
CERTAINLY_GAVE_UP: Final = 1.2
# Longer than a usual first backoff, so that a client which ignores it is seen to.
RETRY_AFTER: Final = 2
# These come from a proxy in front of the provider, which keeps the true result under the key.
OF_A_GATEWAY: Final = ("502", "504")
# A provider may answer these before it has looked at the key.
BEFORE_THE_KEY: Final = (401, 408, 429)


async def serve(call: ChangingCall) -> web.StreamResponse:
    intent = call.intent
    intent.calls += 1
    intent.open_calls += 1
    intent.changed()
    try:
        call.key.begin()
        await call.armed.park("before-commit", call.terms)
        return await UNITS.get(call.armed.aim.fault or "", _no_fault)(call)
    finally:
        intent.open_calls -= 1
        call.end()
        intent.changed()


async def _no_fault(call: ChangingCall) -> web.StreamResponse:
    return await call.send(await call.carry_out())


def _is_bound(call: ChangingCall) -> bool:
    """A provider that knows a repeat cannot say no to what it has done, or is still doing."""
    acts_once = call.route.deduplicates or call.route.kind == "confirm"
    is_under_way = bool(acts_once and call.intent.open_calls > 1)
    return not call.key.is_new or is_under_way or call.changes.is_past(call.entry)


async def _decline(call: ChangingCall) -> web.StreamResponse:
    if _is_bound(call) or call.route.if_unknown == "bars" or not call.route.may_decline:
        return await _no_fault(call)
    is_unheard = call.armed.aim.variant == faults.UNHEARD
    call.fired(None if is_unheard else "")
    call.key.finish(outcome := call.changes.refused(call.entry, None))
    return await (call.drop() if is_unheard else call.send(outcome))


async def _error(call: ChangingCall) -> web.StreamResponse:
    aim, route = call.armed.aim, call.route
    view = call.provider.views.blank(route, call.entry.request)
    if other := route.replies.get(aim.reply or ""):
        if _is_bound(call) and other.status < 500 and other.status not in BEFORE_THE_KEY:
            return await _no_fault(call)
        call.fired(aim.reply)
        return await call.send(Outcome(view.answer(other), "error"))
    what, _, commits = aim.chosen_variant.partition("-")
    stored = call.key.stores_errors and what.startswith("5") and what not in OF_A_GATEWAY
    word: Word = "rejected" if what.startswith("4") else "error"
    answer, wait = view.injected_error(route, what), 0
    if what in ("429", "503") and call.terms.has("command"):
        answer, wait = _asking_to_wait(answer)
    outcome = Outcome(answer, word, stored=stored)
    if commits:
        await call.carry_out(instead=outcome if stored else None)
    elif stored:
        call.key.finish(outcome)
    call.fired(retry_after=wait)
    return await call.send(outcome)


def _asking_to_wait(answer: Answer) -> tuple[Answer, int]:
    """A route's own Retry-After stands. If that is a date, no wait is judged."""
    for name, value in answer.headers.items():
        if name.lower() == "retry-after":
            return answer, int(value) if value.isdecimal() else 0
    return replace(answer, headers=answer.headers | {"Retry-After": str(RETRY_AFTER)}), RETRY_AFTER


async def _holds(call: ChangingCall) -> web.StreamResponse:
    """The job waits for a confirm or, where no route gives one, for as long as a slow job."""
    entry, route, witness = call.entry, call.route, call.provider.file.witness
    if not route.holds or not call.key.is_new or not witness:
        return await _no_fault(call)
    words = route.statuses | {"pending": route.statuses.get("pending", route.holds)}
    if any(each.applies_to(entry.route_name) for each in witness.of_kind("confirm")):
        changes = {"confirmed": False, "statuses": words | {"unconfirmed": route.holds}}
    else:
        changes = {"completes": "later", "statuses": words | {"pending": route.holds}}
        entry.aim = structs.replace(entry.aim, fault="provider-slow")
    entry.route = route.model_copy(update=changes)
    call.fired("")
    return await _no_fault(call)


async def _redirect(call: ChangingCall) -> web.StreamResponse:
    status = int(call.armed.aim.chosen_variant)
    location = call.provider.redirects.offer(call.intent, call.entry.request)
    call.fired()
    return await call.send(Outcome(Answer(status, {"Location": location}, (b"",)), "rejected"))


async def _reply_lost(call: ChangingCall) -> web.StreamResponse:
    outcome = await call.carry_out()
    call.fired()
    return await call.drop(
        outcome if call.armed.aim.variant in ("cut", faults.ERROR_EVENT) else None
    )


async def _late(call: ChangingCall) -> web.StreamResponse:
    if (waited := await _until_given_up(call)) is not None:
        call.outlasted = True
        call.fired(waited=round(waited, 3))
        if call.armed.aim.variant == "after-next-step":
            await call.armed.hold(call.terms.provider_timeout / 2)
        elif call.armed.aim.variant == "after-a-while":  # so that a worker's lookup can come first
            await asyncio.sleep(min(call.terms.provider_timeout / 2, LONGEST_WHILE))
    return await _no_fault(call)


async def _until_given_up(call: ChangingCall) -> float | None:
    """How long the target waited. Some leave the connection open, and only move on."""
    provider, intent, exchange = call.provider, call.intent, call.exchange
    timeout, signs = call.terms.provider_timeout, (intent.calls, intent.given_up_on)
    grace = timeout / 5 if provider.target_hangs_up is False else max(call.terms.watch, timeout / 5)
    moved_on = None
    while exchange.connected:
        if moved_on is None and (intent.calls, intent.given_up_on) != signs:
            moved_on = exchange.waited
        if moved_on is not None and exchange.waited > moved_on + grace:
            provider.target_hangs_up = bool(provider.target_hangs_up)
            return moved_on
        if exchange.waited > max(LONGEST_WAIT, timeout * CERTAINLY_GAVE_UP):
            if moved_on is None:
                call.log.record(Stalled(visit=call.arrived.visit, seconds=round(exchange.waited)))
            return moved_on
        await asyncio.sleep(0.01)
    provider.target_hangs_up = provider.target_hangs_up is not False
    return exchange.waited


async def _drags(call: ChangingCall) -> web.StreamResponse:
    """The object's life cycle does the rest."""
    outcome = await call.carry_out()
    if outcome.entry and outcome.entry.aim is call.armed.aim:
        entry, fails = outcome.entry, call.armed.aim.fault == "provider-fails-later"
        pending = entry.state.status == "pending" and not entry.unconfirmed
        if entry.is_wasted:
            call.fired("")
        elif pending and (entry.route.can_fail_later or not fails):
            call.fired("")
            if call.armed.aim.variant == faults.EARLY:
                await call.changes.outrun(entry, call.armed.park_seconds(call.terms), fails)
    return await call.send(outcome)


async def _early_webhook(call: ChangingCall) -> web.StreamResponse:
    outcome = await call.carry_out()
    if call.armed.aim.chosen_variant == faults.EARLY and outcome.entry:
        await call.changes.outrun(outcome.entry, call.armed.park_seconds(call.terms))
    return await call.send(outcome)


async def _forged_webhook(call: ChangingCall) -> web.StreamResponse:
    """Where nothing can be pending, the call is lost, so that the target has cause to believe."""
    if not call.key.is_new or not call.changes.forge(call.entry):
        return await _no_fault(call)
    return await call.drop()


async def _crash(call: ChangingCall) -> web.StreamResponse:
    fired = call.log.story.fired if call.log.story else ()
    died = any(event.fault == "crash" and event.seq > call.arrived.seq for event in fired)
    if died and call.armed.aim.variant == faults.CALL_LOST:
        return await call.drop()
    return await _no_fault(call)


UNITS: Final[dict[str, Unit]] = {
    "provider-decline": _decline,
    "provider-error": _error,
    "provider-reply-lost": _reply_lost,
    "provider-late": _late,
    "provider-slow": _drags,
    "provider-fails-later": _drags,
    "provider-holds": _holds,
    "redirect": _redirect,
    "callback": _early_webhook,
    "callback-forged": _forged_webhook,
    "crash": _crash,
}
