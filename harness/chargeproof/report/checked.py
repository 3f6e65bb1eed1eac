"""What `check` shows: both sides of one call, the values read, and what cannot be tested."""

from collections.abc import Iterator
from decimal import Decimal

from ..history.events import Answered, Arrived, Event, Reading, Replied, Sent
from ..history.store import History
from ..history.story import Story
from ..model import faults
from ..targetfile.placeholders import MONEY_READS, TEXT_READS
from .model import Report
from .text import Line, wrapped

SHOWN_CHARACTERS = 300


def check_status(report: Report, history: History) -> int:
    return 1 if report.verdict == "fail" else 3 if history.doubts else 0


def check_lines(report: Report, history: History) -> Iterator[Line]:
    for story in history.stories(history.plans[:1]):
        for event in story.events:
            yield from _exchange(story, event)
    yield "", ""
    for finding in report.findings:
        style = "bold red" if finding.severity == "error" else "yellow"
        yield f"✗ {finding.rule}   {finding.message}", style
        yield from wrapped(finding.hint, "")
    yield f"Truth: {report.truth}", "bold"
    for note in (*report.notes, *history.doubts):
        yield from wrapped(note, "yellow")
    if untested := [rule for rule in report.rules if rule.to_test and rule.applies]:
        yield "Cannot be tested:", "bold"
        yield from ((f"  {rule.id:<21} {rule.to_test}", "") for rule in untested)
    if unfired := [name for name in faults.ALL if name not in history.terms.faults]:
        yield from wrapped(f"Faults that cannot fire: {', '.join(unfired)}.", "dim")
    if not check_status(report, history):
        yield "The set-up works. Next: chargeproof run", "bold green"


def _exchange(story: Story, event: Event) -> Iterator[Line]:
    sides = {
        Sent: "caller   →",
        Arrived: "provider ←",
        Answered: "provider →",
        Replied: "caller   ←",
    }
    if isinstance(event, Sent | Arrived | Answered | Replied):
        wire = event.request if isinstance(event, Sent | Arrived) else event.response
        if wire:
            body = " ".join(wire.body.split())[:SHOWN_CHARACTERS]
            yield f"{sides[type(event)]} {wire.line}  {body}", ""
    if isinstance(event, Replied):
        yield f"           read: {_values(story, event.reading)}", "dim"
    elif isinstance(event, Arrived) and event.amount is not None:
        yield f"           read: amount = {story.terms.money.show(event.amount)}", "dim"


def _values(story: Story, reading: Reading) -> str:
    shown: list[str] = [reading.outcome]
    for name in sorted(TEXT_READS | MONEY_READS):
        if (value := getattr(reading, name)) is not None:
            shown.append(
                f"{name} = {story.terms.money.show(value) if isinstance(value, Decimal) else value}"
            )
    return ", ".join(shown)
