"""Writing the provider's replies from a route's templates, and from its objects as they are now."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Final

from msgspec import structs

from ..model.money import ZERO
from ..printable import printable
from ..targetfile import expression
from ..targetfile.expression import Message
from ..targetfile.leaves import leaves
from ..targetfile.placeholders import IN_REPLIES
from ..targetfile.schema import TargetFile
from ..targetfile.template import as_text, fill, is_one_of
from ..targetfile.witness import Refusal, Reply, Route, StatusName
from ..transport import bodies
from . import models, streams
from .functions import FUNCTIONS
from .parts import changes_of, finer_word, refunded_from, source_of
from .record import Entry, new_id

# In every error that the witness makes up, so that a target which passes it on is caught.
PRIVATE_TEXT: Final = "provider-private-7c1e"
ERROR_CODES: Final = {401: "unauthorized", 429: "rate_limited"}
USUAL_REFUSALS: Final[dict[Refusal, tuple[int, str]]] = {
    "unknown": (404, "not_found"),
    "in-use": (409, "key_in_use"),
    "other-content": (400, "idempotency_error"),
}
# The word that serves where a route has none for a state.
NEAREST_STATUS: Final[dict[StatusName, StatusName]] = {
    "unconfirmed": "pending",
    "refunded": "succeeded",
    "authorized": "succeeded",
    "voided": "failed",
}
EVENT_STREAM: Final = {"Content-Type": "text/event-stream"}
_LEFT_OUT: Final = object()

Call = tuple[Route, Message]


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    headers: dict[str, str]
    parts: tuple[bytes, ...]  # more than one for a stream, which a park stops after the first
    is_model_stream: bool = False
    lacks_usage: bool = False

    @property
    def body(self) -> bytes:
        return b"".join(self.parts)


@dataclass(frozen=True, slots=True)
class View:
    """What a template is filled from."""

    values: Mapping[str, Any]
    request: Message  # what `$request` stands for
    status: str = "succeeded"  # in the model's words
    asked: Message = field(default_factory=Message)  # the request that is being answered
    each: Callable[[str], list[Any]] = lambda _: []  # the payment's changes of a kind, as shown

    def adding(self, **values: Any) -> "View":
        return replace(self, values={**self.values, **values})

    def render(self, template: Any) -> Any:
        filled = self._filled(template)
        return None if filled is _LEFT_OUT else filled

    def _filled(self, template: Any) -> Any:
        if isinstance(template, str) and template.startswith("$request."):
            return expression.first([template], self.request)
        if isinstance(template, list):
            return [each for each in map(self._filled, template) if each is not _LEFT_OUT]
        if not isinstance(template, dict):
            return fill(template, self.values)
        if "$first" in template:
            found = (self.render(each) for each in template["$first"])
            return next((each for each in found if each is not None), None)
        if "$status" in template:
            choices = template["$status"]
            return self._filled(choices.get(self.status, choices.get("other")))
        if "$if" in template:
            branch = "then" if self.render(template["$if"]) else "else"
            return self._filled(template[branch]) if branch in template else _LEFT_OUT
        if "$asks" in template:
            given = leaves([self.asked.body, self.asked.query])
            return any(value in template["$asks"] for _, value in given)
        if "$null" in template:
            return None
        if "$each" in template:
            return self.each(template["$each"])
        for name in template.keys() & FUNCTIONS:
            return FUNCTIONS[name](self.render(template[name]))
        filled = ((key, self._filled(value)) for key, value in template.items())
        return {key: value for key, value in filled if value is not _LEFT_OUT}

    def answer(self, reply: Reply) -> Answer:
        body, status = self.render(reply.reply), reply.status
        if isinstance(reply, Route) and self.status == "pending":
            status = reply.pending_status or status
        made = Answer(status, {}, (b"",)) if body is None else plain(status, body)
        filled = self.render(reply.headers)
        headers = {name: printable(as_text(v)).replace("\n", " ") for name, v in filled.items()}
        if "content-type" not in map(str.lower, headers):
            headers |= made.headers
        return Answer(status, headers, made.parts)

    def success(self, route: Route) -> Answer:
        if not route.stream or not holds(route.stream_when, self.request):
            return self.answer(route)
        parts, lacks_usage = streams.parts_of(route, self.values, self._render_with)
        return Answer(route.status, EVENT_STREAM, parts, "delta" in route.shown, lacks_usage)

    def _render_with(self, values: Mapping[str, Any], template: Any) -> Any:
        return View(values, self.request, self.status, self.asked).render(template)

    def refusal(self, route: Route, why: Refusal | None = None) -> Answer:
        """With no reason, it is the route's decline."""
        if why in route.refusals:
            return self.answer(route.refusals[why])
        if why in USUAL_REFUSALS:
            return error(*USUAL_REFUSALS[why])
        if route.decline.reply is None:
            return error(route.decline.status, "declined")
        return self.answer(route.decline)

    def injected_error(self, route: Route, what: str) -> Answer:
        if what == "unusable":
            return plain(200, f"<html>{PRIVATE_TEXT}</html>")
        if what == "empty":
            return plain(200, {})
        if route.error is None:
            return error(int(what), ERROR_CODES.get(int(what), "internal"))
        view = replace(self.adding(code=int(what)), status=what)
        return replace(view.answer(route.error), status=int(what))


class Views:
    def __init__(self, file: TargetFile, values: Mapping[str, Any]) -> None:
        self._file, self._values = file, values
        self._blanks = dict.fromkeys(
            IN_REPLIES.union(file.witness.own_names if file.witness else ())
        )

    def blank(self, route: Route, request: Message, status: StatusName = "succeeded") -> View:
        """For a reply that is about no object."""
        own = {"id": new_id(), "items": [], "count": 0, "more": False}
        own |= {"status": word(route, status), "created": int(time.time())}
        own |= {"input_tokens": models.input_of(route, request)}
        values = self._common() | _read(route, request) | own | dict(request.path)
        view = View(values, request, status, request)
        for name, template in route.templates.items():
            if isinstance(template, str):  # a table is about an object
                values[name] = view.render(template)
        return view

    def of(self, entry: Entry, call: Call | None = None, status: StatusName | None = None) -> View:
        """`call` is the one being answered, if the object is not shown in a webhook."""
        route, payment = entry.route, entry.payment
        called, asked = call or (route, Message())
        money = self._file.money_of(route.money)
        currency = entry.currency or payment.currency or entry.intent.currency
        status = status or entry_status(entry)
        is_abort = entry.state.kind == "void" and payment.route.bills_failed
        cost, final = _bill(payment, entry_status(payment)) if is_abort else _bill(entry, status)
        if cost and not final:
            cost = money.round_down(cost / 4)

        def written(amount: Decimal | None) -> Any:
            return (
                None if amount is None else money.write(amount, entry.intent.currency and currency)
            )

        def each(kind: str) -> list[Any]:
            return [self.of(e, call).render(e.route.reply) for e in changes_of(entry, kind)]

        figures = _figures(entry, status) if payment.amount is not None else {}
        words = called if called.kind == "lookup" and called.statuses else route
        values = {
            **self._common(),
            **models.placeholders(entry),
            **_read(called, asked),
            **_read(route, entry.request),
            "parent": payment.id,
            "source": source_of(entry).id,
            "status": finer_word(words, entry, status) or word(words, status),
            "currency": currency or money.currency,
            "created": entry.created,
            "confirmed": not payment.unconfirmed or bool(payment.state.captured),
            **{name: written(figure) for name, figure in figures.items()},
            **asked.path,
            **entry.request.path,
            "id": entry.id,
            "ref": entry.intent.ref,
            "cost": written(cost),
            "final": final,
            "continues": entry.continues,
            "items": [],
        }
        if payment is not entry and payment.route.templates:
            of_payment = self.of(payment, call).values
            values |= {name: of_payment[name] for name in payment.route.templates}
        view = View(values, entry.request, status, asked, each)
        if entry.usage and route.item is not None:
            inputs = range(models.inputs_in(route, entry.request))
            values["items"] = [view.adding(index=n).render(route.item) for n in inputs]
        for name in route.templates_in_order:
            values[name] = view.render(route.templates[name])
        return view

    def whole(self, entry: Entry, view: View) -> View:
        """With `{object}`: the entry as the route that made it shows it."""
        return view.adding(object=view.render(entry.route.reply))

    def _common(self) -> dict[str, Any]:
        return {**self._values, **self._blanks, "now": int(time.time()), "private": PRIVATE_TEXT}


def _read(route: Route, request: Message) -> dict[str, Any]:
    return {name: expression.first(where, request) for name, where in route.read.items()}


def _bill(entry: Entry, status: StatusName) -> tuple[Decimal | None, bool]:
    """What it costs, and whether that is final."""
    if status in ("failed", "voided"):
        return ZERO if entry.cost and not entry.is_wasted else entry.cost, True
    return entry.cost, entry.final and status not in ("pending", "unconfirmed")


def _figures(entry: Entry, shown: StatusName) -> dict[str, Decimal]:
    """A forged success shows the figures that a real one would."""
    payment = entry.payment.state
    if (
        payment.status == "pending"
        and shown in ("succeeded", "authorized")
        and not entry.state.parent
    ):
        captured = payment.amount if shown == "succeeded" else ZERO
        payment = structs.replace(payment, status=shown, captured=captured)
    return {
        "amount": entry.state.amount,
        "captured": payment.captured,
        "refunded": payment.refunded,
        "held": payment.held,
        "source_refunded": refunded_from(source_of(entry)),
    }


def entry_status(entry: Entry) -> StatusName:
    if entry.is_withdrawn:
        return "voided"
    waits = entry.unconfirmed and entry.state.status == "pending"
    if waits and entry.shows_decline:
        return "failed"
    return "unconfirmed" if waits else entry.state.status


def word(route: Route, status: StatusName) -> str:
    words = route.statuses
    return words.get(status) or words.get(NEAREST_STATUS.get(status, status)) or status


def holds(when: Mapping[str, list[Any]], message: Message) -> bool:
    return all(is_one_of(expression.first([where], message), when[where]) for where in when)


def plain(status: int, body: Any) -> Answer:
    if isinstance(body, str):
        return Answer(status, {"Content-Type": "text/html"}, (body.encode(),))
    return Answer(status, {"Content-Type": "application/json"}, (bodies.to_json(body),))


def error(status: int, what: str) -> Answer:
    return plain(status, {"error": {"code": what, "message": f"{what}: {PRIVATE_TEXT}"}})
