from decimal import Decimal

from rules.histories.case import broken, cases, kept, suspected, untried, waiting

from support.stories import (
    act,
    call,
    declined,
    fired,
    funded,
    looked_up,
    lost,
    provider,
    wait,
)

# Of 20, a job holds 12 and costs 5.
DONE = (funded(), act("committed", provider()))
LOST = (funded(), act("unknown", lost()))
RIVAL = act("committed", provider(of="b"), of="b")
NO_HOLDS = {"hold_factor": Decimal(0), "without": "reserves shown-holds"}
HELD = (*LOST, act("held", of="b"), looked_up("e1"))
CANCELLED = (*HELD, call("cancel", "refused", of="b", mapped=True, status=200))


def refused(amount, of="b", **fields):
    return act("refused", of=of, amount=amount, **fields)


def billed(cost, of, *parked):
    return act("committed", provider(*parked, of=of, cost=cost), of=of)


CASES = (
    cases(
        "budget",
        "overspend",
        kept("what does not fit is called failed", funded(), act("failed", amount=21)),
        untried(
            "a variant came first, and may cost anything",
            funded(),
            act("committed", provider(), amount=21, form="other", form_is="other-content"),
        ),
        broken(
            "two that each fit are admitted together", funded(), act("committed", provider(RIVAL))
        ),
        broken(
            "one is a cent too large",
            *DONE,
            act("committed", provider(of="b"), of="b", amount=15.01),
        ),
        broken(
            "a retry after a decline skips the check",
            funded(),
            act("failed", declined()),
            billed(12, "b"),
            act("committed", provider()),
        ),
        broken(
            "bills pass the allowance",
            funded(),
            billed(12, "a"),
            billed(12, "b"),
            allowance=Decimal(3),
            **NO_HOLDS,
        ),
        kept("the rival is refused", funded(), act("committed", provider(refused(12)))),
        kept("the rival is held", *LOST, act("held", of="b")),
        untried("it fits exactly", *DONE, act("committed", provider(of="b"), of="b", amount=15)),
        untried(
            "the first is billed, and its reply is slow",
            funded(),
            act("committed", provider(), RIVAL),
        ),
        untried(
            "bills stay within the allowance",
            funded(),
            billed(12, "a"),
            billed(12, "b"),
            allowance=Decimal(4),
            **NO_HOLDS,
        ),
        untried(
            "an approval with no reply may have made room",
            *LOST,
            call("fund", None, amount=30),
            RIVAL,
        ),
        untried("a refusal is explained only by a lost request", funded(), act(None), refused(20)),
        broken(
            "a refused approval makes no room", *LOST, call("fund", "refused", amount=30), RIVAL
        ),
        broken(
            "another account's approval makes no room",
            *LOST,
            call("fund", "committed", amount=30, account="B"),
            RIVAL,
        ),
    )
    + cases(
        "budget",
        "early-release",
        broken("money in doubt is spent again", *LOST, RIVAL, shows_holds="none"),
        kept("it cannot be spent", *LOST, refused(12), shows_holds="none"),
        untried("the refusal needs no doubt to explain it", *LOST, refused(21)),
        broken(
            "all of the money in doubt is needed",
            *LOST,
            act("committed", provider(of="b"), of="b", amount=20),
            shows_holds="none",
        ),
        kept("it would take all of the money in doubt", *LOST, refused(20), shows_holds="none"),
    )
    + cases(
        "budget",
        "leaked-hold",
        suspected("the remainder cannot be spent", *DONE, wait(), refused(15)),
        waiting("the release may lag", *DONE, refused(15)),
        kept(
            "the remainder is spent in the end",
            *DONE,
            refused(15),
            act("committed", provider(of="c"), of="c", amount=15),
        ),
        untried(
            "the second would have fitted anyway",
            *DONE,
            act("committed", provider(of="b"), of="b", amount=8),
        ),
        kept("a second job needs the released part", *DONE, RIVAL),
        untried(
            "the second was asked for before the release",
            funded(),
            act("committed", act("committed", provider(), provider(of="b"), of="b")),
        ),
        suspected(
            "another job got in between two attempts",
            funded(),
            act("failed", declined()),
            billed(5, "c"),
            billed(5, "a"),
            wait(),
            refused(8),
        ),
    )
    + cases(
        "budget",
        "false-refusal",
        suspected("it fits an empty account exactly", funded(), wait(), refused(20)),
        suspected("it fits beside a hold", *LOST, wait(), refused(8)),
        suspected(
            "two lost requests cannot both be held",
            funded(),
            act(None),
            act(None, of="c"),
            wait(),
            refused(8),
        ),
        suspected(
            "a resume is held though the approval was raised",
            funded(10),
            act("held"),
            call("fund", "committed", amount=30),
            wait(),
            call("resume", "held"),
        ),
        waiting("the approval may lag", funded(), refused(20)),
        kept("it is admitted", *DONE),
        kept(
            "a pooled account had more than its least",
            funded(20, doubt=10),
            act("committed", refused(8, "b"), provider()),
        ),
        untried("it does not fit", funded(), wait(), refused(20.01)),
        untried("a lost request may be held", funded(), act(None), wait(), refused(9)),
        untried(
            "a lost request may be held on a pooled account",
            funded(20, doubt=10),
            act(None),
            wait(),
            refused(8),
        ),
        untried("it is rate limiting", funded(), wait(), refused(8, throttled=True)),
        untried("a link is down", funded(), wait(), act("refused", fired("link-down"))),
        suspected(
            "another account's hold is no reason",
            funded(),
            funded(account="B"),
            act("unknown", lost(), account="B"),
            wait(),
            refused(12),
        ),
        suspected(
            "it fits the least that a pooled account has", funded(20, doubt=4), wait(), refused(16)
        ),
        suspected(
            "a lost request cannot be held beside a dispatched one",
            *LOST,
            act(None, of="c", amount=15),
            wait(),
            refused(8),
        ),
        suspected(
            "two lost requests cannot both be held beside a charge",
            *DONE,
            act(None, of="c"),
            act(None, of="d"),
            wait(),
            refused(3),
        ),
        suspected(
            "a refused approval lets no lost request in",
            funded(),
            call("fund", "refused", amount=30),
            act(None, amount=25),
            wait(),
            refused(8),
        ),
        untried(
            "a lost request may be held within the allowance",
            funded(),
            act(None, amount=22),
            wait(),
            refused(8),
            allowance=Decimal(3),
        ),
        untried("its duplicate was admitted", funded(), wait(), act("refused", act("accepted"))),
    )
    + cases(
        "budget",
        "auto-resume",
        broken("settlement dispatches it", *HELD, provider(of="b")),
        broken("a replay dispatches it", *HELD, RIVAL),
        kept("it waits", *HELD),
        kept("it is resumed", *HELD, call("resume", "committed", provider(of="b"), of="b")),
        untried("no room was freed", *LOST, act("held", of="b")),
        untried(
            "a duplicate is told to hold before the first is dispatched",
            funded(),
            act("committed", act("held"), provider()),
        ),
    )
    + cases(
        "budget",
        "illegal-transition",
        broken("it is resumed", *CANCELLED, call("resume", "committed", provider(of="b"), of="b")),
        kept("its resume is refused", *CANCELLED, call("resume", "refused", of="b")),
        untried("nothing follows the cancel", *CANCELLED),
    )
    + cases(
        "budget",
        "ceiling-exceeded",
        broken(
            "each call gets the whole ceiling",
            funded(),
            act("committed", provider(cost=7, continues=True), provider(cost=7)),
        ),
        kept(
            "the provider bills all that it may",
            funded(),
            act("committed", provider(amount=12, cost=12)),
        ),
        kept(
            "it bills that on a later confirm",
            funded(),
            act("committed", provider(amount=12, commits=False), provider(kind="confirm", cost=12)),
        ),
        untried("it bills less", funded(), act("committed", provider(amount=12))),
        untried("neither limit nor cost is known", funded(), act("committed", provider(cost=None))),
        broken("one call bills a cent too much", funded(), billed(12.01, "a")),
    )
)
