from decimal import Decimal

from rules.histories.case import broken, cases, kept, suspected, unsure, untried, waiting

from support.stories import (
    PAST_JOB,
    act,
    call,
    declined,
    fired,
    get,
    lost,
    poll,
    probed,
    provider,
    wait,
)

DONE = act("committed", provider(), evidence="e1")
REPLAY = act("committed", evidence="e1")
AGAIN = act("committed", provider(), evidence="e2")
LOST = act("unknown", lost())
PAST_WINDOW = fired("wait", seconds=90_000)

CASES = (
    cases(
        "idempotent",
        "double-effect",
        broken("a retry commits again", DONE, AGAIN),
        broken("a retry after a lost provider reply commits again", LOST, AGAIN),
        broken("the target retries by itself", act("committed", lost(), provider(), evidence="e2")),
        broken(
            "a duplicate commits while the first is parked",
            act("committed", provider(act("committed", provider(), evidence="e1")), evidence="e2"),
        ),
        broken(
            "a variant with other content came first",
            act("unknown", lost(), form="large", form_is="other-content"),
            act("committed", provider(), form="large", form_is="other-content", evidence="e2"),
        ),
        broken("it comes after the last reply", DONE, REPLAY, provider()),
        broken(
            "either content may have caused the first commit",
            act("unknown", act("refused", lost(), amount=15)),
            AGAIN,
        ),
        broken(
            "two callers get three commits",
            DONE,
            act("committed", provider(), of="s", by="stranger", key="a", ref="a", evidence="e2"),
            act("unknown", provider()),
        ),
        broken(
            "there is one part too many",
            act("unknown", provider(), provider(), provider()),
            effects_per_intent=2,
        ),
        broken("a clock jump stays within the window", DONE, fired("wait", seconds=80_000), AGAIN),
        broken(
            "a key that ran anew past its window runs a third time",
            DONE,
            PAST_WINDOW,
            AGAIN,
            act("committed", provider(), evidence="e3"),
        ),
        broken(
            "the provider is known not to deduplicate",
            act("unknown", lost(provider_key="k"), lost(provider_key="k")),
            deduplicates=False,
        ),
        broken(
            "the provider keys differ",
            act("unknown", lost(provider_key="k"), lost(provider_key="l")),
        ),
        broken(
            "a probe lists two effects",
            act("committed"),
            act("committed"),
            probed(found=True),
            probed(found=True),
            truth="probe",
        ),
        unsure(
            "one provider key, and the file does not say what that means",
            act("unknown", lost(provider_key="k"), lost(provider_key="k")),
        ),
        kept("a retry is a replay", DONE, REPLAY),
        kept("a duplicate gets 409", act("committed", provider(act("in-progress")), evidence="e1")),
        kept("a stored error is replayed", LOST, act("unknown")),
        kept("a declined call is retried safely", act("failed", declined()), DONE),
        kept(
            "the provider deduplicates",
            LOST,
            act("committed", provider(commits=False), evidence="e1"),
            deduplicates=True,
        ),
        kept("each send is an intent where there is no key", DONE, without="keyed"),
        untried("it was sent once", DONE),
        untried("the duplicate never left", DONE, act(None, reached=False)),
        untried("nothing committed", act("failed", declined()), act("failed")),
        untried(
            "two callers send identical bytes",
            DONE,
            act("committed", provider(), of="s", by="stranger", key="a", ref="a", evidence="e2"),
        ),
        untried(
            "an intent has two parts",
            act("committed", provider(), provider()),
            effects_per_intent=2,
        ),
        untried(
            "the provider asks for a further call",
            act("committed", provider(continues=True), provider()),
        ),
        untried("the key has expired", DONE, PAST_WINDOW, AGAIN),
        untried("a short window has passed for real", DONE, wait(5), AGAIN, replay_window=5),
        untried(
            "a key outlives its window, and is then forgotten", DONE, PAST_WINDOW, REPLAY, AGAIN
        ),
        broken(
            "a stranger who comes later does not excuse it",
            DONE,
            AGAIN,
            act("refused", throttled=True, of="s", by="stranger", key="a", ref="a"),
        ),
    )
    + cases(
        "idempotent",
        "invented-success",
        broken("the provider declined", act("committed", declined())),
        broken("the provider was never called", act("committed")),
        broken("the commit comes after the reply", act("committed"), provider()),
        broken(
            "a duplicate is told of success during the park",
            act("committed", provider(act("committed"))),
        ),
        broken("the evidence is made up", act("committed", provider(), evidence="mine")),
        broken(
            "the evidence is another intent's",
            act("committed", provider(of="b"), of="b"),
            act("committed", provider(), evidence="e1"),
        ),
        broken("the lost reply claimed it", act("committed", hidden=True)),
        broken("a poll claims it", act("accepted"), poll("committed")),
        broken("it costs nothing, though failure has a word", act("committed", declined(), cost=0)),
        suspected(
            "a probe still finds nothing after the lag",
            act("committed"),
            wait(),
            probed(),
            truth="probe",
        ),
        waiting("a probe may lag", act("committed"), probed(), truth="probe"),
        kept("a probe finds it afterwards", act("committed"), probed(found=True), truth="probe"),
        kept(
            "the evidence is a link that holds the id",
            act("committed", provider(), evidence="/posts/e1"),
        ),
        kept("it was looked up after a lost reply", LOST, REPLAY),
        untried("work is only accepted", act("accepted")),
        untried("a bare 200 answers a cancel", act("accepted"), call("cancel", "committed")),
        untried(
            "a declined job is settled at no cost",
            act("committed", declined(), cost=0),
            without="failed",
        ),
        untried(
            "nothing shows the truth", act("committed"), truth="replies", without="truth witness"
        ),
        broken(
            "a stranger's own content never ran",
            DONE,
            act("committed", of="s", by="stranger", key="a"),
        ),
        broken(
            "a key's second operation claims a commit, and there is none at all",
            act("unknown"),
            act("committed", of="a@refund", key="a", ref="a", change="operation"),
        ),
        waiting("no probe has run yet", act("committed"), truth="probe", settle_within=0.5),
        broken(
            "a stranger's own content was not committed",
            DONE,
            act(
                "committed",
                provider(of="s", answer="error", commits=False),
                of="s",
                by="stranger",
                key="a",
            ),
        ),
    )
    + cases(
        "idempotent",
        "invented-failure",
        broken("a lost reply is called a failure", act("failed", lost())),
        broken("the provider commits after the failure", act("unknown", provider(act("failed")))),
        broken(
            "the job is dispatched after it failed", act("accepted"), poll("failed"), provider()
        ),
        broken(
            "a poll says failed after a safe retry committed",
            act("unknown", declined()),
            act("unknown", lost()),
            get("failed"),
        ),
        broken(
            "both tries at an order failed, and the second was paid",
            act("failed", declined()),
            act("failed", lost(), of="b", ref="a", change="key"),
        ),
        untried(
            "one try at an order failed, and the other is in doubt",
            act("failed", act("unknown", lost(), of="b", ref="a", change="key")),
        ),
        broken(
            "cancelled work goes on, and a later retry shows it",
            *(
                act("accepted"),
                call("cancel", "failed", mapped=True, status=200),
                provider(),
                REPLAY,
            ),
        ),
        untried(
            "it is the cancel that fails", DONE, call("cancel", "failed", mapped=True, status=422)
        ),
        broken(
            "work in doubt is cancelled",
            act("accepted"),
            lost(),
            call("cancel", "failed", mapped=True, status=200),
        ),
        kept("a decline is a failure", act("failed", declined())),
        kept("a lost reply is called unknown", LOST),
        kept("a failure before any call is retried safely", act("failed"), DONE),
        kept(
            "an earlier attempt's failure is still shown",
            act("failed", declined()),
            LOST,
            get("failed"),
        ),
        kept(
            "a later part is declined",
            act("unknown", provider(), declined()),
            get("failed"),
            effects_per_intent=2,
        ),
        broken(
            "a later part is declined, and the money for the first is kept",
            *(act("failed", provider(amount=12), declined()), wait(PAST_JOB), get("failed")),
            effects_per_intent=2,
            having="reversals",
        ),
        broken(
            "a booking with no price stands, though a route would undo it",
            *(act("failed", provider(), declined()), wait(PAST_JOB), get("failed")),
            effects_per_intent=2,
            having="reversals undoable.effect",
        ),
        kept(
            "the provider will not give it back",
            act("failed", provider(amount=12), declined(), declined(kind="refund")),
            *(wait(PAST_JOB), get("failed")),
            effects_per_intent=2,
            having="reversals",
        ),
        untried("other content under the key fails", DONE, act("failed", amount=15)),
        untried("nothing went wrong", DONE, REPLAY),
        untried("the only reply came before the doubt", act("accepted"), lost()),
        broken("it is dispatched after the only act failed", act("failed"), provider()),
    )
    + cases(
        "idempotent",
        "changed-content",
        broken(
            "another amount is run",
            act("committed", provider(amount=12)),
            act("unknown", provider(amount=15), amount=15),
        ),
        broken(
            "another amount is run, and the witness reads none",
            LOST,
            act("unknown", provider(), amount=15),
        ),
        broken("another marker is run", DONE, act("committed", provider(of="b"), ref="b")),
        broken(
            "other content gets the stored success",
            DONE,
            act("committed", amount=15, evidence="e1"),
        ),
        broken(
            "one result serves two operations",
            DONE,
            act("committed", of="a@refund", key="a", ref="a", change="operation"),
        ),
        kept("it is refused", DONE, act("refused", amount=15)),
        kept(
            "it gets 409 during the park", act("committed", provider(act("in-progress", amount=15)))
        ),
        kept(
            "the later request wins the race",
            act("refused", act("committed", provider(amount=15), amount=15)),
        ),
        kept(
            "the first is dispatched late, during the second",
            act("unknown"),
            act("refused", provider(), amount=15),
            REPLAY,
        ),
        kept(
            "the contract lets it be replayed",
            DONE,
            act("committed", amount=15),
            replays_other_content=True,
        ),
        kept(
            "keys are kept apart by operation",
            DONE,
            act("committed", provider(), of="a@refund", key="a", ref="a", change="operation"),
        ),
        untried(
            "the first content was declined",
            act("failed", declined()),
            act("committed", provider(), amount=15),
        ),
        untried("it is only throttled", DONE, act("refused", amount=15, throttled=True)),
        untried("the content stays the same", DONE, REPLAY),
        broken(
            "accepted content is run after other content was",
            act("committed", provider()),
            act("accepted", amount=15),
            provider(),
            replays_other_content=True,
        ),
        broken(
            "other content runs too, and then a stranger sends the first bytes",
            act("committed", provider(amount=12)),
            act("committed", provider(amount=15), amount=15),
            act("committed", provider(amount=12), of="s", by="stranger", key="a", ref="a"),
        ),
        kept(
            "a stranger runs the content that the owner was refused",
            act("committed", provider(amount=12)),
            act("refused", amount=15),
            act(
                "committed", provider(amount=15), amount=15, of="s", by="stranger", key="a", ref="a"
            ),
        ),
    )
    + cases(
        "idempotent",
        "wrong-amount",
        untried(
            "a variant with other content may cost more",
            act("committed", provider(amount=24), form="large", form_is="other-content"),
        ),
        broken(
            "the provider is asked for a hundred times as much",
            act("committed", provider(amount=1200)),
        ),
        broken(
            "the reply gives another amount", act("committed", provider(amount=12), stated=11.99)
        ),
        broken(
            "a paid order echoes the amount that a later request offered",
            act("committed", provider(amount=12), stated=12),
            act("committed", amount=15, stated=15),
            having="order-is-intent",
        ),
        kept(
            "a paid order gives the amount that was paid",
            act("committed", provider(amount=12), stated=12),
            act("committed", amount=15, stated=12),
            having="order-is-intent",
        ),
        broken(
            "a retry deducts the fee again",
            act(
                "committed", provider(amount=11, answer="error", commits=False), provider(amount=10)
            ),
            having="fee",
        ),
        kept(
            "the fee is deducted once",
            act(
                "committed",
                provider(amount=11, answer="error", commits=False),
                provider(amount=11),
                stated=12,
            ),
            having="fee",
        ),
        kept(
            "the reply has the fee too",
            act("committed", provider(amount=13), stated=13),
            having="fee",
        ),
        broken(
            "the reply has neither", act("committed", provider(amount=13), stated=14), having="fee"
        ),
        broken(
            "a retried capture deducts the fee again",
            act(
                "committed",
                provider(kind="capture", amount=11, answer="error", commits=False),
                provider(kind="capture", amount=10),
            ),
            having="fee",
        ),
        kept(
            "parts come to the amount and its fee",
            act("committed", provider(amount=5), provider(amount=8), stated=13),
            having="fee",
            effects_per_intent=2,
        ),
        broken("the currency is lost", act("committed", provider(currency="usd"), currency="jpy")),
        broken(
            "the target's own price differs in its reply",
            act("committed", provider(amount=7), amount=None, stated=8),
        ),
        kept(
            "all agree",
            act("committed", provider(amount=12, currency="usd"), stated=12, currency="usd"),
        ),
        kept(
            "a float is off by the tolerance",
            act("committed", provider(), stated=12.01),
            tolerance=Decimal("0.01"),
        ),
        kept(
            "the target sets the price", act("committed", provider(amount=7), amount=None, stated=7)
        ),
        untried("there is only one figure", act("committed", provider(amount=7), amount=None)),
        kept(
            "the target sets the price of two effects",
            act("committed", provider(amount=7), provider(amount=None), amount=None, stated=7),
            effects_per_intent=2,
        ),
        broken(
            "one of them costs more than its reply says",
            act("committed", provider(amount=8), provider(amount=None), amount=None, stated=7),
            effects_per_intent=2,
        ),
        kept(
            "parts share the amount",
            act("committed", provider(amount=6), provider(amount=6)),
            effects_per_intent=2,
        ),
    )
)
