"""The verdict that each target must get, as probed independently of the harness."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final, Literal

Service = Literal["redis", "postgres", "localstripe"]


@dataclass(frozen=True)
class Column:
    name: str
    faults: tuple[str, ...]
    akin: tuple[str, ...] = ()
    """Other faults that put a target in the same position."""


NO_FAULT: Final = Column("no-fault", ())
RACES: Final = Column("races", ("overlap", "burst"))
BURSTS: Final = Column("bursts", ("burst",))  # with no witness, no call can be parked
PROVIDER: Final = Column("provider", ("provider-reply-lost", "provider-late"), ("provider-error",))
CRASH: Final = Column("crash", ("crash",), ("stop",))
REDIS: Final = Column("redis", ("link-down", "link-reply-lost", "link-slow"))
LOST: Final = Column("lost-reply", ("provider-reply-lost",), ("provider-error", "provider-late"))
WEBHOOK: Final = Column("webhook", ("callback",))
COLUMNS: Final = (NO_FAULT, RACES, BURSTS, PROVIDER, LOST, WEBHOOK, CRASH, REDIS)
# Most targets meet these only in their default runs.
PROVIDER_ERROR: Final = Column("provider-error", ("provider-error",))
HANG_UP: Final = Column("hang-up", ("client-abort",))

Verdicts = Mapping[Column, tuple[str, ...]]
PASS: Final = ()
DOUBLE: Final = ("double-effect",)
# Once a crash has freed a key, another tenant can take it. Its owner then gets that result,
# or is refused if the content differs.
KEY_TAKEN: Final = ("unstable-replay", "lost-result")
DRIFT: Final = ("books-mismatch",)
UNCHECKED: Final = ("unchecked-request",)
CORRECT: Final[Verdicts] = {NO_FAULT: PASS, RACES: PASS, PROVIDER: PASS, CRASH: PASS}
# It charges a cut stream for what it relayed, and makes a completion of an empty 200. What it
# leaves unbilled, it lets the account spend again.
LITELLM_MAY_BREAK: Final[Verdicts] = {
    HANG_UP: ("unbilled-effect",),
    PROVIDER_ERROR: ("invented-success",),
    PROVIDER: ("overspend",),
}


@dataclass(frozen=True)
class Target:
    file: str
    breaks: Verdicts
    """The columns to run, each with the rules that its faults must be found to break."""
    may_break: Verdicts = field(default_factory=dict)
    exercises: tuple[str, ...] = ()
    """Rules that its default run must exercise."""
    service: Service | None = None
    leave_out: tuple[str, ...] = ()
    """Faults that its default run goes without."""
    by_column_only: bool = False
    """Whether it is too slow for a run with every fault."""

    can_be_learnt: bool = False
    """Whether `learn`'s file, unedited, must give the verdicts of a default run too."""

    @property
    def environment(self) -> str:
        return self.file.partition("/")[0]


TARGETS: Final = {
    "control": Target("control/chargeproof.toml", CORRECT, can_be_learnt=True),
    "django-idempotency-key": Target(
        "django-idempotency-key/chargeproof.toml",
        {NO_FAULT: ("changed-content",), RACES: DOUBLE, PROVIDER: DOUBLE, CRASH: DOUBLE},
        may_break={HANG_UP: DOUBLE},  # the retry can overlap the call that was left
        can_be_learnt=True,
    ),
    "express-idempotency": Target(
        "express-idempotency/chargeproof.toml",
        {NO_FAULT: ("cross-caller",), RACES: PASS, PROVIDER: DOUBLE, CRASH: DOUBLE},
        # The handler answers 201 with no id when the provider's 200 has none.
        may_break={PROVIDER_ERROR: ("schema-violation",), CRASH: KEY_TAKEN},
        can_be_learnt=True,
    ),
    "fastapi-idempotency": Target(
        "fastapi-idempotency/chargeproof.toml",
        {NO_FAULT: ("cross-caller",), RACES: PASS, PROVIDER: DOUBLE, CRASH: DOUBLE},
        may_break={CRASH: KEY_TAKEN},
        can_be_learnt=True,
    ),
    "asgi-idempotency-header-redis": Target(
        "asgi-idempotency-header-redis/chargeproof.toml",
        {
            NO_FAULT: ("changed-content", "cross-caller"),
            RACES: PASS,
            PROVIDER: PASS,
            CRASH: ("stuck-key",),
            REDIS: ("stuck-key",),
        },
        may_break={PROVIDER_ERROR: ("stuck-key",)},  # a handler that raises keeps the key claimed
        service="redis",
        can_be_learnt=True,
    ),
    "fastidempotent-redis": Target(
        "fastidempotent-redis/chargeproof.toml",
        {NO_FAULT: ("cross-caller",), RACES: PASS, PROVIDER: PASS, CRASH: DOUBLE, REDIS: DOUBLE},
        # Any retry can land in the same race. A handler that raises frees the key.
        may_break={RACES: DOUBLE, HANG_UP: DOUBLE, PROVIDER: DOUBLE, PROVIDER_ERROR: DOUBLE},
        service="redis",
        can_be_learnt=True,
    ),
    # It doubles with no fault, so under the races there is no other cause to report.
    "localstripe": Target(
        "localstripe/chargeproof.toml",
        {NO_FAULT: DOUBLE, BURSTS: PASS},
        leave_out=("crash", "stop"),  # a restart empties the list that the probe reads
    ),
    "stripe-service": Target(
        "stripe-service/chargeproof.toml", CORRECT, service="localstripe", can_be_learnt=True
    ),
    "litellm": Target(
        "litellm/chargeproof.toml",
        {NO_FAULT: PASS, RACES: ("overspend",), PROVIDER: ("unbilled-effect",)},
        may_break=LITELLM_MAY_BREAK,
        leave_out=("crash", "stop"),  # each restart takes 8 s
    ),
    "litellm-anthropic": Target(
        "litellm/anthropic.toml",
        {NO_FAULT: PASS, RACES: ("overspend",), PROVIDER: ("unbilled-effect",)},
        may_break=LITELLM_MAY_BREAK,
        leave_out=("crash", "stop"),
    ),
    "inferrail": Target(
        "inferrail/chargeproof.toml",
        {NO_FAULT: PASS, RACES: PASS, PROVIDER: PASS},
        exercises=("overspend", "unbilled-effect", "early-release"),
    ),
    "vendure": Target(
        "vendure/chargeproof.toml",
        {NO_FAULT: PASS, RACES: DOUBLE, LOST: ("invented-failure",), CRASH: DRIFT},
        may_break={
            RACES: (*DRIFT, *UNCHECKED, "orphaned-hold"),
            LOST: (*DOUBLE, *DRIFT, "orphaned-hold"),
            CRASH: (*DOUBLE, "orphaned-hold"),
        },
        service="postgres",
        by_column_only=True,
    ),
    "django-payments-stripe": Target(
        "django-payments/stripe.toml",
        {NO_FAULT: PASS, RACES: DRIFT, LOST: DRIFT, WEBHOOK: DRIFT},
        may_break={RACES: UNCHECKED, WEBHOOK: ("lost-work",)},
        service="postgres",
        by_column_only=True,
    ),
    "django-payments-paypal": Target(
        "django-payments/paypal.toml",
        {NO_FAULT: DRIFT, PROVIDER_ERROR: ("invented-success",)},
        may_break={NO_FAULT: UNCHECKED},
        service="postgres",
        by_column_only=True,
    ),
    "siglume-careful": Target("siglume-tweepy/careful.toml", CORRECT),
    "siglume-naive": Target("siglume-tweepy/naive.toml", {NO_FAULT: DOUBLE}),
}


@dataclass(frozen=True)
class RareRace:
    """A finding that rests on timing, and so is counted over several seeds."""

    target: str
    rule: str
    column: Column
    seeds: int
    goal: int


RARE_RACE: Final = RareRace(
    "fastidempotent-redis", "double-effect", Column("race", ("burst", "link-slow")), 10, 9
)
