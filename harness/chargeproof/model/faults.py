"""The faults by name, and the variants of each. The first variant is the default."""

from typing import Final

# The fault spares the first provider call, and hits the one that the provider then asks for.
FURTHER_CALL: Final = "further-call"
# The provider call that is parked before its commit dies with the process.
CALL_LOST: Final = "call-lost"

VARIANTS: Final[dict[str, tuple[str, ...]]] = {
    "request-lost": ("closed", "timeout", "reset"),
    "reply-lost": ("closed", "timeout", "reset"),
    "request-late": ("held",),
    "client-abort": ("released", "parked"),
    "overlap": ("early", "late", "long"),
    "burst": ("together", "finishing", "rivals"),
    "provider-decline": ("declined", FURTHER_CALL),
    "provider-error": (
        "500-committed",
        "500",
        "503-committed",
        "401",
        "429",
        "unusable-committed",
        "unusable",
        "empty",
    ),
    "provider-reply-lost": ("closed", "cut", FURTHER_CALL),
    "provider-late": ("at-once", "after-next-step"),
    "provider-lookup": ("fails", "empty", "ambiguous", "mismatched"),
    "callback": ("twice", "early", "late", "out-of-order"),
    "crash": ("killed", CALL_LOST),
    "stop": ("terminated",),
    "link-down": ("reset", "timeout"),
    "link-reply-lost": ("closed", "timeout"),
    "link-slow": ("lagging", "sliced"),
    "wait": ("within-window", "past-window"),
}

ALL: Final = tuple(VARIANTS)
CALLER: Final = frozenset({"request-lost", "reply-lost", "request-late", "client-abort"})
RACES: Final = frozenset({"overlap", "burst"})
PROVIDER: Final = frozenset(
    {"provider-decline", "provider-error", "provider-reply-lost", "provider-late"}
)
PROCESS: Final = frozenset({"crash", "stop"})
LINK: Final = frozenset({"link-down", "link-reply-lost", "link-slow"})

# After one of these the target may have lost what it had just learnt.
DISRUPTIVE: Final = PROCESS | LINK
# These touch every plan in flight, so plans that use them run in waves of their own.
SHARED: Final = DISRUPTIVE | {"wait"}
# These leave the target unsure whether the provider committed.
DOUBTFUL: Final = frozenset({"provider-error", "provider-reply-lost", "provider-late"})
