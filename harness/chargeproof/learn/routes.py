"""The [witness] tables, from the calls that the target made to its provider."""

import re
from dataclasses import dataclass
from typing import Any, Final

from ..history.credentials import is_opaque
from ..targetfile import guessing
from ..targetfile.expression import Message
from ..witness.provider import KEY_HEADERS
from . import sample
from .amounts import amount_among
from .copying import Copier
from .draft import Draft
from .invented import DECLINES, in_the_case_of
from .lab import Lab
from .shapes import Field, money_table, noun, ranked, seen_in, with_values
from .trial import ProviderCall, Trial, state_fields
from .trouble import Seen
from .uses import providers_of, write_uses

# Writes that a payment may come with, and that move no money.
ASIDE: Final = re.compile(
    r"\b(quote|risk|fraud|score|verify|validate|check|estimate|preview|tax|rate|log|event|metric"
    r"|audit|track|customer|token|method|recipient|beneficiar(y|ie)|moderation)s?\b"
)
# A provider may run such a field once. A plain `reference` is more often only a label.
UNIQUE: Final = re.compile(
    r"(end to end|request|external|unique|(client|merchant) (transaction|txn|request)) (id|ref|key)"
)


@dataclass
class Route:
    line: str
    call: ProviderCall  # the one to copy
    trial: Trial | None
    kind: str = "stub"
    is_usual: bool = True  # it is called with no fault in play


def effects_of(trial: Trial) -> list[ProviderCall]:
    """The writes that carry money, or else the marker, or else the last."""
    writes = [call for call in trial.writes if call.kind == "write"]
    ready = [call for call in trial.writes if call.provider]
    own = [call for call in writes if not _is_aside(call)]
    paying = [call for call in own if sample.amount_in(call, trial)]
    marked = [call for call in own if call.holds(trial.values["ref"])]
    return [*ready, *paying] or marked or (own or writes)[-1:]


def _is_aside(call: ProviderCall) -> bool:
    return bool(ASIDE.search(guessing.words(" ".join(call.path[-2:]))))


class Routes:
    def __init__(self, lab: Lab, acts: list[Seen], bills: bool) -> None:
        self._lab, self._acts, self._bills = lab, acts, bills
        standin = lab.standin
        trials = [*(t for seen in acts for t in seen.trials), *reversed(standin.trials)]
        calls = [(c, t) for t in trials for c in t.calls] + [(c, None) for c in standin.strays]
        self._calls = [call for call, _ in calls]
        self._providers = providers_of(lab, self._calls)
        self._routes: dict[str, Route] = {}
        for call, trial in sorted(calls, key=lambda pair: not _is_worth_copying(pair[0])):
            if not (call.provider and any(each.match(call) for each in self._providers)):
                line = self._line(call, trial)
                self._routes.setdefault(line, Route(line, call, trial))
        usual = [(c, s.success) for s in acts for c in s.success.calls if not c.provider]
        usual += [
            (c, t) for s in acts for t in s.others if s.pending and t.script.word for c in t.lookups
        ]
        lines = {self._line(call, trial) for call, trial in usual}
        for route in self._routes.values():
            route.is_usual = route.line in lines
            route.kind = self._kind(route)

    @property
    def effects_per_intent(self) -> int:
        trial = self._acts[0].success
        return len({call.provider or self._line(call, trial) for call in effects_of(trial)})

    async def write(self, draft: Draft, listen: str | None) -> None:
        write_uses(draft, self._lab, self._calls, listen)
        taken = {name for each in self._providers for name in each.routes}
        for route in sorted(self._routes.values(), key=lambda each: each.kind == "stub"):
            thing = noun(route.call.path).replace("_", "-")
            spellings = (route.kind, f"{thing}-{route.kind}", f"{route.kind}-{len(taken)}")
            name = next(each for each in spellings[route.kind == "stub" :] if each not in taken)
            taken.add(name)
            await self._write_route(draft, name, route)

    def _line(self, call: ProviderCall, trial: Trial | None) -> str:
        """A segment that may differ between calls becomes a parameter."""
        ids, scrub = trial.ids if trial else [], self._lab.secrets.scrub_everything
        path: list[str] = []
        for n, segment in enumerate(call.path):
            is_id = is_opaque(segment) or re.search(r"\d{3}|[{}%]|[_-]\d+$", segment)
            if is_id or segment in ids or scrub(segment) != segment or (n and segment.isdecimal()):
                name = f"{{{noun(call.path[:n])}_id}}"
                segment = name if name not in path else f"{{part_{n}}}"
            path.append(segment)
        return f"{call.request.method} /{'/'.join(path)}"

    def _kind(self, route: Route) -> str:
        call, trial = route.call, route.trial
        if not trial or call.kind in ("login", "read"):
            return "stub"
        if call.kind != "write":
            return call.kind
        if call.parent and call.parent.id in call.path and call.parent in effects_of(trial):
            return "confirm" if route.is_usual else "stub"
        if call not in effects_of(trial):
            return "stub"
        is_captured = any(each.kind == "capture" for each in self._calls)
        return "authorize" if is_captured and call is effects_of(trial)[0] else "effect"

    async def _write_route(self, draft: Draft, name: str, route: Route) -> None:
        table = f"witness.{name}"
        head = {"request": route.line} | ({} if name == route.kind else {"kind": route.kind})
        is_recovery = route.kind in ("lookup", "void", "refund") and not route.is_usual
        is_proved = any(route.trial in each.resolved for each in self._acts)
        if is_recovery and not (is_proved and _is_worth_copying(route.call)):
            draft.to_do(
                table,
                f"after a fault the target sent {route.line}, and no reply that was tried settled"
                f" it. Write the real one in [{table}], or learn again with --provider. Until"
                " then a run cannot pass, and a finding may be this route's doing.",
            )
            draft.offer(table, head | self._reads(route) | self._reply(route))
            return
        draft.set(table, head | ({} if route.kind == "stub" else self._reads(route)), _why(route))
        has_mock = self._lab.standin.mock
        whence = "a copy of the provider's reply" if has_mock else "a reply that the target took"
        draft.set(table, self._reply(route), whence)
        if route.kind == "stub":
            _write_harm(draft, table, route)
        elif route.kind != "lookup":
            self._write_life_cycle(draft, table, route)
            self._write_decline(draft, table, route)
            await self._write_key(draft, table, route)
        elif self._bills and "{" in route.line:
            draft.set(table, {"may-lie": False}, "a lookup by its own id is always true")

    def _reply(self, route: Route) -> dict[str, Any]:
        if not _is_worth_copying(route.call):
            return {"reply": {"id": "{id}"}}
        shown = self._routes.values() if route.kind == "lookup" else [route]
        words = {word for each in shown for word in self._statuses(each).values()}
        bills = self._bills and route.kind != "stub"
        return Copier(self._lab.secrets, self._lab.standin.url, words, bills).reply(route.call)

    def _write_life_cycle(self, draft: Draft, table: str, route: Route) -> None:
        if statuses := self._statuses(route):
            later = "pending" in statuses and self._acts[0].is_always_pending
            given = {"statuses": statuses, **({"completes": "later"} if later else {})}
            draft.set(table, given, "the provider's words, as the target took them")
        made = route.call.parent and route.call.parent.id
        if route.kind in ("void", "refund") and not (made and route.call.holds(made)):
            guess = "a reversal that names no id also bars a charge that comes after it"
            draft.set(table, {"if-unknown": "bars"}, guess)

    def _write_decline(self, draft: Draft, table: str, route: Route) -> None:
        declined = self._acts[0].faulted["decline"]
        guess = "a decline that the target knew for one"
        if word := declined.script.declined:
            if (usual := self._reply(route)) and (
                state := state_fields(route.call.reply or Message())
            ):
                pointer = state[0].pointer.replace("/body", "/reply", 1)
                draft.set(
                    table, {"decline": {"status": 200} | with_values(usual, {pointer: word})}, guess
                )
        elif declined.script.decline:
            status, reply = DECLINES[declined.script.decline]
            draft.set(table, {"decline": {"status": status, "reply": reply}}, guess)
        elif declined.standing == "accepted":
            draft.to_do(
                table,
                "the target took none of our declines for a definite no, so a run may find its"
                " work lost. Give the provider's real one as `decline`, in its route.",
            )

    def _statuses(self, route: Route) -> dict[str, str]:
        """Only where a lookup shows them."""
        shown = state_fields(route.call.reply or Message())
        lookups = [each.call for each in self._routes.values() if each.kind == "lookup"]
        if route.kind not in ("effect", "authorize") or not (shown and lookups):
            return {}
        seen = next((each for each in self._acts if route.trial in each.trials), self._acts[0])
        last = seen.success.lookups[-1].reply if seen.is_always_pending else None
        word = (state_fields(last) if last else shown)[0].text
        words = {"pending": seen.pending, "succeeded": word, "failed": seen.failed}
        if route.kind == "authorize":
            later = {"succeeded": "captured", "voided": "voided"}
            words |= {"authorized": word} | {n: in_the_case_of(word, w) for n, w in later.items()}
        return {name: each for name, each in words.items() if each}

    def _reads(self, route: Route) -> dict[str, Any]:
        call, lab, read = route.call, self._lab, dict[str, str]()
        sent = [*seen_in(call.request), *self._parameters(route)]
        if route.kind == "lookup":
            made = call.parent or next(iter(route.trial.writes if route.trial else ()), None)
            named = (e for e in sent if made and len(e.text) >= 8 and made.holds(e.text))
            # What another intent's calls hold too, such as a user's name, finds no object.
            others = [c for t in lab.standin.trials if t is not route.trial for c in t.writes[:1]]
            own = (e for e in named if not others or not all(c.holds(e.text) for c in others))
            key = next(
                (e for e in own if route.trial and e.text != route.trial.values["ref"]), None
            )
            return {"read": {"key": key.expression("request")}} if key else {}
        key = _key_of(route) or self._kept_over_retries(route)
        if key and key.expression("request") not in KEY_HEADERS:
            read["key"] = key.expression("request")
        if not (found := amount_among(sent, lab.amount, lab.money)):
            return {"read": read} if read else {}
        read["amount"] = found[0].expression("request")
        return {"read": read} | ({} if found[1] == lab.money else {"money": money_table(found[1])})

    def _kept_over_retries(self, route: Route) -> Field | None:
        """A value that is new for each intent, and the same when the target sends it again."""
        own = seen_in(route.call.request, "header")
        own += [each for each in seen_in(route.call.request, "body") if UNIQUE.fullmatch(each.name)]
        sent = [
            [
                seen_in(call.request, "header", "body")
                for call in trial.writes
                if call.step == route.call.step
            ]
            for trial in self._lab.standin.trials
        ]
        for found in own:
            values = [
                [e.text for call in calls for e in call if e.pointer == found.pointer]
                for calls in sent
            ]
            is_own = sum(found.text in each for each in values) == 1 and is_opaque(found.text)
            if is_own and any(len(each) > len({*each}) for each in values):
                return found
        return None

    def _parameters(self, route: Route) -> list[Field]:
        pairs = zip(route.line.split("/")[1:], route.call.path, strict=True)
        return [Field(f"/path/{name[1:-1]}", value) for name, value in pairs if name[:1] == "{"]

    async def _write_key(self, draft: Draft, table: str, route: Route) -> None:
        call, standin = route.call, self._lab.standin
        if not (key := _key_of(route) or self._kept_over_retries(route)):
            return
        if standin.mock and call.id:
            again = (await standin.ask_mock(call.request)).message()
            is_same = any(each.text == call.id for each in seen_in(again, "body", "header"))
            guess = f"for a repeated key, --provider made {'no' if is_same else 'a'} second object"
            draft.set(table, {"deduplicates": is_same}, guess)
        elif not _key_of(route):  # it may as well be a trace id, so the run will not guess
            draft.to_do(
                table,
                f"the target keeps {key.shown} the same when it retries. If the provider runs each"
                " value only once, set deduplicates = true, and if not, false. Until then a run"
                " cannot pass.",
            )
            draft.offer(table, {"deduplicates": True})
        else:
            draft.to_do(
                table,
                f"the target sends its provider a key in {key.shown}, so the provider is taken to"
                " run a key only once. If yours does not, set deduplicates = false.",
            )
            draft.set(table, {"deduplicates": True})


def _write_harm(draft: Draft, table: str, route: Route) -> None:
    if route.call.kind in ("login", "read") or not route.trial:
        draft.set(table, {"harmless": True})
    elif route.is_usual and not _is_aside(route.call):
        draft.to_do(
            table,
            f"{route.line} carries no amount, and was taken to be safe to repeat. If it books or"
            ' sends anything, make it kind = "effect", and raise `effects-per-intent` in [terms].',
        )
    elif not route.is_usual and route.trial.script.fault:
        draft.to_do(
            table,
            f"only after a fault did the target send {route.line}. Give [{table}] its real kind, or"
            " harmless = true, or a run cannot pass.",
        )


def _is_worth_copying(call: ProviderCall) -> bool:
    if not call.reply or (call.reply.status or 500) >= 300 or call.is_declined:
        return False
    if call.kind != "lookup" or (call.parent and not call.parent.id):
        return True
    made = call.parent and call.parent.id
    return bool(made and (made in call.reply.text or made in call.path))


def _key_of(route: Route) -> Field | None:
    sent = ranked(seen_in(route.call.request, "header", "body", "query"), guessing.key_rank)
    sure = (
        e
        for e in sent
        if guessing.key_rank(e.place) in ((0,), (1,)) or e.expression("request") in KEY_HEADERS
    )
    return next(sure, None)


def _why(route: Route) -> str:
    if route.kind == "stub":
        return "this causes no effect. If it does, give it its real kind"
    when = "" if route.is_usual else ", after a fault"
    return {
        "effect": f"this call causes the effect{when}",
        "authorize": "this call holds the money",
        "lookup": f"this call asks what became of it{when}",
    }.get(route.kind, f"this call is a {route.kind}{when}")
