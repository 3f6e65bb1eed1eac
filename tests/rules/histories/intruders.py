from rules.histories.case import broken, cases, kept, untried

from support.stories import act, books, call, funded, provider, quote, wait

INTRUDER = {"by": "intruder", "of": "a@intruder"}
PURCHASE = (
    funded(),
    quote("committed", price=3, **INTRUDER),
    call("pay", "committed", **INTRUDER),
    act("committed", provider(of="a@intruder"), evidence="e1", **INTRUDER),
)

CASES = cases(
    "platform",
    "cross-caller",
    broken(
        "it cancels the owner's purchase",
        act("accepted"),
        call("cancel", "failed", by="intruder", mapped=True, status=200),
    ),
    broken("the owner pays for another's purchase", *PURCHASE, wait(), books(spent=3), price=3),
    untried("the other tenant pays for it", *PURCHASE, wait(), books(spent=0), price=3),
    kept("its quote is refused", funded(), quote("refused", **INTRUDER)),
    broken(
        "it is served on the owner's quote",
        quote("committed", price=3),
        call("pay", "committed"),
        act("committed", provider(), evidence="e1", by="intruder"),
    ),
)
