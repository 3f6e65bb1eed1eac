"""A provider's reply made from the sample that the user gave, as a mock would make it."""

import re
from typing import Any, Final

from ..errors import SetupError
from ..targetfile import guessing
from ..targetfile.template import as_text
from ..transport import bodies
from ..witness.record import new_id
from .curl import text_of
from .shapes import Field, best, fields, mapped, seen_in
from .trial import ProviderCall, Trial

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


def reply_to(call: ProviderCall, sample: dict[str, Any], amount: Field | None) -> Any:
    """It has a new id, what the request holds under the same name, and its amount as the cost."""
    sent = {each.name: each.value for each in reversed(seen_in(call.request))}
    if amount:
        costs = (each.name for each in fields({"body": sample}, "body") if COST.search(each.name))
        sent |= dict.fromkeys(costs, amount.value)
    own = [each for each in fields({"body": sample}, "body") if each.name not in sent]
    texts = (each for each in own if isinstance(each.value, str) and re.search(r"\d", each.text))
    id_ = best(own, lambda place: guessing.id_rank(place, call.request.url)) or next(texts, None)
    fresh = new_id()

    def filled(found: Field) -> Any:
        if found != id_:
            return sent.get(found.name, found.value)
        prefix = PREFIX.match(found.text)
        call.id = f"{prefix[0] if prefix else ''}{fresh}"
        return call.id if isinstance(found.value, str) else int(fresh)

    return mapped(sample, filled, "/body")


def unwrapped(reply: Any) -> Any:
    """A list shows its objects without the one entry that holds a single object."""
    inner = list(reply.values()) if isinstance(reply, dict) else []
    return inner[0] if len(inner) == 1 and isinstance(inner[0], dict) else reply
