"""Watching an intent in doubt, for a resend in the background or a lease that runs out."""

import asyncio
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Final

from ..history.events import Fired, Watched
from ..history.story import Call, IntentTrace, Story
from ..judge.story import judge
from ..model import faults
from ..model.plan import Plan
from ..rules.matching import is_doubtful
from . import ledger_audit
from .audit import Audit

# Seconds.
LONGEST_LEASE: Final = 600.0
LONGEST_BUSY_KEY: Final = 65.0
PAST_THE_LEASE: Final = 0.25
LOOKS_EVERY: Final = 0.1

UPSETS: Final = faults.DISRUPTIVE | faults.STORE


def ways_of_doubt(story: Story) -> set[Hashable]:
    return {way for subject in story.subjects for way in _way_of_doubt(story, subject)}


def _way_of_doubt(story: Story, subject: IntentTrace) -> Iterator[Hashable]:
    """What the target saw of its provider, what upset it, and what it last told its caller."""
    upsets = frozenset((e.fault, e.point) for e in story.fired if e.fault in UPSETS and e.is_own)
    doubtful = [v for v in (*subject.visits, *subject.reversals) if is_doubtful(v)]
    if subject.acts and (doubtful or upsets):
        seen, last = doubtful[-1:], (subject.changes or subject.acts)[-1]
        signs = [(v.arrived.route, bool(v.object), v.answer and v.answer.sign) for v in seen]
        told = last.outcome, last.reply and last.reply.status
        if not (is_blind := story.began.spec.never_heals) or last.outcome != "committed":
            yield last.sent.operation, *signs, upsets, told, is_blind


@dataclass(frozen=True)
class WatchClaim:
    story: Story
    ways: set[Hashable]
    is_watched: bool  # if not, its plan must be run again

    @property
    def is_explored(self) -> bool:
        return self.story.began.purpose == "explore"


class Watches:
    """One intent is watched for each way of leaving one in doubt.

    The sweep faults what its own watches show, so an explored plan never takes one from it.
    """

    def __init__(self) -> None:
        self._swept: set[Hashable] = set()
        self._explored: set[Hashable] = set()
        self._claims: list[WatchClaim] = []

    def claim(self, story: Story, now: bool) -> bool:
        """Whether this plan is to be watched. If it cannot be `now`, it is run again later."""
        claim = WatchClaim(story, ways_of_doubt(story) - self._swept, now)
        covered = self._explored if claim.is_explored else self._swept
        if claim.ways <= covered:
            return False
        covered |= claim.ways
        if not now or not any(event.is_own for event in _restarts(story)):
            self._claims.append(claim)
        return now

    @property
    def are_owed(self) -> bool:
        return any(map(self._is_owed, self._claims))

    def take_owed(self) -> list[Plan]:
        owed = [claim.story.began.spec for claim in self._claims if self._is_owed(claim)]
        self._claims = [claim for claim in self._claims if not self._is_owed(claim)]
        return owed

    def _is_owed(self, claim: WatchClaim) -> bool:
        """A later restart may have wiped out the job that was to be seen."""
        if claim.is_explored and claim.ways <= self._swept:
            return False
        return not claim.is_watched or bool(_restarts(claim.story))


def _restarts(story: Story) -> list[Fired]:
    return [event for event in story.fired if event.fault in faults.PROCESS]


async def watch(audit: Audit, seconds: float, reads_books: bool) -> None:
    """It stays silent between its retries, since each of them could renew a lease."""
    polling, story, terms = audit.polling, audit.story, audit.terms
    began = polling.log.record(Watched()).at
    times = [seconds]
    if _unshown(audit) and terms.lease > LONGEST_LEASE:
        polling.session.doubt(
            f"No key was retried after its lease of {terms.lease:g} s, since a run waits at most"
            f" {LONGEST_LEASE:g} s. Shorten the lease for the test, and say so in `lease`."
        )
    elif _unshown(audit):
        times.append(terms.lease + PAST_THE_LEASE)
    for time in sorted(times):
        if (time != seconds and not _unshown(audit)) or await _breaks_before(audit, began + time):
            continue
        await _retry(audit, also_shown=time == seconds)
    busy = any(subject.acts[-1].outcome == "in-progress" for subject in _unshown(audit))
    waits_on = busy and terms.has("assumed-watch")
    if waits_on and not await _breaks_before(audit, began + LONGEST_BUSY_KEY):
        await _retry(audit)
    if not _is_broken(audit):
        async with polling.between_disruptions():
            await audit.read_statements()
    if reads_books and not _is_broken(audit) and story.accounts:
        async with polling.between_disruptions():
            await audit.recover()
            await ledger_audit.read_books(polling)


async def _retry(audit: Audit, also_shown: bool = False) -> None:
    """A result that was shown may have been swept away since, or be hidden by an expiry."""
    async with audit.polling.between_disruptions():
        for subject in audit.planned():
            for call in _to_retry(audit, subject, also_shown):
                with audit.polling.calls.skipping():
                    await audit.polling.again(call)
        await audit.polling.probe()


async def _breaks_before(audit: Audit, deadline: float) -> bool:
    now = audit.polling.session.recorder.now
    while not _is_broken(audit):
        if now() >= deadline:
            return False
        await asyncio.sleep(min(LOOKS_EVERY, deadline - now()))
    return True


def _is_broken(audit: Audit) -> bool:
    """A waived breach ends no watch, since another may follow it."""
    waived = {waiver.rule for waiver in audit.terms.waivers}
    return any(
        rule.severity == "error" and not rule.needs_confirming(breach) and rule.id not in waived
        for rule, breach in judge(audit.story, audit.polling.rules).breaches
    )


def _unshown(audit: Audit) -> list[IntentTrace]:
    return [subject for subject in audit.planned() if _to_retry(audit, subject)]


def _to_retry(audit: Audit, subject: IntentTrace, also_shown: bool = False) -> list[Call]:
    shown = any(call.outcome == "committed" for call in subject.views)
    is_due = subject.acts and (also_shown or not shown)
    return [*(audit.to_retry(subject) if is_due else ()), *audit.changes_to_retry(subject)]
