"""Everything that the judge knows of a target besides its history."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from . import faults as fault_names
from .capabilities import Capability, Family
from .money import ZERO, Money
from .operations import Role, in_role
from .prices import Prices

Truth = Literal["witness", "probe", "replies"]
PHASES = ("sweep", "explore", "fuzz")


class Waiver(Struct, frozen=True, omit_defaults=True):
    rule: str
    reason: str
    expires: date
    operation: str | None = None
    faults: tuple[str, ...] | None = None
    known: str | None = None  # the cause of a baseline's finding, if that is what it stands for

    def covers(self, rule: str, operation: str, faults: frozenset[str], cause: str = "") -> bool:
        """A waiver that lists faults covers findings that need at least one, and no other."""
        if self.rule != rule or self.operation not in (None, operation):
            return False
        if self.faults is None:
            return True
        if self.known is not None:
            # Under further faults it is the same finding. Either race may be the one to win.
            seen = faults | (fault_names.RACES if faults & fault_names.RACES else frozenset())
            return cause == self.known and seen.issuperset(self.faults)
        return faults <= set(self.faults) and bool(faults) == bool(self.faults)

    def __str__(self) -> str:
        until = f"waived until {self.expires}: " if self.known is None else ""
        return until + self.reason


class Terms(Struct, frozen=True, kw_only=True):
    contract: str
    truth: Truth = "witness"
    money: Money = Money()
    # What the target file and the opening check allow. A history stores them as `abilities`.
    capabilities: frozenset[str] = field(default=frozenset(), name="abilities")
    faults: frozenset[str] = frozenset(fault_names.ALL)  # those that this run may fire

    # Seconds.
    provider_timeout: float = 2.0
    settle_within: float = 3.0
    job_within: float = 5.0
    lease: float = 60.0
    watch: float = 0.0
    replay_window: float = 86400.0

    effects_per_intent: Annotated[int, Meta(ge=1)] = 1
    # By operation: the routes that all commit when an intent with several effects succeeds.
    promises: dict[str, tuple[str, ...]] = {}
    drafts: frozenset[str] = frozenset()  # the free routes that only make what a later call buys
    deduplicates: bool | None = None  # whether the real provider does, by its own key
    unsure_routes: tuple[str, ...] = ()  # those of which the target file does not say so
    replays_other_content: bool = False  # a retry may be answered without comparing content
    must_look_up: bool = False

    budget: Decimal = Decimal(20)
    hold_factor: Decimal = Decimal(1)  # zero for a gateway that reserves nothing
    min_ceiling: Decimal | None = None
    max_ceiling: Decimal | None = None
    allowance: Decimal = ZERO
    tolerance: Decimal = ZERO
    charges: Literal["cost", "reported"] = "cost"
    shows_holds: Literal["all", "unknown", "none"] = "all"
    locks_account: bool = False
    slots: int | None = None
    tariff: Prices | None = None  # of a metered gateway
    period: float | None = None  # the seconds after which spend returns to 0
    free_engine: str | None = None  # the witness route on which a starter allowance is spent

    authorizing: tuple[str, ...] = ()  # the operations whose success promises only a hold
    over_capture: Decimal = ZERO  # as a share of the authorization

    price: Decimal | None = None  # what a platform's plan charges for the action
    prices: dict[str, Decimal] = {}  # a publisher's pricing plan, by operation
    plan_currency: str | None = None
    declaration_faults: tuple[str, ...] = ()

    waivers: tuple[Waiver, ...] = ()
    required_rules: tuple[str, ...] = ()
    required_faults: tuple[str, ...] = ()

    def has(self, *capabilities: Capability) -> bool:
        return self.capabilities.issuperset(capabilities)

    def allows(self, family: Family, name: str) -> bool:
        return f"{family}.{name}" in self.capabilities

    def is_keyed(self, operation: str) -> bool:
        """Whether that act, sent again, is the same intent. An API may make its key optional."""
        return self.has("keyed") and not self.allows("keyless", operation)

    def binds(self, kind: str) -> bool:
        """Whether the target file has an operation of that kind."""
        return kind in self.capabilities

    def bound(self, role: Role) -> str | None:
        """The first kind of operation with that role that the target file has."""
        return next(filter(self.binds, in_role(role)), None)

    @property
    def awaits_buyer(self) -> bool:
        """Whether a payment is made only once the buyer is back from a redirect."""
        return self.has("approve")

    @property
    def shows_figures(self) -> bool:
        """Whether the target shows each payment's own books."""
        return self.has("statement")

    @property
    def patience(self) -> float:
        """How long the target waits for its provider, which may be for ever."""
        return self.provider_timeout if self.has("timeout") else float("inf")

    @property
    def reserves(self) -> bool:
        return self.hold_factor > 0
