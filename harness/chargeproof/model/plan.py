"""Plans: plain data that says what to send and which faults to fire. They never hold a reply."""

from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Final, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from . import faults
from .operations import MAIN

OPENING_CHECK: Final = "the opening check"  # the name of its first fault-free plan
FORM_CHECK: Final = "the check of other forms"
LOOKUP_CHECK: Final = "the check of lookups"
FAULT_CHECK: Final = "the check of faults"
# Ledger plans are written against this budget, and scaled to the account that they run on.
NOMINAL_BUDGET: Final = Decimal(20)
# The opening check tries a ceiling of so many budgets, and so knows nothing of larger ones.
MOST_BUDGETS: Final = 4
MAX_STEPS: Final = 200
# An awkward share, so that a cost is never mistaken for a hold, or a rounding error hidden.
USUAL_COST: Final = Decimal(5) / 13

Who = Literal[
    "owner",
    "sibling",  # another credential of the same tenant
    "stranger",  # another tenant, at its own work under the same key
    "intruder",  # another tenant, naming the owner's account, job or token
    "anonymous",
    "unprivileged",  # the owner, at an operation that needs a role
]
Park = Literal["before-commit", "after-commit"]
Change = Literal[
    "amount", "ref", "currency", "key", "token", "operation", "alias", "unpaid", "reuse"
]
Billing = Literal["final", "provisional", "greedy", "continued"]
Funding = Literal["wallet", "starter", "auto", "default"]
Pace = Literal["at-once", "later"]
# What a provider call finds there: its key is new or repeated, or its object is pending or final.
# A lookup meets an `unannounced` object if it is final, and its webhook has not been sent.
Meets = Literal["new", "repeat", "nothing", "pending", "unannounced", "final"]

BY_ALIAS: Final = "alias"  # a change, and the placeholder for the account's other name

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

    operation: str = MAIN
    amount: Decimal = Decimal(12)
    cost: Decimal | None = None  # what the provider bills; part of the amount if not given
    currency: str | None = None
    account: str = "A"
    billing: Billing = "final"
    funding: Funding = "wallet"
    stream: bool = False
    sliced: bool = False  # the provider's replies come in pieces, cut in mid-line
    alike: bool = False  # its key and its marker differ from the first intent's only at the end
    gives_up: bool = False  # its caller sends nothing again, in the audit or under a lasting fault
    completes: Pace = "at-once"  # on a provider route that can do either
    input: Literal["short", "long", "too-long"] = "short"
    cached: bool = False  # the provider reports part of the input as cached
    ceiling: bool = True  # or else the request leaves it out
    choices: Annotated[int, Meta(ge=1, le=128)] = 1  # replies asked for, which share the amount
    fallback: bool = False  # the free routes turn it down


class Patch(Data, frozen=True):
    """Edits to a filled request, by JSON Pointer under /json, /form, /query or /headers."""

    set: dict[str, Any] = {}
    remove: tuple[str, ...] = ()
    invalid: str | None = None  # why the OpenAPI document forbids the result, if it does


class Point(Data, frozen=True):
    """A place in the target's work: a call to a provider route, or a command on a store's link."""

    route: str | None = None
    meets: Meets | None = None
    nth: Annotated[int, Meta(ge=1, le=100)] | None = None  # counts objects, never retries or polls
    link: str | None = None
    command: str | None = None

    def covers(self, found: "Point") -> bool:
        """What this point leaves out may be anything."""
        if (self.meets, found.meets) == ("final", "unannounced"):
            found = replace(found, meets="final")
        return all(getattr(self, f) in (None, getattr(found, f)) for f in self.__struct_fields__)

    def __str__(self) -> str:
        if self.link:
            return f"{self.link}: {self.command}"
        details = [self.meets, f"object {self.nth}" if (self.nth or 1) > 1 else None]
        return f"{self.route} ({', '.join(filter(None, details))})"


class Aim(Data, frozen=True):
    """A fault or a park, and the point whose next occurrence it waits for."""

    fault: str | None = None
    variant: str | None = None
    park: Park | None = None
    at: Point | None = None  # with none, the first call of its step that it fits
    reply: str | None = None  # one of the witness route's other replies
    lasting: bool = False  # it hits the calls that follow there too

    @property
    def chosen_variant(self) -> str:
        return self.variant or next(iter(faults.VARIANTS.get(self.fault or "", ())), "")

    @property
    def is_shared(self) -> bool:
        """A link fault that is aimed at one command touches no other plan."""
        return self.fault in (faults.PROCESS if self.at and self.at.link else faults.SHARED)

    @property
    def is_error_after_commit(self) -> bool:
        return self.fault == "provider-error" and self.chosen_variant in faults.ERRORS_AFTER_COMMIT

    @property
    def waits_in_its_park(self) -> bool:
        """Whether the next step comes only late in the park."""
        late = (("overlap", "late"), ("provider-decline", faults.SLOW))
        return (self.fault, self.variant) in late

    @property
    def stays_parked(self) -> bool:
        """Whether later steps run while the call waits."""
        if self.fault == "client-abort":
            return self.variant == "parked"
        return self.park is not None and not self.is_shared and self.fault != "burst"


class Step(Data, frozen=True, dict=True):
    do: str = MAIN
    intent: str = "a"
    by: Who = "owner"
    change: Change | None = None
    amount: Decimal | None = None  # the new total of a `fund`, or a part of a payment
    # Changes with the same operation, amount and number are one request, and share a key.
    # So are tries at an order under a new key.
    request: Annotated[int, Meta(ge=1, le=1000)] = 1
    fault: str | None = None
    variant: str | None = None
    park: Park | None = None
    faults: Annotated[tuple[Aim, ...], Meta(max_length=8)] = ()  # further ones, in order
    copies: Annotated[int, Meta(ge=2, le=32)] = 3
    link: str | None = None
    exchange: Annotated[int, Meta(ge=1, le=100)] | None = None
    replica: Annotated[int, Meta(ge=0)] = 0
    invalid: str | None = None  # one of the operation's invalid requests
    reply: str | None = None  # one of the witness route's other replies
    patch: Patch | None = None
    form: str | None = None  # one of the operation's variants

    @cached_property
    def own(self) -> Aim:
        """What the step's own fields say. A control such as `crash` is its own fault."""
        fault = self.do if self.do in faults.SHARED else self.fault
        return Aim(fault=fault, variant=self.variant, park=self.park, reply=self.reply)

    @cached_property
    def aims(self) -> tuple[Aim, ...]:
        return (self.own, *self.faults) if self.own != Aim() else self.faults

    @property
    def unfaulted(self) -> "Step":
        """The same request again."""
        kept = ("do", "intent", "by", "change", "replica", "form", "amount", "request")
        return Step(**{name: getattr(self, name) for name in kept})

    @property
    def killed_on_reply(self) -> "Step":
        return replace(self, fault="crash", variant=faults.ON_REPLY)

    @property
    def stays_parked(self) -> bool:
        return bool(self.aims) and self.aims[-1].stays_parked


class Plan(Data, frozen=True):
    steps: Annotated[tuple[Step, ...], Meta(min_length=1, max_length=MAX_STEPS)]
    name: str = ""
    intents: dict[str, Intent] = {}
    accounts: dict[str, Account] = {}
    # Its intents are watched after the audit, in doubt or not, for at least so many seconds.
    watch: Annotated[float, Meta(ge=0, le=3600)] | None = None

    def intent(self, name: str) -> Intent:
        return self.intents.get(name) or Intent()

    def account_names(self) -> list[str]:
        used = (self.intent(step.intent).account for step in self.steps if step.do not in CONTROLS)
        return list(dict.fromkeys(used))

    def aims(self) -> list[Aim]:
        return [aim for step in self.steps for aim in step.aims]

    @property
    def never_heals(self) -> bool:
        """Whether a fault stays to its end, so that the target owes no progress."""
        return any(aim.variant in faults.NEVER_HEALED for aim in self.aims())

    def first_faulted(self) -> int:
        """The index of the first step with a fault or a park, or the number of steps."""
        return next((n for n, step in enumerate(self.steps) if step.aims), len(self.steps))

    def planned_faults(self) -> frozenset[str]:
        planned = {aim.fault for aim in self.aims()}
        parked = False
        for step in self.steps:
            if parked and step.do not in CONTROLS:
                planned.add("overlap")
            parked = step.stays_parked or (parked and step.do != "release")
        return frozenset(fault for fault in planned if fault)
