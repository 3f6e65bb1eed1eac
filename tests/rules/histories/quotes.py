from decimal import Decimal

from rules.histories.case import broken, cases, kept, untried

from support.stories import (
    act,
    declined,
    provider,
    quote,
)

WHOLE = {"token": "t", "priced": "post", "price": 3, "price_currency": "usd"}
QUOTE = quote("committed", **WHOLE)
PLAN = {"prices": {"post": Decimal(3)}, "plan_currency": "usd"}
UNQUOTED = PLAN | {"without": "quote"}


def done(**receipt):
    return act("committed", provider(), evidence="e1", **receipt)


CASES = (
    cases(
        "prepay",
        "quote-effect",
        broken("it posts", quote("committed", provider(), **WHOLE), done()),
        broken("it posts later, with no action", QUOTE, provider()),
        broken("it costs money", quote("committed", stated=3, **WHOLE)),
        broken("its receipt names the paid operation", quote("committed", billed="post", **WHOLE)),
        kept("it names the quote", quote("committed", billed="quote", **WHOLE)),
        kept("the operation is free", quote("committed", billed="post", **WHOLE | {"price": 0})),
        kept("only the action posts", QUOTE, done()),
        kept(
            "a second quote overlaps the action",
            QUOTE,
            act("committed", quote("committed", provider(), **WHOLE)),
        ),
        untried("it is refused", quote("refused")),
        broken("the only action never left", QUOTE, act(None, reached=False), provider()),
    )
    + cases(
        "prepay",
        "incomplete-quote",
        broken("it has no token", quote("committed", **WHOLE | {"token": None})),
        kept("it is free of charge", quote("committed", **WHOLE | {"price": 0})),
        kept(
            "the file does not read the currency",
            quote("committed", **WHOLE | {"price_currency": None}),
        ),
    )
    + cases(
        "prepay",
        "changed-content",
        broken(
            "a token runs what was never quoted", QUOTE, act("committed", provider(of="b"), ref="b")
        ),
        kept("that is refused", QUOTE, act("refused", ref="b", change="ref")),
        untried("the quoted content is run", QUOTE, done()),
    )
    + cases(
        "prepay",
        "draft-as-result",
        broken(
            "an overlapping retry gets a draft", QUOTE, act("committed", provider(act("draft")))
        ),
        kept("it gets the result", QUOTE, done()),
        untried("only an intruder acted", QUOTE, act("refused", by="intruder")),
    )
    + cases(
        "prepay",
        "receipt-mismatch",
        broken(
            "a retry asks the provider for another amount",
            *(QUOTE, act("committed", provider(amount=3, commits=False), provider(amount=1))),
        ),
        broken("the amount differs", QUOTE, done(stated=4)),
        broken("the first receipt says 0", QUOTE, done(stated=0)),
        broken("the operation differs", QUOTE, done(billed="thread")),
        broken("the currency differs", QUOTE, done(stated=3, stated_in="jpy")),
        kept("it is as quoted", QUOTE, done(stated=3, billed="post", stated_in="usd")),
        kept(
            "a replay says that nothing more is due",
            QUOTE,
            done(stated=3),
            act("committed", evidence="e1", stated=0),
        ),
        kept(
            "it matches the second of two quotes",
            QUOTE,
            quote("committed", **WHOLE | {"price": 4}),
            done(stated=4),
        ),
        untried("there is no receipt", QUOTE, done()),
        broken("an acceptance's receipt has no operation", QUOTE, act("accepted", stated=3)),
        broken("only the quote has one", quote("committed", stated=0, **WHOLE), act("accepted")),
        kept("it has the quoted one", QUOTE, act("accepted", stated=3, billed="post")),
        kept("the file does not read it", QUOTE, act("accepted", stated=3), without="act.billed"),
        untried("a bare output has no receipt", QUOTE, act("accepted")),
    )
    + cases(
        "prepay",
        "unclear-failure",
        broken("a decline gets a 200 that says nothing", act("unknown", declined(), status=200)),
        kept("it says that it failed", act("unknown", declined(), status=200, mapped=True)),
        kept("it gives an error", act("unknown", declined(), status=200, error_code="no")),
        kept("it is a 502", act("unknown", declined())),
        untried("the job was accepted before the decline", act("accepted"), declined()),
        untried("a second try worked", act("committed", declined(), provider())),
    )
    + cases(
        "prepay",
        "bad-declaration",
        broken("the manifest omits prepay", QUOTE, declaration_faults=("no prepay",)),
        broken("the price is not the plan's", quote("committed", **WHOLE | {"price": 4}), **PLAN),
        broken(
            "the operation is not in the plan",
            quote("committed", **WHOLE | {"priced": "x"}),
            **PLAN,
        ),
        broken(
            "the currency is not the plan's",
            quote("committed", **WHOLE | {"price_currency": "jpy"}),
            **PLAN,
        ),
        kept("it follows the plan", QUOTE, **PLAN),
        broken(
            "with no quote, a receipt has another price", done(billed="post", stated=4), **UNQUOTED
        ),
        broken("or an unknown operation", done(billed="x", stated=3), **UNQUOTED),
        kept("it follows the plan too", done(billed="post", stated=3), **UNQUOTED),
        kept("it is free", done(billed="no_op", stated=0, stated_in="jpy"), **UNQUOTED),
        untried("nothing is declared", QUOTE, without="declared"),
    )
)
CASES += cases(
    "prepay",
    "unstable-replay",
    broken(
        "a replay gives another amount", done(stated=3), act("committed", evidence="e1", stated=4)
    ),
    kept(
        "a replay says that nothing more is due",
        done(stated=3),
        act("committed", evidence="e1", stated=0),
    ),
    kept(
        "so too with no quote",
        done(stated=3),
        act("committed", evidence="e1", stated=0),
        without="quote",
    ),
)
