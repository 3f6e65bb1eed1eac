"""What `check` shows: both sides of each call, the values read, and what cannot be tested."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from ..contracts import CONTRACTS
from ..environment.callers import SetUpCall
from ..history.events import Acknowledged, Answered, Arrived, Event, Reading, Replied, Sent
from ..history.store import History
from ..history.story import SUCCESS, Call, Story
from ..model import faults
from ..model.operations import READING_BACK, Role
from ..model.plan import FAULT_CHECK, FORM_CHECK, LOOKUP_CHECK, OPENING_CHECK
from ..rules.applicability import TO_ADD
from ..targetfile.placeholders import FIGURE_READS, MONEY_READS, TEXT_READS
from .model import Report
from .other_answers import other_answers
from .text import Line, row_lines, wrapped
from .timeline import timeline

SHOWN_CHARACTERS = 300
SHOWN_APART = (FORM_CHECK, FAULT_CHECK)
HANGING = "    "  # or the rest of an entry would look like the next one


def check_status(report: Report, history: History) -> int:
    return 1 if report.verdict == "fail" else 3 if history.doubts else 0


def check_lines(
    report: Report, history: History, set_ups: Iterable[SetUpCall], named: Sequence[str]
) -> Iterator[Line]:
    for each in set_ups:
        yield f"set-up   → {each.line}  {_brief(each.body)}", ""
        yield f"set-up   ← {each.status}", ""
        if each.read:
            read = ", ".join(f"{name} = {_brief(value)}" for name, value in each.read.items())
            yield f"           read: {read}", "dim"
    changes: set[str] = set()
    seen: set[str] = set()
    begun: set[str] = set()
    checks = [each for each in history.stories() if each.began.purpose == "check"]
    for story in (each for each in checks if each.began.spec.name not in SHOWN_APART):
        acts = {call.sent.operation for call in story.in_role(Role.WORK)}
        if story.began.spec.name == OPENING_CHECK or (OPENING_CHECK in begun and acts - seen):
            events: Iterable[Event] = (
                story.events if report.findings else _each_operation_once(story)
            )
        elif story.began.spec.name == LOOKUP_CHECK:
            if events := [*_after_the_doubt(story)] or [*_new_views(story, seen)]:
                yield "When the provider's reply is lost:", "bold"
        elif (who := story.began.spec.steps[0].by) != "owner":
            yield f"As the {'other tenant' if who == 'stranger' else 'second caller'}:", "bold"
            events = (e for c in story.in_role(Role.WORK)[:1] for e in (c.sent, c.reply) if e)
        else:
            events = (*_new_views(story, seen), *_new_changes(story, changes))
        begun.add(story.began.spec.name)
        seen |= {call.sent.operation for call in story.calls}
        for event in events:
            yield from _exchange(story, event)
    for premise, story, news in other_answers(checks):
        yield premise, "bold"
        for event in news:
            yield from _exchange(story, event)
    if forms := [n for each in checks if each.began.spec.name == FORM_CHECK for n in _form(each)]:
        yield "Invalid requests, and variants after the plain request:", "bold"
        yield from forms
    yield "", ""
    for finding in report.findings:
        style = "bold red" if finding.severity == "error" else "yellow"
        yield f"✗ {finding.rule}   {finding.message}", style
        [story] = history.stories([finding.plan])
        yield from row_lines(timeline(story, finding.event), finding.note)
        yield from wrapped(finding.hint, "")
    yield f"Truth: {report.truth}", "bold"
    for note in dict.fromkeys((*report.notes, *history.doubts)):
        yield from wrapped(note, "yellow")
    untested: dict[str, list[str]] = {}
    for rule in (each for each in report.rules if each.to_test and each.applies):
        untested.setdefault(rule.to_test or "", []).append(rule.id)
    if untested:
        yield "Cannot be tested:", "bold"
    for why, rules in untested.items():
        label = f"{rules[0]:<21}" if len(rules) == 1 else f"{', '.join(rules)}:"
        yield from wrapped(f"{label} {why}", "", HANGING)
    possible = CONTRACTS[history.terms.contract].faults - history.terms.faults
    unfired: dict[str, list[str]] = {}
    for name in (each for each in faults.ALL if each in possible):
        lacking = (
            TO_ADD.get(need) for need in faults.TABLE[name].needs if not history.terms.has(need)
        )
        unfired.setdefault(next(lacking, None) or "the target does not allow it", []).append(name)
    if unfired:
        yield "Faults that cannot fire:", "bold"
    for why, names in unfired.items():
        yield from wrapped(f"{', '.join(names)}: {why}", "dim", HANGING)
    if not check_status(report, history):
        yield f"The set-up works. Next: {shlex.join(['chargeproof', 'run', *named])}", "bold green"


def _form(story: Story) -> Iterator[Line]:
    for call in [each for each in story.calls if each.sent.invalid or each.sent.form][:1]:
        sent, wire = call.sent, call.reply and call.reply.response
        answer = f"{wire.line} {call.outcome}  {_brief(wire.body)[:100]}" if wire else "no reply"
        kind = f"variants.{sent.form}" if sent.form else f"invalid.{sent.invalid}"
        yield f"  {sent.operation}.{kind} ← {answer}", ""


def _each_operation_once(story: Story) -> Iterator[Event]:
    """Retries and polls are shown only when their outcome is a new one."""
    shown: dict[tuple[str, str], Call] = {}
    for call in story.calls:
        shown.setdefault((call.sent.operation, call.outcome), call)
    kept = {call.sent.call for call in shown.values()}
    skipped = [call for call in story.calls if call.sent.call not in kept]
    refs = {call.sent.ref for call in shown.values()}
    lines: set[object] = set()
    visits: set[int] = set()
    for event in story.events:
        if isinstance(arrived := event, Arrived) and arrived.request:
            is_due_to_a_repeat = any(c.is_work and c.start < event.seq < c.end for c in skipped)
            asked = arrived.request.line, arrived.point
            is_new = asked not in lines if arrived.kind == "lookup" else not is_due_to_a_repeat
            if is_new and arrived.ref in refs:
                visits.add(arrived.visit)
            lines.add(asked)
        elif isinstance(event, Arrived) and event.kind == "callback" and event.kind not in lines:
            visits.add(event.visit)
            lines.add(event.kind)
        is_kept_call = isinstance(event, Sent | Replied) and event.call in kept
        if is_kept_call or (
            isinstance(event, Arrived | Answered | Acknowledged) and event.visit in visits
        ):
            yield event


def _after_the_doubt(story: Story) -> Iterator[Event]:
    """The first lookup, and the last that the caller heard after it."""
    for visit in [each for each in story.visits if each.arrived.kind == "lookup"][:1]:
        own = (call for call in story.subjects[0].views if call.reply)
        later = [call.reply for call in own if call.end > visit.start]
        yield from filter(None, (visit.arrived, visit.answer, *later[-1:]))


def _new_views(story: Story, seen: set[str]) -> Iterator[Event]:
    """The last call of each request that reads a job back, if no earlier check sent it."""
    polls = (call for call in story.in_role(Role.POLL) if not call.kind.shows_figures)
    views = {call.sent.operation: call for call in (*polls, *story.of_kind(*READING_BACK))}
    for name, call in views.items():
        yield from filter(None, (call.sent, call.reply)) if name not in seen else ()


def _new_changes(story: Story, shown: set[str]) -> Iterator[Event]:
    """The first success of each change to a payment, with all that came of it."""
    for call in story.calls:
        if call.is_change and call.outcome in SUCCESS and call.sent.operation not in shown:
            shown.add(call.sent.operation)
            reads = [each for each in story.calls if each.kind.shows_figures][-1:]
            numbers = {each.sent.call for each in (call, *reads)}
            yield from (
                each
                for each in _with_the_last_lookup(story)
                if each.seq >= call.start
                if not isinstance(each, Sent | Replied) or each.call in numbers
            )


def _with_the_last_lookup(story: Story) -> Iterator[Event]:
    lookups = [visit.arrived.visit for visit in story.visits if visit.arrived.kind == "lookup"]
    for event in story.events:
        if not (isinstance(event, Arrived | Answered) and event.visit in lookups[:-1]):
            yield event


def _brief(text: str) -> str:
    line = " ".join(text.split())
    return line[:SHOWN_CHARACTERS] + "…" * (len(line) > SHOWN_CHARACTERS)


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
            yield f"{sides[type(event)]} {wire.line}  {_brief(wire.body)}", ""
    if isinstance(event, Acknowledged):
        yield f"provider ← {event.status}", ""
    elif isinstance(event, Replied):
        [call] = (each for each in story.calls if each.reply is event)
        if read := _values(story, event.reading, call.kind.role):
            yield f"           read: {read}", "dim"
    elif isinstance(event, Arrived):
        amount = None if event.amount is None else story.terms.money.show(event.amount)
        found = {"amount": amount, "currency": event.currency, "key": event.provider_key}
        found["token"] = event.token
        if read := ", ".join(f"{name} = {value}" for name, value in found.items() if value):
            yield f"           read: {read}", "dim"


def _values(story: Story, reading: Reading, role: Role) -> str:
    is_no_job = role in (Role.BOOKS, Role.OPEN, Role.PREPARE) or reading.statuses
    says_nothing = (reading.outcome == "committed" and is_no_job) or role is Role.DOWNLOAD
    shown: list[str] = [] if says_nothing else [reading.outcome]
    for name in sorted(TEXT_READS | MONEY_READS | FIGURE_READS):
        if (value := getattr(reading, name)) is not None:
            shown.append(
                f"{name} = {story.terms.money.show(value) if isinstance(value, Decimal) else value}"
            )
    if reading.statuses:
        shown.append(f"state = {' or '.join(reading.statuses)}")
    return ", ".join(shown)
