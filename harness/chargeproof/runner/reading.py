"""Reading a reply in the contract's words."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, TypeVar

from ..history.events import Outcome, Reading
from ..model.money import NotMoney
from ..model.operations import CHANGES, JOB_VIEWS, KINDS
from ..model.terms import Terms
from ..targetfile import expression
from ..targetfile.expression import Message
from ..targetfile.placeholders import FIGURE_READS, MONEY_READS, TEXT_READS
from ..targetfile.requests import Condition, MoneyTable, Operation, Request
from ..targetfile.template import as_text, fill_text, is_one_of
from ..transport import bodies

T = TypeVar("T")


@dataclass
class Found:
    """The values of one call's `read`s: as the API wrote them, and as the judge needs them."""

    amounts: frozenset[str]  # the names whose values are money
    of_a_job: bool = False  # its reply may lack a figure, where empty books have 0
    raw: dict[str, Any] = field(default_factory=dict)
    typed: dict[str, Any] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, operation: Operation) -> "Found":
        kind = KINDS[operation.kind]
        return cls(FIGURE_READS if kind.shows_figures else MONEY_READS, kind.shows_job != "no")

    def take(
        self,
        name: str,
        request: Request,
        message: Message,
        money: MoneyTable,
        values: Mapping[str, Any],
        currency: str | None,
    ) -> None:
        for what, alternatives in request.read.items():
            where = [fill_text(each, values, _quoted) for each in alternatives]
            found = expression.find(where, message)
            summed = what in self.amounts and any("#$" in each for each in where)
            if found and found[0] != "":
                self.raw[what] = found[0]
            elif not (summed and message.status == 200):
                continue
            elif self.of_a_job:
                self.raw.setdefault(what, 0)  # so that `check` takes the expression for a valid one
                continue
            if what in TEXT_READS:
                text = as_text(found[0])
                self.typed[what] = text.lower() if "currency" in what or what == "funding" else text
            elif what in self.amounts:
                try:
                    read = (request.money_of.get(what) or request.money or money).money().read
                    total = sum((read(value, currency) for value in found), Decimal(0))
                    self.typed[what] = self.typed.get(what, 0) + total
                    self.raw.setdefault(what, 0)
                except NotMoney as error:
                    self.unreadable.append(
                        f"`{name}` gave the {what} {bodies.brief(found[0])}, but {error}."
                        f" Set `format` in [money], or `money` in [operations.{name}]."
                    )


def _quoted(value: str) -> str:
    return value.replace("\\", "\\\\").replace("'", "\\'").replace('"', '\\"')


def reading_of(
    name: str, operation: Operation, message: Message, found: Found, terms: Terms
) -> Reading:
    status = message.status or 0
    outcome = _mapped(name, operation, message, found)
    reading = Reading(**found.typed, mapped=outcome is not None)
    reading.outcome = outcome or _by_status(operation, message, found)
    if outcome is None and status == 409 and terms.has("refuses-repeats"):
        reading.outcome = "refused"
    reading.statuses = _meanings(operation.statuses, found)
    reading.bare = outcome is None and not found.raw and 200 <= status < 300
    reading.throttled = outcome is None and (
        status == 429 or (status == 503 and "retry-after" in message.header)
    )
    if reading.outcome not in ("refused", "in-progress") and status < 400:
        reading.unreadable = tuple(found.unreadable)
    return reading


def _mapped(name: str, operation: Operation, message: Message, found: Found) -> Outcome | None:
    for condition in operation.outcomes:
        if _meets(condition, message, found):
            return condition.is_
    if not (operation.states or operation.statuses) or "state" not in found.raw:
        return None
    if outcomes := _meanings(operation.states, found):
        return outcomes[0]
    if (message.status or 0) >= 300:
        return None
    if statuses := _meanings(operation.statuses, found):
        return "accepted" if "pending" in statuses else "committed"
    table = "statuses" if operation.statuses else "states"
    found.unreadable.append(
        f"`{name}` gave the state {bodies.brief(found.raw['state'])}, which has no meaning yet."
        f" Add it to `{table}` in [operations.{name}]."
    )
    return "unknown"


def _meanings(table: Mapping[T, list[str]], found: Found) -> tuple[T, ...]:
    word = as_text(found.raw.get("state")).strip().lower()
    return tuple(meaning for meaning, words in table.items() if word in map(str.lower, words))


def _meets(condition: Condition, message: Message, found: Found) -> bool:
    def value(where: str) -> Any:
        return expression.first([where], message) if where[0] == "$" else found.raw.get(where)

    return (
        (not condition.status or message.status in condition.status)
        and all(is_one_of(value(where), values) for where, values in condition.when.items())
        and all(value(where) is not None for where in condition.has)
    )


def _says_no(operation: Operation, body: Any, found: Found) -> bool:
    """Whether a 2xx looks like a refusal: it lacks all that is read, or reports an error."""
    promised = bool(operation.read) and operation.kind not in CHANGES
    if promised or not isinstance(body, dict):
        return promised and not found.raw
    failed = any(body.get(name) is False for name in ("ok", "success"))
    return failed or any(body.get(name) for name in ("error", "errors"))


def _by_status(operation: Operation, message: Message, found: Found) -> Outcome:
    about_a_job, status = operation.kind in JOB_VIEWS, message.status or 0
    if 200 <= status < 300:
        kind, is_change = KINDS[operation.kind], operation.kind in CHANGES
        if (kind.mutates and not about_a_job) and _says_no(operation, message.body, found):
            return "unknown"
        if (is_change or kind.shows_figures) and status == 202:
            return "accepted"
        if (is_change and operation.states) or (kind.shows_figures and not found.raw):
            return "unknown"
        names = {"id", "evidence"} & operation.read.keys()
        if about_a_job and status == 202:
            return "accepted"
        named = not names or not names.isdisjoint(found.raw)
        return "committed" if not about_a_job or (named and not operation.states) else "unknown"
    if status == 409 and about_a_job:
        return "in-progress"
    return "refused" if 400 <= status < 500 and status != 408 else "unknown"
