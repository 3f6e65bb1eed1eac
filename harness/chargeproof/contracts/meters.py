"""The edges of prices, periods and top-ups. Like all ledger plans, they suppose a budget of 20."""

from collections.abc import Iterator
from decimal import Decimal
from math import ceil
from typing import Final

from msgspec.structs import replace

from ..model.faults import ERROR_EVENT
from ..model.plan import NOMINAL_BUDGET, Intent, Plan, Step
from ..model.profile import Profile
from ..model.terms import Terms
from .contract import plan

ACT: Final = Step()
BALANCE: Final = Step(do="balance")
RIVAL: Final = Step(intent="b")
RIVALS: Final = Step(intent="b", fault="burst", variant="rivals", copies=8)
TOP_UP: Final = Step(do="fund", intent="top-up", amount=Decimal(10))
EDGE: Final = Step(do="wait", variant="past-period")

DEAR: Final = Intent(amount=Decimal(6), cost=Decimal("4.8"))
SMALL: Final = Intent(amount=Decimal(2))
LONG: Final = Intent(amount=Decimal(6), input="long")
INTENTS: Final = (LONG, replace(LONG, cached=True), Intent(ceiling=False), Intent(fallback=True))

RACE_TRIES: Final = 4
EXCHANGES: Final = 4
MOST_CALLS: Final = 150
# Where the gateway chooses the limit, nothing says how many calls use a budget up.
UNSIZED_CALLS: Final = 40


def in_turn(count: int, intent: Intent, before: tuple[Step, ...] = (), *after: Step) -> Plan:
    """Jobs that are all alike, one after another."""
    steps = (*before, *(Step(intent=f"j{n}") for n in range(count)), *after)
    return Plan(steps=steps, intents={step.intent: intent for step in steps})


def paid_for(given: Plan) -> Plan:
    """The same plan, with the free routes turning all its jobs down."""
    names = {step.intent for step in given.steps}
    intents = {name: replace(given.intent(name), fallback=True) for name in sorted(names)}
    return replace(given, intents=intents)


def calls_to_spend(terms: Terms, funds: Decimal = NOMINAL_BUDGET) -> int:
    """How many dear jobs it takes to be refused, even by a gateway that reserves nothing."""
    share, prices = funds / NOMINAL_BUDGET, terms.tariff
    if prices and terms.has("one-size"):
        count = UNSIZED_CALLS if prices.output else ceil(share * terms.budget / prices.call)
    else:
        assert DEAR.cost
        count = ceil(funds / DEAR.cost)
    return min(count + 2, MOST_CALLS)


def boundaries(profile: Profile) -> Iterator[Plan]:
    terms = profile.terms
    if terms.tariff:
        yield from _tokens()
    if terms.has("one-size"):
        yield from _one_size(terms)
    if terms.has("sized-by-input"):
        yield plan(Step(park="before-commit"), RIVAL, a=costing(12), b=costing(12))
        yield from [plan(RIVALS, b=Intent(amount=Decimal(18)))] * RACE_TRIES
    if terms.has("period"):
        yield from _periods(terms)
    if terms.has("top-up"):
        yield from top_ups(profile)


def costing(amount: int) -> Intent:
    return Intent(amount=Decimal(amount), cost=Decimal(amount))


def _tokens() -> Iterator[Plan]:
    for stream in (False, True):
        for ceiling in (True, False):
            yield plan(ACT, a=replace(SMALL, input="too-long", ceiling=ceiling, stream=stream))
        yield plan(ACT, a=Intent(ceiling=False, billing="greedy", stream=stream))
    # Each choice fits by itself.
    yield plan(ACT, a=Intent(amount=Decimal(32), choices=4, billing="greedy"))
    yield plan(ACT, a=replace(LONG, ceiling=False))
    yield plan(ACT, a=replace(LONG, amount=Decimal(19), billing="greedy"))
    yield plan(ACT, a=replace(SMALL, billing="greedy"))
    yield plan(ACT, a=replace(LONG, cached=True, stream=True))
    yield plan(Step(fault="client-abort", park="after-commit"), a=replace(LONG, stream=True))
    yield plan(Step(fault="provider-reply-lost"), a=replace(LONG, amount=Decimal(1)))
    yield plan(Step(fault="provider-reply-lost", variant=ERROR_EVENT), a=Intent(stream=True))
    yield plan(RIVALS, b=Intent(ceiling=False, cost=Decimal(12)))
    yield plan(RIVALS, b=Intent(stream=True, billing="greedy"))


def _one_size(terms: Terms) -> Iterator[Plan]:
    """No single job can fill an account, so the races are for the last call that fits."""
    count = calls_to_spend(terms)
    yield in_turn(count, DEAR)
    all_but_one = max(count - 4, 0)
    for last in (Step(park="before-commit"), Step(fault="provider-reply-lost")):
        yield in_turn(all_but_one, DEAR, (), last, RIVAL, Step(intent="c"))
    yield from [in_turn(all_but_one, DEAR, (), RIVALS)] * RACE_TRIES


def _periods(terms: Terms) -> Iterator[Plan]:
    count = calls_to_spend(terms)
    yield plan(ACT, EDGE, BALANCE)
    yield plan(ACT, EDGE, RIVAL, a=Intent(billing="greedy"))
    yield plan(ACT, Step(do="wait", variant="within-period"), RIVAL)
    yield plan(Step(fault="provider-reply-lost"), EDGE, RIVAL)
    yield in_turn(count, DEAR, (), EDGE, ACT)
    yield in_turn(count, DEAR, (ACT, EDGE))
    yield in_turn(count, DEAR, (ACT, Step(do="wait", variant="idle-periods")))
    for park in ("before-commit", "after-commit"):
        yield plan(Step(park=park), Step(do="wait", variant="across-call"), RIVAL)
    for _ in range(RACE_TRIES):
        yield plan(ACT, EDGE, RIVALS, b=SMALL)
        yield plan(ACT, EDGE, RIVALS, b=DEAR)


def top_ups(profile: Profile) -> Iterator[Plan]:
    yield plan(TOP_UP, ACT, a=Intent(amount=Decimal(25)))
    yield plan(TOP_UP, replace(TOP_UP, intent="another"))
    yield plan(ACT, TOP_UP, TOP_UP)
    yield plan(TOP_UP, replace(TOP_UP, replica=1))
    yield plan(Step(park="before-commit"), TOP_UP)  # the charge must not overwrite it
    yield in_turn(calls_to_spend(profile.terms, Decimal(40)), DEAR, (TOP_UP, TOP_UP))
    for fault in ("request-lost", "reply-lost", "request-late"):
        yield plan(replace(TOP_UP, fault=fault), TOP_UP)
    for control in ("crash", "stop"):
        yield plan(TOP_UP, Step(do=control), TOP_UP)
    # The first start may compact what the second one reads.
    yield plan(TOP_UP, Step(do="crash"), Step(do="crash"), TOP_UP)
    yield plan(TOP_UP.killed_on_reply)
    yield from [plan(replace(TOP_UP, fault="burst", copies=8))] * RACE_TRIES
    for link in profile.links:
        yield plan(Step(do="link-slow", link=link), replace(TOP_UP, fault="burst"))
        for fault in ("link-down", "link-reply-lost"):
            for exchange in range(1, EXCHANGES + 1):
                yield plan(replace(TOP_UP, fault=fault, link=link, exchange=exchange), TOP_UP)
