"""Where a request takes its key, amount and marker: guessed by name, and proved by trial."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Final

from ..errors import SetupError
from ..history.credentials import is_opaque
from ..model.money import NUMBER, Money
from ..runner.attempt import new_uuid
from ..targetfile import guessing
from ..targetfile.template import names
from ..witness.record import new_marker
from . import advice
from .amounts import PLANTED_TOKENS, TOKENS, amount_in, likely_units
from .cast import TENANT, is_credential, key_field
from .lab import Lab
from .shapes import BODIES, UUID, Field, Shape, content, fields, ranked, with_values
from .trial import ProviderCall, Trial
from .views import own_ids

MOST_TRIED: Final = 6
CEILING: Final = re.compile(r"max (completion |output |new )?tokens")
PAYMENT_TOKEN: Final = re.compile(r"(payment|card|source) token")
LIMIT: Final = re.compile(r"\b(max(imum)?|ceiling|cap|budget|limit|cost)\b")
UNIQUE: Final = re.compile(r"(.* )?(id|uuid|guid|key|ref|reference|number|no|nonce|token)")
# Changing one of these asks for something else, or for nothing.
FIXED: Final = re.compile(
    r"\b(currency|ccy|model|role|type|kind|method|mode|code|country|locale|version|jsonrpc|query)\b"
)


class NoEffect(SetupError):
    """A request worked, and nothing was written to the provider."""


@dataclass
class Planting:
    """One act, as its placeholders are found."""

    lab: Lab
    shape: Shape
    guesses: list[str] = field(default_factory=list)
    to_dos: list[str] = field(default_factory=list)
    documented_key: str | None = None  # a pointer, from the OpenAPI document
    _key: Field | None = None

    def has(self, placeholder: str) -> bool:
        made = [each.shape for each in self.lab.set_ups if each.per == "intent"]
        return placeholder in names([self.shape, *made])

    @property
    def pays_an_order(self) -> bool:
        made = (each.read for each in self.lab.set_ups if each.per == "intent")
        return any(name in read for read in made for name in names(self.shape))

    @property
    def is_keyed(self) -> bool:
        return "key" in names(self.shape) or self.pays_an_order

    def plant_by_name(self) -> None:
        if not self.has("key") and (key := key_field(self.shape)):
            self._key = key
            quoted = '"{key}"' if re.fullmatch('".*"', key.text) else "{key}"
            self.shape = with_values(self.shape, {key.pointer: quoted})
        traces = [
            each
            for each in fields(self.shape, "headers", "json")
            if (re.search(r"(request|trace|correlation) id$", each.name) and each.part == "headers")
            or (each.pointer == "/json/id" and "jsonrpc" in self.shape["json"])
        ]
        fresh = {each.pointer: "{nonce}" for each in traces if not [*names(each.value)]}
        self.shape = with_values(self.shape, fresh)
        if is_chat(self.shape):
            self._plant_the_ceiling()

    def _plant_the_ceiling(self) -> None:
        """At once, and small, since each trial spends from a budget."""
        body = self.shape["json"]
        usual = "max_output_tokens" if "input" in body else "max_tokens"
        name = next((each for each in body if CEILING.fullmatch(guessing.words(each))), usual)
        whole = {f"/json/{each}": None for each in ("stream", "stream_options") if each in body}
        self.shape = with_values(self.shape, {f"/json/{name}": "{amount}", **whole})
        self.lab.money, self.lab.amount = TOKENS, PLANTED_TOKENS * TOKENS.price
        self.guesses.append(f"the ceiling goes in `{name}`")

    async def reach_the_provider(self) -> Trial:
        """Twice, so that a field which must be new for each intent shows."""
        first = await self.lab.begin(self.shape)
        if first.writes and _is_new_work(again := await self._after(first), first):
            self.guesses += [f"the idempotency key goes in {self._key.shown}"] if self._key else []
            return again
        if first.last.status not in (401, 403, 404, 405, None) or first.writes:
            candidates = self._unique_fields()
            for tried in (*([each] for each in candidates), candidates)[: MOST_TRIED + 1]:
                if tried and (trial := await self._freed_by(tried)):
                    return trial
        failed, distrusted = (
            again if first.writes else first,
            self.lab.interceptor.failed_handshakes,
        )
        fix = advice.on_no_write(failed, bool(first.writes), distrusted)
        error = self.lab.error(self.shape, failed.last, fix)
        is_idle = first.standing in ("committed", "accepted") and not (first.writes or distrusted)
        raise NoEffect(str(error)) if is_idle else error

    async def _after(self, first: Trial) -> Trial:
        await self.lab.until(lambda: first.replies, self.lab.patience)
        return await self.lab.begin(self.shape)

    async def try_twice_on_one_account(self) -> None:
        """A field need be new only within its account, and each trial so far had a new one."""
        lab = self.lab
        if self.is_keyed or not any(each.per == "account" for each in lab.set_ups):
            return
        account = await lab.new_account()
        first, again = [await lab.attempt(self.shape, **account) for _ in range(2)]
        is_turned_back = again.last.status not in (402, 423, 429)
        for found in self._unique_fields() if first.writes and is_turned_back else ():
            if again.writes or await self._freed_by([found], **account):
                return

    async def find_key(self) -> None:
        """With none in the command, the usual header may still be honoured."""
        if self.is_keyed:
            return
        pointer = self.documented_key or "/headers/Idempotency-Key"
        shape = with_values(self.shape, {pointer: "{key}"})
        trial = await self.lab.attempt(shape)
        made = len(trial.writes)
        if made:
            await self.lab.resend(trial)
            await self.lab.until(lambda: len(trial.writes) > made, self.lab.patience / 4)
        is_honoured = bool(made) and len(trial.writes) == made
        if is_honoured and not self.documented_key:  # unless something else kept the repeat out
            is_honoured = self.has("intent") or await self._goes_by_its_key(trial)
        if is_honoured or (made and self.documented_key):
            self.shape = shape
            self.guesses.append(f"the idempotency key goes in {Field(pointer, '').shown}")

    async def _goes_by_its_key(self, done: Trial) -> bool:
        """Either a new key runs the same request again, or the old one keeps other content out."""

        async def runs(**changed: Any) -> bool:
            values = {**done.values, "account_is_open": True, **changed}
            return bool((await self.lab.attempt(done.shape, **values)).writes)

        return await runs(key=new_uuid()) or (self.has("ref") and not await runs(ref=new_marker()))

    async def find_amount(self, is_gateway: bool) -> None:
        lab, free = self.lab, self._free(content(self.shape))
        if "amount" in names(self.shape):
            return
        numbers = [each for each in free if NUMBER.fullmatch(each.text)]
        named = [
            e for e in ranked(numbers, guessing.amount_rank) if not guessing.is_side_amount(e.place)
        ]
        others = [each for each in numbers if each not in named and not UNIQUE.fullmatch(each.name)]
        others.sort(key=lambda each: not LIMIT.search(each.name))
        usual = lab.money, lab.amount
        for found in [*named, *others][:MOST_TRIED]:
            alike = [found, *(each for each in named if each.text == found.text)]
            shape = with_values(self.shape, {each.pointer: "{amount}" for each in alike})
            if unit := await self._unit_of(found, shape, found in named, is_gateway):
                self.shape, (lab.money, lab.amount) = shape, unit
                what = "ceiling" if is_gateway else "amount"
                self.guesses.append(f"the {what} goes in {found.shown}")
                return
        lab.money, lab.amount = usual
        if named:
            self.to_dos.append(
                f"no amount of ours was taken in {named[0].shown}, so it stays as it was typed,"
                " and amounts are not tested. A run sends about 1200 of its smallest unit."
            )

    async def _unit_of(
        self, found: Field, shape: Shape, is_named: bool, is_gateway: bool
    ) -> tuple[Money, Decimal] | None:
        """That in which the provider gets the same amount, or else the first that is taken."""
        lab, taken = self.lab, None
        for lab.money, lab.amount in likely_units(found, self.shape, is_gateway, is_named):
            trial = await lab.attempt(shape)
            arrived = amount_in(trial, lab.amount, lab.money)
            if arrived and (is_named or is_gateway or guessing.amount_rank(arrived[0].place)):
                if taken and not is_gateway:
                    self.to_dos.append(
                        f"the provider got 100 times {found.shown}, so that is taken to be in whole"
                        " units. If it is in cents, you have found a bug: take [money] out."
                    )
                return lab.money, lab.amount
            if trial.writes and is_named:
                taken = taken or (lab.money, lab.amount)
        return taken

    async def find_marker(self) -> None:
        if self.has("ref") and _is_marked(await self.lab.attempt(self.shape)):
            return
        texts = [each for each in self._free(content(self.shape)) if _may_be_marked(each)]
        named = ranked(texts, guessing.marker_rank)
        named += [each for each in texts if "metadata" in each.place and each not in named]
        if is_chat(self.shape):
            named.sort(key=lambda each: each.pointer, reverse=True)  # the user's last turn
        # Any other field may name something that must exist, unless the provider is just sent it.
        passed_on = [e for e in texts if any(c.holds(e.text) for c in self._calls())]
        rest = sorted(
            (e for e in passed_on if e not in named),
            key=lambda each: (_is_a_party(each), each.text.isdecimal()),
        )
        tokens = [e for e in self._free(content(self.shape)) if PAYMENT_TOKEN.fullmatch(e.name)]
        reached: set[str] = set()  # the routes that get the marker
        for found in [*[*named, *rest][:MOST_TRIED], *tokens]:
            shape = with_values(self.shape, {found.pointer: _marked(found, found in tokens)})
            trial = await self.lab.attempt(shape)
            marked = {call.step for call in trial.writes if call.holds(trial.values["ref"])}
            if marked - reached:
                self.shape, reached = shape, reached | marked
                self.guesses.append(f"the marker goes in {found.shown}, which reaches the provider")
            if trial.steps[:1] and trial.steps[0] in reached:
                return
        if not (reached or self.pays_an_order):
            self.to_dos.append(
                "no text of the caller's was seen to reach the provider, so plans take turns and a"
                " run is slow. If a field does, such as a description, put {ref} in it."
            )

    def _calls(self) -> list[ProviderCall]:
        return [call for trial in self.lab.standin.trials for call in trial.writes]

    def _free(self, among: list[Field]) -> list[Field]:
        return [e for e in among if not isinstance(e.value, bool) and not [*names(e.value)]]

    def _unique_fields(self) -> list[Field]:
        free = self._free(fields(self.shape, *BODIES, "query", "headers", "path"))
        return sorted((each for each in free if self._may_be_unique(each)), key=_is_a_party)

    def _may_be_unique(self, found: Field) -> bool:
        if found.part == "path":
            return is_opaque(found.text) or (
                found.text.isdecimal() and self.shape["method"] == "PUT"
            )
        is_the_callers = found.part == "headers" and is_credential(found)
        return bool(UNIQUE.fullmatch(found.name)) and not is_the_callers

    async def _freed_by(self, tried: list[Field], **account: Any) -> Trial | None:
        """A field that the API runs only once is the key, unless another is named as one."""
        is_sure = self.has("key") and (not self._key or guessing.key_rank(self._key.place) == (0,))
        is_key = len(tried) == 1 and not is_sure
        values = {e.pointer: "{intent}" if UUID.fullmatch(e.text) else "{ref}" for e in tried}
        if is_key:
            values = {tried[0].pointer: "{key}"} | (
                {self._key.pointer: "{nonce}"} if self._key else {}
            )
        shape = with_values(self.shape, values)
        send = self.lab.attempt if account else self.lab.begin  # an account may run one at a time
        for _ in range(2):
            if not (trial := await send(shape, **account)).writes:
                return None
        self.shape, shown = shape, " and ".join(each.shown for each in tried)
        if is_key:
            self.guesses.append(f"{shown} is the idempotency key, since a repeat of it did not run")
        else:
            self.guesses += [f"the idempotency key goes in {self._key.shown}"] if self._key else []
            self.guesses.append(f"{shown} must be new for each intent")
        return trial


def is_chat(shape: Shape) -> bool:
    body = shape.get("json")
    if not isinstance(body, dict) or "model" not in body:
        return False
    return "messages" in body or ("input" in body and shape["path"][-1] == "responses")


def _may_be_marked(found: Field) -> bool:
    is_fixed = FIXED.search(found.name) or found.pointer == "/json/params/name"
    is_taken = is_fixed or is_credential(found) or guessing.amount_rank(found.place)
    return isinstance(found.value, str) and not is_taken


def _is_new_work(again: Trial, first: Trial) -> bool:
    """The first one's later calls may be taken for those of a request that only replayed it."""
    ids = [[e.text for e in own_ids(each.last, each)[:1]] for each in (first, again)]
    is_later_step = again.steps[:1] != first.steps[:1]
    return bool(again.writes) and not (is_later_step or ids[0] == ids[1] != [])


def _marked(found: Field, is_token: bool) -> str:
    """The marker, in a form that the target will take for what the field held."""
    if is_token:
        return f"{found.text}_{{ref}}"
    return "{ref}@example.com" if re.fullmatch(r"\S+@\S+", found.text) else "{ref}"


def _is_marked(trial: Trial) -> bool:
    return any(call.holds(trial.values["ref"]) for call in trial.writes)


def _is_a_party(found: Field) -> bool:
    return bool(TENANT.search(found.name) or re.search("source|card|token", found.name))
