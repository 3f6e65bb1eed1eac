"""How to read an act's replies: where our values turned up, and what each state word means."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Final

from ..targetfile import expression, guessing
from ..targetfile.expression import Message
from ..witness.record import ISSUED_ID
from .amounts import amount_among
from .draft import Draft
from .lab import Lab
from .shapes import Field, money_table, seen_in
from .trial import ProviderCall, Trial, says_no, standing, state_fields
from .trouble import PENDING_WORDS, Seen
from .views import View, own_ids

CODE: Final = re.compile(r"(error )?(code|type|reason)|error|title|detail|message")


@dataclass(frozen=True)
class Sighting:
    reply: Message
    trial: Trial

    @property
    def is_2xx(self) -> bool:
        return 200 <= (self.reply.status or 0) < 300

    @property
    def was_turned_down(self) -> bool:
        script = self.trial.script
        return script.fault == "decline" or script.later not in (None, script.word)


class Reading:
    def __init__(
        self, lab: Lab, seen: Seen, effects: list[ProviderCall], view: View | None
    ) -> None:
        self._lab, self._seen, self._effects, self._view = lab, seen, effects, view
        self._all = [Sighting(r, t) for t in seen.trials for r in (*t.replies, *t.polls)]
        if seen.duplicate:
            self._all.append(Sighting(seen.duplicate, seen.faulted["hold"]))
        calm = [seen.success, *filter(None, [seen.faulted.get("hold")])]
        self._done = [Sighting(each.last, each) for each in calm if each.succeeded]
        self._done += [
            Sighting(s.replies[0], s) for s in calm[:1] if standing(s.replies[0]) == "committed"
        ]
        self.read: dict[str, list[str]] = {}
        self._units: dict[str, Any] = {}
        self._states: dict[str, Any] = {}
        self.outcomes: list[dict[str, Any]] = []

    def find(self, is_gateway: bool) -> None:
        """A gateway's amount is a ceiling, and its 402 is no decline."""
        self._find_ids()
        self._units = {} if is_gateway else self._find_amount()
        self._find_flags()
        self._states = self._find_states()
        self.outcomes += self._by_status(may_be_declined=not is_gateway)

    def write(self, draft: Draft, table: str) -> None:
        units, states = self._units, self._states
        said = {
            "evidence": "the provider's id",
            "id": "the API's own id",
            "job": "the link to poll",
            "amount": "the amount",
            "state": "the state",
        }
        if self.read:
            read = {name: each[0] if len(each) == 1 else each for name, each in self.read.items()}
            found = ", ".join(said[name] for name in read)
            draft.set(table, {"read": read, **units}, f"where replies show {found}")
        if states:
            draft.set(table, {"states": states}, "what each word means, with some usual ones added")
        if self.outcomes:
            draft.set(
                table, {"outcomes": self.outcomes}, "what these replies mean, by when they came"
            )

    def _find_ids(self) -> None:
        seen, source = self._seen, self._view and self._view.source
        first = seen.success.replies[0]
        shown = [self._evidence_in(each) for each in self._done]
        if shown and all(shown):
            self.read["evidence"] = _expressions([each for each in shown if each])
        if source and self._view and "{job}" in self._view.shape["path"]:
            self.read["job"] = [source.expression("response")]
        elif own := source or next(iter(own_ids(first, seen.success)), None):
            value = str(expression.first([own.expression("response")], first))
            replies = (first, *seen.success.polls)
            places = [
                own,
                *(e for r in replies for e in own_ids(r, seen.success) if e.text == value),
            ]
            if source or _expressions(places) != self.read.get("evidence"):
                self.read["id"] = _expressions(places)

    def _evidence_in(self, done: Sighting) -> Field | None:
        paths = [call.path[-1] for call in self._effects]
        calls = [
            each for each in done.trial.writes if each.path[-1] in paths or each.kind != "write"
        ]
        ids = [next(iter(ISSUED_ID.findall(call.id)), call.id) for call in calls if call.id]
        found = [
            each
            for each in seen_in(done.reply, "body", "header")
            if any(one == each.text or (len(one) >= 6 and one in each.text) for one in ids)
        ]
        return min(found, key=lambda each: (each.part != "body", len(each.text)), default=None)

    def _find_amount(self) -> dict[str, Any]:
        lab = self._lab
        named = (
            [e for e in seen_in(done.reply, "body") if guessing.amount_rank(e.place)]
            for done in self._done
        )
        found = [amount_among(each, lab.amount, lab.money) for each in named]
        if not found or not found[0]:
            return {}
        unit = found[0][1]
        self.read["amount"] = _expressions([each[0] for each in found if each and each[1] == unit])
        return {} if unit == lab.money else {"money-of": {"amount": money_table(unit)}}

    def _find_flags(self) -> None:
        """A 2xx that says no in some other way than a state."""
        found: dict[tuple[str, Any], list[Sighting]] = defaultdict(list)
        for each in self._all:
            if each.is_2xx and (flag := says_no(each.reply)) and not state_fields(each.reply):
                found[flag.expression("response"), flag.value].append(each)
        for (where, value), sightings in found.items():
            statuses = sorted({each.reply.status or 0 for each in sightings})
            noes = [each for each in sightings if each.was_turned_down]
            code = _code(noes[0].reply) if noes else {}
            if any(guessing.outcome_of(each) == "failed" for each in code.values()):
                when = {where: value, **code}
                self.outcomes.append({"is": self._as_a_no(noes), "status": statuses, "when": when})
            outcome = (
                self._as_a_no(sightings) if all(e.was_turned_down for e in sightings) else "unknown"
            )
            self.outcomes.append({"is": outcome, "status": statuses, "when": {where: value}})

    def _find_states(self) -> dict[str, Any]:
        places = self._state_places()
        said: dict[str, list[Sighting]] = defaultdict(list)
        for each in self._all:
            if isinstance(word := expression.first(places, each.reply), str):
                said[word].append(each)
        states: dict[str, list[str]] = defaultdict(list)
        conflict = self._seen.conflict or Message()
        for word, sightings in said.items():
            is_envelope = word == expression.first(places, conflict) and not any(
                each.is_2xx for each in sightings
            )
            if not is_envelope and (outcome := self._meaning(word, sightings)):
                states[outcome].append(word)
        # A lone word adds nothing to the provider's id.
        if not states or (
            list(states) == ["committed"]
            and list(self.read)[:1] == ["evidence"]
            and "id" not in self.read
        ):
            return {}
        if not all(expression.first(places, each.reply) for each in self._done):
            for outcome, words in states.items():
                self.outcomes += [{"is": outcome, "when": {where: words}} for where in places]
            return {}
        self.read["state"] = places
        # A crash may bring out words that no trial did.
        usual = {"unknown": ["unknown"], "accepted": PENDING_WORDS[:4] if self._view else []}
        for outcome, more in usual.items():
            if unseen := [each for each in more if each not in map(str.lower, said)]:
                states[outcome] += unseen
        return {
            outcome: words[0] if len(words) == 1 else words for outcome, words in states.items()
        }

    def _state_places(self) -> list[str]:
        """Of an envelope's status and the job's own, the one that changes, or else the inner."""
        words: dict[str, set[str]] = defaultdict(set)
        replies = [each.reply for each in self._all if each.is_2xx]
        for found in (each for reply in replies for each in state_fields(reply)):
            words[found.pointer].add(found.text)

        def rank(found: Field) -> tuple[int, bool, int]:
            is_wrapped = all(guessing.WRAPPERS.fullmatch(name) for name in found.place[:-1])
            return -len(words[found.pointer]), not is_wrapped, -len(found.place) * is_wrapped

        chosen = [min(own, key=rank) for each in replies if (own := state_fields(each))]
        return _expressions(sorted(chosen, key=rank))

    def _meaning(self, word: str, sightings: list[Sighting]) -> str | None:
        named = guessing.outcome_of(word)
        turned_down = all(each.was_turned_down for each in sightings)
        goes_on = all(standing(each.reply) == "accepted" for each in sightings)
        if named == "failed" or (turned_down and named is None and not goes_on):
            outcome = self._as_a_no(sightings)
            return outcome if outcome == "failed" or any(e.is_2xx for e in sightings) else None
        if not any(each.is_2xx for each in sightings):
            return named if named == "unknown" else None
        if any(each in self._done for each in sightings):
            return "committed"
        is_early = any(each.trial.script.fault in (None, "hold") for each in sightings)
        waits = is_early or any(standing(each.reply) == "accepted" for each in sightings)
        return named or ("accepted" if waits else "unknown")

    def _as_a_no(self, sightings: list[Sighting]) -> str:
        """It is for good only if a repeat does not try again."""
        telling = [each for each in sightings if each.was_turned_down] or sightings
        return "refused" if any(e.trial in self._seen.ran_again for e in telling) else "failed"

    def _by_status(self, may_be_declined: bool) -> Iterator[dict[str, Any]]:
        seen = self._seen
        busy, conflict = seen.duplicate or Message(), seen.conflict or Message()
        declined, dropped = seen.faulted["decline"], seen.faulted["drop"].last
        states = self.read.get("state", [])
        if 400 <= (conflict.status or 0) < 500 and not own_ids(conflict, seen.success):
            code = _code(conflict, busy)
            if code and (
                conflict.status == 409 or isinstance(expression.first(states, conflict), str)
            ):
                yield {"is": "refused", "status": conflict.status, "when": code}
        if busy.status in (423, 425):
            yield {"is": "in-progress", "status": busy.status}
        elif busy.status in (400, 412, 417, 422) and (code := _code(busy, conflict)):
            yield {"is": "in-progress", "status": busy.status, "when": code}
        code = _code(dropped, busy, conflict)
        if (
            400 <= (dropped.status or 0) < 500
            and guessing.outcome_of(str([*code.values()])) == "unknown"
        ):
            yield {"is": "unknown", "status": dropped.status, "when": code}
        is_for_good = declined.last.status == 402 and declined not in seen.ran_again
        if may_be_declined and is_for_good and not expression.first(states, declined.last):
            yield {"is": "failed", "status": 402}


def _code(reply: Message, *others: Message) -> dict[str, str]:
    """A fixed text that tells this error from the others."""
    for each in seen_in(reply, "body"):
        where = each.expression("response")
        is_fixed = isinstance(each.value, str) and not re.search(r"[\d{}]", each.text)
        is_own = all(expression.first([where], other) != each.value for other in others)
        if CODE.fullmatch(each.name) and is_fixed and is_own:
            return {where: each.text}
    return {}


def _expressions(found: list[Field]) -> list[str]:
    return list(dict.fromkeys(each.expression("response") for each in found))
