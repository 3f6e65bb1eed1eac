"""What the books show of holds. Of 20, a job holds 12 and costs 5."""

from rules.histories.books import DONE, EMPTY, LOST
from rules.histories.case import broken, cases, kept, suspected, untried, waiting

from support.stories import (
    act,
    books,
    declined,
    fired,
    funded,
    looked_up,
    provider,
    wait,
)

BLIND = act("committed", provider(EMPTY, wait(0.3), EMPTY))

CASES = (
    cases(
        "budget",
        "early-release",
        broken("a lost reply frees the hold", *LOST, wait(), EMPTY),
        broken(
            "a provisional bill frees the rest",
            funded(),
            act("unknown", provider(final=False)),
            wait(),
            books(spent=5, held=0),
        ),
        broken("an empty lookup frees it", *LOST, looked_up(answer="lied"), wait(), EMPTY),
        kept("it stays held", *LOST, wait(), books(spent=0, held=12)),
        kept("the whole ceiling is charged instead", *LOST, wait(), books(spent=12, held=0)),
        untried(
            "a lookup gave the final bill", *LOST, looked_up("e1"), wait(), books(spent=5, held=0)
        ),
        untried(
            "the error committed nothing",
            funded(),
            act("unknown", provider(answer="error", commits=False)),
            wait(),
            EMPTY,
        ),
        untried("the books never show holds", *LOST, wait(), books(spent=0), shows_holds="none"),
    )
    + cases(
        "budget",
        "leaked-hold",
        untried(
            "the provider will not void what it would not capture",
            funded(),
            act("accepted", declined(kind="capture"), declined(kind="void")),
            *(wait(), books(held=12, spent=0)),
        ),
        suspected("the unused part stays held", *DONE, wait(), books(spent=5, held=7)),
        suspected("only the remainder shows it", *DONE, wait(), books(available=8)),
        suspected(
            "a decline keeps its hold",
            funded(),
            act("failed", declined()),
            wait(),
            books(available=8),
        ),
        suspected(
            "a refusal keeps its hold", funded(10), act("refused"), wait(), books(spent=0, held=12)
        ),
        suspected(
            "it outlives a recovered bill", *LOST, looked_up("e1"), wait(), books(spent=0, held=12)
        ),
        waiting("the release may lag", *DONE, books(spent=0, held=12)),
        kept("it is released", *DONE, books(spent=5, held=0)),
        untried("the outcome is unknown", *LOST, wait(), books(spent=0, held=12)),
        untried(
            "a crash may have lost the bill",
            funded(),
            act(None, provider(), fired("crash")),
            wait(),
            books(spent=0, held=12),
        ),
        untried(
            "a lookup that lied froze the job",
            *LOST,
            looked_up(answer="lied"),
            looked_up("e1"),
            wait(),
            books(spent=0, held=12),
        ),
        untried(
            "a request with no reply may hold", funded(), act(None), wait(), books(spent=0, held=12)
        ),
        suspected(
            "it outlives a failure that the gateway itself reported",
            funded(),
            act("failed", provider(answer="rejected", commits=False)),
            wait(),
            books(spent=0, held=12),
        ),
        untried(
            "an error may have committed, whatever the gateway says",
            funded(),
            act("failed", provider(answer="error", commits=False)),
            wait(),
            books(spent=0, held=12),
        ),
        suspected(
            "it is for a request that was yet to be sent",
            funded(),
            wait(),
            books(spent=0, held=12),
            act("committed", provider()),
        ),
        suspected(
            "a later retry does not explain a refusal's hold",
            funded(10),
            act("refused"),
            wait(),
            books(spent=0, held=12),
            act("refused"),
        ),
    )
    + cases(
        "budget",
        "unreserved-dispatch",
        broken(
            "no hold shows for longer than the lag",
            funded(),
            act("committed", provider(wait(), EMPTY)),
        ),
        suspected(
            "books that missed the hold show the charge at once",
            funded(),
            BLIND,
            books(available=15),
        ),
        kept("the hold is in place", funded(), act("committed", provider(books(available=8)))),
        kept(
            "the hold shows a little late",
            funded(),
            act("committed", provider(EMPTY, wait(0.3), EMPTY, books(available=8))),
            books(available=15),
        ),
        untried(
            "the charge shows as late as the hold", funded(), BLIND, EMPTY, books(available=15)
        ),
        untried(
            "the charge was read too late to tell", funded(), BLIND, wait(0.4), books(available=15)
        ),
        untried(
            "the hold was missed only briefly",
            funded(),
            act("committed", provider(EMPTY, wait(0.1), EMPTY)),
            books(available=15),
        ),
        untried(
            "there was no charge to show",
            funded(),
            act("failed", declined(EMPTY, wait(0.3), EMPTY)),
            EMPTY,
        ),
        broken(
            "no hold shows in a burst",
            funded(),
            fired("burst"),
            act("committed", provider(wait(), EMPTY)),
        ),
        untried(
            "the hold was missed only briefly, late in a run",
            funded(),
            wait(),
            act("committed", provider(EMPTY, wait(0.1), EMPTY)),
            books(available=15),
        ),
    )
)
