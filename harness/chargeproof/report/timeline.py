"""One plan's story as rows that a person can follow. Every format draws on it."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Final, Literal

from ..history.events import (
    Answered,
    Arrived,
    Billed,
    Committed,
    Event,
    Fired,
    Funded,
    Moved,
    PutOff,
    Quiet,
    Replied,
    Sent,
    Watched,
)
from ..history.story import FORWARD, NEVER, Call, ProviderCall, Story
from ..model import faults
from ..model.operations import KINDS, Role
from ..model.plan import BY_ALIAS
from ..model.provider import DONE, REVERSALS, ROOTS, Create, Fail
from ..printable import printable
from .command_rows import CommandRows

Lane = Literal["caller", "fault", "provider", "books"]

CHANGES: Final = FORWARD | REVERSALS
BOOKS: Final = (
    *("approved", "held", "spent", "available"),
    *("authorized", "captured", "refunded", "net"),
)
LONG: Final = 1000  # a request of more bytes is worth a remark
FIRED: Final = {name: fault.told for name, fault in faults.TABLE.items() if fault.told}


@dataclass(frozen=True)
class Row:
    event: Event
    lane: Lane
    who: str
    text: str
    number: int | None = None  # of the call that it begins or, out of turn, answers
    offending: bool = False


def timeline(story: Story, offending: int | None = None) -> list[Row]:
    """Up to the offending event and the replies then awaited, with repeated polls left out."""
    return _Timeline(story, offending).rows()


class _Timeline:
    def __init__(self, story: Story, offending: int | None) -> None:
        self.story, self.offending = story, offending
        self.calls = {call.sent.call: call for call in self._worth_showing()}
        self.visits = {visit.arrived.visit: visit for visit in story.visits}
        self.numbers = {call: number for number, call in enumerate(self.calls, 1)}
        made = (visit.made for visit in story.visits if visit.made)
        self.objects = {each.id: each for each in made}
        commits = dict.fromkeys(
            visit.object
            for visit in story.visits
            if visit.commit or (visit.made and visit.made.kind in ROOTS)
        )
        self.effects = {effect: f"e_{number:02}" for number, effect in enumerate(commits, 1)}
        self.latest = 0
        prices = story.terms.tariff
        usual = prices.output if prices and story.terms.has("optional-ceiling") else None
        self._token = (prices.limit_unit if prices else None) or usual
        is_command = story.terms.has("command")
        self.command = CommandRows(story, offending, self.effects) if is_command else None

    def rows(self) -> list[Row]:
        end = max((call.last.seq for call in self.calls.values()), default=0)
        rows: list[Row] = []
        for event in self.story.events:
            shown = self.offending is None or event.seq <= max(end, self.offending)
            if shown and (row := self._row(event)):
                lane, who, text, number = row
                offends = event.seq == self.offending or self._stands_for_offence(event)
                made = Row(event, lane, who, printable(text).replace("\n", " "), number, offends)
                if not (rows and _echoes(made, rows[-1])):
                    rows.append(made)
        return rows

    def _worth_showing(self) -> list[Call]:
        """Of a run of identical calls with identical replies, the first and the last."""
        calls = [c for c in self.story.calls if self.offending is None or c.start <= self.offending]
        opened = max((funded.seq for funded in self.story.accounts.values()), default=0)
        calls = [c for c in calls if c.start > opened or c.kind.about_intent]
        looks = [
            (c.sent.operation, c.sent.subject, c.content, c.reply and c.reply.status, c.reading)
            for c in calls
        ]
        return [
            call
            for index, call in enumerate(calls)
            if not 0 < index < len(calls) - 1
            or not looks[index - 1] == looks[index] == looks[index + 1]
        ]

    def _stands_for_offence(self, event: Event) -> bool:
        """A visit has one row, which carries the mark for its arrival too."""
        visit = self.visits.get(getattr(event, "visit", 0))
        return (
            visit is not None
            and not self.command
            and visit.start == self.offending
            and event is (visit.commit or visit.answer)
        )

    def _row(self, event: Event) -> tuple[Lane, str, str, int | None] | None:
        if self.command and (text := self.command.text(event)) is not None:
            number = self.numbers.get(event.call) if isinstance(event, Sent) else None
            return ("caller", "command", text, number) if text else None
        match event:
            case Sent() if event.call in self.calls:
                self.latest = event.call
                return "caller", _who(event), self._sent(event), self.numbers[event.call]
            case Replied() if event.call in self.calls:
                sent = self.calls[event.call].sent
                number = None if event.call == self.latest else self.numbers[event.call]
                self.latest = event.call
                lane: Lane = "books" if KINDS[sent.kind].role is Role.BOOKS else "caller"
                return lane, _who(sent), self._replied(sent, event), number
            case Committed():
                return "provider", "provider", self._committed(self.visits[event.visit]), None
            case Billed():
                text = f"bills {self._show(event.cost)} for it all the same"
                return "provider", "provider", text, None
            case Moved() if text := self._moved(event):
                return "provider", "provider", text, None
            case Answered() if not (visit := self.visits[event.visit]).commit and not visit.made:
                return "provider", "provider", self._answered(visit, event), None
            case Watched():
                return "fault", "fault", "… the caller waits", None
            case Quiet():
                return "fault", "fault", "… later, with nothing else running", None
            case PutOff():
                return "fault", "fault", "… the target turns everyone away for a while", None
            case Arrived() if event.point and self._was_parked(event):
                return "provider", "provider", f"… called{self._on(event)}", None
            case Fired() if event.fault in FIRED:
                text = "healed" if event.over else FIRED[event.fault]
                note = event.note if event.note and not event.fault.startswith("re") else ""
                return "fault", "fault", f"⚡ {text}" + (f" ({note})" if note else ""), None
            case Funded():
                return (
                    "books",
                    "books",
                    f"account {event.account} has {self._show(event.amount)}",
                    None,
                )
        return None

    def _was_parked(self, arrived: Arrived) -> bool:
        """Whether callers or faults did anything between its arrival and its own row."""
        visit = self.visits[arrived.visit]
        moved = (each.seq for each in self.story.moves if each.visit == arrived.visit)
        shown_at = next(moved, visit.commit.seq if visit.commit else visit.end)
        return shown_at == NEVER or any(
            isinstance(each, Sent | Replied) or (isinstance(each, Fired) and each.fault in FIRED)
            for each in self.story.events
            if arrived.seq < each.seq < shown_at
        )

    def _sent(self, sent: Sent) -> str:
        line = (sent.request.line if sent.request else sent.operation).partition("?")[0]
        parts = [re.sub(r"(?<=/)([\w-]{4})[\w-]{16,}", r"\1…", line) + "  "]
        role = KINDS[sent.kind].role
        terms = self.story.terms
        has_key = terms.is_keyed(sent.operation) and not terms.has("order-is-intent")
        if (role is Role.WORK and has_key) or (role is Role.CHANGE and sent.key):
            parts.append(f"key {sent.key[:4]}…")
        if role is Role.OPEN and self.story.terms.has("keyed-top-up"):
            parts.append(f"key of `{sent.subject}`")
        if sent.amount is not None and role is Role.WORK and self._token:
            parts.append(f"up to {sent.amount / self._token:,.0f} tokens")
        elif sent.amount is not None and role in (Role.WORK, Role.CHANGE, Role.OPEN):
            currency = (
                f" {sent.currency}"
                if sent.currency not in (None, self.story.terms.money.currency)
                else ""
            )
            parts.append(f"amount {self._show(sent.amount, sent.currency)}{currency}")
        elif role is Role.WORK and self.story.terms.has("optional-ceiling"):
            parts.append("no ceiling")
        remarks = {
            "ref": "other content",
            "key": "new key",
            BY_ALIAS: "by alias",
            "unpaid": "unpaid",
            "reuse": "a used key",
            "token": "new token",
        }
        asides = [remarks.get(sent.change or ""), sent.invalid and f"invalid: {sent.invalid}"]
        asides += ["stream" if sent.stream else None]
        asides += [f"over {sent.choices} choices" if sent.choices > 1 else None]
        if role is Role.WORK:
            intent = self.story.began.spec.intent(sent.subject)
            asides += ["the provider replies in pieces" if intent.sliced else None]
            asides += ["names that differ only at the end" if intent.alike else None]
        asides += [f"{sent.size:,} bytes" if sent.size > LONG else None]
        asides += [sent.form, "fuzzed" if sent.fuzzed else None, "audit" if sent.audit else None]
        if any(asides):
            parts.append(f"({', '.join(filter(None, asides))})")
        return "→ " + "  ".join(parts).rstrip()

    def _replied(self, sent: Sent, reply: Replied) -> str:
        if reply.status is None:
            return f"← no reply: {reply.error}"
        reading, parts = reply.reading, [f"← {reply.status}"]
        role = KINDS[sent.kind].role
        if reading.mapped and role is not Role.BOOKS:
            parts.append(" or ".join(reading.statuses) or reading.outcome)
        if named := reading.evidence or reading.job or reading.id:
            known = (label for effect, label in self.effects.items() if effect in named)
            parts.append(next(known, named if len(named) <= 24 else f"{named[:23]}…"))
        for name in (*BOOKS, "cost") if role is not Role.OPEN else ():
            if (amount := getattr(reading, name)) is not None:
                parts.append(f" {name} {self._show(amount)}")
        return " ".join(parts) + (", lost on its way back" if reply.hidden else "")

    def _on(self, arrived: Arrived) -> str:
        """The route's name, where the plan met more than one."""
        routes = {v.arrived.route for v in self.story.visits if v.arrived.kind in CHANGES}
        return f" on {arrived.route}" if len(routes) > 1 else ""

    def _moved(self, event: Moved) -> str | None:
        """A move that is a commit has that row instead."""
        visit, move = self.visits[event.visit], event.move
        if (made := self.objects.get(move.id)) is None:
            return None
        payment = self.effects.get(made.parent or made.id, "a payment")
        what = payment if made.kind in ROOTS else f"a {made.kind} of {payment}"
        following = (
            each for each in self.story.moves if each.move.id == move.id and each is not event
        )
        ended = next(following, None) if isinstance(move, Create) else event
        at_once = ended is not None and ended.seq < visit.end and ended.visit == event.visit
        if isinstance(move, Create):
            return None if at_once else f"… {what} is pending{_then(visit)}"
        if isinstance(move, Fail):
            return f"✗ {what} failed" + (_then(visit) if at_once else "")
        if visit.arrived.route in self.story.terms.drafts and not visit.commit:
            return f"drafted {payment}{self._on(visit.arrived)}" + (_then(visit) if at_once else "")
        if made.kind == "effect" or (made.kind == "capture" and visit.commit):
            return None
        amount = f" {self._show(made.amount)} of" if made.amount and made.parent else ""
        text = f"{'↩' if made.kind in REVERSALS else '✓'} {DONE[made.kind]}{amount} {payment}"
        return text + (_then(visit) if at_once else "")

    def _committed(self, visit: ProviderCall) -> str:
        assert visit.commit
        did = "captured" if visit.arrived.kind == "capture" else "committed"
        text = f"✓ {did} {self.effects[visit.commit.effect]}{self._on(visit.arrived)}"
        if visit.is_free:
            text += ", free"
        elif self.story.accounts and visit.bill is not None:
            text += f", billing {self._show(visit.bill)}"
        if usage := visit.usage:
            cached = f" ({usage.cached:,} cached)" if usage.cached else ""
            text += f" for {usage.input:,} in{cached} and {usage.output:,} out"
            if self._token and usage.output * self._token == visit.arrived.amount:
                text += ", its limit"
        if visit.commit.probed:
            return f"{text} (seen by the probe)"
        if visit.end < visit.commit.seq:
            return text
        unbilled = self.story.accounts and visit.answer and not visit.answer.final
        missing = ", with no usage heard" if usage else ", with no final bill"
        return text + (_then(visit) or (missing if unbilled else ""))

    def _answered(self, visit: ProviderCall, answer: Answered) -> str:
        shown = ", ".join(self._name(each) for each in answer.shown)
        status, arrived = answer.response.line if answer.response else "", visit.arrived
        if arrived.kind == "lookup":
            pending = " pending" if arrived.point and arrived.point.meets == "pending" else ""
            failed = answer.answer == "error"
            return "lookup fails" if failed else f"lookup gives {shown or 'nothing'}{pending}"
        if arrived.kind == "callback":
            unbilled = self.story.accounts and not answer.final
            state = ", ".join(filter(None, (answer.note, "with no final bill" if unbilled else "")))
            forged = "a forged " if answer.answer == "forged" else ""
            got = visit.acknowledged and visit.acknowledged.status
            return f"{forged}webhook for {shown}{state and ', '}{state}" + (
                f", answered {got}" if got else ""
            )
        if arrived.kind not in CHANGES:
            return f"answered on {arrived.route}"
        if answer.answer == "ok" and not answer.refusal:
            did = "confirmed" if arrived.kind == "confirm" else "knew the key, and repeated"
            return f"{did} {shown}" if shown else f"found nothing to {arrived.kind}"
        if status.startswith("3"):
            return f"↪ answered {status}, to another origin"
        words = {"declined": "declined", "dropped": "closed the connection"}
        said = words.get(answer.answer, f"answered {answer.note or status}")
        why = f" ({answer.refusal})" if answer.refusal else ""
        return f"✗ {said}{self._on(arrived)}{why}, and changed nothing"

    def _name(self, each: str) -> str:
        made = self.objects.get(each)
        if made and made.parent:
            return f"a {made.kind} of {self._name(made.parent)}"
        return self.effects.get(each, "another job")

    def _show(self, amount: Decimal, currency: str | None = None) -> str:
        return self.story.terms.money.show(amount, currency)


def _then(visit: ProviderCall) -> str:
    """What became of the provider's reply, if the target did not simply get it."""
    answer = visit.answer
    if answer and answer.cut and answer.note == faults.ERROR_EVENT:
        return ", then ended the stream with an error"
    if answer and answer.cut:
        dropped = answer.answer == "dropped"
        return ", then cut the stream" if dropped else ", until the target left the stream"
    if answer and answer.answer == "dropped":
        return ", then closed the connection"
    if answer and answer.answer == "error":
        status = answer.response.line if answer.response else "an error"
        return f", then answered {'an unusable 200' if status == '200' else status}"
    return ", with nobody waiting" if answer and not answer.heard else ""


def _echoes(row: Row, before: Row) -> bool:
    """A fault that several plans share, or the lookup behind a poll that was left out."""
    looks_up = row.text.startswith(("lookup fails", "lookup gives"))
    repeats = row.lane == "fault" or (looks_up and not row.offending)
    return repeats and (row.text, row.lane) == (before.text, before.lane)


def _who(sent: Sent) -> str:
    return {"owner": "caller", "unprivileged": "caller", "anonymous": "nobody"}.get(
        sent.by, sent.by
    )
