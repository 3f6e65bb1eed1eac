"""What an account has been given: totals that were approved, or top-ups that add up."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from ..history.story import NEVER, SUCCESS, Call, Story, per_story
from ..model.money import ZERO
from ..model.operations import Role
from .periods import may_have_ended


@dataclass(frozen=True)
class Funding:
    """One approval or top-up, with every request for it that was not refused."""

    calls: list[Call]
    repeated: int  # when a second request for it was answered

    @property
    def least(self) -> Decimal:
        """Of other amounts under one key, any one may have counted."""
        return min(call.sent.amount or ZERO for call in self.calls)

    @property
    def most(self) -> Decimal:
        return max(call.sent.amount or ZERO for call in self.calls)

    @property
    def start(self) -> int:
        return self.calls[0].start

    @property
    def end(self) -> int:
        return min((call.end for call in self.calls if call.outcome in SUCCESS), default=NEVER)


@per_story
def _by_account(story: Story) -> dict[str, list[Funding]]:
    return {account: list(_fundings(story, account)) for account in story.accounts}


def _fundings(story: Story, account: str) -> Iterator[Funding]:
    keyed, opened = story.terms.has("keyed-top-up"), story.accounts[account].seq
    requests: dict[object, list[Call]] = {}
    for call in () if story.terms.has("fund-only-opens") else story.in_role(Role.OPEN):
        if call.sent.account == account and call.ordinary and call.start > opened:
            requests.setdefault(call.sent.subject if keyed else call, []).append(call)
    for calls in requests.values():
        if granted := [call for call in calls if call.outcome != "refused"]:
            yield Funding(granted, min((call.end for call in calls[1:]), default=NEVER))


def fundings(story: Story, account: str) -> list[Funding]:
    """Those that came after the account was opened."""
    return _by_account(story)[account]


def approved(story: Story, account: str, start: int, end: int) -> tuple[Decimal, Decimal]:
    opening = story.accounts[account]
    least = [opening.amount - opening.doubt if opening.seq < start else ZERO]
    least += [each.least for each in fundings(story, account) if is_in_force(story, each, start)]
    most = [opening.amount, *(each.most for each in fundings(story, account) if each.start < end)]
    if story.terms.has("top-up"):
        return sum(least, ZERO), sum(most, ZERO)
    return max(least), max(most)


def is_in_force(story: Story, funding: Funding, at: int) -> bool:
    """A top-up may lapse with its period."""
    lapsed = story.terms.has("top-up") and may_have_ended(story, funding.start, at)
    return funding.end < at and not lapsed


def top_ups(story: Story, account: str, before: int) -> list[Decimal]:
    """Those that have had their chance to be counted twice."""
    keyed = story.terms.has("keyed-top-up")
    return [
        each.most
        for each in (fundings(story, account) if story.terms.has("top-up") else ())
        if (each.repeated if keyed else each.end) < before
    ]
