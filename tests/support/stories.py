"""Literal histories. What is nested in a call happens between its request and its reply.

    act("committed", provider(), evidence="e1")

The provider numbers its commits e1, e2 and so on. `of` names an intent, with its key and marker.
"""

from decimal import Decimal
from functools import partial

from chargeproof.contracts import CONTRACTS
from chargeproof.history import events
from chargeproof.history.story import Story
from chargeproof.judge.story import judge
from chargeproof.model.money import Money
from chargeproof.model.plan import Plan, Step
from chargeproof.model.terms import Terms
from chargeproof.rules import conformance
from chargeproof.rules.applicability import judgeable

CAPABILITIES = frozenset(
    need
    for contract in CONTRACTS.values()
    for rule in contract.rules
    for needs in rule.needs
    for need in needs.split("|")
) | {"plans", "evidence", "errors-commit", "quote.token", "quote.price", "quote.priced"}
CAPABILITIES -= {"top-up"}  # which would make every `fund` add
CAPABILITIES -= {"own-queue", "refunds"}  # which change what a platform owes
STATUS = {"accepted": 202, "in-progress": 409, "refused": 422, "failed": 402, "unknown": 502}
SENT = frozenset(events.Sent.__struct_fields__) - {"size"}  # here, that of an artifact
PAST_LAG, PAST_JOB, PAST_LEASE = 3.5, 6, 64


def terms_of(contract="idempotent", without="", having="", **given):
    own = CONTRACTS[contract]
    quotes = {"quote", "act.billed"} if "quote" in (*own.required, *own.optional) else set()
    capabilities = (CAPABILITIES - {"quote"}) | own.capabilities | quotes | set(having.split())
    given = {"money": Money("decimal-string"), **own.terms, **given}
    capabilities = capabilities.union(having.split()).difference(without.split())
    return Terms(contract=contract, capabilities=capabilities, **given)


class Writer:
    def __init__(self, terms, plan=1, steps=1, purpose="sweep", **began):
        self.story, self.plan = Story(terms), plan
        self.seq, self.at, self.effects = 0, 0.0, 0
        self.add(events.Began(spec=Plan(steps=(Step(),) * steps), purpose=purpose, **began))

    def add(self, event):
        self.seq, self.at = self.seq + 1, self.at + 0.001
        event.seq, event.at, event.plan = self.seq, self.at, self.plan
        self.story.add(event)

    def play(self, steps):
        for step in steps:
            step(self)
        return self.story

    def send(self, kind, of="a", **fields):
        about = {"key": of, "ref": of, "amount": 12}
        given = ({} if kind in ("fund", "balance", "alias") else about) | fields
        given.setdefault("operation", kind)
        number = self.seq
        self.add(events.Sent(call=number, kind=kind, subject=of, **_exact(given)))
        return number

    def reply(self, call, says, reached=True, hidden=False, status=None, **fields):
        """`says` is None for no reply. `stated` and `stated_in` are its amount and currency."""
        names = {"stated": "amount", "stated_in": "currency"}
        read = _exact({names.get(name, name): value for name, value in fields.items()})
        reading = events.Reading(outcome=says or "unknown", **read)
        status = status or (says and STATUS.get(says, 200))
        self.add(
            events.Replied(
                call=call, status=status, reached=reached, hidden=hidden, reading=reading
            )
        )

    def arrive(self, of="a", **fields):
        number = self.seq
        self.add(events.Arrived(visit=number, ref=of, **_exact(fields)))
        return number

    def commit(self, visit, **fields):
        self.effects += 1
        self.add(events.Committed(visit=visit, effect=f"e{self.effects}", **_exact(fields)))
        return f"e{self.effects}"

    def answer(self, visit, answer="ok", **fields):
        fields = {"heard": answer != "dropped", **fields}
        self.add(events.Answered(visit=visit, answer=answer, **fields))


def _exact(fields):
    return {
        name: Decimal(str(v)) if type(v) in (int, float) and name != "size" else v
        for name, v in fields.items()
    }


def call(kind, says, *during, **fields):
    def step(writer):
        number = writer.send(kind, **{n: v for n, v in fields.items() if n in SENT | {"of"}})
        writer.play(during)
        writer.reply(number, says, **{n: v for n, v in fields.items() if n not in SENT | {"of"}})

    return step


act, get, poll, quote = (partial(call, kind) for kind in ("act", "get", "poll", "quote"))
books = partial(call, "balance", "committed")


def provider(
    *parked, answer="ok", commits=True, final=True, fault=None, note="", cut=False, slow=0, **fields
):
    """One call to the witness. What is nested happens while it is parked, before its commit.

    It answers `slow` seconds after that commit.
    """

    def step(writer):
        commit = {"cost": 5} | {n: v for n, v in fields.items() if n in ("cost", "continues")}
        visit = writer.arrive(**{n: v for n, v in fields.items() if n not in commit})
        writer.play([fired("overlap"), *parked] if parked else [])
        shown = (writer.commit(visit, **commit),) if commits else ()
        writer.play([fired(fault), wait(slow)] if fault else [wait(slow)])
        billed = shown if final and answer == "ok" else ()
        writer.answer(visit, answer, final=billed, note=note, cut=cut)

    return step


lost = partial(provider, answer="dropped", fault="provider-reply-lost")
declined = partial(provider, answer="declined", commits=False, fault="provider-decline")


def looked_up(*final, kind="lookup", answer="ok", **fields):
    """A call to another route of the witness, which gives the final bill of these effects."""
    return lambda writer: writer.answer(writer.arrive(kind=kind), answer, final=final, **fields)


def probed(found=False):
    def step(writer):
        writer.arrive("", kind="probe")
        if found:
            writer.commit(writer.arrive(), probed=True)

    return step


def fired(fault, **fields):
    return lambda writer: writer.add(events.Fired(fault=fault, **fields))


def funded(amount=20, account="A", **fields):
    given = _exact({"amount": amount, **fields})
    return lambda writer: writer.add(events.Funded(account=account, **given))


def wait(seconds=PAST_LAG):
    def step(writer):
        writer.at += seconds

    return step


def problem(rule=conformance.schema_violation.id, place="#/a"):
    return {"checked": True, "problems": (events.Problem(rule=rule, message="no", place=place),)}


def judged(story):
    return judge(story, judgeable(CONTRACTS[story.terms.contract].rules, story.terms))
