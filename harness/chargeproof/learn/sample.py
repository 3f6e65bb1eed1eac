"""A provider's reply made from the sample that the user gave, as a mock would make it."""

import re
from typing import Any, Final

from ..errors import SetupError
from ..model.money import NUMBER
from ..targetfile import guessing
from ..targetfile.expression import Message
from ..targetfile.template import as_text
from ..transport import bodies
from ..witness.record import new_id
from .curl import text_of
from .shapes import Field, best, fields, mapped, seen_in
from .trial import ProviderCall, Trial, state_fields

PREFIX: Final = re.compile(r"([A-Za-z]+[_-])*")
COST: Final = re.compile(r"\bcost\b")


def read(option: str) -> dict[str, Any]:
    sample = bodies.from_json(text_of(option))
    if not sample or not isinstance(sample, dict):
        raise SetupError(
            """--provider-reply is not a JSON object. Give one such as '{"id": "tr_1"}'."""
        )
    return sample


def amount_in(call: ProviderCall, trial: Trial | None) -> Field | None:
    """By its name, or else by its value, since it may be called anything."""
    sent = seen_in(call.request)
    planted = (e for e in sent if trial and e.text == as_text(trial.values["amount"]))
    return best(sent, guessing.amount_rank) or next(planted, None)


def reply_to(call: ProviderCall, sample: dict[str, Any], trial: Trial | None) -> Any:
    """It has the call's id, the request's values of the same names, and its amount as the cost."""
    sent = {each.name: each.value for each in reversed(seen_in(call.request))}
    given, amount = fields({"body": sample}, "body"), amount_in(call, trial)
    own = [each for each in given if each.name not in sent]
    texts = (each for each in own if isinstance(each.value, str) and re.search(r"\d", each.text))
    id_ = best(own, lambda place: guessing.id_rank(place, call.request.url)) or next(texts, None)
    if id_ and not call.id:
        prefix = PREFIX.match(id_.text)
        call.id = f"{prefix[0] if prefix else ''}{new_id()}"

    def filled(found: Field) -> Any:
        if found == id_ and call.id:
            return call.id if isinstance(found.value, str) else int(call.id)
        return amount.value if amount and is_cost(found) else sent.get(found.name, found.value)

    return mapped(sample, filled, "/body")


def shown_later(made: ProviderCall, own: dict[str, Any] | None, done: str, trial: Trial) -> Any:
    """What a lookup shows: its own sample, or else the write's, with its work `done`."""
    if own:
        return reply_to(made, own, trial)
    states = state_fields(Message(made.sampled))[:1]
    pending = [each for each in states if guessing.outcome_of(each.text) == "accepted"]
    return mapped(made.sampled, lambda found: done if found in pending else found.value, "/body")


def is_cost(found: Field) -> bool:
    """As `cost_cents` or `cost.cents` is."""
    is_number = not isinstance(found.value, bool) and NUMBER.fullmatch(found.text)
    return bool(is_number and COST.search(guessing.words(" ".join(found.place[-2:]))))


def is_list(sample: dict[str, Any]) -> bool:
    return any(isinstance(each, list) and each for each in sample.values()) and not any(
        guessing.id_rank([name], "") for name in sample
    )


def unwrapped(reply: Any) -> Any:
    """A list shows its objects without the one entry that holds a single object."""
    inner = list(reply.values()) if isinstance(reply, dict) else []
    return inner[0] if len(inner) == 1 and isinstance(inner[0], dict) else reply
