from rules.histories.case import broken, cases, kept, suspected, untried, waiting

from support.stories import act, books, funded, get, looked_up, lost, provider, wait

# A turn with a ceiling of 3 holds 6.
ONE_SLOT = {"slots": 1}


def turn(says, *during, of="a", mode="wallet", **fields):
    return act(says, *during, of=of, amount=3, funding=mode, **fields)


def run(*parked, of="a", **fields):
    return turn("committed", provider(*parked, of=of, cost=1), of=of, **fields)


def paid_by(source, says="committed", **fields):
    """A reply's `funding`, which shares its name with the request's."""

    def step(writer):
        writer.reply(writer.send("get", amount=3), says, funding=source, **fields)

    return step


def held(source, mode="auto", **fields):
    """The provider billed 1, and its reply was lost."""
    first = turn("accepted", lost(cost=1), mode=mode)
    return lambda writer: writer.play([first, paid_by(source, "held", **fields)])


ELSEWHERE = run(of="b", account="B")
RICH = funded(6, owner=6, starter=6)

CASES = (
    cases(
        "wallet",
        "concurrent-turn",
        broken("a second starts during the first", funded(), run(run(of="b"))),
        broken(
            "a second starts while the first is unresolved",
            funded(),
            turn("unknown", lost(cost=1)),
            run(of="b"),
        ),
        kept(
            "the second is refused, though it fits", funded(), wait(), run(turn("refused", of="b"))
        ),
        untried(
            "the first was delivered, and only its bill is open",
            funded(),
            turn("committed", provider(cost=1, final=False)),
            run(of="b"),
        ),
        untried(
            "the first was delivered at its second asking",
            *(funded(), turn("refused"), turn("committed", provider(cost=1, final=False))),
            run(of="b"),
        ),
        untried(
            "a lookup shows that the first was delivered, and only its bill is open",
            *(funded(), turn("unknown", lost(cost=1)), looked_up(shown=("e1",))),
            *(run(of="b"), get("committed")),
        ),
        broken(
            "the first is still held after such a lookup",
            *(funded(), turn("unknown", lost(cost=1)), looked_up(shown=("e1",))),
            *(run(of="b"), get("held")),
        ),
        broken(
            "the first is said to be unresolved until its bill comes",
            funded(),
            turn("unknown", provider(cost=1, final=False), mapped=True),
            run(of="b"),
        ),
        untried("they come in turn", funded(), run(), run(of="b")),
        untried(
            "the first is billed, and its reply is slow",
            funded(),
            turn("committed", provider(cost=1), run(of="b")),
        ),
        untried("the other is on another account", funded(), funded(account="B"), run(ELSEWHERE)),
        kept(
            "the second is refused while the first is unresolved",
            funded(),
            turn("unknown", lost(cost=1)),
            turn("refused", of="b"),
        ),
        untried(
            "the second gets no reply", funded(), turn("unknown", lost(cost=1)), turn(None, of="b")
        ),
    )
    + cases(
        "wallet",
        "slot-overrun",
        broken("there is one too many", run(ELSEWHERE), **ONE_SLOT),
        kept(
            "it is refused, though it fits",
            funded(account="B"),
            wait(),
            run(turn("refused", of="b", account="B")),
            **ONE_SLOT,
        ),
        untried("there is a slot for each", run(ELSEWHERE), slots=2),
        untried(
            "a turn that the gateway gave up on frees its slot",
            turn("unknown", lost(ELSEWHERE, cost=1)),
            **ONE_SLOT,
        ),
        untried("there is no limit", run(ELSEWHERE), slots=None),
        untried(
            "two tenants send identical bytes, and only one turn runs",
            run(),
            turn("held", of="s", by="stranger", ref="a", account="B"),
            **ONE_SLOT,
        ),
    )
    + cases(
        "wallet",
        "false-refusal",
        suspected(
            "a held turn keeps its slot",
            funded(account="B"),
            turn("held", lost(cost=1)),
            wait(),
            turn("refused", of="b", account="B"),
            **ONE_SLOT,
        ),
        untried(
            "another spelling of the request may be refused",
            funded(6),
            wait(),
            turn("refused", form="no-key", form_is="same-intent"),
        ),
        untried(
            "the hold of twice the ceiling does not fit", funded(5.99), wait(), turn("refused")
        ),
    )
    + cases(
        "wallet",
        "wrong-funding",
        broken("auto skips the owner", RICH, run(mode="auto"), paid_by("starter")),
        broken(
            "starter falls back on the wallet", funded(6), run(mode="starter"), paid_by("wallet")
        ),
        suspected(
            "the wrong funds move",
            RICH,
            run(mode="auto"),
            paid_by("owner"),
            books(owner=5, starter=5),
            wait(),
            books(owner=5, starter=5),
        ),
        waiting(
            "the funds may lag", RICH, run(mode="auto"), paid_by("owner"), books(owner=6, starter=6)
        ),
        kept(
            "auto draws on the owner",
            RICH,
            run(mode="auto"),
            paid_by("owner"),
            books(owner=5, starter=6),
        ),
        kept(
            "auto passes over funds that are too small",
            funded(6, owner=5, starter=6),
            run(mode="auto"),
            paid_by("starter"),
        ),
        broken(
            "the starter allowance runs on a paid engine",
            funded(6, starter=6),
            run(mode="auto"),
            paid_by("starter"),
            free_engine="free",
        ),
        kept(
            "it runs on the free one",
            funded(6, starter=6),
            turn("committed", provider(cost=1, route="free"), mode="auto"),
            paid_by("starter"),
            free_engine="free",
        ),
        kept(
            "the owner pays for any engine",
            RICH,
            run(mode="auto"),
            paid_by("owner"),
            free_engine="free",
        ),
        untried("the wallet was asked for", RICH, run(), paid_by("wallet")),
        untried(
            "a second turn has moved the funds too",
            RICH,
            run(),
            run(of="b", mode="auto"),
            books(owner=5),
            wait(),
            books(owner=5),
        ),
        kept(
            "the funds were read before the turn had settled",
            RICH,
            run(books(owner=6, starter=6), mode="auto"),
            paid_by("owner"),
        ),
    )
    + cases(
        "wallet",
        "double-charge",
        broken(
            "the starter allowance pays, and the wallet too",
            RICH,
            run(mode="starter"),
            paid_by("starter"),
            wait(),
            books(spent=1, held=0),
        ),
    )
    + cases(
        "wallet",
        "wrong-amount",
        broken(
            "the books differ from the stated charge",
            funded(),
            run(charge=2),
            wait(),
            books(spent=2.5, held=0),
        ),
        kept(
            "a markup stays within the hold",
            funded(),
            run(charge=2),
            wait(),
            books(spent=2, held=0),
        ),
        broken(
            "a held turn's charge leaves its hold out",
            held("wallet", "wallet", charge=1),
            having="charge-includes-hold",
        ),
        kept(
            "it includes the hold",
            held("wallet", "wallet", charge=6),
            having="charge-includes-hold",
        ),
        untried("its charge may be what it has paid so far", held("wallet", "wallet", charge=0)),
        untried(
            "nothing was billed, so the hold may have gone back",
            turn("accepted", lost(commits=False)),
            get("held", charge=0),
        ),
        broken("nothing is reserved for a lost bill", held("starter", cost=0, provider_reserved=0)),
        kept("the reservation covers it", held("starter", cost=0, provider_reserved=1)),
        broken("the owner's hold is not shown", held("owner", owner_charge=0)),
        kept("it need be no more than the ceiling", held("owner", owner_charge=3)),
        suspected(
            "the owner pays more than the reply says",
            RICH,
            run(mode="auto"),
            paid_by("owner", owner_charge=1),
            wait(),
            books(owner=4),
        ),
        waiting(
            "the owner's books may lag",
            RICH,
            run(mode="auto"),
            paid_by("owner", owner_charge=1),
            books(owner=4),
        ),
        kept(
            "the owner pays what it says",
            RICH,
            run(mode="auto"),
            paid_by("owner", owner_charge=2),
            books(owner=4),
        ),
        kept("the charge is not stated", funded(), run(), wait(), books(spent=6, held=0)),
        broken(
            "the reply charges the cost, and the books more",
            funded(),
            run(charge=1),
            wait(),
            books(spent=1.5, held=0),
        ),
        broken(
            "the reply charges the whole hold, and the books less",
            funded(),
            run(charge=6),
            wait(),
            books(spent=1.5, held=0),
        ),
        kept(
            "the starter allowance pays, and the wallet stays whole",
            RICH,
            run(mode="starter"),
            paid_by("starter"),
            wait(),
            books(spent=0, held=0),
        ),
        kept(
            "an unstated charge may be the bare cost",
            funded(),
            run(),
            wait(),
            books(spent=1, held=0),
        ),
    )
)
