"""A ledger of floats may be off by a cent, either way, for each figure that it adds up."""

from dataclasses import replace
from decimal import Decimal

from rules.histories.admissions import DONE, billed, refused
from rules.histories.case import broken, cases, kept, untried

from support.stories import act, books, funded, provider, wait

_CASES = (
    cases(
        "budget",
        "overspend",
        untried(
            "one is a cent too large",
            *DONE,
            act("committed", provider(of="b"), of="b", amount=15.01),
        ),
    )
    + cases(
        "budget",
        "false-refusal",
        untried("it would fit exactly", funded(), wait(), refused(20)),
        untried(
            "a lost request that is a cent too large may be held",
            funded(),
            act(None, amount=20.01),
            wait(),
            refused(8),
        ),
    )
    + cases(
        "budget",
        "ceiling-exceeded",
        untried("the bill is a cent over", funded(), billed(12.01, "a")),
    )
    + cases(
        "budget",
        "wrong-amount",
        kept("the approval is a cent over", *DONE, wait(), books(approved=20.01, spent=5)),
        kept("the approval is a cent short", *DONE, wait(), books(approved=19.99, spent=5)),
        kept("the stated cost is a cent over", funded(), act("committed", provider(), cost=5.01)),
        kept("the stated cost is a cent short", funded(), act("committed", provider(), cost=4.99)),
        broken("the excess is too far from a repeat", *DONE, wait(), books(spent=10.03, held=0)),
    )
)
CASES = [
    replace(case, name=f"{case.name}, with a tolerance", terms={"tolerance": Decimal("0.01")})
    for case in _CASES
]
