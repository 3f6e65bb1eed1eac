"""Plans: plain data that says what to send and which faults to fire. They never hold a reply."""

from decimal import Decimal
from typing import Annotated, Any, Final, Literal

from msgspec import Meta, Struct

from . import faults

# Ledger plans are written against this budget, and scaled to the account that they run on.
NOMINAL_BUDGET: Final = Decimal(20)
MAX_STEPS: Final = 200

Who = Literal[
    "owner",
    "sibling",  # another credential of the same tenant
    "stranger",  # another tenant, at its own work under the same key
    "intruder",  # another tenant, naming the owner's account, job or token
    "anonymous",
    "unprivileged",  # the owner, at an operation that needs a role
]
Park = Literal["before-commit", "after-commit"]
Change = Literal["amount", "ref", "currency", "key", "token", "operation", "alias", "unpaid"]
Billing = Literal["final", "provisional", "greedy", "continued"]
Funding = Literal["wallet", "starter", "auto", "default"]

# Steps that send no request of their own.
CONTROLS: Final = frozenset({"release", "bill", "crash", "stop", "wait", "link-slow"})


class Data(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Account(Data, frozen=True):
    funds: Decimal = NOMINAL_BUDGET
    starter: Decimal = Decimal(0)
    owner: Decimal = Decimal(0)


class Intent(Data, frozen=True):
    """One thing that a caller wants done once, however often it asks."""

    operation: str = "act"
    amount: Decimal = Decimal(12)
    cost: Decimal | None = None  # what the provider bills; part of the amount if not given
    currency: str | None = None
    account: str = "A"
    billing: Billing = "final"
    funding: Funding = "wallet"
    stream: bool = False


class Patch(Data, frozen=True):
    """Edits to a filled request, by JSON Pointer under /json, /form, /query or /headers."""

    set: dict[str, Any] = {}
    remove: tuple[str, ...] = ()
    invalid: str | None = None  # why the OpenAPI document forbids the result, if it does


class Step(Data, frozen=True):
    do: str = "act"
    intent: str = "a"
    by: Who = "owner"
    change: Change | None = None
    amount: Decimal | None = None  # the new total of a `fund`
    fault: str | None = None
    variant: str | None = None
    park: Park | None = None
    copies: Annotated[int, Meta(ge=2, le=32)] = 3
    link: str | None = None
    exchange: Annotated[int, Meta(ge=1, le=100)] | None = None
    replica: Annotated[int, Meta(ge=0)] = 0
    invalid: str | None = None  # one of the operation's invalid requests
    reply: str | None = None  # one of the witness route's other replies
    patch: Patch | None = None

    @property
    def shared_fault(self) -> str | None:
        fault = self.do if self.do in faults.SHARED else self.fault
        return fault if fault in faults.SHARED else None

    @property
    def stays_parked(self) -> bool:
        """Whether later steps run while this call waits at the witness."""
        if self.fault == "client-abort":
            return self.variant == "parked"
        return self.park is not None and self.shared_fault is None and self.fault != "burst"

    @property
    def chosen_variant(self) -> str:
        return self.variant or next(iter(faults.VARIANTS.get(self.fault or self.do, ())), "")


class Plan(Data, frozen=True):
    steps: Annotated[tuple[Step, ...], Meta(min_length=1, max_length=MAX_STEPS)]
    name: str = ""
    intents: dict[str, Intent] = {}
    accounts: dict[str, Account] = {}

    def intent(self, name: str) -> Intent:
        return self.intents.get(name) or Intent()

    def account_names(self) -> list[str]:
        used = (self.intent(step.intent).account for step in self.steps if step.do not in CONTROLS)
        return list(dict.fromkeys(used))

    def planned_faults(self) -> frozenset[str]:
        planned = {step.shared_fault or step.fault for step in self.steps}
        parked = False
        for step in self.steps:
            if parked and step.do not in CONTROLS:
                planned.add("overlap")
            parked = step.stays_parked or (parked and step.do != "release")
        return frozenset(fault for fault in planned if fault)
