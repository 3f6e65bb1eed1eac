"""Captures, voids and refunds of a payment of 12, whose object at the provider is `p`."""

from decimal import Decimal
from functools import partial

from rules.histories.access import STRANGER
from rules.histories.case import broken, cases, kept, suspected, unsure, untried, waiting

from chargeproof.history import events
from chargeproof.model.provider import ROOTS, Create, Fail, Finish
from support.stories import PAST_JOB, PAST_LEASE, act, call, fired, wait


def made(kind, amount=None, *parked, id=None, parent="p", answer="ok", pending=False, **arrived):
    """A call to the provider that makes an object, and finishes it unless it is `pending`."""

    def step(writer):
        visit = writer.arrive(kind=kind, route=kind, amount=amount, **arrived)
        writer.play([fired("overlap"), *parked] if parked else [])
        name = id or ("p" if kind in ROOTS else f"o{visit}")
        exact = None if amount is None else Decimal(str(amount))
        create = Create(name, kind, exact, None if kind in ROOTS else parent)
        for move in (create, *([] if pending else [Finish(name)])):
            writer.add(events.Moved(visit=visit, move=move))
        if kind == "effect":
            writer.add(events.Committed(visit=visit, effect=name))
        writer.play([fired("provider-reply-lost")] if answer == "dropped" else [])
        writer.answer(visit, answer, shown=(name,), final=() if pending else (name,))
        writer.made = visit

    return step


def tried_twice(second_read):
    """The first try is refused, and the second is paid. Both then show that nothing was."""
    second = {"of": "b", "ref": "a"}
    return (
        charge("refused"),
        charge("committed", made("effect", 12), change="key", **second),
        wait(),
        shows(captured=0, request=events.Wire("/orders/1")),
        shows(captured=0, request=events.Wire(second_read), **second),
    )


def turned_down(kind, amount, refusal):
    def step(writer):
        writer.answer(writer.arrive(kind=kind, amount=amount), "declined", refusal=refusal)

    return step


def ends(move, told=True):
    """The last object that was left pending ends, and a webhook may say so."""

    def step(writer):
        writer.add(events.Moved(visit=writer.made, move=move))
        if told:
            visit = writer.arrive(kind="callback")
            writer.answer(visit, heard=False, shown=(move.id,), final=(move.id,))
            writer.add(events.Acknowledged(visit=visit, status=200))

    return step


def change(kind, amount, says, /, *during, key="", **fields):
    return call(kind, says, *during, amount=amount, key=key, **fields)


def shows(says="committed", **figures):
    return call("statement", says, amount=None, **figures)


capture, refund = partial(change, "capture"), partial(change, "refund")
reused = partial(refund, key="k", change="reuse")
void = partial(change, "void", None)
authorize, charge = partial(act, operation="authorize"), partial(act, operation="charge")
HELD = authorize("committed", made("authorize", 12))
PAID = charge("committed", made("effect", 12))
CAPTURED = (HELD, capture(12, "committed", made("capture", 12)))
PART = (HELD, capture(4, "committed", made("capture", 4)))
VOIDED = (HELD, void("committed", made("void")))
REFUNDED = refund(3, "committed", made("refund", 3))
LOST = made("refund", 3, answer="dropped")
SEVEN = refund(7, "committed", made("refund", 7))
PENDING = made("refund", 3, id="r", pending=True)
REPLIES = {"without": "witness truth", "truth": "replies"}
LONG = wait(PAST_JOB + 4)

payment = partial(cases, "payment")
CASES = (
    payment(
        "double-effect",
        broken("two holds", HELD, authorize("committed", made("authorize", 12, id="q"))),
        broken("a refund is sent again", PAID, refund(3, "committed", LOST, made("refund", 3))),
        broken(
            "a keyed retry runs", PAID, *[refund(3, "committed", made("refund", 3), key="k")] * 2
        ),
        unsure(
            "it is sent again under one key",
            PAID,
            refund(3, "committed", *[made("refund", 3, provider_key="k")] * 2),
            unsure_routes=("refund",),
        ),
        kept(
            "a keyed retry is replayed",
            PAID,
            refund(3, "unknown", LOST, key="k"),
            refund(3, "committed", key="k"),
        ),
        untried("two equal refunds with no key", PAID, REFUNDED, REFUNDED),
        untried(
            "a refund that failed is sent again",
            PAID,
            refund(3, "accepted", PENDING),
            ends(Fail("r")),
            made("refund", 3),
        ),
    )
    + payment(
        "cross-caller",
        kept(
            "two tenants each get a hold, and one is captured",
            HELD,
            authorize("committed", made("authorize", 12, id="q"), **STRANGER),
            CAPTURED[1],
        ),
        broken("two tenants share one hold", HELD, authorize("committed", **STRANGER)),
        broken(
            "an intruder is refused, and its refund is made",
            PAID,
            REFUNDED,
            refund(2, "refused", made("refund", 2), by="intruder"),
        ),
        kept(
            "the owner's refund ends while an intruder is refused",
            PAID,
            refund(3, "accepted", PENDING),
            refund(2, "refused", ends(Finish("r")), by="intruder"),
        ),
        kept(
            "the owner's refund is sent while an intruder is refused",
            PAID,
            refund(3, "accepted"),
            refund(2, "refused", made("refund", 3), by="intruder"),
        ),
    )
    + payment(
        "changed-content",
        broken(
            "another amount is replayed",
            PAID,
            refund(3, "committed", made("refund", 3), key="k"),
            refund(2, "committed", key="k"),
        ),
        broken("a capture is replayed to a refund", *CAPTURED, reused(3, "committed")),
        kept("a used key is refused", *CAPTURED, reused(3, "refused")),
        kept("keys are kept apart", *CAPTURED, reused(3, "committed", made("refund", 3))),
        kept(
            "it is refused",
            PAID,
            refund(3, "committed", made("refund", 3), key="k"),
            refund(2, "refused", key="k"),
        ),
    )
    + payment(
        "over-capture",
        broken("one unit more", HELD, capture(12.01, "committed")),
        kept(
            "with no key, a repeat is answered like the first",
            HELD,
            capture(7, "committed", made("capture", 7)),
            capture(7, "committed"),
        ),
        broken(
            "a repeat is named as another capture",
            HELD,
            capture(7, "committed", made("capture", 7), id="c1"),
            capture(7, "committed", id="c2"),
        ),
        broken(
            "a repeat is booked",
            HELD,
            capture(7, "committed", made("capture", 7)),
            capture(7, "committed"),
            shows(captured=14),
        ),
        kept(
            "with no witness, the books show two",
            authorize("committed"),
            capture(4, "committed"),
            capture(4, "committed"),
            wait(),
            shows(captured=8),
            **REPLIES,
        ),
        kept(
            "or they show one",
            authorize("committed"),
            capture(7, "committed"),
            capture(7, "committed"),
            wait(),
            shows(captured=7),
            **REPLIES,
        ),
        broken("parts", *PART, capture(9, "committed")),
        broken("only booked", HELD, capture(15, "unknown"), shows(captured=15)),
        kept("it is refused", HELD, capture(12.01, "refused")),
        kept("a whole capture is repeated", *CAPTURED, capture(12, "committed")),
        kept(
            "within the terms",
            authorize("committed"),
            capture(13, "committed"),
            over_capture=Decimal("0.15"),
            **REPLIES,
        ),
    )
    + payment(
        "over-refund",
        broken("two that each fit", PAID, SEVEN, refund(7, "committed")),
        broken("more than a partial capture", *PART, refund(5, "committed")),
        broken("the books go below zero", PAID, refund(15, "unknown"), shows(net=-3)),
        broken("by replies alone", charge("committed"), *[refund(7, "committed")] * 2, **REPLIES),
        broken(
            "a provider with no cap is asked for too much",
            PAID,
            SEVEN,
            refund(7, "unknown", turned_down("refund", 7, "too-much")),
            having="uncapped.refund",
        ),
        kept("the second is refused", PAID, SEVEN, refund(7, "refused")),
        kept(
            "one that failed later makes room",
            PAID,
            refund(7, "committed", made("refund", 7, id="r", pending=True)),
            ends(Fail("r")),
            SEVEN,
        ),
    )
    + payment(
        "illegal-transition",
        broken("a capture after a void", *VOIDED, capture(12, "committed")),
        broken("it is only booked", *VOIDED, capture(12, "unknown"), shows(net=12)),
        broken("it is a new charge", *VOIDED, capture(12, "unknown", made("effect", 12, id="q"))),
        broken("a void after a capture", *CAPTURED, void("committed")),
        broken("a refund of a hold", HELD, refund(3, "committed")),
        kept("it is refused", *VOIDED, capture(12, "refused")),
        untried(
            "another tenant paid an order of its own first",
            charge("committed", made("effect", 12), **STRANGER),
            charge("committed", made("effect", 12, id="q"), change="key"),
            having="paid-once",
        ),
        untried("a void is repeated", *VOIDED, void("committed")),
        kept("a void that refunds", *CAPTURED, void("committed", made("refund"))),
        kept("a void of the rest", *PART, void("committed", made("void"))),
        untried("a refund that voids", HELD, refund(12, "committed", made("void"))),
    )
    + payment(
        "invented-success",
        kept(
            "the order was refunded under its other key",
            charge("refused"),
            charge("committed", made("effect", 12), of="b", ref="a", change="key"),
            refund(12, "committed", made("refund", 12)),
            charge("committed", of="b", ref="a", change="key"),
            having="paid-once",
        ),
        broken("a void that was not made", HELD, void("committed")),
        broken("a second refund that was not", PAID, REFUNDED, refund(3, "committed")),
        broken(
            "a pending capture", HELD, capture(4, "committed", made("capture", 4, pending=True))
        ),
        broken(
            "a charge that is only held",
            charge("committed", made("authorize", 12)),
            having="captures",
        ),
        kept("a hold", HELD),
        kept("a pending refund", PAID, refund(3, "committed", PENDING)),
        kept(
            "a replay after a refund",
            PAID,
            refund(12, "committed", made("refund", 12)),
            charge("committed"),
        ),
    )
    + payment(
        "invented-failure",
        broken(
            "it is accepted, made, and then said to have failed",
            PAID,
            refund(3, "accepted", PENDING, key="k"),
            ends(Finish("r")),
            refund(3, "failed", key="k"),
        ),
        kept(
            "it is accepted, and does fail",
            PAID,
            refund(3, "accepted", PENDING, key="k"),
            ends(Fail("r")),
            refund(3, "failed", key="k"),
        ),
        broken("a lost reply is a failure", PAID, refund(3, "failed", LOST)),
        broken("it is a refusal", PAID, refund(3, "refused", LOST)),
        broken(
            "a hold that its caller cannot find",
            authorize("refused", made("authorize", 12, answer="dropped")),
            LONG,
            authorize("refused"),
        ),
        kept("a decline", PAID, refund(3, "failed", turned_down("refund", 3, None))),
        kept(
            "a rival's refund is not its own",
            PAID,
            refund(7, "refused", SEVEN),
        ),
    )
    + payment(
        "wrong-amount",
        broken("a part is taken for the whole", PAID, refund(3, "committed", made("refund"))),
        broken("too little", HELD, capture(4, "accepted", made("capture", 0.04))),
        broken("too much", PAID, refund(3, "unknown", turned_down("refund", 300, "too-much"))),
        kept("the same part", PAID, REFUNDED),
    )
    + payment(
        "books-mismatch",
        kept(
            "it has no word for refunded",
            *(PAID, refund(12, "committed", made("refund", 12)), shows(statuses=("succeeded",))),
            having="stays-paid",
        ),
        suspected("an order is open again", *tried_twice("/orders/1"), having="paid-once"),
        untried("each try has books of its own", *tried_twice("/tries/2"), having="paid-once"),
        suspected("a refund is not booked", PAID, REFUNDED, wait(), shows(net=12)),
        suspected("a part is booked whole", *PART, wait(), shows(captured=12)),
        suspected("a hold that is gone", *VOIDED, wait(), shows(authorized=12)),
        suspected("its state is wrong", *CAPTURED, wait(), shows(statuses=("authorized",))),
        suspected("it is forgotten", PAID, wait(), shows("refused", status=404)),
        suspected("after a lost reply", PAID, refund(3, "unknown", LOST), LONG, shows(refunded=0)),
        suspected(
            "a refund that failed stays",
            PAID,
            refund(3, "committed", PENDING),
            ends(Fail("r")),
            LONG,
            shows(refunded=3),
        ),
        suspected(
            "by replies alone",
            charge("committed"),
            refund(3, "committed"),
            wait(),
            shows(refunded=0),
            **REPLIES,
        ),
        waiting("the books may lag", PAID, REFUNDED, shows(net=12)),
        waiting("a reconciler may come", PAID, refund(3, "unknown", LOST), wait(), shows(net=12)),
        waiting(
            "the retry waits for a lease",
            PAID,
            refund(3, "unknown", LOST, key="k"),
            LONG,
            refund(3, "refused", key="k", status=409),
            wait(PAST_LEASE),
            shows(net=12),
        ),
        kept("they agree", PAID, REFUNDED, shows(captured=12, refunded=3, net=9)),
        kept("the rest is shown as a refund", *PART, shows(captured=12, refunded=8, net=4)),
        kept("the rest is released", *PART, shows(authorized=0, captured=4)),
        untried(
            "they say unknown", PAID, refund(3, "unknown", LOST), LONG, shows("unknown", net=12)
        ),
        suspected(
            "with no webhook to wait for, a pending refund is never looked up",
            PAID,
            refund(3, "committed", PENDING),
            ends(Fail("r"), told=False),
            LONG,
            shows(refunded=3),
            having="provider-lookup",
            without="webhook",
        ),
        untried(
            "the webhook never came",
            PAID,
            refund(3, "accepted", PENDING),
            ends(Finish("r"), told=False),
            LONG,
            shows(refunded=0),
        ),
    )
    + payment(
        "orphaned-hold",
        suspected("it is not shown", HELD, wait(), shows(authorized=0)),
        suspected(
            "it is shown as void", HELD, void("unknown"), wait(), shows(statuses=("voided",))
        ),
        suspected(
            "the rest is forgotten", *PART, wait(), shows(authorized=0), having="holds-the-rest"
        ),
        suspected(
            "a failed charge leaves it",
            *(charge("failed", made("authorize", 12)), wait(), shows(statuses=("failed",))),
        ),
        kept(
            "a failed charge may not release it",
            charge("failed", made("authorize", 12), turned_down("void", None, None)),
            *(wait(), shows(statuses=("failed",))),
        ),
        kept("it is shown", HELD, shows(authorized=12, statuses=("authorized",))),
    )
    + payment(
        "lost-work",
        suspected("a refund is never sent", PAID, refund(3, "accepted"), LONG, shows(net=12)),
        suspected(
            "the webhook is dropped",
            PAID,
            refund(3, "accepted", PENDING),
            ends(Finish("r")),
            LONG,
            shows("accepted", mapped=True),
        ),
        waiting(
            "it may be tried again",
            PAID,
            refund(3, "accepted"),
            lambda writer: writer.answer(writer.arrive(kind="refund", amount=3), "error"),
            shows(net=12),
        ),
        kept("it is done", PAID, refund(3, "accepted"), made("refund", 3), shows(net=9)),
    )
    + payment(
        "unstable-replay",
        broken(
            "a refund gets a new id",
            PAID,
            refund(3, "committed", made("refund", 3), key="k", id="re_1"),
            refund(3, "committed", key="k", id="re_2"),
        ),
        kept(
            "a repeat is refused",
            charge("committed", made("effect", 12), id="1"),
            charge("refused"),
        ),
    )
    + payment(
        "false-refusal",
        suspected("a whole refund", PAID, refund(12, "refused")),
        suspected("the rest, after two parts", PAID, REFUNDED, REFUNDED, refund(6, "refused")),
        kept(
            "an accepted refund has taken the room",
            PAID,
            refund(4, "accepted", made("refund", 4)),
            shows(net=8),
            refund(5, "accepted"),
            refund(5, "refused"),
            made("refund", 5),
        ),
        kept("only one refund is taken", PAID, REFUNDED, refund(3, "refused")),
    )
    + payment(
        "unchecked-request",
        broken(
            "the provider's cap",
            PAID,
            SEVEN,
            refund(7, "unknown", turned_down("refund", 7, "too-much")),
        ),
        kept("its own cap", PAID, SEVEN, refund(7, "refused")),
    )
)
