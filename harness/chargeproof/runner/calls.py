"""Making one call: sending its request, and recording what came back."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Final

from ..environment.session import Session
from ..errors import RunStopped
from ..history.events import Began, Ended, Problem, Reading, Replied, Sent, Skipped
from ..history.log import PlanLog
from ..history.secrets import Secrets
from ..history.story import Call, Story
from ..model import faults
from ..model.operations import JOB_VIEWS, KINDS, SIGNED_DOWNLOAD
from ..rules.matching import is_replay
from ..targetfile.expression import Message
from ..targetfile.placeholders import REPLY_READS, TEXT_READS
from ..targetfile.requests import Operation
from ..transport.client import Response
from ..transport.outgoing import Outgoing, filled
from ..witness.provider import text_at
from ..witness.templates import PRIVATE_TEXT
from .attempt import Attempt
from .over_budget import is_over_budget
from .reading import Found, reading_of
from .requests import Requests, Unsendable, relay_watcher

MAX_SILENT_CALLS: Final = 30
LONGEST_VALUE: Final = 2000
BINDS: Final = frozenset(
    {"id", "token", "job", "account", "price", "price_currency", SIGNED_DOWNLOAD}
)

Carrier = Callable[[Outgoing], Awaitable[Response]]


@dataclass(frozen=True)
class Result:
    call: Call
    found: dict[str, Any]  # what later requests may use


class Calls:
    def __init__(self, session: Session, began: Began) -> None:
        self.session, self.story = session, Story(session.terms)
        secrets = Secrets(session.secrets)
        self.log = PlanLog(session.next_plan(), session.recorder, self.story, secrets, began)
        session.in_flight.add(self.log)
        self.step: int | None = None
        self.auditing = self.controlling = False
        self.attempts: dict[Call, Attempt] = {}
        self.values_read: dict[tuple[str, str], list[object]] = {}  # by operation and name
        self.requests = Requests(session)

    def close(self, ended: Ended) -> None:
        self.log.record(ended)
        self.session.in_flight.discard(self.log)
        self.log.story = None

    @contextmanager
    def skipping(self) -> Iterator[None]:
        """A request that names a value which no reply gave is left out, and put on record."""
        try:
            yield
        except Unsendable as error:
            event = Skipped(operation=error.operation, placeholder=str(error))
            if all(each.operation != event.operation for each in self.story.skipped):
                self.log.record(event)

    async def call(self, attempt: Attempt) -> Result:
        return await self.send(attempt, *await self.requests.prepare(attempt))

    async def send(
        self,
        attempt: Attempt,
        request: Outgoing,
        values: Mapping[str, Any],
        carrier: Carrier | None = None,
        patient: bool = False,
    ) -> Result:
        """A `carrier` hides the reply from the plan. A `patient` caller outwaits the target."""
        session, watched, hidden = self.session, attempt.marker, carrier is not None
        timeout, heard = patient * session.longest_wait, relay_watcher(attempt, session.terms)
        carrier = carrier or partial(session.client.send, timeout=timeout, heard=heard)
        if not attempt.step.own.is_shared:
            await session.deployment.is_up.wait()
        operation = self.session.file.operations[attempt.operation]
        call = self.record_send(attempt, request, operation.kind)
        watched.callers_waiting += call.kind.dispatches
        try:
            response = await carrier(request)
        except asyncio.CancelledError:
            self.log.record(
                Replied(call=call.sent.call, error="the caller hung up", reading=Reading())
            )
            raise
        finally:
            watched.callers_waiting -= call.kind.dispatches
            watched.changed()
        if response.may_be_cut and not session.deployment.is_up.is_set():
            response = Response(error="the target went down before its stream ended")
        self._watch_for_silence(response, not hidden)
        if response.status is None:
            self.record_reply(call, response, Reading())
            return Result(call, {})
        session.callers.keep_cookies(request, response, attempt.part, self.log.secrets, attempt.jar)
        message, found = response.message(), Found.of(operation)
        found.take(
            attempt.operation, operation, message, self.session.file.money, values, attempt.currency
        )
        whole = await self._read_further(attempt, operation, values, found)
        readings = REPLY_READS | found.amounts
        public = readings - {"account", *operation.secret}  # an account may be its own key
        secret = {n: v for n, v in found.raw.items() if n not in public}
        self.session.callers.hide(secret, operation.secret, self.log.secrets)
        reading = Reading()
        if whole:
            reading = reading_of(attempt.operation, operation, message, found, session.terms)
        self._complete(call, reading, message, response, found)
        if response.status == 401 and call.ordinary:
            reading.throttled = self.session.callers.expire(attempt.part, values)
        if response.status == 429 and reading.throttled:
            reading.throttled = not is_over_budget(session, self.log, call, message.text)
        self.record_reply(call, response, reading, hidden, message.text)
        if reading.throttled and "retry-after" in response.headers and not self._provoked():
            self.session.client.caps.retry_after(response.headers["retry-after"])
        watched.given_up_on += call.kind.dispatches and reading.outcome != "accepted"
        if self.story.began.purpose == "check":  # no other plan is asked what it read
            for name, value in found.raw.items():
                self.values_read.setdefault((attempt.operation, name), []).append(value)
        # The books of a payment that failed, or may have, are read as well.
        unnamed = call.is_work and "id" in found.raw and "id" not in attempt.bound.values
        if (
            hidden
            or not (call.ordinary or (call.sent.by == "intruder" and call.kind.issues_token))
            or (response.status >= 300 and reading.outcome != "committed")
        ):
            keeps_id = unnamed and call.ordinary and not hidden and session.terms.shows_figures
            return Result(call, {"id": found.raw["id"]} if keeps_id else {})
        usable = {n: v for n, v in found.raw.items() if n in BINDS or n not in readings}
        return Result(call, usable)

    def record_send(self, attempt: Attempt, request: Outgoing, kind: str) -> Call:
        step, bound, session = attempt.step, attempt.bound, self.session
        line = f"{request.method} {request.url.removeprefix(session.deployment.urls[0])}"
        about_an_intent, operation = (
            KINDS[kind].about_intent,
            session.file.operations[attempt.operation],
        )
        variant = operation.variants.get(step.form or "")
        self.log.record(
            Sent(
                call=self.log.number(),
                step=self.step,
                audit=self.auditing,
                control=self.controlling,
                kind=kind,
                operation=attempt.operation,
                subject=bound.subject,
                by=step.by,
                account=bound.account.name,
                key=attempt.key if about_an_intent else "",
                ref=attempt.marker.ref if about_an_intent else "",
                amount=attempt.amount,
                currency=attempt.currency,
                typed_currency=None if attempt.currency else operation.typed_currency,
                form=step.form,
                form_is=variant.is_ if variant else None,
                funding=bound.intent.funding,
                change=step.change,
                invalid=step.invalid or (step.patch.invalid if step.patch else None),
                fuzzed=step.patch is not None,
                stream=attempt.is_work and bound.intent.stream,
                choices=bound.intent.choices if attempt.is_work else 1,
                size=len(request.body) if session.terms.tariff else 0,
                request=self.log.wire(line, request.headers, request.body.decode()),
            )
        )
        self.attempts[call := self.story.calls[-1]] = attempt
        return call

    def record_reply(
        self, call: Call, response: Response, reading: Reading, hidden: bool = False, text: str = ""
    ) -> None:
        wire = (
            self.log.wire(str(response.status), response.headers, text) if response.status else None
        )
        self.log.record(
            Replied(
                call=call.sent.call,
                status=response.status,
                error=response.error and self.log.secrets.scrub(response.error)[:200],
                reached=response.reached,
                hidden=hidden,
                reading=reading,
                response=wire,
            )
        )

    async def _read_further(
        self, attempt: Attempt, operation: Operation, values: Mapping[str, Any], found: Found
    ) -> bool:
        session, callers = self.session, self.session.callers
        base = session.deployment.urls[attempt.step.replica]
        for further in operation.also:
            request = callers.with_credentials(filled(further, values), attempt.part, values, base)
            response = await session.client.call(
                callers.outgoing(request, attempt.part, base, attempt.jar)
            )
            if response.status != 200:
                return False
            money = operation.money or session.file.money
            found.take(attempt.operation, further, response.message(), money, values, None)
        return True

    def _complete(
        self, call: Call, reading: Reading, message: Message, response: Response, found: Found
    ) -> None:
        """Add what needs more than the reply: the plan's marks, documents, and secrets."""
        story, scrub, text = self.story, self.log.secrets.scrub, message.text
        marks = {each.sent.ref for each in story.calls if each.sent.ref}
        marks |= {visit.commit.effect for visit in story.visits if visit.commit}
        reading.mentions = tuple(sorted(mark for mark in marks if mark in text))
        if where := self.session.found_evidence.get(call.sent.operation):
            reading.evidence = text_at([where], message) if reading.outcome == "committed" else None
        reading.leaks = PRIVATE_TEXT in text
        if link := reading.artifact:
            self.log.secrets.add(signature_of(link))
        for name in TEXT_READS & {*found.typed, "evidence"}:
            setattr(
                reading,
                name,
                getattr(reading, name) and scrub(getattr(reading, name))[:LONGEST_VALUE],
            )
        reading.unreadable = tuple(map(scrub, reading.unreadable))
        documents = self.session.documents
        invalid = self.session.file.operations[call.sent.operation].invalid
        rerouted = call.sent.invalid in invalid and invalid[call.sent.invalid].request
        checks = [None if rerouted else documents.problems(call.sent.operation, response)]
        if "output" in found.raw and reading.outcome == "committed" and call.sent.kind in JOB_VIEWS:
            checks.append(documents.output_problems(found.raw["output"]))
        reading.checked = any(check is not None for check in checks)
        reading.problems = tuple(
            Problem(rule=problem.rule, message=scrub(problem.message), place=problem.place)
            for check in checks
            for problem in check or ()
        )
        if (response.status or 0) >= 300 and not reading.mapped and is_replay(story, call, reading):
            reading.outcome, reading.throttled = "committed", False

    def _provoked(self) -> bool:
        """Whether a request to slow down may only be the echo of a fault."""
        return bool(self.story.faults & (faults.PROVIDER | faults.DISRUPTIVE | faults.STORE))

    def _watch_for_silence(self, response: Response, direct: bool) -> None:
        session = self.session
        if response.status is not None:
            session.silent_calls = 0
        elif direct and not self.story.fired:
            session.deployment.check_alive()
            session.silent_calls += 1
            if session.silent_calls >= MAX_SILENT_CALLS:
                raise RunStopped(f"The target has stopped answering: {response.error}.")


def signature_of(link: str) -> str:
    """The longest value in a link's query."""
    values = (pair.partition("=")[2] for pair in link.partition("?")[2].split("&"))
    return max(values, key=len)


def described(call: Call) -> str:
    request, reply = call.sent.request, call.reply
    got = f"{reply.status} {reply.response.body[:300]}" if reply and reply.response else None
    return f"`{request and request.line}` got {got or (reply and reply.error)}".strip()
