"""Replies for a provider that there is no mock of: broad at first, then cut to what is read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final

from ..history.credentials import SENSITIVE_NAME
from ..targetfile import guessing
from ..witness.record import new_id
from . import sample
from .shapes import noun
from .trial import ProviderCall, Script, Trial

LOWER_WORDS: Final = (
    *("succeeded", "success", "completed", "ok", "approved", "paid", "captured", "done"),
    *("settled", "confirmed", "sent", "accepted", "complete", "successful", "processed"),
    *("executed", "posted", "booked", "cleared", "charged", "created", "delivered", "finished"),
)
SUCCESS_WORDS: Final = (*LOWER_WORDS, *map(str.upper, LOWER_WORDS), "Authorised")
ID_NAMES: Final = (
    *("charge_id", "payment_id", "transaction_id", "txn_id", "provider_id", "job_id"),
    *("request_id", "message_id", "confirmation_id", "psp_reference", "provider_ref"),
    *("reference", "ref", "confirmation", "receipt", "sid", "uuid"),
)
FLAGS: Final = ("ok", "success", "paid", "approved")
COSTS: Final = ("cost", "cost_cents", "cost_micro", "cost_micros", "actual_cost")
LOGIN: Final = {"access_token": "witness-access", "token_type": "Bearer", "expires_in": 86400}
# The first is the witness's own.
DECLINES: Final[tuple[tuple[int, Any], ...]] = (
    (402, {"error": {"code": "declined", "message": "declined"}}),
    (402, {"error": "declined", "code": "declined", "status": "declined"}),
    (200, {"status": "declined", "error": "declined"}),
    (200, {"status": "failed"}),
    (422, {"error": "declined"}),
    (422, {"error": {"code": "declined", "message": "declined"}}),
    (400, {"error": {"code": "declined", "message": "declined"}}),
)
# Or a decline is the usual reply, with one of these as its state.
DECLINING_WORDS: Final = ("declined", "failed", "rejected", "refused")
PAST_TENSES: Final = {
    "revers": "reversed",
    "refund": "refunded",
    "void": "voided",
    "cancel": "cancelled",
    "release": "released",
    "captur": "captured",
    "confirm": "confirmed",
}
# How many forms a lookup's reply, or a reversal's word, may take.
FORMS: Final = 3


@dataclass
class Invented:
    word: str = SUCCESS_WORDS[0]
    status: int = 200
    kept: frozenset[str] | None = None  # the entries that a reply has; None for all
    form: int = 0
    # The user's, route by route. The last serves any further writes, or one more is a lookup's.
    samples: Sequence[dict[str, Any]] = ()

    def answer(self, call: ProviderCall, trial: Trial | None) -> tuple[int, Any]:
        script = trial.script if trial else Script()
        kept = None if trial and trial.is_over else self.kept
        form, word = script.form or self.form, script.success or self.word
        if call.kind == "login":
            return 200, LOGIN
        if call.kind == "lookup":
            parent = call.parent
            made = parent and parent.reply and parent.reply.body
            if made and parent and parent.sampled and trial:
                own = self.samples[-1] if len(self.samples) > len(trial.steps) else None
                made = sample.shown_later(parent, own, word, trial)
                if own and sample.is_list(own):
                    return 200, made
            elif made and parent:
                made = _object(parent, word, kept, trial)
            return _lookup(call, form, made)
        if given := self._sample_for(call, trial):
            call.sampled = sample.reply_to(call, given, trial)
            return script.status or self.status, call.sampled
        call.id = new_id()
        if call.kind in ("void", "refund"):
            words = [_past_tense(call), word, "canceled" if call.kind == "void" else "ok"]
            return 200, {"id": call.id, "status": words[form]}
        if re.search("authori[sz]|holds?$", call.path[-1]) and call.kind == "write":
            word = in_the_case_of(word, "authorized") if form != 1 else word
        elif call.kind != "write" and form == 2:
            word = in_the_case_of(word, _past_tense(call))
        status = script.status or self.status if call.changes else 200
        return status, _object(call, word, kept, trial)

    def _sample_for(self, call: ProviderCall, trial: Trial | None) -> dict[str, Any] | None:
        step = trial.steps.index(call.step) if trial and call.step in trial.steps else 0
        if call.kind == "write" and self.samples:
            return self.samples[min(step, len(self.samples) - 1)]
        has_own = call.kind in ("capture", "confirm") and step < len(self.samples)
        return self.samples[step] if has_own else None


def _object(
    call: ProviderCall, word: str, kept: frozenset[str] | None, trial: Trial | None
) -> dict[str, Any]:
    """Each further id has a prefix of its own, so that the one which the target reads shows."""
    thing = noun(call.path)
    plain = {"id": call.id, "status": word, **_echoes(call)}
    names = [f"{thing}_id", f"{thing.rpartition('_')[2]}_id", *ID_NAMES]
    names += [re.sub("_(.)", lambda match: match[1].upper(), name) for name in names]
    broad: dict[str, Any] = {"state": word, "outcome": word, **dict.fromkeys(FLAGS, True)}
    broad |= {name: f"{name}_{call.id}" for name in names}
    broad |= {n: plain | {"id": f"{n}_{call.id}"} for n in (thing, "data", "result")}
    if amount := sample.amount_in(call, trial):
        broad |= dict.fromkeys(COSTS, amount.value)
    wanted = {n: value for n, value in broad.items() if kept is None or n in kept}
    return plain | {name: value for name, value in wanted.items() if name not in plain}


def _lookup(call: ProviderCall, form: int, item: Any) -> tuple[int, Any]:
    """One object, a list in a table, or a bare list. A query most often gets a list."""
    forms = ("table", "one", "list") if call.request.query else ("one", "table", "list")
    if forms[form] == "one" or (call.parent and call.parent.id in call.path):
        return (200, item) if item else (404, {"error": {"code": "not_found"}})
    items = [sample.unwrapped(item)] if item else []
    names = (
        f"{noun(call.parent.path if call.parent else call.path)}s",
        "data",
        "items",
        "results",
    )
    return 200, dict.fromkeys(names, items) if forms[form] == "table" else items


def in_the_case_of(model: str, word: str) -> str:
    return word.upper() if model.isupper() else word.title() if model.istitle() else word


def _past_tense(call: ProviderCall) -> str:
    path = "/".join(call.path).lower()
    return next((word for stem, word in PAST_TENSES.items() if stem in path), "succeeded")


def _echoes(call: ProviderCall) -> dict[str, Any]:
    """A target may check that the provider took what it was sent."""
    body = call.request.body if isinstance(call.request.body, dict) else {}
    return {
        name: value
        for name, value in body.items()
        if name not in ("id", "status")
        and value is not None
        and "[" not in name
        and not isinstance(value, dict | list)
        and (guessing.key_rank([name]) or not SENSITIVE_NAME.search(name))
    }
