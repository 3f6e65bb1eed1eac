"""Following work up: polling jobs, and asking again while the target's state may lag."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, Final

from ..history.events import PutOff
from ..history.story import SUCCESS, Call
from ..judge.story import judge
from ..model.operations import KINDS, Role
from ..model.plan import Step
from ..rules.applicability import judgeable
from ..rules.matching import is_doubtful
from ..rules.rule import Ask, Rule, Waiting
from ..targetfile.template import Unbound
from ..transport.outgoing import Outgoing
from . import artifacts
from .attempt import Attempt, BoundIntent
from .bindings import Bindings
from .health import Control, Health, needs_control

QUICK_POLLS: Final = (0.002, 0.02, 0.08)
SLOWEST_POLL: Final = 1.0
PUT_OFF_AT_MOST: Final = 20
IMPATIENT_SECONDS: Final = 0.5
# Each timeout of the target's own starts a wait again, so one that is swamped would never end it.
MOST_TIMEOUTS: Final = 50


class Polling:
    def __init__(self, bindings: Bindings, health: Health, control: Control | None) -> None:
        self.bindings, self.calls, self.session = bindings, bindings.calls, bindings.session
        self.story, self.terms, self.log = self.calls.story, bindings.terms, self.calls.log
        self.rules = judgeable(self.session.binding.rules, self.terms)
        self._health, self._control = health, control
        self.may_control = True  # false while a fault or a parked call would spoil a control
        # The scheduler's hooks, for a plan that waits for long.
        self.on_long_wait: Callable[[list[Rule]], bool] = lambda _: True
        self.between_disruptions: Callable[[], AbstractAsyncContextManager[object]] = nullcontext

    async def prepared(self, attempt: Attempt) -> tuple[Outgoing, dict[str, Any]]:
        """A name that stayed unbound, its reply being lost, is looked up first."""
        try:
            return await self.calls.requests.prepare(attempt)
        except Unbound:
            if not (find := self.terms.bound(Role.FIND)) or not attempt.bound.was_sent:
                raise
            await self.bindings.call(find, attempt.bound)
            return await self.calls.requests.prepare(attempt)

    async def send(self, attempt: Attempt) -> Call:
        """One call with no fault, followed to its end. It is repeated if the target was unwell."""
        for _ in range(PUT_OFF_AT_MOST):
            self.bindings.focus_on(attempt)
            result = await self.calls.send(attempt, *await self.prepared(attempt))
            call = self.bindings.bind(attempt.bound, result).call
            if not await self.was_put_off(attempt, call):
                break
        await self.reaches_provider(attempt, call)
        await self.follow(attempt, call)
        return call

    async def again(self, call: Call) -> Call:
        attempt = self.calls.attempts[call]
        if call.kind.role is Role.DOWNLOAD:
            link = attempt.bound.values[call.sent.kind]
            return await artifacts.fetch(self.calls, attempt, call.sent.kind, link)
        return await self.send(attempt.without_faults())

    async def send_kind(self, kind: str, bound: BoundIntent) -> Call:
        return await self.send(await self.bindings.attempt(bound.account.plain_step(kind), bound))

    async def was_put_off(self, attempt: Attempt, call: Call) -> bool:
        if call.is_work and call.ordinary and call.outcome in ("committed", "accepted"):
            self._health.note_served(attempt.lane, call.sent.ref)
        if not needs_control(self.story, call):
            return False
        if await self.bindings.set_ups.renew_credentials(attempt, call):
            self.log.record(PutOff(call=call.sent.call))
            return True
        return await self.was_unwell(attempt, call, call.last.at)

    async def was_unwell(self, attempt: Attempt, call: Call, until: float) -> bool:
        if not self.may_control or self._control is None:
            return False
        sole = self.session.record.sole
        unwell = await self._health.was_unwell(attempt.lane, call.sent.at, until, self._control)
        self.session.record.sole = sole
        if unwell:
            self.log.record(PutOff(call=call.sent.call))
        return unwell

    async def reaches_provider(self, attempt: Attempt, call: Call) -> None:
        """Work that was accepted for later is given time to get there, and its call to end."""
        watched = attempt.marker
        is_owed = call.outcome == "accepted" and call.kind.dispatches and self.terms.has("witness")
        if is_owed and call.is_change:
            await self._change_reaches_provider(attempt, call)
        elif is_owed and not self.terms.awaits_buyer:
            await watched.until(lambda: watched.calls, self.terms.job_within)
        await watched.until(lambda: not watched.is_calling, self.terms.provider_timeout * 2)

    async def _change_reaches_provider(self, attempt: Attempt, call: Call) -> None:
        """The target may yet turn it down by itself, and a repeat may need no call."""
        alike = (c for c in self._calls_of(attempt.bound) if c.sent.kind == call.sent.kind)
        first = next((c for c in alike if not call.sent.key or c.sent.key == call.sent.key), call)
        await attempt.marker.until(
            lambda: self.story.visits and self.story.visits[-1].start > first.start,
            self.terms.settle_within,
        )

    async def until_ready(self, attempt: Attempt) -> None:
        """A caller lets one change finish before the next, unless a fault drags it out."""
        bound, watched, now = attempt.bound, attempt.marker, self.session.recorder.now
        if "provider-slow" in self.story.faults:
            return
        changes = [call for call in self._calls_of(bound) if call.is_change]
        if changes and any(
            v.start > changes[-1].start and is_doubtful(v) for v in self.story.visits
        ):
            return  # a change that is in doubt must still take up its room
        await watched.until(lambda: watched.is_idle, self.terms.job_within)
        deadline = now() + (IMPATIENT_SECONDS if self.story.fired else self.terms.job_within)
        pause = QUICK_POLLS[0]
        while KINDS[attempt.step.do].after and self.is_open(bound) and now() < deadline:
            await asyncio.sleep(pause := min(pause * 2, SLOWEST_POLL / 4))
            await self.poll_if_open(bound)

    async def follow(self, attempt: Attempt, call: Call) -> None:
        bound, poll = attempt.bound, self.terms.bound(Role.POLL)
        if attempt.step.by in ("intruder", "anonymous") or call.kind.shows_job == "no":
            return
        with self.calls.skipping():
            for pause in QUICK_POLLS if poll and call.kind.role is not Role.POLL else ():
                if not poll or call.outcome != "accepted" or self.has_ended(bound):
                    break
                await asyncio.sleep(pause)
                call = (await self.bindings.call(poll, bound)).call
        if call.ordinary:
            await artifacts.fetch_every_way(self.calls, attempt)

    async def poll_if_open(self, bound: BoundIntent) -> None:
        poll = self.terms.bound(Role.POLL)
        if poll and self.is_open(bound):
            with self.calls.skipping():
                await self.bindings.call(poll, bound)

    def is_open(self, bound: BoundIntent) -> bool:
        views = [c for c in self._calls_of(bound) if c.kind.shows_job == "yes" or c.is_change]
        told = [call.outcome for call in views if call.reading.mapped or call.outcome in SUCCESS]
        return told[-1:] == ["accepted"] and not self.has_ended(bound)

    def has_ended(self, bound: BoundIntent) -> bool:
        calls = self._calls_of(bound)
        since = max((call.start for call in calls if call.is_change), default=0)
        asked = (call for call in calls if call.kind.role is Role.POLL and call.start > since)
        return any(call.outcome in ("committed", "failed") for call in asked)

    async def probe(self) -> None:
        if self.session.prober:
            await self.session.prober.look(self.log, list(self.bindings.markers.values()))

    async def settle(self, books_only: bool = False) -> bool:
        """Ask again until no rule is waiting. Whether that came about in time."""
        terms, pause, began = self.terms, 0.01, self.session.recorder.now()
        if books_only and not terms.has("ledger") and not terms.bound(Role.BOOKS):
            return True
        while waiting := self._waiting(books_only):
            long = all(wait.long for _, wait in waiting)
            patience = terms.settle_within + self.session.client.timeout
            patience += max(map(self.story.patience, self.story.subjects), default=0)
            patience += (
                max(terms.lease, terms.watch) if any(wait.long for _, wait in waiting) else 0
            )
            now = self.session.recorder.now()
            if now > max(began, self.story.calm_since()) + patience or self.keeps_timing_out:
                return False
            # A job that is still live may take up one of a few slots that all accounts share.
            lingers = long and now - began > (terms.job_within if terms.slots else 0.1)
            if lingers and not self.on_long_wait([rule for rule, _ in waiting]):
                return True
            await asyncio.sleep(pause)
            lag = max(0.05, terms.settle_within / 6, (now - began) / 8 if long else 0)
            pause = min(pause * 2, lag, SLOWEST_POLL)
            if self.story.began.purpose == "confirm":
                await self.session.network.injector.check()
            async with self.between_disruptions():
                await self.ask([(wait.call, wait.ask) for _, wait in waiting])
        return True

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting(books_only=False))

    @property
    def keeps_timing_out(self) -> bool:
        late = (event for event in self.story.fired if event.fault == "provider-late")
        return sum(event.incidental for event in late) > MOST_TIMEOUTS

    async def ask(self, questions: list[tuple[Call, Ask]]) -> None:
        for call, ask in dict.fromkeys(each for each in questions if each[1] != "probe"):
            attempt = self.calls.attempts[call]
            with self.calls.skipping():
                if ask == "recovery" and (kind := self.terms.bound(Role.RECOVER)):
                    await self.send_kind(kind, attempt.bound)
                elif ask == "afresh" or (
                    call.is_work and not self.terms.is_keyed(attempt.operation)
                ):
                    twin = self.bindings.twin(attempt.bound)
                    await self.send(await self.bindings.attempt(Step(by=attempt.step.by), twin))
                else:
                    await self.again(call)
        await self.probe()

    def _waiting(self, books_only: bool) -> list[tuple[Rule, Waiting]]:
        rules = [rule for rule in self.rules if rule.of_books] if books_only else self.rules
        return judge(self.story, rules).waiting

    def _calls_of(self, bound: BoundIntent) -> list[Call]:
        return [c for c in self.story.calls if c.sent.subject == bound.subject and c.ordinary]
