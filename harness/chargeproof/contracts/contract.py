"""A contract: the meaning of an API, as operations, parameters, rules, plans and an audit."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Final

from ..model import faults as fault_names
from ..model.capabilities import Capability
from ..model.plan import Intent, Plan, Step
from ..model.profile import Profile
from ..rules import access, conformance, retries
from ..rules.rule import Rule

# Every contract has these, after its own: they are the least specific.
GENERAL_RULES: Final = (
    conformance.schema_violation,
    retries.stuck_key,
    conformance.undocumented_status,
    access.lax_validation,
)
# The ways in which an intent can be sent again, whatever the contract.
RESENDS: Final = (
    Step(),
    Step(by="sibling"),
    Step(replica=1),
    *(Step(change=change) for change in ("key", "token", "amount", "ref", "currency")),
    Step(by="stranger"),
    Step(by="stranger", change="ref"),
)


class AuditStep(Enum):
    """What may be done at the end of a plan, once its faults have healed."""

    RETRY = auto()  # send each intent again
    RETRY_CHANGES = auto()
    READ_STATEMENTS = auto()
    DELIVER = auto()  # make bills final, and send the webhooks that were withheld
    RECOVER = auto()  # ask the target to look up what is open
    READ_BOOKS = auto()
    OVERDRAW = auto()  # ask for a little more than can be left
    SPEND_THE_REST = auto()  # ask for all that must be left


Plans = Callable[[Profile], Iterable[Plan]]


@dataclass(frozen=True)
class Contract:
    name: str
    required: tuple[str, ...]  # kinds of operation
    optional: tuple[str, ...]
    rules: tuple[Rule, ...]  # where two rules echo each other, the earlier one is reported
    audit: tuple[AuditStep, ...]
    # Each of these is tried in each state that the model says an intent can be in.
    follow_ups: tuple[Step, ...] = RESENDS
    intents: tuple[Intent, ...] = ()  # kinds of intent beside the plain one
    boundaries: Plans = lambda _: ()  # the edges of its terms, and its rules of access
    # Plans that show what earlier ones have leaked. They run alone, before restarts and at the end.
    stocktaking: Plans = lambda _: ()
    # The opening check's first plan, and those that try the other operations.
    opening: Callable[[Profile], Plan] = lambda _: Plan(steps=(Step(),))
    checks: Plans = lambda _: ()
    names: Mapping[str, str] = field(default_factory=dict)  # its own, for some kinds of operation
    needs_key: bool = True
    lookups_lie: bool = False
    allows_fee: bool = False
    # The faults that can apply to its targets.
    faults: frozenset[str] = frozenset(fault_names.ALL) - {"provider-holds", "redirect"}
    explores: int = 60  # how many plans a run draws, unless it is told
    terms: Mapping[str, Any] = field(default_factory=dict)  # defaults of its own
    capabilities: frozenset[Capability] = frozenset()  # what it allows on any target

    def words(self, *kinds: str) -> list[str]:
        """What target files call these kinds of operation."""
        own = {kind: [n for n, each in self.names.items() if each == kind] for kind in kinds}
        return [word for kind in kinds for word in own[kind] or [kind]]


def plan(*steps: Step, **intents: Intent) -> Plan:
    return Plan(steps=steps, intents=intents)
