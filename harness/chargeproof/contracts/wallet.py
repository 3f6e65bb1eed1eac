"""`wallet`: a gateway of funded turns, with a lock on each account and a few global slots."""

from collections.abc import Iterator
from decimal import Decimal

from msgspec.structs import replace

from ..model.plan import NOMINAL_BUDGET, Account, Funding, Intent, Plan, Step
from ..model.profile import Profile
from ..rules import access, figures, turns
from . import ledgers
from .callers import keyless
from .contract import Contract, plan
from .ledgers import ACT

RELEASE = Step(do="release")
EVERY_SOURCE = Account(owner=NOMINAL_BUDGET, starter=NOMINAL_BUDGET)


def boundaries(profile: Profile) -> Iterator[Plan]:
    yield from ledgers.boundaries(profile)
    yield from keyless(profile, ("get", "recover", "cancel"))
    yield from _funding()
    yield from _forms(profile)
    yield plan(Step(fault="reply-lost"), Step(do="get"))
    yield plan(*(Step(intent=name, fault="provider-decline") for name in "ab"))
    if slots := profile.terms.slots:
        yield _turns(slots + 1, Step(park="before-commit"), RELEASE)
        yield _turns(slots + 1, Step(fault="provider-reply-lost"))


def stocktaking(profile: Profile) -> Iterator[Plan]:
    """A slot that has leaked shows only when every slot is needed."""
    if slots := profile.terms.slots:
        yield _turns(slots, Step(park="before-commit"), RELEASE)


def _turns(count: int, filling: Step, *after: Step) -> Plan:
    """One turn on each of `count` accounts. All but the last are sent as `filling` is."""
    intents = {f"t{n}": Intent(account=f"A{n}") for n in range(count)}
    *first, last = intents
    steps = (*(replace(filling, intent=name) for name in first), Step(intent=last), *after)
    return Plan(steps=steps, intents=intents)


def _funding() -> Iterator[Plan]:
    full, empty = NOMINAL_BUDGET, Decimal(0)
    modes: tuple[Funding, ...] = ("auto", "default", "starter", "wallet")
    for funding in modes:
        for account in (EVERY_SOURCE, Account(starter=full), Account()):
            yield Plan(
                steps=(ACT,), intents={"a": Intent(funding=funding)}, accounts={"A": account}
            )
    yield Plan(steps=(ACT,), accounts={"A": Account(funds=empty, owner=full, starter=full)})
    owners = {"a": Intent(funding="auto")}
    yield Plan(
        steps=(Step(fault="provider-reply-lost"), ACT), intents=owners, accounts={"A": EVERY_SOURCE}
    )


def _forms(profile: Profile) -> Iterator[Plan]:
    """Each variant as a turn's only request, where every source could pay."""
    for operation, name, is_ in profile.forms:
        if operation == ACT.do and is_ != "other-content":
            steps = (Step(form=name),) * (2 if is_ == "same-intent" else 1)
            yield Plan(steps=steps, accounts={"A": EVERY_SOURCE})


CONTRACT = Contract(
    "wallet",
    required=("act",),
    optional=("fund", "balance", "get", "recover", "cancel", "clock"),
    rules=(
        turns.wrong_funding,
        *(r.also(figures.stated) if r.id == "wrong-amount" else r for r in ledgers.RULES),
        turns.concurrent_turn,
        turns.slot_overrun,
        access.leaked_text.also(turns.error_codes),
    ),
    audit=ledgers.AUDIT,
    follow_ups=ledgers.FOLLOW_UPS,
    intents=ledgers.INTENTS,
    boundaries=boundaries,
    stocktaking=stocktaking,
    lookups_lie=True,
    terms={
        "budget": Decimal(6),
        "hold_factor": Decimal(2),
        "max_ceiling": Decimal(3),
        "charges": "reported",
        "locks_account": True,
        "slots": 4,
        "replays_other_content": True,
    },
    capabilities=frozenset({"ledger", "lasting-keys"}),
)
