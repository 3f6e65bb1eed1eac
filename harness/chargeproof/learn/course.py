"""The course of `learn`: what is tried, in what order, and what is then written."""

import asyncio
import os
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import uvloop

from ..errors import RunStopped, SetupError
from ..hosts import Hosts
from ..interrupts import Interrupts, handled_by
from ..transport.client import parse_url
from . import advice, curl, documented, gateway_tables, mcp, narrowing, sample, trouble
from .cast import cast_of
from .credentials import Credentials
from .draft import Draft
from .gateway import Gateway
from .lab import Lab
from .planting import NoEffect, Planting
from .reading import Reading
from .routes import Routes, effects_of
from .set_ups import learn_set_up, write_set_up
from .shapes import as_table, line, money_table, noun
from .shell import Variables
from .target import Start
from .trial import Trial
from .trouble import Seen
from .views import View, cancel_among, find_view

MAX_CURLS = 20
MOST_CALLS_UNFINISHED = 3


@dataclass(frozen=True)
class Given:
    curls: Sequence[str]
    start: Sequence[str] = ()
    env: Sequence[str] = ()
    provider: str | None = None
    provider_replies: Sequence[str] = ()
    openapi: str | None = None
    listen: str | None = None
    allow_hosts: Sequence[str] = ()
    folder: Path = Path()  # where the file will be


def learn(given: Given, tell: Callable[[str], None]) -> Draft:
    if len(given.curls) > MAX_CURLS:
        raise SetupError(f"Give at most {MAX_CURLS} curl commands.")
    if not (given.start or given.listen):
        raise SetupError(
            "Give the command that starts the target, after `--`. For one that is already"
            " running, give --listen with the address that it has for its provider."
        )
    variables = Variables(dict(os.environ))
    curls = [curl.read(n, each, variables) for n, each in enumerate(given.curls, 1)]
    curl.require_jars(curls)
    samples, tried = [sample.read(each) for each in given.provider_replies], 0
    while True:
        course = _Course(given, tell, variables, deepcopy(curls), samples, tried)
        try:
            return _taken(course)
        except NoEffect as error:
            act, later = course.cast.acts[0], (*course.cast.acts[1:], *course.cast.after)
            if course.lab.has_writes or all(each.number < act.number for each in later):
                raise SetupError(str(error)) from None
            tell(f"curl {act.number} called no provider, so a later one is tried as the act")
            tried = act.number


def _taken(course: "_Course") -> Draft:
    interrupts = Interrupts()

    async def until_stopped() -> None:
        working = asyncio.create_task(course.take())
        interrupts.pass_to(lambda _: working.cancelling() or working.cancel())
        await working

    try:
        with handled_by(interrupts.note):
            uvloop.run(until_stopped())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    except (SetupError, RunStopped) as error:
        kind = NoEffect if isinstance(error, NoEffect) else SetupError
        raise kind(course.draft.credentials.secrets.scrub_everything(str(error))) from None
    return course.draft


class _Course:
    def __init__(
        self,
        given: Given,
        tell: Callable[[str], None],
        variables: Variables,
        curls: list[curl.Curl],
        samples: list[dict[str, Any]],
        tried: int,
    ) -> None:
        self.given, self.tell, self.variables, self.samples = given, tell, variables, samples
        self.start = Start.of(curls[0].origin, given.start, given.env)
        self.draft = Draft(credentials := Credentials(self.variables))
        for table in (self.start.table(), *(as_table(each.shape) for each in curls)):
            credentials.note(table)
        for name, value in self.start.values().items():
            if name.startswith("$"):
                credentials.secrets.add(value)
        self.cast, hosts = cast_of(curls, after=tried), Hosts(given.allow_hosts)
        self.mock = given.provider and given.provider.strip().rstrip("/")
        if self.mock:
            hosts.require(parse_url(self.mock).host, "--provider")
        if self.mock and samples:
            raise SetupError("Give either --provider or --provider-reply.")
        self.document = documented.read(given.openapi, hosts)
        self.lab = Lab(hosts, credentials.secrets, self.cast.callers)
        self.gateway = Gateway(self.lab, self.cast, is_ours=bool(given.start))
        self.view: View | None = None

    async def take(self) -> None:
        lab, cast, draft = self.lab, self.cast, self.draft
        self.tell("starting the target")
        async with lab.opened(self.start, self.mock, self.given.listen):
            lab.standin.invented.samples = self.samples
            self.tell("planting values")
            greeting = mcp.handshake(cast)
            for each in cast.before:
                await learn_set_up(lab, cast, each, self.variables, self.gateway.is_possible)
                self.gateway.accounts.find_in_set_ups()  # before the next one sends this again
            lab.set_ups += greeting
            self.gateway.accounts.find_in_set_ups()
            plantings = [await self._plant(each) for each in cast.acts]
            await self._try_callers(plantings[0])
            await self.gateway.measure(plantings[0])
            self.tell("trying faults")
            acts: list[Seen] = []
            for planting in plantings:
                lab.poll = self.view.request_for if self.view and not acts else lambda _: None
                success = await lab.follow(await lab.begin(planting.shape), lab.patience * 4)
                acts.append(await trouble.provoke(lab, planting.shape, success, planting.is_keyed))
            self._write_head()
            for index, (planting, seen) in enumerate(zip(plantings, acts, strict=True)):
                self._write_act(index, planting, seen)
            if self.gateway.is_one:
                gateway_tables.write(draft, self.gateway)
            for set_up in lab.set_ups:
                write_set_up(draft, set_up)
            routes = Routes(lab, acts, self.gateway.is_one and not self.gateway.is_flat)
            if routes.effects_per_intent > 1:
                guess = "a success with no fault made that many effects, each by its own route"
                draft.set("terms", {"effects-per-intent": routes.effects_per_intent}, guess)
            await routes.write(draft, self.given.listen)
        self._write_what_is_left()

    async def _plant(self, act: curl.Curl) -> Planting:
        lab, is_first = self.lab, act is self.cast.acts[0]
        planting = Planting(lab, act.shape, documented_key=self.document.key_of(act.shape))
        planting.plant_by_name()
        self.variables.require_no_blank(
            act.number, [planting.shape, [each.table() for each in lab.callers]]
        )
        lab.poll = lambda _: None
        first = await lab.follow(await planting.reach_the_provider(), 0)
        await lab.until(lambda: first.replies, lab.patience)
        if is_first:
            await self._find_view(first)
        success = await narrowing.find_success(lab, planting.shape, first)
        # A target that goes on asking its provider has not understood the answer.
        is_stuck = (
            success.standing == "accepted"
            and not self.mock
            and len(success.calls) > MOST_CALLS_UNFINISHED
        )
        if is_stuck or success.standing not in ("committed", "accepted"):
            last = (*success.calls, *success.writes)[-1]
            fix = advice.on_no_success(last, has_mock=bool(self.mock))
            raise lab.error(planting.shape, success.last, fix)
        if is_first and not self.view:
            await self._find_view(success)
        if is_first:
            await narrowing.narrow(lab, planting.shape, success)
        await planting.find_amount(self.gateway.is_possible)
        await planting.try_twice_on_one_account()
        await planting.find_marker()
        await planting.find_key()
        return planting

    async def _find_view(self, trial: Trial) -> None:
        paths = self.document.reads_of_one()
        self.view = await find_view(self.lab, trial, self.cast.reads, paths)
        if self.view:
            self.lab.poll = self.view.request_for
            self.cast.reads = [each for each in self.cast.reads if each is not self.view.curl]

    async def _try_callers(self, planting: Planting) -> None:
        for index in range(1, len(self.lab.callers)):
            trial = await self.lab.attempt(planting.shape, caller=index)
            if not trial.writes:
                fix = f"That was for caller {index + 1}. Check its credentials."
                raise self.lab.error(planting.shape, trial.last, fix)

    def _write_head(self) -> None:
        draft, lab = self.draft, self.lab
        draft.remark("", "Written by `chargeproof learn`, from what it saw. Read each guess.")
        draft.set("", {"contract": "budget" if self.gateway.is_one else "idempotent"})
        if preset := self.gateway.preset:
            draft.set("", {"preset": preset})
        self.document.write(draft, self.cast.acts[0].shape, self.given.folder)
        self.start.write(draft, self.given.folder)
        for index, caller in enumerate(lab.callers):
            draft.set(f"callers.{index}", caller.table(), "another tenant" if index else None)
        if money_table(lab.money) != {"format": "minor"} and not (
            self.gateway.is_one and self.gateway.is_metered
        ):
            draft.set("money", money_table(lab.money), "how amounts are written")

    def _write_act(self, index: int, planting: Planting, seen: Seen) -> None:
        draft, shape = self.draft, planting.shape
        table = (
            f"operations.{noun(shape['path']).replace('_', '-')}-{index + 1}"
            if index
            else "operations.act"
        )
        for guess in planting.guesses:
            draft.guess(table, guess)
        for to_do in planting.to_dos:
            draft.to_do(table, to_do)
        if nulls := self.cast.acts[index].nulls:
            draft.remark(table, f"TOML has no null, so these are left out: {', '.join(nulls)}.")
        is_budget = self.gateway.is_one
        if not (is_budget or planting.is_keyed):
            draft.to_do(
                table,
                f"nothing in {line(shape)} is an idempotency key, and a repeat of it ran again."
                " Write {key} where the API takes one, and `check` will go on.",
            )
        draft.set(
            table,
            ({"kind": "act"} if index else {}) | gateway_tables.act_table(self.gateway, shape),
        )
        view = None if index else self.view
        reading = Reading(self.lab, seen, effects_of(seen.success), view)
        if view:
            kind = "get" if is_budget else "poll"
            draft.set(
                f"operations.{kind}",
                as_table(view.shape_for(shape)),
                "this shows how the work stands",
            )
        if (limit := self.gateway.limit) and (refusal := limit.outcome()):
            reading.outcomes.append(refusal)
        if not self.gateway.preset:
            reading.find(is_budget)
        reading.write(draft, table)
        if view and view.source and (cancel := cancel_among(self.cast.after, shape)):
            draft.set("operations.cancel", as_table(cancel.shape), "this gives a job up")
            self.cast.after = [each for each in self.cast.after if each is not cancel.curl]
        if seen.success.standing == "accepted":
            draft.to_do(
                table,
                "the work was accepted, and never seen to finish. Give the request that shows it"
                " as a further --curl, or a mock of the provider as --provider. If a webhook"
                " finishes it, add [witness.callback]: see docs/witness.md.",
            )

    def _write_what_is_left(self) -> None:
        if any("webhook" in name.lower() for name in self.start.env):
            self.draft.to_do(
                "",
                "the target seems to take webhooks, and their form cannot be learnt from it. To"
                " test them, add [witness.callback]: see docs/witness.md.",
            )
        for each in (*self.cast.reads, *self.cast.after):
            self.draft.to_do(
                "", f"curl {each.number}, {line(each.shape)}, fits no operation and was left out."
            )
