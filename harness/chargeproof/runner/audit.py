"""The audit of one plan: with every fault healed, retry what is open and read the books."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Final

from ..contracts.contract import AuditStep
from ..history.story import SUCCESS, Call, IntentTrace
from ..judge.story import judge
from ..model.operations import KINDS, Role
from ..rules.matching import held_content, latest_of_each_content
from ..rules.payment.trace import requests_of
from . import ledger_audit
from .polling import PUT_OFF_AT_MOST, Polling


class Audit:
    def __init__(self, polling: Polling) -> None:
        self.polling, self.bindings, self.story = polling, polling.bindings, polling.story
        self.terms, self._witness = polling.terms, polling.session.witness
        self._subjects = {subject.name for subject in self.story.subjects}

    async def carry_out(self) -> bool:
        """Whether every question that the rules had was answered."""
        self.polling.calls.auditing = True
        await self._first_visit()
        await self.provider_idle()
        if self._failed_the_check():
            await self.polling.probe()
            return True
        steps = self.polling.session.contract.audit
        if self.story.began.purpose == "fuzz" and AuditStep.READ_BOOKS in steps:
            steps = (AuditStep.READ_BOOKS,)
        for step in () if self.bindings.is_altered else steps:
            with self.polling.calls.skipping():
                await STEPS[step](self)
        if self.story.began.purpose == "check":
            await self._until_the_poll_answers()
        is_settled = await self.settle()
        if is_settled and self._ended_since_the_books():
            with self.polling.calls.skipping():
                async with self.polling.between_disruptions():
                    await ledger_audit.ask_for_books(self.polling)
            return await self.settle()
        return is_settled

    def _ended_since_the_books(self) -> bool:
        """Work that the audit waited for was settled only after the books had been read."""
        reads = [call.start for call in self.story.in_role(Role.BOOKS) if call.sent.audit]
        for subject in self.planned() if reads else ():
            ends = (call.end for call in subject.views if call.outcome in ("committed", "failed"))
            if next(ends, 0) > reads[-1]:
                return True
        return False

    async def settle(self) -> bool:
        """Until the provider is idle, no rule waits, and what looks late is the target's doing."""
        polling = self.polling
        async with polling.between_disruptions():
            await polling.probe()
        for _ in range(PUT_OFF_AT_MOST):
            settled = await polling.settle()
            before = len(self.story.fired), polling.is_waiting
            is_calm = not await self.provider_idle() and not await self._was_held_up()
            # Another plan's fault, or the target's own work, may have opened a question meanwhile.
            if is_calm and (len(self.story.fired), polling.is_waiting) == before:
                return settled
        return await polling.settle()

    async def provider_idle(self) -> bool:
        """Whether there was anything to wait for. Open jobs are polled meanwhile."""
        pause, waited, now = 0.02, False, self.polling.session.recorder.now
        deadline = now() + 4 * self.terms.job_within + self.polling.session.client.timeout
        for watched in list(self.bindings.markers.values()):
            while not watched.is_idle and now() < deadline:
                waited = True
                if not await watched.until(lambda each=watched: each.is_idle, pause):  # type: ignore[misc]
                    pause = min(pause * 2, 0.5)
                    async with self.polling.between_disruptions():
                        for bound in list(self.bindings.intents.values()):
                            await self.polling.poll_if_open(bound)
        return waited

    async def retry(self) -> None:
        for subject in self.planned():
            for call in self.to_retry(subject):
                if not self._just_replayed(subject, call):
                    await self._until_stable(call)

    def to_retry(self, subject: IntentTrace) -> list[Call]:
        """An act that never arrived is sent again too."""
        held, lost = held_content(subject), [call for call in subject.calls if call.is_work]
        won = [call for call in subject.acts if call.outcome in SUCCESS]
        if held and won and all(call.sent.key != held.sent.key for call in won):
            held = won[0]  # of two keys that raced, only that one is owed the result
        calls = [held] if held else latest_of_each_content(subject) or lost[:1]
        attempts = self.polling.calls.attempts
        wanted = (call for call in calls if attempts[call].is_repeatable(self.terms))
        return [call for call in wanted if call.sent.change != "unpaid"]

    async def retry_changes(self) -> None:
        for subject in self.planned():
            for call in self.changes_to_retry(subject):
                await self.polling.until_ready(self.polling.calls.attempts[call])
                await self._until_stable(call)

    def changes_to_retry(self, subject: IntentTrace) -> list[Call]:
        """Those that the caller is unsure of, and a keyed success that it has not yet repeated."""
        attempts, found = self.polling.calls.attempts, []
        for request in requests_of(subject):
            first, last = request.calls[0], request.calls[-1]
            unsure = last.outcome == "unknown" or last.is_busy or (last.reply and last.reply.hidden)
            replayable = last is first and last.sent.key and last.outcome in SUCCESS
            if attempts[first].is_repeatable(self.terms) and (unsure or replayable):
                found.append(first)
        return found

    async def read_statements(self) -> None:
        kind = self.terms.bound(Role.POLL)
        for subject in self.planned() if kind and KINDS[kind].shows_figures else ():
            with self.polling.calls.skipping():
                await self.polling.send_kind(kind or "", self.bindings.intents[subject.name])

    async def deliver(self) -> None:
        for watched in self.bindings.markers.values() if self._witness else ():
            assert self._witness
            self._witness.advance(watched)
        await self.provider_idle()

    async def recover(self) -> None:
        for watched in self.bindings.markers.values() if self._witness else ():
            assert self._witness
            self._witness.life.finalise_bills(watched)
        kind = self.terms.bound(Role.RECOVER)
        for subject in self.planned():
            if kind and subject.visits and not any(c.outcome == "committed" for c in subject.views):
                with self.polling.calls.skipping():
                    await self.polling.send_kind(kind, self.bindings.intents[subject.name])

    def planned(self) -> list[IntentTrace]:
        return [subject for subject in self.story.subjects if subject.name in self._subjects]

    async def _until_stable(self, call: Call) -> None:
        """An error that is replayed twice is settled. A cut link may cost a stale connection."""
        for _ in range(3 if self.story.last_disruption() else 2):
            retried = await self.polling.again(call)
            if retried.outcome in SUCCESS or (retried.reading.mapped and self.terms.has("ledger")):
                return

    def _just_replayed(self, subject: IntentTrace, call: Call) -> bool:
        """Whether the plan itself ended with a plain retry that returned the result."""
        if len(subject.acts) < 2:
            return False
        last, before = subject.acts[-1], subject.acts[:-1]
        calm = max((event.seq for event in self.story.fired), default=0)
        after_all = all(each.end < last.start for each in before) and calm < last.start
        return after_all and last.content == call.content and last.outcome == "committed"

    async def _was_held_up(self) -> bool:
        """Before a breach that rests on a wait or a refusal stands, a control must get through."""
        polling = self.polling
        for rule, breach in judge(self.story, polling.rules).breaches:
            if (call := breach.call) and rule.needs_confirming(breach) and not call.put_off:
                async with polling.between_disruptions():
                    now = polling.session.recorder.now()
                    return await polling.was_unwell(polling.calls.attempts[call], call, now)
        return False

    def _failed_the_check(self) -> bool:
        """That is a set-up fault, which retries would only put off."""
        acts = self.story.in_role(Role.WORK) if self.story.began.purpose == "check" else ()
        return any(
            call.sent.by == "owner" and call.outcome in ("unknown", "refused") for call in acts[:1]
        )

    async def _until_the_poll_answers(self) -> None:
        """One that never does is a set-up fault, but a read model may lag."""
        now = self.polling.session.recorder.now
        for call in self.story.in_role(Role.POLL)[-1:]:
            deadline = call.sent.at + self.terms.settle_within
            while call.ordinary and not call.is_2xx and now() < deadline:
                await asyncio.sleep(self.terms.settle_within / 6)
                call = await self.polling.again(call)

    async def _first_visit(self) -> None:
        """Success that comes before its provider call is a finding, not a witness left unwired."""
        if self.story.began.purpose == "check" and self.terms.has("witness"):
            claimed = [c for c in self.story.in_role(Role.WORK) if c.outcome == "committed"]
            for watched in [self.bindings.markers[call.sent.ref] for call in claimed[:1]]:
                await watched.until(lambda each=watched: each.calls, self.terms.settle_within)  # type: ignore[misc]


STEPS: Final[dict[AuditStep, Callable[[Audit], Awaitable[None]]]] = {
    AuditStep.RETRY: Audit.retry,
    AuditStep.RETRY_CHANGES: Audit.retry_changes,
    AuditStep.READ_STATEMENTS: Audit.read_statements,
    AuditStep.DELIVER: Audit.deliver,
    AuditStep.RECOVER: Audit.recover,
    AuditStep.READ_BOOKS: lambda audit: ledger_audit.read_books(audit.polling),
    AuditStep.OVERDRAW: lambda audit: ledger_audit.overdraw(audit.polling),
    AuditStep.SPEND_THE_REST: lambda audit: ledger_audit.spend_the_rest(audit.polling),
}
