"""A view may lag by `settle-within`. Even the oldest event within that time need not show."""

from rules.histories.books import HIDDEN_HOLDS, NO_HOLDS
from rules.histories.case import cases, waiting
from rules.histories.platform import PAID
from rules.histories.turns import turn

from support.stories import PAST_LAG, act, books, call, fired, funded, provider, wait

# Everything before the provider's bill is older than the lag.
JUST_BILLED = (funded(), act("committed", provider(slow=PAST_LAG)))

CASES = (
    cases(
        "budget",
        "leaked-hold",
        waiting("the bill has only just come", *JUST_BILLED, books(spent=0, held=12)),
        waiting(
            "the refusal has only just come",
            funded(10),
            act("refused", wait()),
            books(spent=0, held=12),
        ),
    )
    + cases(
        "budget",
        "unbilled-effect",
        waiting(
            "the bill has only just come, with no holds", *JUST_BILLED, books(spent=0), **NO_HOLDS
        ),
        waiting(
            "the bill has only just come, with holds hidden",
            *JUST_BILLED,
            books(spent=0, held=0),
            **HIDDEN_HOLDS,
        ),
    )
    + cases(
        "budget",
        "wrong-amount",
        waiting("the account has only just been opened", wait(), funded(), books(spent=7)),
        waiting(
            "the approval has only just been raised",
            funded(),
            call("fund", "committed", wait(), amount=30),
            books(approved=20),
        ),
    )
    + cases(
        "budget",
        "false-refusal",
        waiting(
            "the target has only just crashed", funded(), wait(), fired("crash"), act("refused")
        ),
    )
    + cases(
        "wallet",
        "false-refusal",
        waiting(
            "the lock has only just been freed",
            funded(),
            turn("committed", provider(cost=1, slow=PAST_LAG)),
            turn("refused", of="b"),
        ),
        waiting(
            "the slot has only just been freed",
            funded(account="B"),
            turn("committed", provider(cost=1), wait()),
            turn("refused", of="b", account="B"),
            slots=1,
        ),
    )
    + cases(
        "platform",
        "unbilled-effect",
        waiting(
            "the result has only just been delivered",
            *PAID,
            act("committed", provider(token="t1"), wait()),
            books(spent=0),
        ),
    )
)
