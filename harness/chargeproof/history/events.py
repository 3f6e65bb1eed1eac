"""The typed events of a history. One counter, `seq`, orders them all.

A send is numbered before it is written, a receipt after it is read, and a commit before the
witness replies, so `seq` never claims an order that real time did not have.
"""

from datetime import datetime
from decimal import Decimal
from typing import Final, Literal

from msgspec import Struct

from ..model.operations import KINDS, MAIN
from ..model.plan import Change, Funding, Plan, Point, Who
from ..model.prices import Usage
from ..model.provider import Move, Status
from ..model.terms import Terms

FORMAT: Final = 2

Outcome = Literal[
    "committed",
    "accepted",  # work follows
    "held",
    "in-progress",
    "refused",  # this attempt
    "failed",  # this intent, for good
    "unknown",
    "draft",  # a preview, passed off as a success
    "half-accepted",  # a deferral that lacks part of its envelope
]
Purpose = Literal[
    "check", "control", "scenario", "sweep", "explore", "fuzz", "confirm", "shrink", "replay"
]
Answer = Literal["ok", "declined", "rejected", "error", "dropped", "lied", "forged"]


class Record(Struct, kw_only=True, omit_defaults=True, gc=False):
    pass


class Wire(Record):
    """An HTTP message for people to read: secrets removed, and a long body cut short."""

    line: str  # "POST /charges", or "201"
    headers: dict[str, str] = {}
    body: str = ""


class Problem(Record):
    """A way in which a reply departs from a document, found when it was read."""

    rule: str
    message: str
    place: str = ""  # in the document


class Reading(Record):
    """What a reply says, in the contract's words."""

    outcome: Outcome = "unknown"
    mapped: bool = False  # the target file chose the outcome, not the status code
    throttled: bool = False
    bare: bool = False  # a 2xx from which nothing was read
    id: str | None = None
    evidence: str | None = None
    amount: Decimal | None = None
    currency: str | None = None
    mentions: tuple[str, ...] = ()  # the markers and provider ids that the body holds
    leaks: bool = False

    ceiling: Decimal | None = None
    hold: Decimal | None = None
    cost: Decimal | None = None
    charge: Decimal | None = None
    funding: str | None = None
    owner_charge: Decimal | None = None
    provider_reserved: Decimal | None = None
    error_code: str | None = None
    trace: str | None = None

    approved: Decimal | None = None
    held: Decimal | None = None
    spent: Decimal | None = None
    available: Decimal | None = None
    starter: Decimal | None = None
    owner: Decimal | None = None

    authorized: Decimal | None = None
    captured: Decimal | None = None
    refunded: Decimal | None = None
    net: Decimal | None = None
    statuses: tuple[Status, ...] = ()  # what the word for a payment's state may mean

    token: str | None = None
    price: Decimal | None = None
    priced: str | None = None  # the operation that a quote prices
    price_currency: str | None = None
    billed: str | None = None  # the operation that a receipt names
    job: str | None = None
    artifact: str | None = None
    size: int | None = None

    checked: bool = False  # against a schema
    problems: tuple[Problem, ...] = ()
    unreadable: tuple[str, ...] = ()  # values that fit no setting, each with its fix


class Event(Record, tag_field="event", tag=lambda name: name.lower()):
    seq: int = 0
    at: float = 0.0  # seconds since the run began
    plan: int = 0  # which run of a plan; 0 for the run as a whole


class Opened(Event, kw_only=True):
    """The first line of a history."""

    format: int
    version: str
    started: datetime
    seed: int
    terms: Terms
    injector: str = "built-in"
    target: str = ""
    partial: tuple[str, ...] = ()  # what options took out of the run
    shard: tuple[int, int] | None = None
    replay: bool = False  # of one stored plan
    subjects: dict[str, str] = {}
    asked_subjects: tuple[str, ...] = ()  # those checked against the target's version endpoint
    explores: int = 0  # how many plans to draw, on which shards must agree
    baseline: str | None = None  # which run the waivers of known findings came from
    extra_rules: tuple[str, ...] = ()  # the user's own


def shard_in_words(shard: tuple[int, int]) -> str:
    """How `Opened.partial` names it."""
    return "shard {} of {}".format(*shard)


class Learnt(Event, kw_only=True):
    """What the opening check showed of the target."""

    gained: frozenset[str] = frozenset()
    lost: frozenset[str] = frozenset()
    documented: dict[str, tuple[str, ...]] = {}  # the statuses of each bound operation
    promises: dict[str, tuple[str, ...]] = {}
    drafts: frozenset[str] = frozenset()
    provider_timeout: float | None = None  # as measured, where the target file has it wrong
    job_within: float | None = None  # which follows from it, unless the file gives it
    max_ceiling: Decimal | None = None


class Noted(Event, kw_only=True):
    """Something that a reader of the report should know."""

    note: str


class Doubted(Event, kw_only=True):
    """A reason why the run cannot pass."""

    reason: str


class Closed(Event):
    """The last line of a run that was not cut off."""


class Began(Event, kw_only=True):
    spec: Plan
    purpose: Purpose
    origin: int = 0  # the failing plan that this one confirms, shrinks or replays
    seeking: str = ""  # and the case that it looks for


class Ended(Event):
    complete: bool = True  # false if it was interrupted


class Funded(Event, kw_only=True):
    """An account as the plan finds it. Earlier plans may have left up to `doubt` less."""

    account: str
    amount: Decimal
    doubt: Decimal = Decimal(0)
    starter: Decimal = Decimal(0)
    owner: Decimal = Decimal(0)
    baseline: Reading | None = None  # the books before this plan, if others wrote in them
    unsettled: bool = False  # their work may yet move the books while this plan runs


class Sent(Event, kw_only=True):
    call: int
    step: int | None = None  # None for set-up and for the audit
    audit: bool = False
    control: bool = False  # it only shows whether the target serves anyone
    kind: str = MAIN
    operation: str = MAIN
    subject: str = "a"  # the intent, told apart by tenant and operation where keys are shared
    by: Who = "owner"
    account: str = "A"
    key: str = ""
    ref: str = ""
    amount: Decimal | None = None
    currency: str | None = None
    typed_currency: str | None = None  # one that the request holds as plain text
    funding: Funding = "wallet"
    form: str | None = None  # the variant of the request, and what the target file says it is
    form_is: str | None = None
    change: Change | None = None
    invalid: str | None = None
    fuzzed: bool = False
    stream: bool = False
    choices: int = 1  # how many replies it asks a model for; its amount is for them all
    size: int = 0  # of its body, in bytes, where tokens have a price
    request: Wire | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError("its `kind` is no kind of operation")


class Replied(Event, kw_only=True):
    call: int
    status: int | None = None
    exit: int | None = None  # in place of a status, for a command that ended by itself
    endless: bool = False  # a command was stopped while it was still calling
    error: str | None = None  # why there is no reply
    reached: bool = True  # false only if the request certainly never left
    hidden: bool = False  # lost on its way back: the plan did not see it
    reading: Reading
    response: Wire | None = None


class Arrived(Event, kw_only=True):
    """The target called the witness."""

    visit: int
    kind: str = "effect"
    route: str = "effect"
    ref: str = ""
    amount: Decimal | None = None
    currency: str | None = None
    provider_key: str | None = None
    token: str | None = None
    tokens: int = 0  # of input, at a model's route
    free: bool = False  # its route bills nothing
    guessed: bool = False  # it bore no marker, and another plan that was open may have caused it
    point: Point | None = None
    request: Wire | None = None


class Moved(Event, kw_only=True):
    """A step of the provider's model, which that call caused at once or later."""

    visit: int
    move: Move


class Committed(Event, kw_only=True):
    visit: int
    effect: str
    cost: Decimal | None = None
    usage: Usage | None = None
    continues: bool = False  # the provider asked for a further call
    free: bool = False  # its route bills nothing
    probed: bool = False  # seen afterwards, so its time is not known


class Billed(Event, kw_only=True):
    """The provider bills a job that failed or was voided, and so never committed."""

    visit: int
    cost: Decimal


class Answered(Event, kw_only=True):
    visit: int
    answer: Answer = "ok"
    heard: bool = True  # written to a connection that the target still waited on
    shown: tuple[str, ...] = ()  # the ids that it gave
    final: tuple[str, ...] = ()  # the effects whose final bill, or failure, it gave
    cut: bool = False  # a stream that ended early
    usage: Usage | None = None  # what such a stream is billed for, in place of the commit's
    cost: Decimal | None = None
    stored: bool = False  # an error that the provider gives to every repeat of the key
    refusal: str | None = None  # why the provider's own rules turned the call down
    note: str = ""
    response: Wire | None = None

    @property
    def sign(self) -> tuple[Answer, bool, str]:
        """What the target saw: answers that are alike in this lead it down the same path."""
        return self.answer, self.heard, self.response.line[:1] if self.response else ""


class Acknowledged(Event, kw_only=True):
    """The target's reply to a webhook."""

    visit: int
    status: int | None = None


class Followed(Event, kw_only=True):
    """The target followed a redirect to another origin."""

    ref: str
    credential: str | None = None  # where the request still held it
    request: Wire | None = None


class Touched(Event, kw_only=True):
    """The target sent its store a command of a shape that is new since the last fault."""

    ref: str
    point: Point
    writes: bool = False
    unnamed: bool = False  # it names no intent, so it is known only while a plan runs alone


class PutOff(Event, kw_only=True):
    """A fresh intent failed too, until now. So the target's silence or error says nothing."""

    call: int | None = None


class Skipped(Event, kw_only=True):
    """A request that could not be made, since no reply gave a value that it needs."""

    operation: str
    placeholder: str


class Stalled(Event, kw_only=True):
    """The witness held that call for as long as it ever does, and the target still waited."""

    visit: int
    seconds: float


class Watched(Event):
    """The audit is over, and the plan now waits for what the target does unasked."""


class Quiet(Event):
    """No other plan is running, and what looked wrong is about to be asked again."""


class Fired(Event, kw_only=True):
    """A fault that was observed, not merely planned."""

    fault: str
    note: str = ""
    over: bool = False  # the end of a fault that lasts
    incidental: bool = False  # another plan fired it
    seconds: float = 0.0  # how far a `wait` moved the target's clock
    waited: float = 0.0  # how long the target waited for a late provider, or a `wait` took
    retry_after: float = 0.0  # how long an error asked the target to wait
    point: Point | None = None

    @property
    def is_own(self) -> bool:
        return not self.incidental and not self.over


AnyEvent = (
    Opened
    | Learnt
    | Doubted
    | Closed
    | Began
    | Ended
    | Funded
    | Sent
    | Replied
    | Arrived
    | Committed
    | Billed
    | Answered
    | Fired
    | Noted
    | Moved
    | Acknowledged
    | Followed
    | Touched
    | PutOff
    | Skipped
    | Stalled
    | Watched
    | Quiet
)
