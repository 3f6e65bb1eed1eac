"""The provider's webhooks: when each is sent, how it is signed, and what the target made of it."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from typing import Final

from ..history.events import Acknowledged, Answered, Arrived
from ..history.secrets import SENSITIVE_NAME
from ..model import faults
from ..model.provider import Status
from ..targetfile.template import fill_text
from ..targetfile.witness import Callback
from ..transport.outgoing import Filled, Outgoing, encoded
from ..transport.signing import signed
from .provider import Provider
from .record import Entry, WatchedIntent, new_id
from .templates import View

Rewrite = Callable[[Sequence[str], bool, Filled], Awaitable[Filled]]

# Seconds. A webhook that overtook the provider's reply would hide what the target makes of that.
AFTER_THE_REPLY: Final = 0.02
WAITS_FOR_THE_CALLER: Final = 1.0
NEWS_COMES: Final = 0.5
REDELIVERY_PAUSES: Final = (0.05, 0.2, 0.5, 1.0, 2.0)
# A share of `job-within`, so that a target which never looks can still finish in time.
WAITS_FOR_A_LOOKUP: Final = 0.5


@dataclass(eq=False)
class Delivery:
    entry: Entry
    callback: Callback
    view: View  # the object as it was when it changed
    event: str = field(default_factory=new_id)
    accepted: bool = False
    tried: bool = False


class Webhooks:
    def __init__(self, provider: Provider, rewrite: Rewrite) -> None:
        self._provider, self._rewrite = provider, rewrite
        self._callbacks = provider.file.witness.webhooks if provider.file.witness else []
        self._deliveries: dict[WatchedIntent, list[Delivery]] = {}
        self.accepted = 0
        self.last_refusal = ""

    def announce(self, entry: Entry, cause: Entry | None = None, withheld: bool = False) -> None:
        """`cause` is the object whose call changed this one."""
        cause = cause or entry
        for delivery in self._due(entry, self._provider.views.of(entry)):
            entry.is_unannounced = True
            if cause.aim.fault == "callback-lost":
                self._fired(cause)
            else:
                self._deliveries.setdefault(entry.intent, []).append(delivery)
                self._provider.in_background(entry.intent, self._in_turn(delivery, cause, withheld))

    def redeliver(self, intent: WatchedIntent) -> None:
        """Send again what the target has not accepted, as a provider does for days."""
        for delivery in self._deliveries.get(intent, ()):
            if delivery.tried and not delivery.accepted:
                delivery.tried = False
                self._provider.in_background(intent, self._until_accepted(delivery))

    def were_accepted(self, entry: Entry) -> bool:
        return all(d.accepted for d in self._deliveries.get(entry.intent, ()) if d.entry is entry)

    async def repeat(self, intent: WatchedIntent) -> None:
        """After a later step, what a fault asked to be sent again."""
        own = self._deliveries.get(intent, ())
        stale = [d for d in own if d.entry.aim.variant == faults.TOLD_AGAIN and d.accepted]
        for delivery in stale:
            if await self._send(delivery) and delivery.entry.aim.fault == "callback":
                self._fired(delivery.entry)
        # The later step's own webhook would put right what the stale one undid.
        if stale and not intent.is_idle and await intent.until(lambda: intent.is_idle, NEWS_COMES):
            for delivery in stale:
                await self._send(delivery)

    async def forge(self, entry: Entry) -> None:
        """Claim a success that has not happened, with a signature that is wrong or missing."""
        status: Status = "authorized" if entry.state.kind == "authorize" else "succeeded"
        view = self._provider.views.of(entry, status=status)
        await asyncio.sleep(AFTER_THE_REPLY)
        await entry.intent.until(lambda: not entry.intent.callers_waiting, WAITS_FOR_THE_CALLER)
        for delivery in self._due(entry, view):
            self._fired(entry)
            await self._send(delivery, entry.aim.chosen_variant)

    def _due(self, entry: Entry, view: View) -> list[Delivery]:
        return [
            Delivery(entry, callback, view)
            for callback in self._callbacks
            if not callback.of or entry.route_name in callback.of
            if view.status in callback.on
            or not (callback.on or view.status in ("pending", "unconfirmed"))
        ]

    async def _in_turn(self, delivery: Delivery, cause: Entry, withheld: bool) -> None:
        intent = cause.intent
        variant = cause.aim.chosen_variant if cause.aim.fault == "callback" else ""
        if cause.aim.variant != faults.EARLY:
            await intent.until(lambda: not cause.in_call)
            await asyncio.sleep(AFTER_THE_REPLY)
            # After a fault it waits for the audit, so that the doubt can be seen.
            upset = intent.log.story and intent.log.story.last_disruption()
            if not intent.audited and (withheld or upset or variant == "late" or not cause.heard):
                intent.withheld += 1
                intent.changed()
                await intent.until(lambda: intent.audited)
            # It would end the job before the lookup that the plan waits for.
            longest = self._provider.terms.job_within * WAITS_FOR_A_LOOKUP
            await intent.until(lambda: not intent.armed.awaits_unannounced(), longest)
            await intent.until(lambda: not intent.callers_waiting, WAITS_FOR_THE_CALLER)
        delivery.entry.is_unannounced = False
        copies = [self._send(delivery)] if variant == "twice" else []
        await asyncio.gather(self._until_accepted(delivery), *copies)
        if variant == "out-of-order" and (earlier := self._earlier(delivery)):
            await self._send(earlier)
        elif variant == "out-of-order":
            return
        if variant not in ("", "again") and delivery.accepted:
            self._fired(cause)

    def _earlier(self, delivery: Delivery) -> Delivery | None:
        """What the provider may have said before: a provisional bill, or that it was pending."""
        entry, callback = delivery.entry, delivery.callback
        if "final" not in callback.shown_of(entry.route.shown) and "pending" not in callback.on:
            return None
        view = self._provider.views.of(entry, status="pending")
        if "pending" not in callback.on:
            view = view.adding(status=delivery.view.values["status"])
        return Delivery(entry, callback, view)

    async def _until_accepted(self, delivery: Delivery) -> None:
        # A target that has never accepted one is not worth waiting for in every plan.
        hopeless = bool(self.last_refusal) and not self.accepted
        for pause in (0, *(() if hopeless else REDELIVERY_PAUSES)):
            await asyncio.sleep(pause)
            if delivery.accepted or await self._send(delivery):
                break
        delivery.tried = True

    async def _send(self, delivery: Delivery, forged: str = "") -> bool:
        """The target may act on a webhook from the moment that it is sent."""
        entry, callback, view = delivery.entry, delivery.callback, delivery.view
        request, log = await self._request(delivery, forged), entry.intent.log
        bills = self._provider.bills(callback.shown_of(entry.route.shown))
        final = view.status == "failed" or (bills and view.values["final"])
        visit = log.number()
        log.record(Arrived(visit=visit, kind="callback", route="callback", ref=entry.intent.ref))
        log.record(
            Answered(
                visit=visit,
                answer="forged" if forged else "ok",
                heard=False,
                shown=(entry.id,),
                final=(entry.id,) if final and not forged else (),
                note=view.status,
                response=log.wire(callback.request, request.headers, request.body.decode()),
            )
        )
        response = await self._provider.client.call(request)
        log.record(Acknowledged(visit=visit, status=response.status))
        accepted = 200 <= (response.status or 0) < 300
        if accepted and not forged:
            delivery.accepted, self.accepted = True, self.accepted + 1
        elif not forged:
            self.last_refusal = f"`{callback.request}` got {response.status or response.error}"
        return accepted

    async def _request(self, delivery: Delivery, forged: str) -> Outgoing:
        callback, values = delivery.callback, self._provider.values
        view = delivery.view.adding(event=delivery.event)
        if "object" in callback.shown:
            view = self._provider.views.whole(delivery.entry, view)
        method, _, path = callback.request.partition(" ")
        parts = {"path": path, "headers": callback.headers, "query": callback.query}
        bodies = {"json": callback.json_, "form": callback.form}
        request = view.render(parts | {n: body for n, body in bodies.items() if body is not None})
        request["method"] = method
        if forged:
            request |= {part: _spoilt(request[part], forged) for part in ("headers", "query")}
        elif callback.rewrite:
            command = [fill_text(word, values) for word in callback.rewrite]
            request = await self._rewrite(command, callback.rewrite_stays, request)
        outgoing = encoded(request, self._provider.target_urls[0])
        if not callback.sign or forged == "unsigned":
            return outgoing
        secret = _wrong() if forged else fill_text(callback.sign.secret, values)
        return signed(outgoing, callback.sign, secret, delivery.event, self._origin(delivery.entry))

    def _origin(self, entry: Entry) -> str:
        """A vendor's host is named only to a target whose calls to it are seen to come here."""
        witness = self._provider.file.witness
        host = entry.request.header.get("host", "").partition(":")[0]
        if witness and any(fnmatch(host, listed) for listed in witness.intercept):
            return f"https://{host}"
        return str(self._provider.values["witness"])

    def _fired(self, entry: Entry) -> None:
        aim = entry.aim
        entry.intent.log.fired(aim.fault or "", aim.chosen_variant, point=entry.point)


def _spoilt(fields: dict[str, object], how: str) -> dict[str, object]:
    """Whatever is named like a credential is taken out, or made wrong."""
    plain = {name: value for name, value in fields.items() if not SENSITIVE_NAME.search(name)}
    return plain if how == "unsigned" else dict.fromkeys(fields, _wrong()) | plain


def _wrong() -> str:
    """It is valid base64 too, so it serves as any scheme's secret."""
    return secrets.token_hex(24)
