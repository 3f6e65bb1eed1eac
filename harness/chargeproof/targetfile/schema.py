"""The target file as a whole."""

from collections.abc import Callable
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema, WrapValidator

from ..model.money import Money
from ..model.terms import Truth
from .fields import (
    LONGEST_DAYS,
    Amount,
    Command,
    Duration,
    Headers,
    Lowered,
    Table,
    Text,
    Trimmed,
    Word,
    Words,
)
from .metering import PoolNames, PricesTable
from .requests import MoneyTable, Operation, Probe, ReadName, Request, Setup
from .witness import Witness


def _none_or_duration(value: object, duration: Callable[[object], float]) -> float | None:
    return None if str(value).strip().lower() == "none" else duration(value)


def _forever_is_longest(value: object) -> object:
    return f"{LONGEST_DAYS}d" if str(value).strip().lower() == "forever" else value


Window = Annotated[
    Duration,
    BeforeValidator(_forever_is_longest),
    WithJsonSchema({"type": "string", "examples": ["24h", "forever"]}),
]
Timeout = Annotated[
    Annotated[Duration, Field(gt=0)] | None,
    WrapValidator(_none_or_duration),
    WithJsonSchema({"type": "string", "examples": ["2s", "none"]}),
]


class Target(Table):
    url: Trimmed = "http://127.0.0.1:{port}"
    start: Command | None = None
    """Runs in this file's folder. Leave it out for a target that is already running."""
    run: Command | None = None
    """For the contract `client`: the command, which is run once for each intent."""
    in_current_folder: bool = False
    """Whether `run` runs in the current folder, and not in this file's."""
    adapter: Trimmed | None = None
    """A siglume-api-sdk AppAdapter to serve, as "module:Class", in place of `start`."""
    ready: Trimmed | None = None
    """A path that answers 2xx once the target is up. Without it, the port must accept."""
    env: dict[str, Text] = {}
    workers: list[Command] = []
    """Further processes that start, crash and stop with the target."""
    replicas: Annotated[int, Field(ge=1, le=8)] | list[Trimmed] = 1
    """How many copies to start, each with its own `{port}`; or the URLs of the other copies."""
    crash: Command | None = None
    stop: Command | None = None
    restart: Command | None = None
    start_within: Duration = 60.0
    reply_within: Duration | None = None
    """How long the harness waits for a reply."""
    provider_timeout: Timeout = 2.0
    """How long the target waits for its provider, or "none". A run measures it."""
    settle_within: Duration = 3.0
    """How long its state may lag."""
    lease: Duration = 60.0
    """How long a key may stay in progress."""
    watch: Annotated[Duration, Field(le=3600)] = 20.0
    """How long an intent in doubt is watched for work in the background."""
    recovers_within: Duration = 65.0
    """How long the target may turn everyone away, as when a circuit breaker is open."""
    concurrency: Annotated[int, Field(ge=1, le=256)] = 96
    """How many plans run at once."""
    ca: Trimmed | None = None
    """A PEM file of the private CA that signed the target's certificate."""
    version: Request | None = None
    """A request that shows which build is running. Its `read` has a digest by subject's name."""


class Link(Table):
    upstream: Trimmed
    listen: Trimmed = "127.0.0.1:0"
    advertise: Trimmed | None = None
    protocol: Annotated[Literal["redis", "postgres"], Lowered] | None = None
    """What the link speaks, so that faults can be aimed at a command."""


class Caller(Table):
    headers: Headers = {}
    query: dict[str, Text] = {}
    basic: tuple[Text, Text] | None = None
    role: Word | None = None
    """Set for a caller that only sends the operations with that role."""
    tenant: Trimmed | None = None
    """Callers with the same tenant are one customer. Otherwise each is its own."""
    values: dict[ReadName, Any] = {}
    """Placeholders of this caller's own."""
    certificate: Trimmed | None = None
    """A PEM client certificate."""
    private_key: Trimmed | None = None

    def templates(self) -> list[Any]:
        return [self.headers, self.query, self.basic]


class TermsTable(Table):
    """The contract's parameters. Those left out take the contract's defaults."""

    effects_per_intent: Annotated[int, Field(ge=1, le=100)] | None = None
    job_within: Duration | None = None
    """How long accepted work may take."""
    replay_window: Window | None = None
    budget: Annotated[Amount, Field(gt=0)] | None = None
    """What each account is funded with, or has."""
    hold_factor: Amount | None = None
    """The hold, as a multiple of the ceiling. 0 for a gateway that reserves nothing."""
    min_ceiling: Annotated[Amount, Field(gt=0)] | None = None
    """The smallest ceiling that the API takes."""
    max_ceiling: Annotated[Amount, Field(gt=0)] | None = None
    allowance: Amount | None = None
    """How far past its budget an account may go."""
    charges: Annotated[Literal["cost", "reported"], Lowered] | None = None
    """Whether a job is charged the provider's cost, or what its reply reports."""
    shows_holds: Annotated[Literal["all", "unknown", "none"], Lowered] | None = None
    charge_includes_hold: bool = False
    """Whether an open turn's `charge` counts what is still held."""
    locks_account: bool | None = None
    slots: Annotated[int, Field(ge=0, le=32)] | None = None
    """How many jobs may run over all accounts: up to 32, or 0 for no limit."""
    free_engine: Word | None = None
    """The witness route that a turn must use when automatic funding falls to the allowance."""
    price: Amount | None = None
    """What a platform's plan charges for the action."""
    refunds: bool = False
    """Whether the caller pays nothing for work that is reported failed."""
    fee: bool = False
    """Whether an `idempotent` target or a client adds or deducts a fee."""
    over_capture: Annotated[Amount, Field(le=10)] | None = None
    """How far past its authorization a payment may be captured, as a fraction."""
    other_content: Annotated[Literal["refuses", "replays"], Lowered] | None = None
    """What a used key may do with other content: `replays` allows the first result."""
    effect_optional: bool = False
    """Whether a success promises no effect, as with an automatic recharge."""
    cumulative: bool = True
    """Whether `fund` sets a total. If not, it adds, and a repeat of its {key} adds nothing."""
    period: Annotated[Duration, Field(gt=0)] | None = None
    """How often an account's spend returns to 0."""
    survives_crash: bool = False
    """Whether a client that is killed, and run again, must still pay once."""
    looks_up_first: bool = False
    """Whether a client in doubt must look the work up before it sends it again."""
    keeps_key: bool = False
    """Whether a client must keep its key until it has a definite answer."""
    retries: bool = True
    """Whether a client may send its request again by itself."""


class Accounts(Table):
    pool: PoolNames = []
    """Accounts that exist already, for a target with no way to make one."""
    shared_balance: bool = False
    """Whether `balance` is one total over all accounts."""


class Declared(Table):
    manifest: Trimmed | None = None
    manual: Trimmed | None = None


class Limits(Table):
    """Caps on a run that leaves loopback."""

    requests: Annotated[int, Field(ge=1)] = 2000
    rate: Annotated[float, Field(gt=0)] = 20
    """Requests a second."""
    amount: Amount = Decimal(25000)
    """The total that requests may ask for, in major units."""


class WaiverTable(Table):
    rule: Word
    reason: Annotated[Trimmed, Field(min_length=1)]
    expires: date
    operation: Word | None = None
    faults: list[Word] | None = None


class Require(Table):
    rules: list[Word] = []
    faults: list[Word] = []


class TargetFile(Table):
    contract: Word
    preset: Word | None = None
    openapi: Trimmed | None = None
    """A file or a URL."""
    openapi_folders: Words = []
    """Folders beyond the document's own that its references may reach."""
    truth: Annotated[Truth, Lowered] | None = None
    scenarios: Words = []
    """Scenario files or glob patterns, relative to this file."""
    target: Target = Target()
    links: dict[ReadName, Link] = {}
    callers: list[Caller] = [Caller()]
    setup: dict[Word, Setup] = {}
    operations: dict[Word, Operation]
    money: MoneyTable = MoneyTable()
    prices: PricesTable | None = None
    terms: TermsTable = TermsTable()
    accounts: Accounts = Accounts()
    witness: Witness | None = None
    probe: Probe | None = None
    declared: Declared = Declared()
    limits: Limits = Limits()
    waivers: list[WaiverTable] = []
    require: Require = Require()

    def money_of(self, own: MoneyTable | None) -> Money:
        """A request's, route's or probe's own format replaces the file's whole."""
        return (own or self.money).money()
