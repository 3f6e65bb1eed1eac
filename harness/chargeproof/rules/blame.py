"""Which rule a wrong balance is put down to.

Only a rule that the target is judged by may be named, or the discrepancy would go unreported.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Final, Literal

from ..history.story import Call, Story
from ..model import faults
from ..model.money import ZERO
from .funds import top_ups
from .jobs import Job, jobs_of, margin

# Where an excess shows. Some books give only the sum of spent and held.
Column = Literal["spent", "held", "either"]
# Ten times the charge, or more, is a mistake of units rather than a repeat.
MOST_REPEATS: Final = 9
# Among more sums than this, one would match by chance.
MOST_SUMS: Final = 500
WRONG: Final = "wrong-amount"


@dataclass(frozen=True)
class Blame:
    rule: str
    # Only the size of the error points to the rule. A fee of that size would look the same, so a
    # plain wrong amount in another plan stands for it.
    by_size: bool = False
    remark: str = ""


def is_multiple(total: Decimal, amount: Decimal, slack: Decimal = ZERO) -> bool:
    """In fractions, since a decimal remainder fails on a figure that is absurdly large."""
    return amount > 0 and Fraction(total + slack) % Fraction(amount) <= 2 * slack


def _repeats(error: Decimal, amount: Decimal, slack: Decimal) -> bool:
    return amount - slack <= error < MOST_REPEATS * amount and is_multiple(error, amount, slack)


def _is_sum_of_some(error: Decimal, amounts: Iterable[Decimal], slack: Decimal) -> bool:
    parts, sums = [amount for amount in amounts if amount > 0], {ZERO}
    for part in parts:
        sums |= {each + part for each in sums} if len(sums) < MOST_SUMS else {part}
    return any(each and abs(error - each) <= slack for each in (*sums, sum(parts, ZERO)))


def _another_amount(jobs: list[Job], start: int) -> Blame:
    """With several jobs, or one that is open, two other errors may have added up to this one."""
    counted = [job for job in jobs if job.most(start, start)]
    return Blame(WRONG, len(counted) > 1 or any(job.must_settle >= start for job in counted))


def why_richer(story: Story, read: Call, surplus: Decimal) -> Blame | None:
    """Whether the account has more than it should by a top-up, or by several."""
    account = read.sent.account
    amounts, slack = top_ups(story, account, read.end), margin(story, account)
    again = any(_repeats(surplus, each, slack) for each in amounts)
    return Blame("double-credit") if again or _is_sum_of_some(surplus, amounts, slack) else None


def why_over(story: Story, account: str, start: int, excess: Decimal, column: Column) -> Blame:
    jobs, slack = jobs_of(story, account), margin(story, account)
    if column == "held" and story.terms.reserves:
        return Blame("leaked-hold")
    if any(job.billed and job.has_lapsed(start) for job in jobs):
        return Blame(WRONG, by_size=True, remark="in a new period, ")
    sent = [job for job in jobs if job.all_visits]

    def is_a_hold(less_its_charge: bool) -> bool:
        """An estimate is the gateway's own, so a metered job's hold is known only within bounds."""
        spans = [
            (least - less_its_charge * job.charges[1], job.hold - less_its_charge * job.charges[1])
            for job in (sent if less_its_charge else jobs)
            for least in [job.least_hold if story.terms.tariff and job.visits else job.hold]
        ]
        spans.append((sum(s[0] for s in spans) + ZERO, sum(s[1] for s in spans) + ZERO))
        return any(least - slack <= excess <= most + slack for least, most in spans)

    is_whole_hold = is_a_hold(False) or any(is_multiple(excess, job.hold, slack) for job in jobs)
    if column == "either" and story.terms.reserves and (is_a_hold(True) or is_whole_hold):
        return Blame("leaked-hold", by_size=True)
    least, most = ([job.charges[end] for job in jobs] for end in (0, 1))
    # The bound also allows for holds that may not have been released yet.
    bound, billed = (
        sum(each, ZERO) for each in ([j.most(start, start) for j in jobs], [j.billed for j in jobs])
    )
    again = any(_repeats(excess, c, slack) for c in (*least, *most, sum(most, ZERO)))
    again = again or (column == "spent" and _repeats(excess + bound - billed, billed, slack))
    if again or _is_sum_of_some(excess, most, slack):
        # Where the cost is half the ceiling, a charge of the ceiling looks the same.
        is_the_ceiling = not story.terms.tariff and is_a_hold(True)
        return Blame(WRONG if is_the_ceiling else "double-charge", by_size=True)
    return _another_amount(jobs, start)


def why_under(story: Story, read: Call, start: int, shortfall: Decimal) -> Blame:
    jobs, slack = jobs_of(story, read.sent.account), margin(story, read.sent.account)
    shown = {job: job.least_shown(start, read.end) for job in jobs}
    unsettled = [job for job in jobs if shown[job] and job.may_settle > read.end]
    if story.terms.reserves and not all(_ended_with_no_usage(story, job) for job in unsettled):
        parked = any(job.in_flight(read.start, read.start) for job in unsettled)
        never_held = parked and story.faults <= faults.RACES and story.terms.has("shown-holds")
        return Blame("unreserved-dispatch" if never_held else "early-release")
    if unsettled:
        return Blame("unbilled-effect")
    missing = _is_sum_of_some(shortfall, shown.values(), slack)
    if missing or any(job.billed and abs(shortfall - job.billed) <= slack for job in jobs):
        return Blame("unbilled-effect", by_size=len(jobs) > 1)
    return why_richer(story, read, shortfall) or _another_amount(jobs, start)


def _ended_with_no_usage(story: Story, job: Job) -> bool:
    """A stream that the gateway read, or cut itself. No silence of the provider's is to blame."""
    streamed = job.is_streamed
    own = {event.fault for event in story.fired if event.is_own}
    read_or_left = "client-abort" in own or not own & faults.RACES
    return streamed and read_or_left and not own & (faults.DOUBTFUL | faults.DISRUPTIVE)
