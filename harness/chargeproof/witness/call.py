"""One call to a route that changes something, from its arrival to its answer."""

from dataclasses import replace
from typing import Final

from aiohttp import web

from ..history.events import Answered
from ..model import faults
from ..model.plan import Aim, Point
from ..model.prices import Usage
from ..targetfile.expression import Message
from ..targetfile.witness import Route
from . import models, streams
from .arming import ArmedFault
from .changes import Changes
from .exchange import Exchange
from .keys import Claims, KeyUse, Outcome
from .provider import Provider
from .record import Entry, WatchedIntent, new_id
from .templates import Answer

BUSY: Final = Aim(fault="provider-error", variant="429")
# A stream's usage waits until its text has reached the caller, for this share of the timeout.
PACE_SHARE: Final = 0.6
SLICE_SECONDS: Final = 0.01
LONGEST_PACE: Final = 1.5  # seconds


class ChangingCall:
    def __init__(
        self,
        provider: Provider,
        changes: Changes,
        claims: Claims,
        intent: WatchedIntent,
        named_route: tuple[str, Route],
        exchange: Exchange,
        request: Message,
    ) -> None:
        self.provider, self.changes, self.intent, self.log = provider, changes, intent, intent.log
        self.exchange, self.terms = exchange, provider.terms
        if intent.spec.sliced:
            exchange.slice_pause = min(SLICE_SECONDS, self.terms.provider_timeout / 100)
        name, self.route = named_route
        key = provider.key_in(self.route, request)
        self.point = _point(intent, name, key if self.route.deduplicates else None)
        # That the free route turns a job down is then the plan's premise, and no fault at a point.
        self._is_busy = self.route.free and intent.spec.fallback
        point = None if self._is_busy else self.point
        self.arrived = arrived = provider.arrival(intent, name, self.route, request, point)
        self.key = KeyUse(claims, named_route, request, key, (intent.ref, arrived.amount))
        armed = intent.armed.take(point, "change", self.terms) if point else ArmedFault(BUSY)
        self.armed = armed or ArmedFault(Aim())
        self.entry = Entry(
            *(new_id(), intent, name, self.route, request, arrived.visit, key),
            *(arrived.amount, arrived.currency),
            aim=self.armed.aim,
            point=self.point,
            reply=self.armed.aim.reply if self.armed.aim.fault is None else None,
        )
        self.outlasted = False  # a fault has kept the target waiting until it gave up
        self._changed: Entry | None = None

    def fired(self, note: str | None = None, **rest: float) -> None:
        aim = self.armed.aim
        told = aim.chosen_variant if note is None else note
        if not self._is_busy:
            self.log.fired(aim.fault or "", told, point=self.point, **rest)

    async def carry_out(self, instead: Outcome | None = None) -> Outcome:
        """Apply the call, unless its key has a result. `instead` is what the key is to keep."""
        if self.key.refusal:
            return self.changes.refused(self.entry, self.key.refusal)
        if earlier := self.key.earlier():
            return self._replayed(earlier)
        has_left = self.outlasted or not self.exchange.connected
        if self.provider.has_expired(self.entry) and has_left:
            return Outcome(None, "dropped")
        if self.provider.forwards:
            outcome = await self.changes.forward(self.entry, self.exchange.raw)
        else:
            outcome = self.changes.apply(self.entry)
            self.key.finish(instead or outcome)
        self._changed = outcome.entry
        return outcome

    async def send(self, outcome: Outcome) -> web.StreamResponse:
        if (answer := outcome.answer) is None:
            return await self.drop()
        streamed = len(answer.parts) > 1
        if streamed:
            await self.exchange.begin(answer)
        await self.armed.park("after-commit", self.terms)
        if answer.is_model_stream:
            await self._pace(answer)
        heard = self.exchange.is_heard(self.terms.patience)
        stopped = answer.is_model_stream and self.exchange.waited < self.terms.patience * PACE_SHARE
        if not (heard or stopped or self.outlasted or self._cut_by_another_fault()):
            self.log.fired("provider-late", "the target stopped waiting first", incidental=True)
        self._answered(outcome, heard, cut=streamed and not heard)
        return await self.exchange.end(answer)

    async def drop(self, begun: Outcome | None = None) -> web.StreamResponse:
        answer = begun.answer if begun else None
        if answer and len(answer.body) > 1:
            await self.exchange.begin(answer)
        await self.armed.park("after-commit", self.terms)
        cut = bool(answer and len(answer.parts) > 1)
        self._answered(Outcome(None, "dropped"), False, cut)
        if answer and cut and self._ends_in_error:
            view = self.provider.views.blank(self.route, self.entry.request)
            ending = streams.event(self.route, view.render(self.route.stream_error))
            return await self.exchange.end(replace(answer, parts=(answer.parts[0], ending)))
        return await self.exchange.drop()

    def end(self) -> None:
        self.key.end()
        if self._changed:
            self._changed.in_call = False
        self.armed.finish()

    def _replayed(self, earlier: Outcome) -> Outcome:
        if earlier.entry and "used" in self.route.refusals:
            answer = self.provider.views.of(earlier.entry).refusal(self.route, "used")
            return Outcome(answer, "rejected", refusal="used")
        if earlier.entry and self.route.pending_status and earlier.entry.state.status == "failed":
            # Its HTTP status follows the state, so a 2xx would now say that the work was done.
            answer = self.provider.views.of(earlier.entry).refusal(self.route)
            earlier = replace(self.changes.success(earlier.entry, self.route), answer=answer)
        elif earlier.entry and not self.route.stores_errors:
            earlier = self.changes.success(earlier.entry, self.route)
        assert earlier.answer
        headers = earlier.answer.headers | self.route.replay_headers
        status = earlier.answer.status
        status = (self.route.replay_status or status) if status == self.route.status else status
        return replace(earlier, answer=replace(earlier.answer, status=status, headers=headers))

    def _answered(self, outcome: Outcome, heard: bool, cut: bool) -> None:
        answer, entry = outcome.answer, outcome.entry
        usage = self._cut_short(by_the_provider=answer is None) if cut else None
        # A gateway whose caller has gone may stop reading, though the usage was on its way.
        unread = answer and answer.is_model_stream and (answer.lacks_usage or self._caller_leaves)
        final = outcome.final and not unread and not cut and self.exchange.connected
        shown = (entry.id,) if entry and outcome.word == "ok" else ()
        aborted = (outcome.billed.id,) if outcome.billed and self.exchange.connected else ()
        if entry and shown:
            entry.heard |= heard and self.armed.aim.fault != "client-abort"
        text = answer.body.decode(errors="replace") if answer else ""
        self.log.record(
            Answered(
                visit=self.arrived.visit,
                answer=outcome.word,
                heard=heard,
                shown=shown,
                # What was written to a closed connection cannot have reached the target.
                final=(*(shown if final else ()), *aborted),
                cut=cut,
                usage=usage,
                cost=self._changed.cost if usage and self._changed else None,
                stored=outcome.stored,
                refusal=outcome.refusal,
                note=faults.ERROR_EVENT
                if cut and self._ends_in_error
                else self.armed.aim.reply or "",
                response=self.log.wire(str(answer.status), {}, text) if answer else None,
            )
        )

    @property
    def _ends_in_error(self) -> bool:
        return self.armed.aim.variant == faults.ERROR_EVENT

    @property
    def _caller_leaves(self) -> bool:
        story, step = self.log.story, self.intent.step
        lost = story and step is not None and story.began.spec.steps[step].fault == "reply-lost"
        return bool(lost) or self.armed.aim.fault == "client-abort"

    async def _pace(self, answer: Answer) -> None:
        """A real model takes its time, so a target can stop one by closing the stream."""
        exchange, intent = self.exchange, self.intent
        if self._caller_leaves:  # which some targets notice only when they next write
            await exchange.trickle(answer, self.armed.park_seconds(self.terms))
            return
        await exchange.trickle(answer, 0)
        longest = min(self.terms.provider_timeout * PACE_SHARE, LONGEST_PACE)
        while exchange.connected and intent.callers_waiting and exchange.waited < longest:
            if await intent.until(lambda: models.LAST_WORD in intent.relayed, 0.01):
                return

    def _cut_short(self, by_the_provider: bool) -> Usage | None:
        """A model bills a cut stream for the output that the target certainly had."""
        had_half = by_the_provider or models.HALFWAY in self.intent.relayed
        return models.cut_short(self._changed, had_half, self.terms) if self._changed else None

    def _cut_by_another_fault(self) -> bool:
        cutting = faults.DISRUPTIVE | {"client-abort"}
        return not self.log.story or any(e.fault in cutting for e in self.log.story.fired)


def _point(intent: WatchedIntent, route: str, key: str | None) -> Point:
    if key and (route, key) in intent.keys_seen:
        return Point(route=route, meets="repeat")
    intent.keys_seen.add((route, key))
    made = sum(entry.route_name == route for entry in intent.entries.values())
    return Point(route=route, meets="new", nth=min(made + 1, 100))
