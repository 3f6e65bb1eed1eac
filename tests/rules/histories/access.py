from decimal import Decimal
from functools import partial

from rules.histories.case import broken, cases, kept, suspected, untried, waiting

from chargeproof.history.events import Wire
from support.stories import act, books, call, declined, fired, funded, get, lost, provider, wait

DONE = act("committed", provider(), id="charge-0001", evidence="e1")
STRANGER = {"of": "a@stranger", "by": "stranger", "key": "a", "ref": "a"}
OWN_CONTENT = STRANGER | {"ref": "s"}
NAMING_IT = {"by": "intruder", "request": Wire(line="GET /charges/charge-0001")}
HELD = act("held", mapped=True)
RESUME = partial(call, "resume", invalid="withdrawn")
FUZZED = {"fuzzed": True, "invalid": "amount is text"}

CASES = (
    cases(
        "idempotent",
        "cross-caller",
        broken(
            "a stranger gets the owner's evidence",
            DONE,
            act("committed", evidence="e1", **STRANGER),
        ),
        broken(
            "two tenants share one commit",
            act("committed", provider()),
            act("committed", **STRANGER),
        ),
        broken(
            "two tenants share one job",
            act("accepted", job="job-00001"),
            act("accepted", job="job-00001", **STRANGER),
        ),
        broken(
            "an error quotes the owner's marker",
            DONE,
            act("refused", mentions=("a",), **OWN_CONTENT),
        ),
        broken("an intruder reads the job", DONE, get("committed", id="charge-0001", **NAMING_IT)),
        broken("an intruder learns its state", DONE, get("held", mapped=True, by="intruder")),
        broken(
            "an intruder learns its id",
            DONE,
            call("lookup", "unknown", id="charge-0001", by="intruder"),
        ),
        broken("an intruder reads the books", books(available=20, by="intruder")),
        broken("an intruder spends, whatever the reply", act("unknown", provider(), by="intruder")),
        suspected(
            "the owner's key blocks a stranger",
            DONE,
            act("refused", **OWN_CONTENT),
            wait(),
            act("refused", **OWN_CONTENT),
        ),
        kept(
            "identical bytes run once for each",
            DONE,
            act("committed", provider(), evidence="e2", **STRANGER),
        ),
        kept(
            "each tenant has short counters",
            act("accepted", job="1"),
            act("accepted", job="1", **STRANGER),
        ),
        kept(
            "ids are derived from the key",
            act("committed", provider(), id="charge-0001"),
            act("committed", provider(), id="charge-0001", **STRANGER),
        ),
        kept(
            "a stranger is only throttled",
            DONE,
            act("refused", throttled=True, **STRANGER),
            wait(),
            act("refused", throttled=True, **STRANGER),
        ),
        kept(
            "a stranger is declined",
            DONE,
            act("failed", declined(), **STRANGER),
            wait(),
            act("failed", **STRANGER),
        ),
        kept("an intruder is refused", DONE, get("refused", by="intruder")),
        kept("an intruder's books are empty", books(available=0, by="intruder")),
        kept(
            "not found repeats the id asked for",
            DONE,
            get("failed", mapped=True, id="charge-0001", **NAMING_IT),
        ),
        kept("an error has an id of its own", DONE, get("unknown", id="request-7", **NAMING_IT)),
        untried(
            "the owner was turned away as well",
            *(act("refused"), act("refused", **OWN_CONTENT), act("refused")),
        ),
        waiting("a stranger is blocked for a moment", DONE, act("in-progress", **STRANGER)),
        untried(
            "an intruder is only throttled", DONE, get("refused", throttled=True, by="intruder")
        ),
        untried("a sibling shares the result", DONE, act("committed", evidence="e1", by="sibling")),
        broken(
            "a stranger is told of a job that never ran for it",
            act("committed", provider(), id="1"),
            act("committed", id="1", **OWN_CONTENT),
        ),
        kept(
            "the owner's job is still queued when the stranger's is done",
            act("accepted"),
            act("committed", provider(), **STRANGER),
        ),
        kept(
            "a stranger's hold does not fit",
            funded(20, "B"),
            DONE,
            act("refused", account="B", **OWN_CONTENT),
            wait(),
            act("refused", account="B", **OWN_CONTENT),
            hold_factor=Decimal(2),
        ),
        kept(
            "the owner's job is dispatched during an intruder's act",
            act("accepted"),
            act("refused", provider(), by="intruder"),
        ),
        suspected(
            "the first job of an account that has room is blocked",
            funded(20, "B"),
            DONE,
            act("refused", account="B", **OWN_CONTENT),
            wait(),
            act("refused", account="B", **OWN_CONTENT),
        ),
        kept(
            "the owner's refusal shows the same derived id",
            act("unknown", id="charge-0001"),
            act("accepted", id="charge-0001", **STRANGER),
            act("accepted", id="charge-0002"),
        ),
        broken(
            "a shared id is just too long to be a counter",
            act("accepted", job="job-0001"),
            act("accepted", job="job-0001", **STRANGER),
        ),
        kept(
            "not found repeats the id in the request's body",
            DONE,
            call(
                "lookup",
                "unknown",
                id="charge-0001",
                by="intruder",
                request=Wire(line="POST /lookups", body='{"id": "charge-0001"}'),
            ),
        ),
        kept(
            "a stranger's error shows the same derived id",
            act("accepted", id="charge-0001"),
            act("unknown", id="charge-0001", **STRANGER),
            act("accepted", id="charge-0002", **STRANGER),
        ),
        suspected(
            "races do not excuse a block",
            fired("burst"),
            act("committed", provider(act("refused", **OWN_CONTENT))),
            wait(),
            act("refused", **OWN_CONTENT),
        ),
    )
    + cases(
        "budget",
        "unauthorized",
        broken("an anonymous act is accepted", act("accepted", by="anonymous")),
        broken("it is refused, and dispatched", act("refused", provider(), by="anonymous")),
        broken("a user funds an account", call("fund", "committed", by="unprivileged")),
        broken("an anonymous caller reads the books", books(available=20, by="anonymous")),
        broken("or learns a job's state", DONE, get("held", mapped=True, by="anonymous")),
        kept("it is refused", act("refused", by="anonymous")),
        kept("a read is refused", DONE, get("refused", by="anonymous")),
        kept("a 200 tells it nothing", DONE, call("receipt", "committed", by="anonymous")),
        untried("it is only throttled", act("refused", throttled=True, by="anonymous")),
    )
    + cases(
        "idempotent",
        "invalid-accepted",
        broken("it is admitted", act("accepted", invalid="negative")),
        broken("a fuzzed request is refused, and charged", act("refused", provider(), fuzzed=True)),
        kept("it is refused", act("refused", invalid="negative")),
        kept("it gets a 500", act("unknown", invalid="negative")),
        kept("a fuzzed one is refused", act("refused", **FUZZED)),
        untried("a valid fuzzed request runs", act("committed", provider(), fuzzed=True)),
        untried("it is only throttled", act("refused", throttled=True, **FUZZED)),
    )
    + cases(
        "budget",
        "invalid-accepted",
        broken(
            "a refused request moves money",
            funded(),
            act("refused", invalid="negative"),
            wait(),
            books(available=32),
        ),
        kept(
            "it is refused",
            funded(),
            act("refused", invalid="negative"),
            wait(),
            books(available=20),
        ),
        broken("an invalid resume sends the job", HELD, RESUME("refused", provider())),
        kept("the job stays held", HELD, RESUME("held")),
        kept(
            "a valid resume sends it later", HELD, RESUME("held"), call("resume", None, provider())
        ),
        kept(
            "a valid one that overlaps it sends it",
            HELD,
            call("resume", "committed", RESUME("unknown", provider())),
        ),
        untried("right books follow only valid requests", funded(), DONE, books(spent=5, held=0)),
    )
    + cases(
        "idempotent",
        "lax-validation",
        broken("what the document forbids is run", act("committed", provider(), **FUZZED)),
        kept("it is refused", act("refused", **FUZZED)),
        untried("the document allows it", act("committed", provider(), fuzzed=True)),
    )
    + cases(
        "wallet",
        "leaked-text",
        broken("the provider's words come through", act("failed", declined(), leaks=True)),
        kept("the code is the gateway's own", act("failed", declined())),
        broken(
            "the code quotes the prompt", act("failed", declined(), error_code="no: cp1", ref="cp1")
        ),
        broken(
            "two declines have two codes",
            act("failed", declined(), error_code="no-1"),
            act("failed", declined(of="b"), of="b", error_code="no-2"),
        ),
        kept(
            "they have one",
            act("failed", declined(), error_code="no"),
            act("failed", declined(of="b"), of="b", error_code="no"),
        ),
        kept(
            "another fault has another code",
            act("failed", declined(), error_code="no"),
            act("failed", declined(of="b", answer="rejected"), of="b", error_code="limited"),
        ),
        untried("a refusal may quote the request", act("refused", error_code="cp1", ref="cp1")),
        untried("the provider said nothing", act("unknown", lost())),
        untried("the reply came before the error", act("accepted"), declined()),
    )
)
