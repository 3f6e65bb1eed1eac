"""Measuring what the target file does not say, or says wrongly, in the target's own traffic."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, Final

from ..contracts.binding import usual_job_within
from ..environment.session import Session
from ..history.events import Learnt
from ..history.story import Story
from ..model.money import ZERO, Format, Money, NotMoney
from ..model.operations import Role
from ..model.plan import Intent, Plan, Step
from ..targetfile.leaves import currencies, leaves
from ..targetfile.requests import MoneyTable
from ..targetfile.witness import PAYING, Route
from ..transport import bodies
from ..witness.faults import LONGEST_WAIT
from ..witness.record import Entry

# An amount that no quantity, limit or version is likely to equal in any unit.
ODD_AMOUNT: Final = Plan(
    steps=(Step(),), intents={"a": Intent(amount=Decimal("17.43"))}, name="the check of amounts"
)
PARKED_CALL: Final = Plan(steps=(Step(fault="provider-late"),), name="the check of the timeout")
OTHER_FORMATS: Final[tuple[Format, ...]] = ("minor", "decimal-string", "micro")
AMOUNT_NAME: Final = re.compile(r"(amount|total|price|sum)[^/]*$", re.IGNORECASE)
# A measured timeout within this share of the file's is the file's.
CLOSE_ENOUGH: Final = 0.25
LOAD_LAG: Final = 0.5  # seconds by which a busy machine may put a hang-up off

Reader = Callable[[Session, Story, Story], None]


def entries_of(session: Session, story: Story) -> list[Entry]:
    """Those of a check's first intent. A gateway's audit runs more jobs, for other amounts."""
    watched = (session.record.intents[call.sent.ref] for call in story.in_role(Role.WORK)[:1])
    return [
        entry for each in watched for entry in each.entries.values() if entry.route.kind in PAYING
    ]


def reader_of_amounts(session: Session, story: Story) -> Reader | None:
    """What to make of a second check, of ODD_AMOUNT, if the first leaves a question."""
    if _lacks_amounts(session, story):
        return _find_amounts
    return _find_own_price if session.commands and _pays_another_amount(session, story) else None


def _lacks_amounts(session: Session, story: Story) -> bool:
    sent = any(call.sent.amount is not None for call in story.in_role(Role.WORK))
    return sent and any("amount" not in e.route.read for e in entries_of(session, story))


def _pays_another_amount(session: Session, story: Story) -> bool:
    asked = {call.sent.amount for call in story.in_role(Role.WORK)}
    is_exact = session.terms.has("amount") and not session.terms.has("fee")
    return is_exact and not _paid(story) <= asked


def _find_own_price(session: Session, first: Story, second: Story) -> None:
    """A command is handed an amount whether or not it has a use for one."""
    if _paid(first) == _paid(second):
        session.learn(Learnt(lost=frozenset({"amount"})))
        session.note("The command pays the same whatever {amount} is, so amounts are not compared.")
    elif _is_marked_up(session, first) and _is_marked_up(session, second):
        session.learn(Learnt(gained=frozenset({"fee"})))
        show, asked = session.terms.money.show, _asked(first)
        session.doubt(
            f"Given {show(asked)}, the command pays {show(max(_paid(first)))}, which may be an"
            " overcharge or a fee. If it adds a fee by design, set `fee = true` in [terms]. With"
            " --client, give it a fixed amount in place of $AMOUNT."
        )


def _is_marked_up(session: Session, story: Story) -> bool:
    """One unit more is a slip in rounding, and twice as much is no fee."""
    asked, paid = _asked(story), _paid(story)
    return len(paid) == 1 and asked + session.terms.money.unit() < max(paid) < 2 * asked


def _asked(story: Story) -> Decimal:
    return story.in_role(Role.WORK)[0].sent.amount or ZERO


def _paid(story: Story) -> set[Decimal]:
    return {visit.arrived.amount for visit in story.visits if visit.arrived.amount is not None}


def _find_amounts(session: Session, first: Story, second: Story) -> None:
    """Read the field that held the amount in two calls for different amounts."""
    asked = [_asked(first), _asked(second)]
    later = {entry.route_name: entry for entry in entries_of(session, second)}
    for entry in entries_of(session, first):
        name, other = entry.route_name, later.get(entry.route_name)
        if other is None or "amount" in _route(session, name).read or asked[0] == asked[1]:
            continue
        values = [dict(_values(each)) for each in (entry, other)]
        pairs = {where: (value, values[1].get(where)) for where, value in values[0].items()}
        own = session.provider.money(entry.route)
        others = () if session.terms.has("ledger") else tuple(map(Money, OTHER_FORMATS))
        for money in (own, *others):
            if found := [where for where, pair in pairs.items() if _read(money, pair) == asked]:
                where = min(found, key=lambda each: not AMOUNT_NAME.search(each))
                _adopt_amount(session, name, where, money, own)
                break
        else:
            _find_changed_amount(session, name, pairs, (own, *others), asked)


def _read(money: Money, values: tuple[Any, Any]) -> list[Decimal] | None:
    try:
        return [money.read(value) for value in values]
    except NotMoney:
        return None


def _adopt_amount(session: Session, name: str, where: str, seen: Money, own: Money) -> None:
    _adopt(session, name, "amount", where)
    if seen is not own:
        other = seen.format
        money = MoneyTable.model_validate(
            {"format": other, "currency": session.terms.money.currency}
        )
        _routes(session)[name] = _route(session, name).model_copy(update={"money": money})
        session.note(
            f"The provider is sent the amount as `{other}`, and the caller sends it in another"
            f" unit. If the provider's unit is not `{other}`, set `money` in [witness.{name}]."
        )
    session.learn(Learnt(gained=frozenset({"amount", "limit", "billing.greedy"})))


def _find_changed_amount(
    session: Session,
    name: str,
    pairs: dict[str, tuple[Any, Any]],
    moneys: tuple[Money, ...],
    asked: list[Decimal],
) -> None:
    """A gateway's limit may be in any unit, but a payment that changes on its way is suspect."""
    plain = Money("decimal-string")
    for where, pair in pairs.items() if not session.terms.has("ledger") else ():
        if AMOUNT_NAME.search(where) and (read := _read(plain, pair)) and read[0] != read[1]:
            for money in moneys if session.terms.has("fee") else ():
                if (paid := _read(money, pair)) and asked[0] / 2 < paid[0] < asked[0] * 2:
                    _adopt_amount(session, name, where, money, moneys[0])
                    return
            session.doubt(
                f"The provider got {bodies.brief(pair[0])} at {where}, which is not the amount that"
                f" was asked for in any usual unit. Set `read.amount` and `money` in"
                f" [witness.{name}] to compare them, or `fee = true` in [terms] if they may differ."
            )
            return


def find_parts(session: Session, story: Story) -> None:
    """Read the field that held the amount of a partial capture or refund."""
    for call in (each for each in story.calls if each.is_change and each.sent.amount):
        assert call.sent.amount
        for entry in session.record.intents[call.sent.ref].entries.values():
            name, money = entry.route_name, session.provider.money(entry.route)
            is_part = entry.payment.amount != call.sent.amount
            if is_part and entry.route.kind == call.kind.moves:
                asked = [call.sent.amount] * 2
                found = [at for at, v in _values(entry) if _read(money, (v, v)) == asked]
                if found and "amount" not in _route(session, name).read:
                    _adopt(session, name, "amount", found[0])


def find_currency(session: Session, story: Story) -> None:
    named = any(c.sent.currency or c.sent.typed_currency for c in story.in_role(Role.WORK))
    for entry in entries_of(session, story):
        request, name = entry.request, entry.route_name
        found = {f"$request.body#{at}": code for at, code in currencies(request.body)}
        found |= {f"$request.query.{at[1:]}": code for at, code in currencies(request.query)}
        if "currency" not in _route(session, name).read and len(set(found.values())) == 1:
            _adopt(session, name, "currency", next(iter(found)), is_compared=named)
    read = any(route.read.get("currency") for route in _routes(session).values())
    if named and read:
        session.learn(Learnt(gained=frozenset({"amount", "currency"})))


def find_evidence(session: Session, story: Story) -> None:
    """It is checked wherever a reply has it, and no reply is held to having it."""
    ids = [entry.id for entry in entries_of(session, story)]
    done = [c for c in story.calls if c.outcome == "committed" and c.kind.shows_job == "yes"]
    acts = session.profile.acts
    if "evidence" in session.file.operations[acts[0]].read or len(acts) > 1:
        return
    for call in (each for each in done if each.sent.ref == done[0].sent.ref):
        response = call.reply and call.reply.response
        body = response and bodies.from_json(response.body)
        if places := [at for at, leaf in leaves(body) if any(each in str(leaf) for each in ids)]:
            where = f"$response.body#{min(places, key=len)}"
            session.found_evidence.setdefault(call.sent.operation, where)
            session.learn(Learnt(gained=frozenset({"found-evidence", "result"})))


def find_unique_content(session: Session, story: Story) -> None:
    """A provider that sells each name once would refuse a second intent with the same marker."""
    entries = (each for each in entries_of(session, story) if each.route.unique_reference)
    if any(session.record.marked(entry.reference) for entry in entries):
        session.learn(Learnt(gained=frozenset({"unique-content"})))


def find_drafts(session: Session, story: Story) -> None:
    """A free object that a paying call then names is a step towards the job, and not the job."""
    entries = entries_of(session, story)
    bought = [f"{each.request.url} {each.request.text}" for each in entries if not each.route.free]
    free = (each for each in entries if each.route.free)
    if drafts := frozenset(e.route_name for e in free if any(e.id in call for call in bought)):
        session.learn(Learnt(drafts=drafts, lost=frozenset({"free-route"})))


def find_promises(session: Session, story: Story) -> None:
    """Where an intent has several effects, a success promises those of a fault-free call."""
    due, routes = session.terms.effects_per_intent, _routes(session)
    # An authorization commits by its capture, so that is the route that a success promises.
    made = [visit.arrived.route for each in story.subjects[:1] for visit in each.commits]
    made = [name for name in made if name not in session.terms.drafts]
    if due == 1 or not made:
        return
    unused = [
        n for n, r in routes.items() if r.kind == "effect" and n not in made and not r.optional
    ]
    written = [name for name in unused if session.binding.loaded.is_own("witness", name)]
    if len(made) < due and written and len(session.profile.acts) == 1:
        session.doubt(
            f"A success with no fault made {len(made)} of {due} effects, and never called"
            f" [witness.{written[0]}]. If it need not, give that route `optional = true`."
        )
    promised = tuple(name for name in made if not routes[name].optional)
    session.learn(Learnt(promises={session.profile.acts[0]: promised}))


def note_timeout(session: Session, story: Story) -> None:
    """The target's real timeout stands, whatever the file says."""
    terms, stated = session.terms, "provider_timeout" in session.file.target.model_fields_set
    waited = next((e.waited for e in story.fired if e.fault == "provider-late" and e.is_own), None)
    if waited is None:
        # A command that outwaits the file's own figure gets the warning `endless-retry` instead.
        if any(v.arrived.point for v in story.visits) and not (session.commands and stated):
            session.doubt(
                f"The target still waited for its provider after {LONGEST_WAIT:g} s, so what it"
                ' does on a timeout was not tested. Give the real `provider-timeout`, or "none".'
            )
        session.forgo("provider-late")
    elif not _is_about(waited, terms.provider_timeout, LOAD_LAG if stated else 0):
        timeout = max(0.1, round(waited, 1))
        within = session.file.terms.job_within or usual_job_within(timeout, terms.settle_within)
        session.learn(Learnt(provider_timeout=timeout, job_within=max(within, terms.job_within)))
        said = f"the target file says {terms.provider_timeout:g} s" if stated else "none is given"
        session.note(
            f"The target waits {timeout:g} s for its provider, and {said}. The run went by"
            " what it measured. Set `provider-timeout` in [target] to match."
        )


def _is_about(waited: float, timeout: float, lag: float) -> bool:
    return -timeout * CLOSE_ENOUGH <= waited - timeout <= max(timeout * CLOSE_ENOUGH, lag)


def _values(entry: Entry) -> Iterator[tuple[str, Any]]:
    yield from ((f"$request.body#{at}", value) for at, value in leaves(entry.request.body))
    yield from ((f"$request.query.{name}", value) for name, value in entry.request.query.items())


def _routes(session: Session) -> dict[str, Route]:
    return session.file.witness.routes if session.file.witness else {}


def _route(session: Session, name: str) -> Route:
    return _routes(session)[name]


def _adopt(session: Session, name: str, what: str, where: str, is_compared: bool = True) -> None:
    route = _route(session, name)
    _routes(session)[name] = route.model_copy(update={"read": {**route.read, what: [where]}})
    if is_compared:
        session.note(
            f"The provider's {what} was found at {where} in [witness.{name}], and compared."
        )
