from decimal import Decimal

from rules.histories.case import broken, cases, kept, suspected, untried, waiting

from chargeproof.history.events import Reading
from support.stories import (
    act,
    books,
    call,
    declined,
    fired,
    funded,
    get,
    lost,
    provider,
    wait,
)

# Of 20, a job holds 12 and costs 5.
DONE = (funded(), act("committed", provider()))
RETRIED = (*DONE, act("committed"))
LOST = (funded(), act("unknown", lost()))
NO_HOLDS = {"hold_factor": Decimal(0), "without": "reserves shown-holds"}
HIDDEN_HOLDS = {"shows_holds": "unknown", "without": "shown-holds"}
EMPTY = books(available=20)
ALIASES = (funded(), funded(10, "B"), call("alias", "committed"))

CASES = (
    cases(
        "budget",
        "double-charge",
        broken("a retry is charged", *RETRIED, wait(), books(spent=10, held=0)),
        untried(
            "one total has the charges of two accounts",
            funded(),
            funded(account="B"),
            act("committed", provider()),
            act("committed", provider(of="b"), of="b", account="B"),
            wait(),
            books(spent=10, held=0),
            having="shared-books",
        ),
        broken(
            "another job's hold leaves room for it",
            *DONE,
            act("unknown", lost(of="b"), of="b"),
            wait(),
            books(spent=10, held=12),
        ),
        broken(
            "it shows while a later job may still be held",
            *DONE,
            wait(),
            act("committed", provider(of="b", cost=3), of="b", amount=6),
            books(spent=16, held=0),
        ),
        broken("only the remainder shows it", *RETRIED, wait(), books(available=10)),
        broken(
            "every job is charged twice",
            *DONE,
            act("committed", provider(of="b", cost=3), of="b"),
            wait(),
            books(spent=16, held=0),
        ),
        broken(
            "a gateway with no holds charges a whole ceiling twice",
            funded(30),
            act("committed", provider(cost=12)),
            wait(),
            books(available=6),
            **NO_HOLDS,
        ),
        kept("it is charged once", *RETRIED, books(spent=5, held=0, available=15, approved=20)),
        kept(
            "a float is within its tolerance",
            *RETRIED,
            books(spent=5.01, held=0),
            tolerance=Decimal("0.01"),
        ),
        kept(
            "shared books began elsewhere",
            funded(baseline=Reading(spent=Decimal(7), held=Decimal(2), available=Decimal(91))),
            *RETRIED[1:],
            books(spent=12, held=2, available=86, approved=100),
        ),
        kept(
            "each send is an intent where there is no key", *DONE, books(spent=5), without="keyed"
        ),
        untried("it was sent once", *DONE, books(spent=5)),
        untried("the books were read before the retry", *DONE, books(spent=5), act("committed")),
        untried("the books give no figure", *RETRIED, books()),
        broken(
            "a float is a little short of twice the charge",
            *RETRIED,
            wait(),
            books(spent=9.99, held=0),
            tolerance=Decimal("0.01"),
        ),
        broken(
            "a charge of a few cents is repeated",
            funded(),
            act("committed", provider(cost=0.05)),
            wait(),
            books(spent=0.1, held=0),
        ),
        broken("it is charged nine times", *RETRIED, wait(), books(spent=45, held=0)),
    )
    + cases(
        "budget",
        "unbilled-effect",
        suspected("the charge is missing", *DONE, wait(), books(spent=0, held=0)),
        suspected(
            "a lost reply escapes a gateway with no holds",
            *LOST,
            wait(),
            books(spent=0),
            **NO_HOLDS,
        ),
        suspected(
            "a cut stream is free",
            funded(),
            act("unknown", lost(cut=True)),
            wait(),
            books(spent=0),
            **NO_HOLDS,
        ),
        suspected(
            "a later, smaller charge is in the books",
            *DONE,
            wait(),
            act("committed", provider(of="b", cost=1), of="b"),
            books(spent=1),
            **NO_HOLDS,
        ),
        suspected("a restart forgets it", *DONE, fired("stop"), wait(), books(spent=0, held=0)),
        suspected(
            "it is missing while a hidden hold is in flight",
            *DONE,
            wait(),
            act("committed", provider(wait(), books(spent=0, held=0), of="b"), of="b"),
            **HIDDEN_HOLDS,
        ),
        waiting("the books may lag", *DONE, wait(2.9), books(spent=0, held=0)),
        kept("they catch up", *DONE, books(spent=0, held=0), books(spent=5, held=0)),
        kept("a hold covers it", *LOST, wait(), books(spent=0, held=12)),
        kept(
            "a cut stream is charged in part",
            funded(),
            act("unknown", lost(cut=True)),
            wait(),
            books(spent=1),
            **NO_HOLDS,
        ),
        untried(
            "the provider declined", funded(), act("failed", declined()), books(spent=0, held=0)
        ),
        kept(
            "each try is charged a ceiling where there are no holds",
            funded(30),
            act("unknown", provider(answer="error", commits=False), lost()),
            wait(),
            books(spent=24),
            **NO_HOLDS,
        ),
        untried(
            "a hold is shown for a call that is then declined",
            funded(),
            act("failed", declined(books(available=8))),
        ),
        untried(
            "the figure is in an error reply", *DONE, wait(), call("balance", "unknown", spent=0)
        ),
        untried(
            "the books are of an account that was never opened",
            *DONE,
            wait(),
            books(spent=0, account="B"),
        ),
    )
    + cases(
        "budget",
        "wrong-amount",
        broken("the ceiling is charged", *DONE, wait(), books(spent=12, held=0)),
        broken(
            "the ceiling is charged by a gateway with no holds",
            *DONE,
            wait(),
            books(available=8),
            **NO_HOLDS,
        ),
        broken("the charge is in other units", *DONE, wait(), books(spent=500, held=0)),
        broken("the charge is absurd", *DONE, wait(), books(spent=10**40, held=0)),
        broken("the charge is a cent short", *DONE, wait(), books(spent=4.99, held=0)),
        broken(
            "a repeated approval adds up",
            funded(),
            call("fund", "committed", amount=20),
            wait(),
            books(approved=40, available=40),
        ),
        broken(
            "a raised approval is lost",
            funded(),
            call("fund", "committed", amount=30),
            wait(),
            books(approved=20, available=20),
        ),
        broken("the reply gives another cost", funded(), act("committed", provider(), cost=6)),
        broken("the reply gives another ceiling", funded(), act("accepted", ceiling=11)),
        broken("the reply gives another hold", funded(), act("accepted", hold=13)),
        broken(
            "the reply charges less than was billed",
            funded(),
            act("committed", provider(), charge=4),
        ),
        kept(
            "the reply is right",
            funded(),
            act("committed", provider(), cost=5, ceiling=12, charge=5),
        ),
        kept(
            "the books are right",
            *DONE,
            call("fund", "committed", amount=30),
            books(approved=30, available=25),
        ),
        kept(
            "an approval with no reply may have happened",
            *DONE,
            call("fund", None, amount=30),
            wait(),
            books(available=25),
            books(available=15),
        ),
        untried("nothing has settled", funded(), EMPTY),
        broken("the excess is no multiple of the charge", *DONE, wait(), books(spent=11, held=0)),
        untried(
            "a cost is stated before it can be final",
            funded(),
            act("committed", provider(final=False), cost=1),
        ),
        broken(
            "the ceiling is that of a refused request",
            funded(),
            act("accepted"),
            act("refused", amount=9),
            get("accepted", ceiling=9),
        ),
        broken("the charge is ten times too much", *DONE, wait(), books(spent=50, held=0)),
        suspected(
            "an earlier plan's charge may have come late",
            *(funded(20, unsettled=True), *DONE[1:], wait(), books(spent=50, held=0)),
        ),
        kept(
            "a pooled account may have had less",
            funded(20, doubt=6),
            *DONE[1:],
            wait(),
            books(available=9),
        ),
        kept(
            "an approval with no reply may not have happened",
            *DONE,
            call("fund", None, amount=30),
            wait(),
            books(approved=20, available=15),
        ),
        kept(
            "a refused approval changes nothing",
            *DONE,
            call("fund", "refused", amount=30),
            wait(),
            books(approved=20, available=15),
        ),
        untried(
            "a settled job holds nothing any more", funded(), act("committed", provider(), hold=0)
        ),
        broken(
            "a lost request is charged two ceilings where there are no holds",
            funded(30),
            act(None),
            wait(),
            books(spent=24),
            **NO_HOLDS,
        ),
        broken(
            "the books are wrong under an alias that was not moved",
            *ALIASES,
            call("alias", "refused", account="B"),
            wait(),
            books(available=10, change="alias"),
        ),
    )
    + cases(
        "budget",
        "moved-alias",
        broken(
            "it names the second account",
            *ALIASES,
            call("alias", "committed", account="B"),
            wait(),
            books(available=10, change="alias"),
        ),
        kept(
            "the move is refused",
            *ALIASES,
            call("alias", "refused", account="B"),
            books(available=20, change="alias"),
        ),
        untried("no move was tried", *ALIASES, books(available=20, change="alias")),
    )
)
