"""A balance's fields and their unit, from what moves when known amounts are billed."""

import asyncio
import re
from dataclasses import dataclass, field
from decimal import Context, Decimal
from itertools import pairwise
from typing import Any, Final

from ..model.money import NUMBER, ZERO
from ..targetfile import guessing
from ..targetfile.expression import Message
from ..targetfile.template import names
from .lab import Lab
from .shapes import Field, Shape, seen_in
from .trial import Script, Trial

LAG_SECONDS: Final = 3.0
# Input, cached and output tokens. Each differs from the first in one figure, or two for the last.
USAGES: Final = ((10, 0, 5), (10, 0, 11), (30, 0, 5), (30, 20, 5))
SPENT: Final = re.compile(r"\b(spen[dt]|used|usage|cost|consumed|charged|debited|billed|paid)\b")
HELD: Final = re.compile(r"\b(held|holds?|reserved|pending|locked|frozen|flight)\b")
APPROVED: Final = re.compile(r"\b(approved|limits?|budget|quota|granted|max|cap|total)\b")
# A float's noise is far below this many digits of a difference.
ROUNDING: Final = Context(prec=6)

Figures = dict[str, Decimal]  # by the expression that reads each


@dataclass
class Books:
    """Its figures are in the balance's own unit."""

    shape: Shape
    read: dict[str, str]
    rate: Decimal  # what it moves for an output token, or for a major unit of the act's
    is_whole: bool  # its figures have no fraction
    others: dict[str, Decimal] = field(default_factory=dict)  # for `input`, `cached` and `call`
    shows_a_hold: bool = False
    hold: Decimal = ZERO  # what a job in flight took from the room, as a multiple of its ceiling
    locks: bool = False  # a second job was turned away while it ran


class Reader:
    def __init__(self, lab: Lab, shape: Shape, account: dict[str, Any]) -> None:
        self._lab, self.shape, self._account = lab, shape, account
        self.found: dict[str, Field] = {}

    async def figures(self) -> Figures:
        reply = await self._lab.send(self.shape, self._lab.fresh_values() | self._account)
        numbers = [e for e in seen_in(reply, "body") if NUMBER.fullmatch(e.text)]
        own = {self._expression(each, reply): each for each in numbers if reply.status == 200}
        self.found |= own
        return {where: Decimal(each.text) for where, each in own.items()}

    async def moved(self, before: Figures) -> Figures:
        """Books may lag, so they are read until they have changed, and then stand still."""
        loop, last = asyncio.get_running_loop(), before
        deadline = loop.time() + LAG_SECONDS
        while ((now := await self.figures()) == before or now != last) and loop.time() < deadline:
            last = now
            await asyncio.sleep(0.05)
        return now

    def _expression(self, found: Field, reply: Message) -> str:
        """An account's entry in a list is found by its name, since its position will change."""
        name = str(self._account["account"])
        is_telling = len(name) > 3
        if entry := re.fullmatch(r"(.*)/\d+((?:/[\w-]+)+)", found.pointer):
            item = found.pointer.removesuffix(entry[2])
            beside = (e for e in seen_in(reply, "body") if e.pointer.rpartition("/")[0] == item)
            if label := next((each for each in beside if is_telling and name in each.text), None):
                outer, inner = (
                    "".join(f"['{each}']" for each in pointer.split("/")[1:])
                    for pointer in (entry[1].removeprefix("/body"), entry[2])
                )
                test = f"@['{label.place[-1]}']=='{label.text.replace(name, '{account}')}'"
                return f"$response.body#${outer}[?{test}]{inner}"
        where = found.expression("response")
        return where.replace(f"/{name}/", "/{account}/") if is_telling else where


async def measure(
    lab: Lab, act: Shape, reader: Reader, account: dict[str, Any], is_metered: bool
) -> Books | None:
    """None if nothing in it follows what is billed."""
    half = max(lab.money.round_down(lab.amount / 2), lab.money.unit())
    is_flat = "amount" not in names(act)
    bills: list[tuple[Script, Decimal]] = (
        [(Script(usage=each), lab.amount) for each in USAGES]
        if is_metered
        else [(Script(), half), (Script(), lab.amount)]
    )
    # An account's figures may not be there until its first call.
    unused = await reader.figures()
    await lab.attempt(act, bills[0][0], **account)
    states = [await reader.moved(unused)]
    if states[0] == unused:
        return None
    for script, amount in bills:
        trial = await lab.attempt(act, script, **account, amount=lab.money.write(amount))
        states.append(await reader.moved(states[-1]))
        if not trial.writes:
            return None
    steps = {
        where: [b.get(where, ZERO) - a.get(where, ZERO) for a, b in pairwise(states)]
        for where in states[-1]
    }
    more = Decimal(USAGES[1][2] - USAGES[0][2]) if is_metered else lab.amount - half
    rates = {where: ROUNDING.divide(each[1] - each[0], more) for where, each in steps.items()}
    if is_flat:
        rates = {where: each[0] if each[0] == each[1] else ZERO for where, each in steps.items()}
    said = {where: guessing.words(" ".join(each.place)) for where, each in reader.found.items()}
    rising = [where for where, rate in rates.items() if rate > 0 and SPENT.search(said[where])]
    falling = [where for where, rate in rates.items() if rate < 0]
    if not (moving := sorted([*falling, *rising], key=lambda where: "token" in said[where])):
        return None
    rate = abs(rates[moving[0]])
    alike = {"available": falling, "spent": rising}
    read = {n: w for n, among in alike.items() for w in reversed(among) if abs(rates[w]) == rate}
    still = [
        w
        for w in states[-1]
        if states[-1][w] > 0 and len({s.get(w, states[-1][w]) for s in states[1:]}) == 1
    ]
    if approved := _beside(moving[0], [w for w in still if APPROVED.search(said[w])], reader):
        read["approved"] = approved
    is_whole = all("." not in reader.found[where].text for where in read.values())
    books = Books(reader.shape, read, rate.normalize(), is_whole)
    if is_metered:
        books.others = _other_prices([abs(each) for each in steps[moving[0]]], rate)
    held = await lab.begin(act, Script("hold"), **account)
    during = await reader.figures()
    rival = await lab.begin(act, **account, amount=lab.money.write(half))
    books.locks = not rival.writes and rival.last.status in (409, 423)
    await lab.follow(rival, lab.patience)
    await _find_holds(lab, held, reader, books, states[-1], during)
    if (where := books.read.get("held") or read.get("available")) and not (is_metered or is_flat):
        taken = abs(during.get(where, ZERO) - states[-1].get(where, ZERO))
        books.hold = ROUNDING.divide(taken, rate * lab.amount)
    return books


def _other_prices(steps: list[Decimal], output: Decimal) -> dict[str, Decimal]:
    (few, _, written), _, (many, _, _), (_, cached, _) = USAGES
    price = ROUNDING.divide(steps[2] - steps[0], many - few)
    prices = {
        "input": price,
        "cached": ROUNDING.divide(price * cached + steps[3] - steps[2], cached),
        "call": ROUNDING.plus(steps[0] - price * few - output * written),
    }
    # What is left of a float's noise is no price.
    return {n: each.normalize() if each > output / 10_000 else ZERO for n, each in prices.items()}


async def _find_holds(
    lab: Lab, trial: Trial, reader: Reader, books: Books, before: Figures, during: Figures
) -> None:
    trial.holding = False
    await lab.follow(trial, lab.patience * 2)
    after = await reader.moved(during)
    risen = [w for w in during if during[w] > before.get(w, ZERO) == after.get(w, ZERO)]
    named = [w for w in after if HELD.search(guessing.words(" ".join(reader.found[w].place)))]
    main = books.read.get("available") or books.read["spent"]
    if held := _beside(main, [each for each in risen if each in named] or named, reader):
        books.read["held"] = held
    books.shows_a_hold = any(during.get(w) != before.get(w) for w in books.read.values())


def _beside(main: str, among: list[str], reader: Reader) -> str | None:
    """The figure that shares most of its name with the one that moved."""
    own = set(guessing.words(" ".join(reader.found[main].place)).split())

    def shared(where: str) -> int:
        return len(own.intersection(guessing.words(" ".join(reader.found[where].place)).split()))

    return max(among, key=shared, default=None)
