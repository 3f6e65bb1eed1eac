"""The faults, one row each. A fault's first variant is its default."""

from typing import Final, Literal, get_args

from msgspec import Struct

from .capabilities import Capability

Site = Literal[
    "caller", "race", "provider", "lookup", "webhook", "process", "link", "store", "clock"
]

Lie = Literal["empty", "ambiguous", "mismatched"]
LIES: Final[tuple[Lie, ...]] = get_args(Lie)

# The fault spares the first provider call, and hits the one that the provider then asks for.
FURTHER_CALL: Final = "further-call"
# Each lookup that a caller waits for fails, until the plan and its watch are over.
WHEN_ASKED: Final = "when-asked"
# So does each lookup that names the intent, in the background too.
OUTAGE: Final = "outage"
NEVER_HEALED: Final = (WHEN_ASKED, OUTAGE)
# The provider call that is parked before its commit dies with the process.
CALL_LOST: Final = "call-lost"
# A stream ends cleanly, with an error in place of its second half.
ERROR_EVENT: Final = "error-event"
# A job stays pending however often it is looked up, and the next step comes late in that time.
LONG: Final = "long"
# The process dies as soon as it has answered, before what it has buffered can reach its disk.
ON_REPLY: Final = "on-reply"


class Fault(Struct, frozen=True):
    name: str
    site: Site
    variants: tuple[str, ...]
    needs: tuple[Capability, ...] = ()
    # How a timeline tells it. It is empty where the provider's own row shows the fault.
    told: str = ""
    doubtful: bool = False  # it leaves the target unsure whether the provider committed


_ERRORS: Final = (
    *("500-committed", "500", "502-committed", "503-committed", "504-committed", "401", "429"),
    *("unusable-committed", "unusable", "empty"),
)
UNHEARD: Final = "unheard"  # the reply is lost, and a lookup shows the failed object
SLOW: Final = "slow"  # its call is parked for most of the target's timeout
EARLY: Final = "early"  # the webhook comes before the reply
TOLD_AGAIN: Final = "again"  # the webhook is sent once more, after a later step
ERRORS_AFTER_COMMIT: Final = {f"{status}-committed": status for status in (500, 502, 503, 504)}
_BURSTS: Final = ("together", "finishing", "rivals", "two-keys")
_LOSSES: Final = ("closed", "timeout", "reset")
_WAITS: Final = (
    *("within-window", "past-window"),
    *("within-period", "past-period", "idle-periods", "across-call"),
)
_WITNESS: Final[tuple[Capability, ...]] = ("witness",)

TABLE: Final = {
    fault.name: fault
    for fault in (
        Fault("request-lost", "caller", _LOSSES, (), "the next request never arrives"),
        Fault("reply-lost", "caller", _LOSSES, (), "the next reply never arrives"),
        Fault("request-late", "caller", ("held",), (), "the next request is held up"),
        Fault("client-abort", "caller", ("released", "parked"), _WITNESS, "the caller hangs up"),
        Fault(
            "overlap",
            "race",
            ("early", "late", "long"),
            _WITNESS,
            "while the provider call is parked",
        ),
        Fault("burst", "race", _BURSTS, (), "several calls at once"),
        Fault("provider-decline", "provider", ("declined", UNHEARD, SLOW, FURTHER_CALL), _WITNESS),
        Fault("provider-error", "provider", _ERRORS, _WITNESS, doubtful=True),
        Fault(
            "provider-reply-lost",
            "provider",
            ("closed", "cut", ERROR_EVENT, FURTHER_CALL),
            _WITNESS,
            doubtful=True,
        ),
        Fault(
            "provider-late",
            "provider",
            ("at-once", "after-next-step", "after-a-while"),
            ("witness", "timeout"),
            "the provider outlasts the target's patience",
            doubtful=True,
        ),
        Fault(
            "provider-slow", "provider", ("pending", LONG), ("pending",), "the provider's job drags"
        ),
        Fault("provider-fails-later", "provider", ("failed", TOLD_AGAIN, EARLY), ("fails-later",)),
        Fault("provider-holds", "provider", ("held",), ("provider-holds",), "the job is held back"),
        Fault("redirect", "provider", ("307", "302"), ("command",)),
        Fault(
            "provider-lookup",
            "lookup",
            ("fails", "429", "closed", "unusable", *NEVER_HEALED, *LIES),
            ("provider-lookup",),
        ),
        Fault(
            "callback",
            "webhook",
            ("twice", "early", "late", "out-of-order", "again"),
            ("webhook",),
            "the webhook is out of turn",
        ),
        Fault("callback-lost", "webhook", ("lost",), ("webhook",), "the webhook never comes"),
        Fault("callback-forged", "webhook", ("bad-signature", "unsigned"), ("signed-webhook",)),
        Fault(
            "crash",
            "process",
            ("killed", CALL_LOST, ON_REPLY),
            ("crashable",),
            "the target is killed",
        ),
        Fault("stop", "process", ("terminated",), ("stoppable",), "the target is told to stop"),
        Fault("link-down", "link", ("reset", "timeout"), ("link",), "a link is cut"),
        Fault(
            "link-reply-lost", "link", ("closed", "timeout"), ("link",), "a link loses its replies"
        ),
        Fault("link-slow", "link", ("lagging", "sliced"), ("link",), "a link is slow"),
        Fault("store-refuses", "store", ("refused",), ("store",), "the store refuses a write"),
        Fault("store-read-only", "store", ("read-only",), ("store",), "the store is read-only"),
        Fault("wait", "clock", _WAITS, ("time",), "time passes"),
    )
}


def at(*sites: Site) -> frozenset[str]:
    return frozenset(name for name, fault in TABLE.items() if fault.site in sites)


ALL: Final = tuple(TABLE)
VARIANTS: Final = {name: fault.variants for name, fault in TABLE.items()}
CALLER: Final = at("caller")
RACES: Final = at("race")
PROVIDER: Final = at("provider")
PROCESS: Final = at("process")
LINK: Final = at("link")
STORE: Final = at("store")
# The witness fires these.
AT_WITNESS: Final = at("provider", "lookup", "webhook")
# After one of these the target may have lost what it had just learnt.
DISRUPTIVE: Final = PROCESS | LINK
# These touch every plan in flight, so plans that use them run in waves of their own.
SHARED: Final = DISRUPTIVE | at("clock")
DOUBTFUL: Final = frozenset(name for name, fault in TABLE.items() if fault.doubtful)


def family(name: str) -> str:
    """The faults of one family put a target in the same position, so one fix tends to serve."""
    if name not in TABLE:
        return name
    fault = TABLE[name]
    if fault.site == "provider":
        return "doubt" if fault.doubtful else name.removeprefix("provider-")
    return {"link": "store", "process": "restart"}.get(fault.site, fault.site)
