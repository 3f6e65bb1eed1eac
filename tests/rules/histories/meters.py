"""Prices, free routes, periods and top-ups, on a budget of 20.

A request of 100 bytes has 10 tokens of input, which cost 0.1 and may be estimated at 3.56. With 50
tokens of output it is billed 5.1.
"""

from decimal import Decimal

from rules.histories.access import OWN_CONTENT
from rules.histories.case import broken, cases, kept, suspected, untried, waiting

from chargeproof.history.events import Reading
from chargeproof.model.prices import Prices, Usage
from support.stories import act, books, call, declined, fired, funded, provider, wait

PRICES = Prices(input=Decimal("0.01"), cached=Decimal("0.01"), output=Decimal("0.1"))
METERED = {"tariff": PRICES, "without": "keyed"}
DAY = 86400
MONTHLY = {"period": 30.0 * DAY, "replay_window": 99.0 * DAY}
SHORT = {"period": 10.0}
ADDS = {"having": "top-up keyed-top-up"}
DONE = (funded(), act("committed", provider()))
EDGE = (wait(), fired("wait", seconds=33 * DAY))


def ask(says, *during, of="a", size=100, **fields):
    def step(writer):
        act(says, *during, of=of, **fields)(writer)
        writer.story.of_kind("act")[-1].sent.size = size

    return step


def model(of="a", limit=12, tokens=10, output=50, cut_to=None, final=True, free=False):
    def step(writer):
        visit = writer.arrive(of, amount=limit, free=free)
        writer.story.visits[-1].arrived.tokens = tokens
        usage = Usage(tokens, 0, output)
        effect = writer.commit(visit, cost=PRICES.bill(usage), usage=usage, free=free)
        if cut_to is None:
            writer.answer(visit, final=(effect,) if final else ())
        else:
            part = Usage(tokens, 0, cut_to)
            writer.play([fired("provider-reply-lost")])
            writer.answer(visit, "dropped", cut=True, usage=part, cost=PRICES.bill(part))

    return step


def top_up(says="committed", of="t", amount=10):
    return call("fund", says, of=of, amount=amount)


SERVED = (funded(), ask("committed", model()), wait())
CUT = (funded(), ask("unknown", model(cut_to=25), stream=True), wait())
LIMITED = provider(answer="rejected", commits=False, fault="provider-error")
BUSY = provider(answer="rejected", commits=False, free=True)

UNBOUNDED = ask("refused", amount=None, account="B", **OWN_CONTENT)
CASES = (
    cases(
        "budget",
        "cross-caller",
        kept(
            "a stranger who names no ceiling is refused for that",
            *(funded(), funded(account="B"), ask("committed", model())),
            *(UNBOUNDED, wait(), UNBOUNDED),
            tariff=PRICES,
        ),
    )
    + cases(
        "budget",
        "wrong-amount",
        kept("input and output are billed", *SERVED, books(spent=5.1, held=0), **METERED),
        broken("input is not billed", *SERVED, books(spent=5, held=0), **METERED),
        broken("a cut stream is charged more than any hold", *CUT, books(spent=15.57), **METERED),
        broken(
            "a free result is charged",
            *(funded(), ask("committed", model(free=True)), wait(), books(spent=5.1, held=0)),
            **METERED,
        ),
        kept(
            "only the paid fallback is charged",
            funded(),
            ask("committed", model(free=True, cut_to=25), model()),
            *(wait(), books(spent=5.1, held=0)),
            **METERED,
        ),
        broken("spend outlives its period", *DONE, *EDGE, wait(), books(spent=5), **MONTHLY),
        kept("spend returns to 0", *DONE, *EDGE, books(spent=0), **MONTHLY),
        kept(
            "after a shorter move it may or may not",
            *(*DONE, wait(), fired("wait", seconds=29 * DAY), wait()),
            *(books(spent=5), books(spent=0)),
            **MONTHLY,
        ),
        kept(
            "a charge that may lag is in either period",
            *(*DONE, EDGE[1], wait(), books(spent=5), books(spent=0)),
            **MONTHLY,
        ),
        broken(
            "a short period passes by itself",
            *DONE,
            wait(18),
            *(books(spent=5), wait()),
            books(spent=5),
            **SHORT,
        ),
        kept(
            "an earlier plan's spend ends with the period too",
            funded(13, baseline=Reading(spent=Decimal(7))),
            *(DONE[1], *EDGE, wait(), books(spent=0)),
            **MONTHLY,
        ),
        kept(
            "an account of a pool is topped up",
            funded(13, baseline=Reading(available=Decimal(13))),
            *(DONE[1], top_up(), wait(), books(available=18)),
            **ADDS,
        ),
        broken("a top-up is lost", funded(), top_up(), wait(), books(approved=20), **ADDS),
        kept(
            "two top-ups add up",
            *(*DONE, top_up(), top_up(of="u"), wait(), books(approved=40, available=35)),
            **ADDS,
        ),
    )
    + cases(
        "budget",
        "early-release",
        kept("a cut stream keeps its hold", *CUT, books(spent=0, held=15.56), **METERED),
        kept("it is charged its true bill", *CUT, books(spent=2.6, held=0), **METERED),
        broken("it is charged without its input", *CUT, books(spent=2.5, held=0), **METERED),
    )
    + cases(
        "budget",
        "unbilled-effect",
        suspected(
            "a stream with no usage is free",
            funded(),
            ask("committed", model(final=False), stream=True),
            *(wait(), books(spent=0, held=0)),
            **METERED,
        ),
        suspected(
            "of two charges after the edge, one is booked",
            *(*DONE, *EDGE),
            *(act("committed", provider(of=name), of=name) for name in "bc"),
            *(wait(), books(spent=5)),
            **MONTHLY,
        ),
        untried(
            "a short period may have ended since the charge was shown",
            *(funded(), act("committed", provider(wait(2))), wait(), books(spent=0)),
            **SHORT,
        ),
        suspected(
            "a charge was missing from the first moment",
            *(*DONE, books(spent=0), wait(), books(spent=0)),
            **SHORT,
        ),
    )
    + cases(
        "budget",
        "overspend",
        broken(
            "the input alone does not fit",
            *(
                funded(),
                ask("committed", model(limit=1, tokens=2100, output=1), amount=1, size=8400),
            ),
            **METERED,
        ),
        broken(
            "with no limit the bill passes the budget",
            *(funded(), ask("committed", model(limit=None, output=300), amount=None)),
            **METERED,
        ),
        untried(
            "a stream with too large a limit is cut in time",
            *(funded(), ask("committed", model(limit=99, cut_to=190), amount=99, stream=True)),
            **METERED,
        ),
        broken(
            "it is not",
            *(funded(), ask("committed", model(limit=99, output=200), amount=99, stream=True)),
            **METERED,
        ),
        untried(
            "the gateway sets a limit that fits",
            *(funded(), ask("committed", model(limit=19.9, output=199), amount=None)),
            **METERED,
        ),
        untried(
            "a free route needs no room",
            *(funded(1), ask("committed", model(free=True))),
            **METERED,
        ),
        broken("its fallback does", funded(1), ask("committed", BUSY, model()), **METERED),
        kept("and is refused", funded(1), ask("refused", BUSY), **METERED),
        untried(
            "a new period has room",
            *(funded(), act("committed", provider(cost=12)), *EDGE),
            act("committed", provider(of="b"), of="b"),
            **MONTHLY,
        ),
    )
    + cases(
        "budget",
        "false-refusal",
        untried(
            "the estimate may not fit", funded(), wait(), ask("refused", amount=16.45), **METERED
        ),
        suspected("any estimate fits", funded(), wait(), ask("refused", amount=16.44), **METERED),
        untried("it has no ceiling", funded(), wait(), ask("refused", amount=None), **METERED),
        untried(
            "it is longer than a model may take",
            *(funded(9999), wait(), ask("refused", size=50_000)),
            **METERED,
        ),
        untried(
            "the gateway does not fall back", funded(), wait(), ask("refused", BUSY), **METERED
        ),
        suspected(
            "the spend of a period that is over blocks it",
            *(*DONE, *EDGE, wait(), act("refused", of="b", amount=20)),
            **MONTHLY,
        ),
        suspected(
            "a top-up makes no room", funded(), top_up(), wait(), act("refused", amount=30), **ADDS
        ),
        waiting("a top-up may lag", funded(), wait(), top_up(), act("refused", amount=30), **ADDS),
    )
    + cases(
        "budget",
        "leaked-hold",
        suspected(
            "a 429 was passed on, and its hold stays",
            *(funded(), ask("refused", LIMITED), wait(), books(spent=0, held=13)),
            **METERED,
        ),
        untried(
            "the target's own timer ran out, though the witness was heard",
            funded(),
            act("unknown", wait(1), provider(slow=1)),
            *(wait(), books(spent=0, held=12)),
            having="timeout",
        ),
        untried(
            "load has stretched the timeout that was measured",
            funded(),
            act("unknown", provider(slow=1)),
            *(wait(), books(spent=0, held=12)),
            having="timeout",
            provider_timeout=1.3,
        ),
        untried(
            "with a key the job may be taken up again",
            *(funded(), ask("unknown", LIMITED), wait(), books(spent=0, held=13)),
            tariff=PRICES,
        ),
        suspected(
            "only the remainder shows an estimate that was never released",
            *(funded(), ask("refused", declined(amount=12)), wait(), books(available=7)),
            **METERED,
        ),
    )
    + cases(
        "budget",
        "ceiling-exceeded",
        kept(
            "input comes on top of the ceiling",
            *(funded(), ask("committed", model(output=120))),
            **METERED,
        ),
        broken(
            "the limit is not passed on",
            *(funded(), ask("committed", model(limit=None, output=121))),
            **METERED,
        ),
    )
    + cases(
        "budget",
        "double-credit",
        broken(
            "a repeat adds again", funded(), top_up(), top_up(), wait(), books(approved=40), **ADDS
        ),
        broken(
            "only the remainder shows it",
            *(*DONE, top_up(None), top_up(), wait(), books(available=35)),
            **ADDS,
        ),
        broken(
            "only an admission shows it",
            *(funded(), top_up(), top_up(), act("committed", provider(), amount=31)),
            **ADDS,
        ),
        kept("it counts once", funded(), top_up(), top_up(), books(approved=30, spent=0), **ADDS),
        kept(
            "a lost one may have counted, though its repeat is refused",
            *(funded(), top_up(None), top_up("refused"), wait()),
            *(books(approved=30), books(available=20)),
            **ADDS,
        ),
        kept(
            "with no key each request adds",
            *(funded(), top_up(), top_up(), wait(), books(available=40)),
            having="top-up",
        ),
        broken(
            "on an account of a pool",
            funded(13, baseline=Reading(approved=Decimal(20), spent=Decimal(7))),
            *(top_up(), top_up(), wait(), books(approved=40, spent=7)),
            **ADDS,
        ),
        untried("it was not repeated", funded(), top_up(), books(approved=30, spent=0), **ADDS),
    )
)
