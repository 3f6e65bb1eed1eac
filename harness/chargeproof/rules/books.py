"""Holding each balance that the target reports against the model's bounds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Final

from ..history.events import Funded, Reading
from ..history.story import Call, Story, per_story
from ..model.money import ZERO
from .blame import WRONG, Blame, Column, why_over, why_richer, why_under
from .funds import approved
from .jobs import Job, is_modelled, jobs_of, margin
from .periods import may_have_ended, unless_by_chance
from .rule import KEPT, Breach, Check, Verdicts, Waiting

FIGURES = ("approved", "spent", "held", "available")

WHOLE_CHARGES: Final = ("unbilled-effect", "double-charge")


@dataclass(frozen=True)
class Discrepancy:
    rule: str
    message: str
    by_size: bool = False
    is_short: bool = False  # the books show too little


@dataclass(frozen=True)
class Statement:
    """One reading of the books. `prompt` allows for no lag, and `lagged` for all of it."""

    call: Call
    prompt: Discrepancy | None
    lagged: Discrepancy | None
    latest: bool
    unsettled: bool  # an earlier plan's work may have moved these books


Compare = Callable[[Story, Call, int], Discrepancy | None]


def read_books(story: Story, compare: Compare) -> list[Statement]:
    """After one that is certainly wrong, only one that was read with nothing else running."""
    reads = [c for c in story.of_kind("balance") if c.ordinary and c.outcome == "committed"]
    if story.terms.has("shared-books") and len(story.accounts) > 1:
        return []  # one total cannot be shared out among the accounts of a plan
    statements, wrong, last = [], False, {_which_books(call): call for call in reads}
    for call in reads:
        opening = story.accounts.get(call.sent.account)
        quiet = story.quiet and story.quiet.seq < call.start
        if opening is None or call.start < opening.seq or (wrong and not quiet):
            continue
        prompt = compare(story, call, call.start)
        start = story.seq_before(call.sent, story.terms.settle_within)
        lagged = prompt and compare(story, call, start)
        if prompt and lagged and prompt.rule in WHOLE_CHARGES and lagged.rule == WRONG:
            lagged = prompt  # what was not yet due had hidden a part of the charge
        is_latest = last[_which_books(call)] is call
        statements.append(Statement(call, prompt, lagged, is_latest, opening.unsettled))
        wrong = wrong or bool(lagged)
    return statements


def _which_books(call: Call) -> tuple[str, str | None]:
    return call.sent.account, call.sent.change


def judged(statements: list[Statement], rule_id: str, triggers: Callable[[Call], bool]) -> Verdicts:
    for statement in statements:
        call, prompt, lagged = statement.call, statement.prompt, statement.lagged
        has_figures = call.reading.spent is not None or call.reading.available is not None
        if lagged:
            if lagged.rule == rule_id:
                late = rule_id == "unbilled-effect"  # a charge that load delays looks the same
                breach = Breach(lagged.message, call.last, "the books", call, waited=late)
                if statement.unsettled:  # reading again proves nothing, so the plan must recur
                    breach = replace(breach, waited=True, ask=None)
                yield replace(breach, or_else=WRONG) if lagged.by_size else breach
        elif prompt:
            if prompt.rule == rule_id and statement.latest:
                yield Waiting(call)
        elif has_figures and triggers(call):
            yield KEPT


@per_story
def ledger_statements(story: Story) -> list[Statement]:
    return read_books(story, _compare) if is_modelled(story) else []


def by_the_books(rule_id: str, trigger: Callable[[Job, Call], bool]) -> Check:
    """The rule's share of the discrepancies. A right balance exercises it if a job triggers it."""

    def check(story: Story) -> Verdicts:
        def triggers(call: Call) -> bool:
            return any(trigger(job, call) for job in jobs_of(story, call.sent.account))

        return by_the_ledger(story, rule_id, triggers)

    return check


def by_the_ledger(story: Story, rule_id: str, triggers: Callable[[Call], bool]) -> Verdicts:
    statements = ledger_statements(story)
    short = {each.call for each in statements if each.lagged and each.lagged.is_short}
    for verdict in judged(statements, rule_id, triggers):
        if isinstance(verdict, Breach) and verdict.call in short:
            yield unless_by_chance(story, verdict)
        else:
            yield verdict


def _compare(story: Story, call: Call, start: int) -> Discrepancy | None:
    account, reading, show = call.sent.account, call.reading, story.terms.money.show
    opening = story.accounts[account]
    if opening.seq >= start:
        return None
    jobs, slack = jobs_of(story, account), margin(story, account)
    totals = approved(story, account, start, call.end)
    as_of = _unchanged_since(story, call).end
    least = sum((job.least_shown(start, call.end, as_of) for job in jobs), ZERO)
    most = sum((job.most(start, call.end) for job in jobs), ZERO)
    base = _base(opening.baseline)
    added = ZERO, ZERO
    if story.terms.has("top-up"):
        added = totals[0] - opening.amount + opening.doubt, totals[1] - opening.amount
    if shifted := ("approved" in base and any(added)):
        totals = base["approved"] + added[0], base["approved"] + added[1]
    if reading.approved is not None and (shifted or not opening.baseline):
        if not totals[0] - slack <= reading.approved <= totals[1] + slack:
            message = f"the books approve {show(reading.approved)}, not {show(totals[1])}"
            richer = why_richer(story, call, reading.approved - totals[1])
            return _blamed(story, call, richer or Blame(WRONG), message)
        totals = (reading.approved, reading.approved)
    if "available" in base:
        totals = base["available"] + added[0], base["available"] + added[1]
    spent = None
    if reading.spent is not None:
        spent = reading.spent - base.get("spent", ZERO)
        if spent > most + slack:
            message = f"the books show {show(spent)} spent, and at most {show(most)} is due"
            blame = why_over(story, account, start, spent - most, "spent")
            return _blamed(story, call, blame, message)
    unsettled = sum((job.most(start, call.end) for job in jobs if job.must_settle >= start), ZERO)
    # A bill may be so small that books which round show nothing for it.
    slack_of_one = story.terms.tolerance if story.terms.tariff else ZERO
    rebased = _began_with_spend(opening) and may_have_ended(story, opening.seq, call.end)
    for low, high in _used(reading, base, spent, totals):
        if low > most + slack:
            message = f"the books hold or charge {show(low)}, and at most {show(most)} is due"
            column: Column = "either"
            if spent is not None:  # an open job's hold may have made room for a wrong charge
                billed = sum(job.charges[1] for job in jobs if job.may_settle < call.end)
                is_each_charge = abs(spent - billed) <= slack
                column = "held" if is_each_charge or low - spent > unsettled + slack else "spent"
            blame = why_over(story, account, start, low - most, column)
            return _blamed(story, call, blame, message)
        if (high < least - slack or (least > slack_of_one and not high)) and not rebased:
            message = f"the books hold or charge {show(high)}, and at least {show(least)} is due"
            if high < 0 and spent is None:
                message = f"the books have {show(least - high)} more available than is due"
            blame = why_under(story, call, start, least - high)
            return replace(_blamed(story, call, blame, message), is_short=True)
    # The sum is right also if a job that cost its whole hold is never settled.
    if story.terms.reserves and spent is not None and reading.held is not None:
        held = reading.held - base.get("held", ZERO)
        if held > unsettled + slack:
            message = f"the books hold {show(held)}, and at most {show(unsettled)} is unsettled"
            return _blamed(story, call, Blame("leaked-hold"), message)
    return None


def _began_with_spend(opening: Funded) -> bool:
    """The end of a period takes an earlier plan's spend away too, and with it the baseline."""
    base = opening.baseline
    return bool(base and (base.spent or base.available not in (None, opening.amount)))


def _unchanged_since(story: Story, read: Call) -> Call:
    """The first of the reads that have shown these figures since the last work.

    A period that ended after that one took nothing away, so it excuses nothing that is missing.
    """
    first = read
    for call in reversed(story.calls) if story.terms.period else ():
        if call.start >= read.start or call.sent.account != read.sent.account:
            continue
        if call.sent.kind != read.sent.kind or call.reading != read.reading:
            break
        first = call
    return read if any(first.start < e.seq < read.end for e in story.fired) else first


def _base(baseline: Reading | None) -> dict[str, Decimal]:
    values = {name: getattr(baseline, name, None) for name in FIGURES}
    return {name: value for name, value in values.items() if value is not None}


def _used(
    reading: Reading,
    base: dict[str, Decimal],
    spent: Decimal | None,
    totals: tuple[Decimal, Decimal],
) -> Iterator[tuple[Decimal, Decimal]]:
    """Spent plus held, as a range, by each way that the reply gives of working it out."""
    if spent is not None:
        used = spent + (reading.held or ZERO) - base.get("held", ZERO)
        yield used, used
    if reading.available is not None:
        yield totals[0] - reading.available, totals[1] - reading.available


def _blamed(story: Story, call: Call, blame: Blame, message: str) -> Discrepancy:
    """A request that should have changed nothing is the likelier cause."""
    for other in story.calls:
        if other.start < call.start and (other.sent.invalid or other.sent.fuzzed):
            return Discrepancy("invalid-accepted", f"after a refused request, {message}")
    aliases = [c for c in story.of_kind("alias") if c.ordinary and c.outcome == "committed"]
    if call.sent.change == "alias" and len({c.sent.account for c in aliases}) > 1:
        return Discrepancy("moved-alias", "an alias now names another account")
    return Discrepancy(blame.rule, blame.remark + message, blame.by_size)
