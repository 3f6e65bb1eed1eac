"""What each job of a ledger may hold or have spent at a moment, as a lower and an upper bound.

Bounds are asked for a window of the order, `start` to `end`: whatever came before `start` has
taken effect, and whatever came after `end` has not.
"""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Final

from ..history.story import NEVER, Call, ProviderCall, Story, per_story
from ..model.money import ZERO
from .funds import approved
from .matching import is_unpriced
from .periods import may_have_ended, must_have_ended
from .pricing import PricedJob, cost_of
from .settlement import knowable, known, last_setback

ANY_AMOUNT: Final = Decimal("1e-12")


@dataclass(eq=False)
class Job(PricedJob):
    @cached_property
    def dispatched(self) -> int:
        return self.visits[0].start if self.visits else NEVER

    @cached_property
    def source(self) -> str | None:
        """Which funds pay for it, if that is known."""
        if self.subject.acts[0].sent.funding == "wallet":
            return "wallet"
        return next((c.reading.funding for c in self.subject.views if c.reading.funding), None)

    @property
    def is_on_the_books(self) -> bool:
        """Whether it is known to be paid from the account's own funds."""
        return self.source == "wallet"

    def payer(self, spare: Decimal = ZERO) -> str | None:
        """The source that must pay for an account's first job, if any has enough."""
        funds, named = pots(self.story, self.account), self.subject.acts[0].sent.funding
        order = [named] if named in funds else list(funds)
        return next((n for n in order if funds[n] - spare >= max(self.hold, ANY_AMOUNT)), None)

    @cached_property
    def may_settle(self) -> int:
        """From when the target can have known the final cost."""
        return max((knowable(self.story, v) for v in self.visits), default=self.asked)

    @cached_property
    def must_settle(self) -> int:
        """From when it certainly knew."""
        return known(self, self.may_settle)

    def in_doubt(self, start: int, end: int) -> bool:
        """Whether a provider call had ended, billed, with no final evidence of it."""
        if self.may_settle <= end:
            return False
        return any(v.end < start and knowable(self.story, v) > end for v in self.visits)

    def in_flight(self, start: int, end: int) -> bool:
        return any(v.start < start and v.end > end for v in self.visits)

    def turned_away(self, start: int, end: int) -> bool:
        """Whether every request that could have admitted it had definitely not."""
        if self.dispatched < end or last_setback(self.story) > self.asked:
            return False
        tries = [c for c in self.subject.of_kind("act", "resume") if c.start < end and c.reached]
        return all(call.end < start and _is_refusal(call) for call in tries)

    def has_lapsed(self, start: int) -> bool:
        """Whether its charge belongs to a period that is certainly over."""
        return must_have_ended(self.story, self.must_settle, start)

    def least(self, start: int, end: int, as_of: int | None = None) -> Decimal:
        """The least that it counts against the budget, whatever the books show.

        Only a period that may have ended by `as_of`, or else by `end`, takes it away.
        """
        if self.dispatched >= start or may_have_ended(self.story, self.asked, as_of or end):
            return ZERO
        if self.must_settle < start and self.may_settle <= start:
            return self._least_in_the_end
        return self._least(start, end)

    @cached_property
    def _least_in_the_end(self) -> Decimal:
        return self._least(NEVER, NEVER)

    def _least(self, start: int, end: int) -> Decimal:
        terms, begun = self.story.terms, [visit for visit in self.visits if visit.start < start]
        if self.source != "wallet" or self.may_be_waived:
            return ZERO
        if not terms.reserves:
            billed = [visit for visit in begun if visit.end < start]
            cut = any(v.answer and v.answer.cut and not v.usage for v in billed)
            return ANY_AMOUNT if cut else cost_of(billed)
        unknown = [visit for visit in begun if knowable(self.story, visit) > end]
        # A metered gateway that heard no usage may charge an estimate, from the true bill up.
        if any(not terms.tariff or _is_awaited(visit, end) for visit in unknown):
            return self.least_hold
        if self.must_settle < start:
            return self.charges[0]
        if self.is_streamed:
            return cost_of(visit for visit in begun if visit.end < start)
        return min(cost_of(begun), self.least_hold)

    def least_shown(self, start: int, end: int, as_of: int | None = None) -> Decimal:
        """The least that the books must show for it."""
        terms = self.story.terms
        if self.must_settle >= start and terms.reserves and terms.shows_holds != "all":
            ended = all(visit.end < start for visit in self.visits)
            if terms.shows_holds == "none" or not ended or self.story.last_disruption():
                return ZERO
        return self.least(start, end, as_of)

    def most(self, start: int, end: int) -> Decimal:
        if self.asked > end or self.source not in ("wallet", None):
            return ZERO
        if self.must_settle < start:
            return ZERO if self.has_lapsed(start) else self.charges[1]
        if self.turned_away(start, end):
            return ZERO
        # Only a gateway that keeps a job's ceiling over its tries holds for them all at once.
        one_hold = self.story.terms.reserves and not self.story.terms.tariff
        return max(self.hold * (1 if one_hold else max(1, len(self.visits))), self.billed)


def _is_awaited(visit: ProviderCall, at: int) -> bool:
    """Whether the target still waited for it then, and so could not have settled on an estimate."""
    answer = visit.answer
    return visit.end > at and (answer is None or (answer.heard and not answer.cut))


def _is_refusal(call: Call) -> bool:
    return call.outcome in ("refused", "held", "failed")


@per_story
def all_jobs(story: Story) -> list[Job]:
    jobs = [Job(story, subject) for subject in story.subjects if subject.acts]
    latest: dict[str, Job] = {}
    for job in sorted(jobs, key=lambda each: each.asked):
        if earlier := latest.get(job.subject.name):
            earlier.until = job.asked
        latest[job.subject.name] = job
    return jobs


@per_story
def _by_account(story: Story) -> dict[str, list[Job]]:
    accounts = defaultdict(list)
    for job in all_jobs(story):
        accounts[job.account].append(job)
    return accounts


def is_modelled(story: Story) -> bool:
    """False once a variant or an invalid request has got in, since its cost is not known."""
    if any(map(is_unpriced, story.subjects)):
        return False
    known = {call for subject in story.subjects for call in subject.calls}
    return all(call in known or call.outcome == "refused" for call in story.of_kind("act"))


def priced_jobs(story: Story) -> list[Job]:
    return [job for job in all_jobs(story) if not is_unpriced(job.subject)]


def jobs_of(story: Story, account: str) -> list[Job]:
    return _by_account(story)[account]


def pots(story: Story, account: str) -> dict[str, Decimal]:
    """What each source held at the start, in the order in which they are drawn on."""
    opening = story.accounts[account]
    return {"owner": opening.owner, "starter": opening.starter, "wallet": opening.amount}


def first_jobs(story: Story) -> list[Job]:
    """Each account's first. After it, what is left in each source is the gateway's to say."""
    return [job for account in story.accounts for job in jobs_of(story, account)[:1]]


def margin(story: Story, account: str) -> Decimal:
    return story.terms.tolerance * (len(jobs_of(story, account)) + 1)


def room(story: Story, account: str) -> tuple[Decimal, Decimal]:
    """What is certainly left, and what at most may be, once all that is known has settled."""
    now = story.events[-1].seq + 1
    jobs, (least, most) = jobs_of(story, account), approved(story, account, now, now)
    return (
        least - sum(job.most(now, now) for job in jobs) - margin(story, account),
        most - sum(job.least(now, now) for job in jobs) + margin(story, account),
    )


def overshoot(story: Story) -> Decimal:
    """The most by which the provider's bills for one account passed its budget in one period."""
    now = story.events[-1].seq
    return max(
        (
            sum(j.billed for j in jobs_of(story, name) if not may_have_ended(story, j.asked, now))
            - approved(story, name, NEVER, NEVER)[1]
            for name in story.accounts
        ),
        default=ZERO,
    )
