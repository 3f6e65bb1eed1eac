"""`budget`: a gateway that reserves, dispatches, recovers and settles."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Final

from msgspec.structs import replace

from ..model.plan import Account, Intent, Plan, Step
from ..model.profile import Profile
from ..rules import ledger
from . import ledgers
from .callers import keyless
from .contract import Contract, plan
from .ledgers import ACT, BALANCE, RIVAL

ALIAS: Final = Step(do="alias")


def boundaries(profile: Profile) -> Iterator[Plan]:
    yield from ledgers.boundaries(profile)
    for total in (20, 30):
        yield plan(ACT, Step(do="fund", amount=Decimal(total)))
    yield from keyless(profile, ("fund", "alias", "balance", *(s.do for s in ledgers.ABOUT_A_JOB)))
    yield plan(Step(park="before-commit"), replace(RIVAL, by="sibling"))
    yield plan(replace(ALIAS, by="unprivileged"))
    for aliased in (ACT, RIVAL, BALANCE, Step(do="lookup")):
        yield plan(ALIAS, ACT, replace(aliased, change="alias"))
    yield plan(ALIAS, Step(park="before-commit"), replace(RIVAL, change="alias"))
    yield Plan(
        steps=(ALIAS, replace(ALIAS, intent="b"), replace(BALANCE, change="alias")),
        intents={"b": Intent(account="B")},
        accounts={"B": Account(funds=Decimal(10))},
    )


CONTRACT = Contract(
    "budget",
    required=("act",),
    optional=(
        *("fund", "balance", "alias", "lookup", "get"),
        *("recover", "resume", "cancel", "receipt", "clock"),
    ),
    rules=(ledger.illegal_transition, ledger.auto_resume, ledger.moved_alias, *ledgers.RULES),
    audit=ledgers.AUDIT,
    follow_ups=ledgers.FOLLOW_UPS,
    intents=ledgers.INTENTS,
    boundaries=boundaries,
    needs_key=False,
    lookups_lie=True,
    capabilities=frozenset({"ledger"}),
)
