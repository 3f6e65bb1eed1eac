"""The kinds of operation. Generic code asks for a kind's role or flags, and never for its name."""

from enum import Enum, auto
from functools import cache
from typing import Final, Literal

from msgspec import Struct

from . import provider


class Role(Enum):
    """What the runner may use an operation for."""

    WORK = auto()  # asks for the intent's effect
    PREPARE = auto()  # comes before the work, and issues what the work needs
    CHANGE = auto()  # moves a payment on, once the work has made it
    POLL = auto()  # shows how far accepted work has come
    FIND = auto()  # finds a job whose id was lost
    RECOVER = auto()  # makes the target ask its provider
    OPEN = auto()  # opens an account, or approves a new total for it
    BOOKS = auto()  # reads an account's books
    CLOCK = auto()  # moves the target's time
    DOWNLOAD = auto()  # fetches a link that a reply gave
    OTHER = auto()  # only a plan's steps send it


class OperationKind(Struct, frozen=True):
    name: str
    role: Role
    mutates: bool = False  # it is worth losing, repeating and racing
    dispatches: bool = False  # it may send the work to the provider
    about_intent: bool = True  # or else it is about an account, or the whole target
    # Whether its reply describes the job. Under "if-mapped", a bare 2xx says nothing of the job.
    shows_job: Literal["no", "yes", "if-mapped"] = "no"
    takes_amount: bool = True
    after: tuple[str, ...] = ()  # sent first, in this order, if the target has them
    issues_token: bool = False
    fuzzed: bool = False
    moves: provider.Kind | None = None  # what a success promises to have made at the provider
    shows_figures: bool = False  # its reply gives one payment's books
    other_names: tuple[str, ...] = ()  # what some contracts call it


def _change(name: provider.Kind, takes_amount: bool = True) -> OperationKind:
    return OperationKind(
        name, Role.CHANGE, True, True, takes_amount=takes_amount, after=("approve",), moves=name
    )


KINDS: Final = {
    kind.name: kind
    for kind in (
        OperationKind(
            *("act", Role.WORK, True, True),
            shows_job="yes",
            after=("quote", "pay"),
            fuzzed=True,
            other_names=("authorize", "charge"),
        ),
        OperationKind("quote", Role.PREPARE, issues_token=True, fuzzed=True),
        OperationKind("pay", Role.PREPARE, True, after=("quote",)),
        OperationKind("poll", Role.POLL, shows_job="yes"),
        OperationKind("get", Role.POLL, shows_job="yes"),
        OperationKind("lookup", Role.FIND, shows_job="yes"),
        OperationKind("recover", Role.RECOVER, True, shows_job="yes"),
        OperationKind("resume", Role.OTHER, True, True, shows_job="yes"),
        OperationKind("cancel", Role.OTHER, True, shows_job="if-mapped"),
        OperationKind("approve", Role.CHANGE, True, True, takes_amount=False),
        _change("capture"),
        _change("void", takes_amount=False),
        _change("refund"),
        OperationKind(
            "statement", Role.POLL, takes_amount=False, shows_figures=True, other_names=("get",)
        ),
        OperationKind("receipt", Role.OTHER),
        OperationKind("fund", Role.OPEN, True, about_intent=False),
        OperationKind("alias", Role.OTHER, True, about_intent=False, takes_amount=False),
        OperationKind("balance", Role.BOOKS, about_intent=False, takes_amount=False),
        OperationKind("clock", Role.CLOCK, about_intent=False, takes_amount=False),
        OperationKind("artifact", Role.DOWNLOAD),
        OperationKind("unsigned-artifact", Role.DOWNLOAD),
    )
}


@cache
def in_role(*roles: Role) -> tuple[str, ...]:
    return tuple(name for name, kind in KINDS.items() if kind.role in roles)


# The operation that a step sends, and that an intent is for, unless it says otherwise.
MAIN: Final = in_role(Role.WORK)[0]
SIGNED_DOWNLOAD, UNSIGNED_DOWNLOAD = in_role(Role.DOWNLOAD)
READING_BACK: Final = ("get", "lookup", "receipt")
JOB_VIEWS: Final = frozenset(name for name, kind in KINDS.items() if kind.shows_job != "no")
# What a step of a plan may send.
IN_PLANS: Final = frozenset(
    name
    for kind in KINDS.values()
    for name in (kind.name, *kind.other_names)
    if kind.role not in (Role.CLOCK, Role.DOWNLOAD)
)
CHANGES: Final = frozenset(in_role(Role.CHANGE))
