"""The tables that describe requests which the harness sends, and how to read their replies."""

from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..history.events import Outcome
from ..model.money import Format, Money
from ..model.provider import Status
from .fields import (
    Amount,
    Choices,
    Command,
    Duration,
    Expression,
    Expressions,
    Headers,
    Lowered,
    RequestLine,
    Selector,
    Selectors,
    Statuses,
    Table,
    Text,
    Trimmed,
    Word,
    Words,
)
from .leaves import currencies
from .template import names, strings

OutcomeWord = Annotated[Outcome, Lowered]
ReadName = Annotated[str, BeforeValidator(lambda name: name.strip().lower())]
Reads = dict[ReadName, Expressions]
Scheme = Literal["stripe", "standard-webhooks", "hmac-sha256", "adyen", "paypal"]


class MoneyTable(Table):
    format: Annotated[Format, Lowered] = "minor"
    """How amounts are written."""
    currency: Word = "usd"
    """The currency that `{currency}` stands for, which sets the size of a minor unit."""
    other_currencies: list[Word] = []
    """Further currencies to pay in, if the request has `{currency}`."""
    capitals: bool = False
    """Whether `{currency}` is sent in capitals, as `USD`."""
    places: Annotated[int, Field(ge=0, le=18)] | None = None
    """Decimal places, if not the currency's own."""
    price: Annotated[Amount, Field(gt=0)] | None = None
    """What one unit costs, for the format `units`."""
    tolerance: Amount = Decimal(0)
    """How far the books may be out for each job, as with floats."""

    exponents: dict[Word, Annotated[int, Field(ge=0, le=18)]] = {}
    """Decimal places by currency, where they are not those of ISO 4217."""

    @model_validator(mode="after")
    def _units_have_a_price(self) -> Self:
        if self.format == "units" and self.price is None:
            raise ValueError('the format `units` needs a price, as in price = "0.001"')
        return self

    def money(self) -> Money:
        price, exponents = self.price or Decimal(1), tuple(self.exponents.items())
        return Money(self.format, self.currency, self.places, price, exponents)


class Sign(Table):
    """How a webhook is signed."""

    scheme: Annotated[Scheme, Lowered]
    secret: Annotated[Text, Field(min_length=1)]
    """For `paypal`, the webhook's id."""
    header: Trimmed | None = None
    """The header that carries the signature, if it is not the scheme's usual one."""
    encoding: Annotated[Literal["hex", "base64"], Lowered] = "hex"
    """For `hmac-sha256`."""
    prefix: Trimmed = ""
    """For `hmac-sha256`: the text before the signature, such as `sha256=`."""
    timestamp_header: Trimmed | None = None
    """For `hmac-sha256`: a header for the time in seconds, and `TIME.BODY` is then signed."""

    @model_validator(mode="after")
    def _has_a_header(self) -> Self:
        if self.scheme == "adyen" and self.header:
            raise ValueError("an `adyen` signature goes in the body. Take `header` out")
        if self.timestamp_header and self.scheme != "hmac-sha256":
            raise ValueError('`timestamp-header` is for scheme = "hmac-sha256". Take it out')
        return self


class Condition(Table):
    """A test on a reply. Every part that is given must hold."""

    is_: OutcomeWord
    status: Statuses = []
    when: dict[Selector, Choices] = {}
    """Expressions or names in `read`, each with the value or values that it must have."""
    has: Selectors = []
    """Expressions or names in `read` that must each find something."""


class Request(Table):
    request: RequestLine
    """A method and a path, as in "POST /charges"."""
    headers: Headers = {}
    query: dict[str, Any] = {}
    json_: Any = None
    form: dict[str, Any] | None = None
    basic: tuple[Text, Text] | None = None
    """A user and a password, for HTTP Basic authentication."""
    read: Reads = {}
    """Values to take from the reply. A list of expressions gives the first that finds one."""
    money: MoneyTable | None = None
    """The money format here, if it is not the file's."""
    money_of: dict[ReadName, MoneyTable] = {}
    """For a name in `read` whose format is another again."""

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if self.json_ is not None and self.form is not None:
            raise ValueError("it has both `json` and `form`. Keep one")
        if unread := self.money_of.keys() - self.read.keys():
            raise ValueError(f"`money-of` names `{min(unread)}`, which is not in its `read`")
        return self

    @property
    def method(self) -> str:
        return self.request.partition(" ")[0]

    @property
    def path(self) -> str:
        return self.request.partition(" ")[2]

    def templates(self) -> list[Any]:
        return [self.request, self.headers, self.query, self.json_, self.form, self.basic]

    @cached_property
    def placeholders(self) -> frozenset[str]:
        return frozenset(names(self.templates()))


class InvalidRequest(Table):
    """A request that must be refused, as changes to the valid one."""

    request: RequestLine | None = None
    set: dict[str, Any] = {}
    """New values by JSON Pointer, as in { "/json/amount" = -1 }."""
    remove: Words = []
    tamper: dict[str, Any] = {}
    """Values to replace once `rewrite` has signed the request."""
    after: list[Word] = []
    """Set-up requests, with per = "invalid", that make it one to refuse."""


class Variant(Table):
    """Another form of the request, and what it means."""

    is_: Annotated[Literal["same-intent", "same-account", "other-content"], Lowered]
    set: dict[str, Any] = {}
    """New values by JSON Pointer."""
    remove: Words = []
    upper: Words = []
    """Pointers to strings that are sent in capitals."""
    values: dict[ReadName, Any] = {}
    """Placeholders to override, in the path and in set-up requests too."""


class Operation(Request):
    kind: Word
    """What it means in the contract. The table's name, unless given."""
    role: Word | None = None
    """The role of the caller who may send it."""
    rewrite: Command | None = None
    """A command that is given the request as JSON and prints the one to send."""
    rewrite_stays: bool = False
    """Whether the command keeps running, one line of JSON for each request."""
    outcomes: list[Condition] = []
    """Tried in order, before `states` and the status code."""
    states: dict[OutcomeWord, Words] = {}
    """The API's words for each outcome, as found by `read.state`."""
    statuses: dict[Annotated[Status, Lowered], Words] = {}
    """The API's words for each state of a payment, as found by `read.state`."""
    invalid: dict[str, InvalidRequest] = {}
    variants: dict[str, Variant] = {}
    sign: Sign | None = None
    """Signs each request, for an operation that is an inbound webhook."""
    also: list[Request] = []
    """Further reads whose values join this one's, for books that take several requests."""
    secret: Words = []
    """Names in `read` whose values must not be written down."""

    @cached_property
    def filled_after_its_reply(self) -> list[str]:
        """The expressions and further requests that hold placeholders."""
        later = [self.read, *([each.request, each.read] for each in self.also)]
        return [each for each in strings(later) if any(names(each))]

    @cached_property
    def typed_currency(self) -> str | None:
        """The one currency that the request spells out, in place of `{currency}`."""
        found = {code for _, code in currencies([self.json_, self.form, self.query])}
        return found.pop() if len(found) == 1 else None


class Setup(Request):
    """A request whose `read` values become placeholders."""

    per: Annotated[Literal["run", "caller", "account", "intent", "invalid"], Lowered] = "run"
    role: Word | None = None
    secret: Words = []
    status: Statuses = []
    """What it must answer, if not 2xx."""
    optional: Words = []
    """Names in `read` that a reply may lack."""
    expires: Duration | None = None
    """How long its values last, unless the reply says so in `read.expires_in`."""


class Probe(Table):
    """How to list the effects that really happened."""

    request: RequestLine | None = None
    command: Command | None = None
    """A command that prints JSON, in place of a request."""
    headers: Headers = {}
    query: dict[str, Any] = {}
    json_: Any = None
    items: Expression = "$response.body"
    """The list of effects in the reply."""
    read: Reads = {}
    """`id` and `amount`, from one item, which stands as `$response.body`. Or `count` or `total`."""
    when: dict[Expression, Choices] = {}
    """What an item must hold to count as committed."""
    next: Expression | None = None
    """The next page: a URL, or the value for the query parameter `cursor`."""
    cursor: str | None = None
    money: MoneyTable | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.request is None) == (self.command is None):
            raise ValueError("give either `request` or `command`")
        if len(self.read.keys() & {"id", "count", "total"}) != 1:
            raise ValueError(
                'it must read each effect\'s id, as in read = { id = "$response.body#/id" },'
                " or else one of `count` and `total`"
            )
        return self

    @property
    def counter(self) -> str | None:
        return next((name for name in ("count", "total") if name in self.read), None)

    @cached_property
    def placeholders(self) -> frozenset[str]:
        parts = [self.request, self.command, self.headers, self.query, self.json_, self.read]
        return frozenset(names(parts))
