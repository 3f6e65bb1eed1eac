"""What a rule is, and what it can say about a story."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Final, Literal

from ..history.events import Event
from ..history.story import Call, Story
from ..model.operations import Role

# The same call; the same call as a new intent; a recovery of its job; or the probe's list.
Ask = Literal["again", "afresh", "recovery", "probe"]


@dataclass(frozen=True, slots=True)
class Kept:
    """The rule's trigger was observed, and the target behaved."""


@dataclass(frozen=True, slots=True)
class Breach:
    message: str
    event: Event  # the offending one
    note: str = ""  # shown beside that event
    call: Call | None = None  # the call that it concerns, if any one does
    cause: str = ""  # tells apart breaches of one rule that need separate fixes
    operation: str = ""  # the one to blame, if it is not that of the call
    waited: bool = False  # it rests on something not having happened in time
    ask: Ask | None = "again"  # how to look once more, when nothing else is running
    by_chance: bool = False  # bad luck could fake it even alone, so it must recur twice
    or_else: str = ""  # a rule that it may as well break, whose finding then stands for it
    hint: str = ""  # where it calls for another fix than the rule's


@dataclass(frozen=True, slots=True)
class Waiting:
    """It looks wrong, but the target's state may lag. The runner should ask again."""

    call: Call
    ask: Ask = "again"
    long: bool = False  # for as long as a lease


@dataclass(frozen=True, slots=True)
class Unsure:
    """No verdict is possible until the target file says more."""

    message: str
    # The witness went by a guess that breaks the rule, so the rule's echoes prove nothing either.
    rests_on_a_guess: bool = False


KEPT: Final = Kept()
Verdict = Kept | Breach | Waiting | Unsure
Verdicts = Iterator[Verdict]
Check = Callable[[Story], Iterable[Verdict]]


@dataclass(frozen=True)
class Rule:
    id: str
    checks: tuple[Check, ...]
    broken_when: str
    hint: str
    severity: Literal["error", "warning"] = "error"
    liveness: bool = False  # load could fake a breach, so it is confirmed alone
    needs: tuple[str, ...] = ()  # abilities; "a|b" asks for either
    needs_fault: frozenset[str] = frozenset()  # any one of these
    echoes: frozenset[str] = frozenset()  # rules that the same cause breaks in the same plan
    explains: frozenset[str] = frozenset()  # rules whose findings it accounts for, across plans

    @property
    def of_books(self) -> bool:
        """Whether it may wait on a balance or an admission, which the runner settles mid-plan."""
        return self.id == "false-refusal" or any(
            word in need for need in self.needs for word in ("balance", "reserves")
        )

    def needs_confirming(self, breach: Breach) -> bool:
        """Whether load could have faked the breach."""
        return self.liveness or (breach.waited and self.severity == "error")

    def also(self, *checks: Check) -> "Rule":
        return replace(self, checks=(*self.checks, *checks))

    def using(self, *checks: Check) -> "Rule":
        return replace(self, checks=checks)

    def echoing(self, further: str) -> "Rule":
        return replace(self, echoes=self.echoes | frozenset(further.split()))

    def hinting(self, hint: str) -> "Rule":
        return replace(self, hint=hint)

    def needing(self, *needs: str) -> "Rule":
        return replace(self, needs=needs)


def rule(
    id: str,
    *,
    broken_when: str,
    hint: str,
    severity: Literal["error", "warning"] = "error",
    liveness: bool = False,
    needs: str = "",
    needs_fault: Iterable[str] = (),
    echoes: str = "",
    explains: str = "",
) -> Callable[[Check], Rule]:
    """Make a rule of a function that yields KEPT or a Breach for each trigger that it sees."""
    return lambda check: Rule(
        id,
        (check,),
        broken_when,
        hint,
        severity,
        liveness,
        tuple(needs.split()),
        frozenset(needs_fault),
        frozenset(echoes.split()),
        frozenset(explains.split()),
    )


def after_patience(story: Story, breach: Breach, since: Event, lease: bool = False) -> Verdict:
    """The breach, if its call was answered once all lag had passed. Until then, ask again."""
    assert breach.call
    terms, call = story.terms, breach.call
    # The books take as long to show a control's charge as any other.
    booked = story.moves if call.kind.role is Role.BOOKS else ()
    calm = story.calm_since(since, *(move for move in booked if move.seq < call.start))
    due = calm + terms.settle_within + (terms.lease if lease else 0)
    if call.heeded and call.sent.at >= due:
        return replace(breach, waited=True)
    return Waiting(call, long=lease)
