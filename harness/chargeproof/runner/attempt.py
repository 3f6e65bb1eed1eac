"""The identities that one plan works with, and one call made from them."""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any
from uuid import uuid4

from ..environment.pool import Pooled
from ..model.operations import CHANGES, KINDS, Role
from ..model.plan import Intent, Step
from ..model.terms import Terms
from ..transport.cookies import Jar
from ..witness.record import WatchedIntent, new_marker


def new_uuid() -> str:
    return str(uuid4())


@dataclass(eq=False)
class OpenAccount:
    name: str
    tenant: str
    scale: Decimal  # from a plan's nominal amounts to this account's
    values: dict[str, Any]
    pooled: Pooled | None = None
    cookies: Jar = field(default_factory=dict)

    def plain_step(self, kind: str) -> Step:
        """A step with no fault, by the tenant who holds this account."""
        return Step(do=kind, by="stranger" if self.tenant == "stranger" else "owner")


@dataclass(eq=False)
class BoundIntent:
    """One intent of one tenant, and the results that have been bound for it."""

    subject: str
    intent: Intent
    account: OpenAccount
    amount: Decimal
    cost: Decimal
    key: str = field(default_factory=new_uuid)
    ref: str = field(default_factory=new_marker)
    uuid: str = field(default_factory=new_uuid)
    other_key: str = field(default_factory=new_uuid)
    other_ref: str = field(default_factory=new_marker)
    values: dict[str, Any] = field(default_factory=dict)
    other_token: Any = None
    change_keys: dict[object, str] = field(default_factory=dict)
    done: set[str] = field(default_factory=set)  # prerequisites that have been sent
    cookies: Jar = field(default_factory=dict)  # those that its set-up was given
    was_sent: bool = False
    is_made: bool = False  # its request has succeeded under a key, so its id is settled
    form: str | None = None  # the variant that makes it other work on the same account

    def resemble(self, earlier: list["BoundIntent"]) -> None:
        """Take the first one's names but for their last digits, which a target may cut off."""
        for name in ("key", "uuid", "ref") if earlier else ():
            first = getattr(earlier[0], name)
            last_digits = (int(first[-2:], 16) + len(earlier)) % 256
            setattr(self, name, f"{first[:-2]}{last_digits:02x}")


@dataclass(frozen=True, eq=False)
class Attempt:
    """All that a call needs. To retry is to send the same attempt again."""

    step: Step
    operation: str
    bound: BoundIntent
    part: str  # the caller who sends it
    marker: WatchedIntent
    key: str
    amount: Decimal | None
    currency: str | None
    values: dict[str, Any]  # placeholders that differ from its intent's
    own_account: OpenAccount  # the sender's, for credentials that an account minted

    @property
    def is_work(self) -> bool:
        return KINDS[self.step.do].role is Role.WORK

    @property
    def is_change(self) -> bool:
        return self.step.do in CHANGES

    def is_repeatable(self, terms: Terms) -> bool:
        """With no key, the same work or the same amount again would be a new request."""
        if self.bound.intent.gives_up:
            return False
        if self.is_change:
            return bool(self.key) or self.amount is None
        return terms.is_keyed(self.operation) or not self.is_work

    @property
    def lane(self) -> tuple[str, str]:
        return self.bound.account.tenant, self.bound.intent.operation

    @property
    def jar(self) -> Jar | None:
        """The cookies of its intent or its account, which only their own tenant sends."""
        bound = self.bound
        own = self.part in (bound.account.tenant, "sibling")
        return (bound.cookies or bound.account.cookies or None) if own else None

    def without_faults(self) -> "Attempt":
        return replace(self, step=self.step.unfaulted)
