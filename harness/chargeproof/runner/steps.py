"""Carrying out a plan's steps, with their parks and faults."""

import asyncio
import dataclasses
import time
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from functools import partial
from typing import Any, Final

from msgspec.structs import replace

from ..model import faults
from ..model.operations import KINDS, Role
from ..model.plan import Aim, Point, Step
from ..transport.outgoing import Outgoing
from ..witness.arming import ArmedFault
from ..witness.objects import long_job_seconds
from .attempt import Attempt
from .barrier import Barrier
from .calls import Carrier, Result
from .flight import Flight, Pursuit
from .polling import PUT_OFF_AT_MOST, Polling

# Long enough for a target to notice that its caller has gone.
NOTICE_SECONDS: Final = 0.1
LATE_IN_THE_PARK: Final = 0.6
LATE_IN_THE_JOB: Final = 0.8
LINES_UP_SECONDS: Final = 0.015
RESENDS_AS_IT_FINISHES: Final = 12
# A dead link heals before the target's own timeouts add up.
CUT_SECONDS: Final = 0.3

Prepared = tuple[Outgoing, dict[str, Any]]


class Steps:
    def __init__(
        self,
        polling: Polling,
        barrier: Barrier,
        group: asyncio.TaskGroup,
        patience: float,
        gives_way: bool,
    ) -> None:
        """A plan that `gives_way` is run again if overtaken, so it then costs no restart."""
        self.polling, self.bindings, self.calls = polling, polling.bindings, polling.calls
        self.session, self.log, self.terms = polling.session, polling.log, polling.terms
        self._barrier, self._group, self._gives_way = barrier, group, gives_way
        self._pursuit = Pursuit(polling, group, patience)
        self._lasting = AsyncExitStack()
        self._open: list[Flight] = []  # parked until a `release`
        self._after_next: list[Flight] = []  # held until the next step is over

    async def perform(self, delay: float) -> None:
        plan = self.bindings.plan
        for name in plan.account_names():
            await self.bindings.accounts.named(name)
        line = plan.first_faulted()
        async with self._lasting:
            for index, step in enumerate(plan.steps):
                if index == line:
                    await self._barrier.line_up(delay)
                self.calls.step = index
                held, self._after_next = self._after_next, []
                self.polling.may_control = not (self._barrier.disruptive or self._open or held)
                with self.calls.skipping():
                    await self._step(step)
                await self._let_go(held)
                for watched in self.bindings.markers.values() if index else ():
                    if self.session.witness:
                        await self.session.witness.webhooks.repeat(watched)
            await self._let_go(self._after_next)
            await self._release()
        self.calls.step = None

    async def _step(self, step: Step) -> None:
        if step.do == "release":
            await self._release()
        elif step.do == "bill":
            for watched in self.bindings.markers.values():
                if self.session.witness:
                    self.session.witness.life.finalise_bills(watched)
        elif step.do in faults.LINK:
            await self._lasting.enter_async_context(self._disruption(step, step.own))
        elif step.do in faults.SHARED:
            async with self._disruption(step, step.own):
                await self._release()
        elif self.terms.binds(step.do):
            attempt = await self.bindings.attempt(step)
            if attempt.is_change and not self._open:
                await self.polling.until_ready(attempt)
            for _ in range(PUT_OFF_AT_MOST):
                if not await self._call(attempt):
                    break
            # A faulted call may not have been sent yet, if the target is down.
            refused = not step.aims and self.calls.story.calls[-1].outcome in ("refused", "held")
            if KINDS[step.do].role is Role.BOOKS or refused:
                await self.polling.settle(books_only=True)

    async def _call(self, attempt: Attempt) -> bool:
        """Whether the step must be made again, because the target was turning everyone away."""
        step, prepared = attempt.step, await self.polling.prepared(attempt)
        began = time.monotonic()
        if step.fault == "burst":
            await self._burst(attempt, prepared)
            return False
        if step.variant == faults.ON_REPLY and not step.park:
            flight = self._launch(attempt, prepared)
            await asyncio.wait([flight.sending])
            async with self._disruption(step, step.own):
                pass
        elif step.own.is_shared and not step.park:
            async with self._disruption(step, step.own):
                flight = self._launch(attempt, prepared)
                await asyncio.wait([flight.sending], timeout=self._lasts(step.own))
        else:
            flight = self._launch(attempt, prepared)
        if step.fault == "request-late":
            await asyncio.sleep(0)  # so that its send is on record before the next step's
            self._after_next.append(flight)
            return False
        for armed in flight.chain:
            if await self._goes_on_later(flight, armed):
                return False
        await asyncio.wait([flight.sending])
        result, untouched = flight.result, all(armed.point is None for armed in flight.chain)
        if result and untouched and await self.polling.was_put_off(attempt, result.call):
            for armed in flight.chain:
                armed.spent = True
            return True
        await self._finish(flight)
        if step.fault == "provider-slow" and step.variant == faults.LONG:
            await self._until_late_in_the_job(attempt, began)
        if any(aim.variant == faults.TOLD_AGAIN for aim in step.aims):  # it must come once first
            await attempt.marker.until(lambda: attempt.marker.is_idle, self.terms.job_within)
        return False

    async def _until_late_in_the_job(self, attempt: Attempt, began: float) -> None:
        left = began + long_job_seconds(self.terms) * LATE_IN_THE_JOB - time.monotonic()
        await attempt.marker.until(lambda: attempt.marker.is_idle, max(left, 0))

    def _launch(self, attempt: Attempt, prepared: Prepared, aims: tuple[Aim, ...] = ()) -> Flight:
        step, network, gate = attempt.step, self.session.network, asyncio.Event()
        self.bindings.focus_on(attempt)
        chain = attempt.marker.armed.arm(aims or _at_the_far_side(step))
        for armed in (armed for flight in self._open for armed in flight.parked):
            if step.fault != "burst":
                self.log.fired("overlap", point=armed.point)
        carrier: Carrier | None = None
        if step.fault in ("request-lost", "reply-lost"):
            carrier = partial(network.lose, step=step)
        elif step.fault == "request-late":
            carrier = partial(network.delay, step=step, gate=gate)
        if carrier and step.fault:
            self.log.fired(step.fault, step.own.chosen_variant)
        late = any(armed.aim.fault == "provider-late" for armed in chain)
        sending = self.calls.send(attempt, *prepared, carrier, patient=late)
        return Flight(attempt, chain, self._group.create_task(sending), gate)

    async def _goes_on_later(self, flight: Flight, armed: ArmedFault) -> bool:
        """See one fault through. Whether its call is left waiting while later steps run."""
        aim, reaches = armed.aim, partial(self._pursuit.reaches, flight, armed)
        if aim.park:
            return await reaches(lambda: armed.is_parked) and await self._parked(flight, armed)
        if aim.lasting:
            await self._pursuit.outlast(flight, armed)
        elif aim.fault == "provider-late" and aim.variant == "after-next-step":
            if await reaches(lambda: armed.is_held) and armed is flight.chain[-1]:
                await asyncio.wait([flight.sending], timeout=self.terms.provider_timeout / 4)
                self._bind_if_answered(flight)
                self._after_next.append(flight)
                return True
        elif aim.fault == "provider-late" and self.bindings.plan.watch is None:
            await reaches(lambda: armed.done)
        return False

    async def _parked(self, flight: Flight, armed: ArmedFault) -> bool:
        aim, sending, watched = armed.aim, flight.sending, flight.attempt.marker
        self._open.append(flight)
        if aim.fault == "client-abort" and aim.park == "after-commit" and watched.spec.stream:
            await watched.until(lambda: watched.relayed, armed.park_seconds(self.terms) / 2)
        if aim.fault == "client-abort" and not sending.done():
            self.log.fired("client-abort", aim.park or "", point=armed.point)
            sending.cancel()
            await asyncio.sleep(min(NOTICE_SECONDS, self.terms.provider_timeout / 10))
        elif aim.waits_in_its_park:
            await asyncio.sleep(self.terms.provider_timeout * LATE_IN_THE_PARK)
        self._bind_if_answered(flight)
        if aim.is_shared:
            async with self._disruption(flight.attempt.step, aim, armed.point):
                armed.release.set()
                await asyncio.wait([sending], timeout=self._lasts(aim))
                await watched.until(lambda: armed.done, self.terms.provider_timeout)
                if aim.fault in faults.LINK:
                    await asyncio.sleep(NOTICE_SECONDS / 2)  # for work that follows the reply
        if aim.stays_parked and armed is flight.chain[-1]:
            return True
        self._open.remove(flight)
        armed.release.set()
        return False

    def _bind_if_answered(self, flight: Flight) -> None:
        if result := flight.result:
            self.bindings.bind(flight.attempt.bound, result)

    async def _burst(self, attempt: Attempt, prepared: Prepared) -> None:
        step, variant = attempt.step, attempt.step.own.chosen_variant
        park = (Aim(park="after-commit"),) if variant in ("finishing", "rivals") else ()
        ready = [(attempt, prepared)]
        for index in range(1, step.copies):
            other = replace(step, replica=(step.replica + index) % self.session.profile.replicas)
            if attempt.is_change and variant == "rivals":
                other = replace(other, request=step.request + index)
            rival = attempt.is_work and not self.terms.is_keyed(attempt.operation)
            rival |= variant == "rivals" and KINDS[step.do].role in (Role.WORK, Role.PREPARE)
            bound = self.bindings.twin(attempt.bound) if rival else attempt.bound
            if variant == "two-keys" and attempt.is_work and index % 2:
                other = replace(other, change="key")
                bound = await self.bindings.bound_intent(other)
            copy = await self.bindings.attempt(other, bound)
            ready.append((copy, await self.calls.requests.prepare(copy)))
        self.log.fired("burst", variant)
        if variant != "finishing":
            ready = _ending_together(ready)
        flights = [first := self._launch(*ready[0], park)]
        if variant == "finishing" and attempt.is_repeatable(self.terms):
            await self._all_parked(flights)
            for copy, own in ready[1:]:
                resending = self._group.create_task(self._resend(first, copy, own))
                flights.append(Flight(copy, [], resending, first.gate))
            await asyncio.sleep(0.002)
        else:
            for copy, own in ready[1:]:
                flights.append(self._launch(copy, own, () if copy.bound is attempt.bound else park))
            await self._all_parked(flights)
        await self._let_go(flights)

    async def _all_parked(self, flights: list[Flight]) -> None:
        for flight in flights:
            for armed in flight.chain[:1]:
                if armed.aim.park:
                    await self._pursuit.reaches(flight, armed, lambda: flight.parked)  # noqa: B023

    async def _resend(self, first: Flight, attempt: Attempt, prepared: Prepared) -> Result:
        """Keep a duplicate in flight across the moment at which the first call finishes."""
        result = await self.calls.send(attempt, *prepared)
        for _ in range(RESENDS_AS_IT_FINISHES - 1):
            finished = first.sending.done() and not attempt.marker.open_calls
            if finished or result.call.outcome == "committed":
                break
            result = await self.calls.call(attempt)
        return result

    async def _finish(self, flight: Flight) -> None:
        await asyncio.wait([flight.sending, *flight.nudging])
        attempt, watched = flight.attempt, flight.attempt.marker
        if result := flight.result:
            self.bindings.bind(attempt.bound, result)
            await self.polling.reaches_provider(attempt, result.call)
            if not any(other.parked for other in self._open):
                await self.polling.follow(attempt, result.call)
        else:
            await watched.until(lambda: not watched.is_calling, self.terms.provider_timeout * 2)
            await asyncio.sleep(NOTICE_SECONDS * 2)  # no reply says when the target is done
        # A fault with a point stays armed to the plan's end, since background work may reach it.
        for armed in flight.chain:
            stays = armed.aim.at or armed.aim.variant in faults.NEVER_HEALED
            armed.spent = armed.spent or not stays

    async def _let_go(self, flights: list[Flight]) -> None:
        for flight in flights:
            flight.release()
        for flight in flights:
            await self._finish(flight)

    async def _release(self) -> None:
        parked, self._open = self._open, []
        await self._let_go(parked)

    def _disruption(
        self, step: Step, aim: Aim, point: Point | None = None
    ) -> AbstractAsyncContextManager[None]:
        if self._gives_way and self.calls.story.was_overtaken:
            return nullcontext()
        leaves = (armed.leaves_at for flight in self._open for armed in flight.parked)
        return self._barrier.disruption(self.log, step, aim, min(leaves, default=None), point)

    def _lasts(self, aim: Aim) -> float:
        return self.session.client.timeout if aim.fault == "link-slow" else CUT_SECONDS


def _ending_together(ready: list[tuple[Attempt, Prepared]]) -> list[tuple[Attempt, Prepared]]:
    """Each request lacks its last byte until all are under way, so that none gets ahead."""
    gate = asyncio.Event()
    asyncio.get_running_loop().call_later(LINES_UP_SECONDS, gate.set)
    return [
        (attempt, (dataclasses.replace(request, last_byte=gate), values))
        for attempt, (request, values) in ready
    ]


def _at_the_far_side(step: Step) -> tuple[Aim, ...]:
    """The step's aims that wait at the witness or at a store."""
    own = step.own
    if own.fault == "client-abort" and not own.park:
        own = replace(own, park="before-commit")
    if own.variant == faults.SLOW and not own.park:
        own = replace(own, park="after-commit")
    if own.variant == faults.FURTHER_CALL:
        further = Aim(fault=own.fault, at=Point(meets="new", nth=2))
        return (*([Aim(park=own.park)] if own.park else []), further, *step.faults)
    waits_there = own.park or own.reply or own.fault in faults.AT_WITNESS
    return (own, *step.faults) if waits_there else step.faults
