from decimal import Decimal
from functools import partial

from rules.histories.case import broken, cases, kept, suspected, untried, waiting
from rules.histories.meters import top_up

from chargeproof.history.events import Reading
from support.stories import (
    PAST_LEASE,
    act,
    books,
    call,
    declined,
    fired,
    funded,
    get,
    looked_up,
    lost,
    poll,
    provider,
    quote,
    wait,
)

QUOTE = quote("committed", looked_up(kind="quote", shown=("t1",)), price=3)
PAY = call("pay", "committed")
FUND = call("fund", "committed", amount=20)
PAID = (funded(), QUOTE, PAY)
DONE = act("committed", provider(token="t1"), evidence="e1")
REPLAY = act("committed", evidence="e1")
QUEUED = provider(token="t1", note="queued")
DEFERRED = act("accepted", QUEUED, mapped=True)
DENIED = act("failed", declined(token="t1"), mapped=True)
IN_QUEUE = act("accepted", mapped=True)
REFUNDED_IN_DOUBT = act("failed", lost(token="t1"), mapped=True)
RECEIPT = partial(call, "receipt", "committed")

FUNDED = (funded(4), funded(4, "B"))
DEPOSITED = (funded(), top_up(), top_up())
DEPOSITS = {"having": "top-up keyed-top-up"}
REFUNDS = {"having": "refunds"}


def bought(name, *during, account="A"):
    steps = (
        call("pay", "committed", of=name, account=account),
        act("committed", provider(*during, of=name), of=name, account=account),
    )
    return lambda writer: writer.play(steps)


def paid(name, *during, says="committed", account="A"):
    return call("pay", says, *during, of=name, account=account)


PAID_IN_TURN = (*FUNDED, paid("b", account="B"), paid("c", says="refused", account="B"))
IN_TURN = (*FUNDED, bought("b", account="B"))
REFUSED = act("refused", of="c", account="B")
BOTH_AT_ONCE = (fired("burst"), bought("a", bought("d")))

CASES = (
    cases(
        "platform",
        "overspend",
        broken("a race gets more than turns do", *IN_TURN, REFUSED, *BOTH_AT_ONCE),
        kept(
            "the rival is refused",
            *(*IN_TURN, REFUSED, fired("burst")),
            bought("a", act("refused", of="d")),
        ),
        kept("both buyers get credit", *IN_TURN, bought("c", account="B"), *BOTH_AT_ONCE),
        broken("payments race", *PAID_IN_TURN, fired("burst"), paid("a", paid("d"))),
        kept(
            "the rival's payment is refused",
            *(*PAID_IN_TURN, fired("burst"), paid("a", paid("d", says="refused"))),
        ),
        untried("no limit has shown", *IN_TURN, *BOTH_AT_ONCE),
        untried(
            "the refusal was a rate limit",
            *(*IN_TURN, act("refused", of="c", account="B", throttled=True), *BOTH_AT_ONCE),
        ),
    )
    + cases(
        "platform",
        "wrong-amount",
        broken("a failure is not refunded", *PAID, DENIED, wait(), books(spent=3), **REFUNDS),
        untried("no refund is promised", *PAID, DENIED, wait(), books(spent=3)),
        broken("a failure stays held", *PAID, DENIED, wait(), books(spent=0, held=3), **REFUNDS),
        waiting("the refund may lag", *PAID, DENIED, books(spent=3), **REFUNDS),
        kept(
            "a deferred job that fails is refunded",
            *(*PAID, DEFERRED, poll("failed", mapped=True), wait(), books(spent=0)),
            **REFUNDS,
        ),
    )
    + cases(
        "platform",
        "unpaid-action",
        broken("it acts before the payment", QUOTE, DONE),
        broken("the payment was refused", QUOTE, call("pay", "refused"), DONE),
        kept("it waits for the payment", QUOTE, act("refused", change="unpaid"), PAY, DONE),
        untried("the buyer paid first", *PAID, DONE),
        untried("the unpaid act gets no reply", QUOTE, act(None, change="unpaid")),
    )
    + cases(
        "platform",
        "false-refusal",
        suspected("a buyer with funds is refused", *PAID, act("refused"), wait(), act("refused")),
        untried(
            "the buyer has too little", funded(2), QUOTE, act("refused"), wait(), act("refused")
        ),
    )
    + cases(
        "platform",
        "wrong-token",
        broken("it sends a token of its own", *PAID, act("committed", provider(token="t2"))),
        broken("it sends none", *PAID, act("committed", provider())),
        kept("it hands the token back", *PAID, DONE),
        untried("none was issued", PAY, DONE),
    )
    + cases(
        "platform",
        "changed-content",
        broken("it runs what was never quoted", *PAID, act("committed", provider(of="b"), ref="b")),
        kept("that is refused", *PAID, act("refused", ref="b", change="ref")),
    )
    + cases(
        "platform",
        "invented-success",
        broken(
            "an ambiguous reply is marked delivered",
            *PAID,
            act("committed", provider(token="t1", answer="error", commits=False)),
        ),
        broken(
            "it is marked deferred",
            *PAID,
            act("accepted", provider(token="t1", answer="error", commits=False), mapped=True),
        ),
        broken(
            "a lost reply is guessed to be a delivery", *PAID, act("committed", lost(token="t1"))
        ),
        kept(
            "the publisher was asked again, and answered",
            *PAID,
            act("committed", lost(token="t1"), provider(token="t1", commits=False)),
        ),
        kept("it was looked up", *PAID, act("committed", lost(token="t1"), looked_up("e1"))),
        kept("it was delivered", *PAID, DONE),
        untried("a plain 202 only says that work follows", *PAID, act("accepted")),
    )
    + cases(
        "platform",
        "invented-failure",
        broken("what was done is refunded", *PAID, REFUNDED_IN_DOUBT, having="own-queue refunds"),
        kept("what was denied is refunded", *PAID, DENIED, having="own-queue refunds"),
        untried("no refund is promised", *PAID, REFUNDED_IN_DOUBT, having="own-queue"),
        untried(
            "the publisher cannot be asked",
            *(*PAID, REFUNDED_IN_DOUBT),
            having="own-queue refunds",
            without="answerable",
        ),
    )
    + cases(
        "platform",
        "lost-work",
        suspected(
            "it stays in the platform's queue",
            *(*PAID, IN_QUEUE, wait(), IN_QUEUE, wait(PAST_LEASE), poll("accepted")),
            having="own-queue",
        ),
        kept(
            "the queue is worked off",
            *(*PAID, IN_QUEUE, provider(token="t1"), poll("committed", evidence="e1")),
            having="own-queue",
        ),
    )
    + cases(
        "platform",
        "unsettled-acceptance",
        suspected(
            "it is taken for a failure", *PAID, act("unknown", QUEUED), wait(), act("unknown")
        ),
        suspected("it is not charged", *PAID, DEFERRED, wait(), books(spent=0)),
        suspected(
            "it is refunded once the job fails",
            *PAID,
            DEFERRED,
            books(spent=3),
            poll("failed", mapped=True),
            wait(),
            books(spent=0),
        ),
        kept("it is settled", *PAID, DEFERRED, books(spent=3)),
        untried("the result was inline", *PAID, DONE),
        untried("an inline result is charged", *PAID, DONE, books(spent=3)),
    )
    + cases(
        "platform",
        "double-charge",
        broken("a retry is charged", *PAID, DONE, REPLAY, wait(), books(spent=6)),
        broken(
            "it shows in what is available", FUND, *PAID, DONE, REPLAY, wait(), books(available=14)
        ),
        kept("that falls by one price", FUND, *PAID, DONE, REPLAY, wait(), books(available=17)),
        broken(
            "so too beside a poll that cannot be judged",
            *PAID,
            DONE,
            REPLAY,
            poll("committed", evidence="e1"),
            wait(),
            books(spent=6),
            without="other-success",
        ),
        kept("it is charged once", *PAID, DONE, REPLAY, books(spent=3)),
        kept(
            "the books began above zero",
            funded(baseline=Reading(spent=Decimal(30))),
            QUOTE,
            PAY,
            DONE,
            REPLAY,
            books(spent=33),
        ),
        untried("the books were read before the retry", *PAID, DONE, books(spent=3), REPLAY),
        untried("the books do not give what was spent", *PAID, DONE, REPLAY, books(available=14)),
        untried("the price is not known", funded(), PAY, DONE, REPLAY, wait(), books(spent=3)),
    )
    + cases(
        "platform",
        "double-credit",
        broken("a repeat adds again", *DEPOSITED, wait(), books(available=40), **DEPOSITS),
        kept("it counts once", *DEPOSITED, books(available=30), **DEPOSITS),
    )
    + cases(
        "platform",
        "wrong-amount",
        broken("a deposit is lost", *DEPOSITED, wait(), books(available=20), **DEPOSITS),
    )
    + cases(
        "platform",
        "unbilled-effect",
        suspected(
            "the receipts add up, and the balance has lost the purchase",
            *(FUND, *PAID, DONE, wait(), books(spent=3, available=20)),
        ),
        kept("both figures agree", FUND, *PAID, DONE, wait(), books(spent=3, available=17)),
    )
    + cases(
        "platform",
        "paid-poll",
        broken("a poll is charged", *PAID, DEFERRED, poll("accepted"), wait(), books(spent=4)),
        kept("it is free", *PAID, DEFERRED, poll("accepted"), books(spent=3)),
        untried("there was no poll", *PAID, DEFERRED, books(spent=3)),
    )
    + cases(
        "platform",
        "wrong-amount",
        broken("the charge is not the price", *PAID, DONE, wait(), books(spent=4)),
        broken("the charge is absurd", *PAID, DONE, wait(), books(spent=10**40)),
        broken("the quote is not the plan's price", QUOTE, price=Decimal(2)),
        kept("the charge is the price", *PAID, DONE, books(spent=3), price=Decimal(3)),
        kept("the quote is the plan's price", QUOTE, price=Decimal(3)),
    )
    + cases(
        "platform",
        "unbilled-effect",
        suspected("a delivery is not charged", *PAID, DONE, wait(), books(spent=0)),
        waiting("the books may lag", *PAID, DONE, books(spent=0)),
        kept("it is held until it is delivered", *PAID, DEFERRED, wait(), books(spent=0, held=3)),
        kept(
            "it is delivered after the books were read",
            *(*PAID, DEFERRED, wait(), books(spent=0), poll("committed", evidence="e1")),
            **REFUNDS,
        ),
        kept("it is charged", *PAID, DONE, books(spent=3)),
        untried("the books were read before the action", *PAID, books(spent=0), DONE),
        kept(
            "a quote that is never bought is not charged",
            quote("committed", of="b", price=3),
            *PAID,
            DONE,
            books(spent=3),
        ),
        untried("nothing was delivered", *PAID, act("unknown"), books(spent=0)),
    )
    + cases(
        "platform",
        "missing-record",
        suspected("a denial has no trace", *PAID, DENIED, wait(), get("failed")),
        suspected("it shows as untried", *PAID, DENIED, wait(), get("refused", trace="t")),
        suspected(
            "a retry mends it only later",
            *PAID,
            DENIED,
            get("failed", mapped=True),
            DONE,
            get("committed", evidence="e1", trace="t"),
        ),
        untried(
            "its own queue has yet to serve it",
            *(*PAID, act("accepted", lost(token="t1"), mapped=True), wait(), RECEIPT()),
            having="own-queue",
            without="act.trace",
        ),
        waiting("the record may lag", *PAID, DENIED, get("failed")),
        kept("it is on record", *PAID, DENIED, get("failed", trace="t")),
        untried("the publisher was not called", *PAID, act("refused"), wait(), get("refused")),
        untried("a crash came between", *PAID, DENIED, fired("crash"), wait(), get("refused")),
        untried("no trace is read", *PAID, DENIED, wait(), get("failed"), without="act.trace"),
        suspected("a delivery has no receipt", *PAID, DONE, wait(), call("receipt", "refused")),
        suspected(
            "its receipt is for nothing",
            *PAID,
            DONE,
            wait(),
            RECEIPT(trace="t", stated=0),
            price=Decimal(3),
        ),
        kept("it is for the price", *PAID, DONE, RECEIPT(trace="t", stated=3), price=Decimal(3)),
        untried("a denial needs none", *PAID, DENIED, wait(), call("receipt", "refused")),
    )
    + cases(
        "platform",
        "leaked-text",
        broken("a record holds the buyer's input", *PAID, DENIED, RECEIPT(mentions=("a",))),
        broken("or the publisher's error", *PAID, DENIED, RECEIPT(leaks=True)),
        kept("it holds the publisher's id", *PAID, DONE, RECEIPT(trace="t", mentions=("e1",))),
        untried(
            "the buyer is shown the error", *PAID, act("failed", declined(token="t1"), leaks=True)
        ),
    )
)
