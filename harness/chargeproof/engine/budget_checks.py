"""What the opening check tries on a gateway: running out of money, a stream, and an exact fit."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Final

from msgspec.structs import replace

from ..contracts import meters
from ..environment.session import Session
from ..errors import SetupError
from ..history.events import Learnt
from ..history.story import SUCCESS, Call, Story
from ..model.money import ZERO
from ..model.operations import MAIN, Role
from ..model.plan import NOMINAL_BUDGET, Intent, Plan, Step
from ..model.prices import MOST_OUTPUT, USUAL_INPUT
from ..runner.calls import described
from ..runner.over_budget import wording

STREAM: Final = Plan(steps=(Step(),), intents={"a": Intent(stream=True)}, name="a stream")
EXACT_FIT: Final = Plan(
    steps=(Step(),), intents={"a": Intent(amount=NOMINAL_BUDGET)}, name="a job that just fits"
)
TINY: Final = Intent(amount=Decimal("0.01"))
ABOUT_MONEY: Final = re.compile(
    "budget|quota|credit|balance|fund|spend|insufficient", re.IGNORECASE
)
TOO_MANY: Final = 429
FEW_ACCOUNTS: Final = 4


def plans(session: Session, thorough: bool) -> Iterator[Plan]:
    """A run's sweep has the exact fit anyway."""
    terms, found = session.terms, [STREAM, *[EXACT_FIT] * thorough]
    if not terms.has("ledger", "witness"):
        return
    if not any(TOO_MANY in each.status for each in session.file.operations[MAIN].outcomes):
        spent = meters.in_turn(meters.calls_to_spend(terms), meters.DEAR, (), Step(intent="tiny"))
        found.append(replace(spent, intents=spent.intents | {"tiny": TINY}, name="running out"))
    for plan in found:
        plan = meters.paid_for(plan) if terms.has("free-route") else plan
        if not session.profile.lacks(plan):
            yield plan


def inspect(session: Session, story: Story, thorough: bool) -> None:
    acts = [call for call in story.in_role(Role.WORK) if not call.sent.audit]
    if acts and acts[0].sent.stream and acts[0].outcome not in SUCCESS and not acts[0].throttled:
        problem = (
            f"With no fault in play, a stream fails: {described(acts[0])}\nIf the gateway does not"
            " stream, give [operations.act] a `json` with no {stream}."
        )
        if thorough or acts[0].outcome == "refused":
            raise SetupError(session.secrets.scrub_everything(problem))
        session.note(f"No stream was tested. {problem}")
        session.learn(Learnt(lost=frozenset({"stream"})))
    limited = {_wording(call) for call in acts if call.throttled}
    for call in (each for each in acts if _is_429(each) and not each.throttled):
        # A rate limit that began just as the money ran out would turn the smaller job away too.
        smaller_got_in = acts[-1].start > call.start and acts[-1].outcome in SUCCESS
        said = _wording(call)
        if said not in limited | session.over_budget and (smaller_got_in or is_about_money(call)):
            session.over_budget.add(said)
            session.note(
                f"The target answers 429 when a job does not fit ({said or 'with no text'})."
                " Such a reply was taken for a refusal, and any other 429 for a rate limit."
            )


def note_limits(session: Session) -> None:
    """What the file asks for that no plan can reach, or only slowly."""
    terms, prices = session.terms, session.terms.tariff
    if 0 < (accounts := session.pool.size) < FEW_ACCOUNTS:
        session.note(
            f"The pool lets only {accounts} plan{'s' * (accounts > 1)} run at once, so a run may"
            " take many minutes. List more accounts if you can."
        )
    if terms.period and not terms.has("period"):
        session.note("No period was seen to end. Add [operations.clock], or make it 10 s or less.")
    if not prices:
        return
    if "choices" in session.file.operations[MAIN].placeholders and not terms.has("choices"):
        session.note(
            "No request asked for several choices, since many providers ignore `n`. If yours bills"
            ' them, add read.choices = "$request.body#/n" to [witness.effect].'
        )
    if terms.has("one-size"):
        most = ZERO if prices.output else prices.call * meters.MOST_CALLS
    elif terms.has("sized-by-input"):
        most = prices.input * USUAL_INPUT
    else:
        most = ZERO if terms.reserves else prices.output * MOST_OUTPUT * 4
    if 0 < most < terms.budget:
        session.note(
            f"At these prices a plan cannot use up a budget of {terms.budget}, so its edge was"
            f" hardly tested. Give the test accounts {most.normalize():f} or less."
        )


def _is_429(call: Call) -> bool:
    return bool(call.reply and call.reply.status == TOO_MANY and not call.reading.mapped)


def _body(call: Call) -> str:
    return call.reply.response.body if call.reply and call.reply.response else ""


def _wording(call: Call) -> str:
    return wording(_body(call))


def is_about_money(call: Call) -> bool:
    return bool(ABOUT_MONEY.search(_body(call)))
