"""The steps from which a contract's explored plans are put together."""

from msgspec import Struct

from .means import Means
from .plan import Intent, Step


class Repertoire(Struct, frozen=True, kw_only=True):
    means: Means
    openings: tuple[Step, ...]  # ways to send a new intent
    follow_ups: tuple[Step, ...]  # things to do with an earlier one
    intents: tuple[Intent, ...] = (Intent(),)
    ledger: bool = False
