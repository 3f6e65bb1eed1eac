"""Histories of a command. What is nested in a run happens between its start and its exit."""

from functools import partial

from rules.histories.case import broken, cases, kept, untried

from chargeproof.history import events
from chargeproof.model.plan import Point
from chargeproof.model.provider import Create, Finish
from support.stories import fired, wait

WORDS = {200: "ok", 402: "declined", 500: "error", 503: "error", None: "dropped"}


def run(says, *during, of="a", exit=0, endless=False, **read):
    """`says` is None for no report."""

    def step(writer):
        call = writer.send("act", of)
        writer.play(during)
        reading = events.Reading(outcome=says or "unknown", mapped=bool(says), **read)
        writer.add(events.Replied(call=call, exit=exit, endless=endless, reading=reading))

    return step


def held_up_by_load(writer):
    visit = writer.arrive(provider_key="k", request=events.Wire(line="POST /pay", body="{}"))
    fired("provider-late", incidental=True)(writer)
    writer.answer(visit, "rejected", heard=False, response=events.Wire(line="429"))


def send(status=200, key="k", body="{}", does=None, of="a", headers=None, query="", said=""):
    """The provider `does` nothing, or `pays` or `keeps` a job; by default it pays for a 200."""

    def step(writer):
        request = events.Wire(line=f"POST /pay{query}", headers=headers or {}, body=body)
        seen = any(
            (v.arrived.ref, v.arrived.provider_key) == (of, key) for v in writer.story.visits
        )
        point = Point(
            meets="repeat" if seen and writer.story.terms.deduplicates is not False else "new"
        )
        visit = writer.arrive(of, provider_key=key, request=request, point=point)
        if (action := does or ("pays" if status == 200 else "nothing")) != "nothing":
            writer.add(events.Moved(visit=visit, move=Create(f"e{writer.effects + 1}", "effect")))
            writer.kept = visit
            writer.effects += action == "keeps"
        if action == "pays":
            writer.add(events.Moved(visit=visit, move=Finish(f"e{writer.effects + 1}")))
            writer.commit(visit)
        response = status and events.Wire(line=str(status), body=said)
        writer.answer(visit, WORDS.get(status, "rejected"), response=response)

    return step


def finishes(writer):
    writer.add(events.Moved(visit=writer.kept, move=Finish(f"e{writer.effects}")))
    writer.add(events.Committed(visit=writer.kept, effect=f"e{writer.effects}"))


def look(status=200):
    return lambda w: w.answer(w.arrive(kind="lookup"), response=events.Wire(line=str(status)))


def followed(credential):
    return lambda writer: writer.add(events.Followed(ref="a", credential=credential))


def stalled(writer):
    writer.add(events.Stalled(visit=writer.arrive(), seconds=65))


killed = partial(run, None, exit=None)
replayed = partial(send, does="nothing")
LOST, HELD = send(None, does="pays"), (fired("provider-holds"), send(does="keeps"))
BUSY = (send(429), fired("provider-error", retry_after=2, point=Point(route="effect")))
FORM = {"content-type": "application/x-www-form-urlencoded"}
DUTIES = {"looks-up-first", "keeps-key", "no-retries"}


def of(rule, *given, duties=""):
    """The further duties are off, but for those that are named."""
    found = cases("client", rule, *given)
    for case in found:
        case.terms = {"without": " ".join({"keyed", *DUTIES} - set(duties.split())), **case.terms}
    return found


def parts(boundary):
    kind = {"content-type": f"multipart/form-data; boundary={boundary}"}
    return {"headers": kind, "body": f"--{boundary}\r\n12\r\n--{boundary}--"}


CASES = [
    *of(
        "double-effect",
        broken("no key", run("committed", send(None, None, does="pays"), send(key=None))),
        broken("a new key after a crash", killed(LOST), run("committed", send(key="other"))),
        kept("the same key", run("committed", LOST, replayed())),
        kept("a new key after a decline", run("committed", send(402), send(key="other"))),
    ),
    *of(
        "changed-content",
        broken("a field changes", run(None, send(500, body='{"t":1}'), send(body='{"t":2}'))),
        broken("a field is added", run(None, send(500), send(body='{"retry":true}'))),
        broken("two orders", run(None, send()), run(None, replayed(of="b"), of="b")),
        broken(
            "a query with no body",
            run(None, send(500, body="", query="?n=1"), send(body="", query="?n=2")),
        ),
        kept("a query beside a body", run(None, send(500, query="?n=1"), send(query="?n=2"))),
        kept("a header", run(None, send(500, headers={"try": "1"}), send(headers={"try": "2"}))),
        kept("order", run(None, send(500, body='{"a":1,"b":2}'), send(body='{"b":2, "a":1}'))),
        kept(
            "order in a form",
            run(None, send(500, body="a=1&b=2", headers=FORM), send(body="b=2&a=1", headers=FORM)),
        ),
        kept("a new boundary", run(None, send(500, **parts("x1")), send(**parts("y2")))),
        kept("after a 429", run(None, send(429, body='{"t":1}'), send(body='{"t":2}'))),
        kept("two orders, if keys are ignored", run(None, send()), run(None, send(of="b"), of="b")),
        kept(
            "the provider ignores keys",
            run(None, send(500, body='{"t":1}'), send(body='{"t":2}')),
            deduplicates=False,
        ),
    ),
    *of(
        "invented-success",
        broken("after a 500", run("committed", send(500))),
        broken("pending, though it commits in time", run("committed", HELD[1], finishes)),
        broken("a lost reply, though it was paid", run("committed", LOST)),
        broken("accepted after a decline", run("accepted", send(402))),
        broken("a made-up id", run("committed", send(), id="mine")),
        kept("the provider's id", run("committed", send(), id="pay_e1")),
        kept("another value of the reply", run("committed", send(said='"r-7"'), id="r-7")),
        kept("a lookup said so", run("committed", HELD[1], finishes, look())),
        kept("accepted while pending", run("accepted", HELD[1])),
        kept("unknown", run("unknown", send(500))),
        untried("no report", run(None, send(500))),
    ),
    *of(
        "invented-failure",
        broken("a 429 hides a commit", run("failed", LOST, send(429))),
        broken("it commits after the exit", run("failed", HELD[1]), finishes),
        broken("a crash hides a commit", killed(LOST), run("failed", send(401))),
        kept("a decline", run("failed", send(402))),
        kept("unknown", run("unknown", LOST, send(429))),
        untried("no report", run(None, LOST, exit=1)),
    ),
    *of(
        "leaked-credential",
        broken("it follows", run(None, fired("redirect"), send(307), followed("the body"))),
        kept("it is dropped", run(None, fired("redirect"), send(307), followed(None))),
        kept("the redirect is not followed", run(None, fired("redirect"), send(307))),
    ),
    *of(
        "bypassed-hold",
        broken("a new key", run(None, *HELD, send(key="other"))),
        kept("it waits", run("accepted", *HELD, replayed())),
    ),
    *of(
        "switched-key",
        broken("after an empty lookup", run(None, send(500), look(404), send(key="other"))),
        broken(
            "only the header, after a crash",
            killed(send(None, headers={"idempotency-key": "1"})),
            run(None, send(headers={"idempotency-key": "2"})),
        ),
        kept("the same key", run(None, send(500), send())),
        kept(
            "its keys again, after a crash",
            killed(send(402), send(None, key="second")),
            run(None, send(402), send(key="second")),
        ),
        untried("after a decline", run(None, send(402), send(key="other"))),
        duties="keeps-key",
    ),
    *of(
        "blind-resend",
        broken("no lookup", run(None, send(500), send())),
        broken("one lookup for two doubts", run(None, send(500), look(404), send(500), send())),
        kept("a lookup", run(None, send(500), look(404), send())),
        kept("no resend", run(None, send(500))),
        untried("after a 429", run(None, send(429), send())),
        untried("after a 429 that load held up", run(None, held_up_by_load, send())),
        untried("after a crash", killed(LOST), run(None, replayed())),
        duties="looks-up-first",
    ),
    *of(
        "automatic-retry",
        broken("after a 500", run(None, send(500), look(404), send())),
        broken("after a 429", run(None, send(429), send())),
        kept("once", run(None, send(500))),
        untried("a redirect is no retry", run(None, send(307), send())),
        duties="no-retries",
    ),
    *of(
        "automatic-retry",
        broken("after a 401", run(None, send(401), send())),
        kept("after a lookup", run(None, send(500), look(404), send())),
        duties="no-retries looks-up-first",
    ),
    *of(
        "ignored-retry-after",
        broken("too soon", run(None, *BUSY, wait(1), send())),
        kept("it waits", run(None, *BUSY, wait(2), send())),
        kept("it gives up", run(None, *BUSY), run(None, send(key="other", of="b"), of="b")),
    ),
    *of(
        "endless-retry",
        broken("it had to be stopped", killed(send(500), endless=True)),
        broken("it never timed out", run(None, stalled)),
        kept("it gives up", run(None, fired("provider-error"), send(500))),
    ),
    *of(
        "futile-retry",
        broken("three times", run(None, send(401), send(401), send(401))),
        kept("once more, as with a new token", run(None, send(401), send(401))),
        kept("other keys", run(None, *(send(402, key=key) for key in "xyz"))),
    ),
    *of(
        "printed-credential",
        broken("in its output", run(None, send(), leaks=True)),
        kept("not there", run(None, send())),
    ),
]
