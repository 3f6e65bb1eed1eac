"""Telling a 429 that means "over budget" from a rate limit."""

import re
from typing import Final

from ..environment.session import Session
from ..history.log import PlanLog
from ..history.story import Call
from ..rules.jobs import room
from ..targetfile.leaves import leaves
from ..transport import bodies

# Amounts, names and times come later in a message, and change from one refusal to the next.
OPENING_WORDS: Final = 4
PLAIN_WORD: Final = re.compile(r"[A-Za-z_.:,'-]+")


def wording(body: str) -> str:
    """What stays the same in every refusal for one reason."""
    parsed = bodies.from_json(body)
    texts = [body] if parsed is None else [t for _, t in leaves(parsed) if isinstance(t, str)]
    plain = ([word for word in text.split() if PLAIN_WORD.fullmatch(word)] for text in texts)
    return " / ".join(" ".join(each[:OPENING_WORDS]) for each in plain if each)


def is_over_budget(session: Session, log: PlanLog, call: Call, body: str) -> bool:
    """It is if the opening check saw that wording mean so, or if the job may well not fit."""
    story = log.story
    if not story or not call.kind.dispatches or call.sent.account not in story.accounts:
        return False
    if not session.terms.has("ledger", "witness"):
        return False
    paid = (visit for visit in story.effects(call.sent.ref) if not visit.is_free)
    if any(visit.start > call.start for visit in paid):
        return False  # it passes the provider's own 429 on
    if wording(log.secrets.scrub(body)) in session.over_budget:
        return True
    return call.ordinary and room(story, call.sent.account)[0] < 0
