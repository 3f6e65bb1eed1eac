"""What a field is for, guessed from its name alone, wherever the name was found.

A place is the names that lead to a value, as in ("lines", "0", "price"). Each `*_rank` is lower
for a likelier place, and None for one that does not fit.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Final, TypeVar

from ..history.events import Outcome

Place = Sequence[str]
Rank = tuple[int, ...] | None
T = TypeVar("T")

# Patterns over a name's words, the likeliest first.
KEYS: Final = (
    r".*idempoten.*",
    r".*dedup.*|.*repeatability request id",
    r"(.* )?request (id|key|token|ref)|client (token|(turn|job|run|transaction|operation) id)",
    r"nonce|operation id|(attempt|retry|operation|unique) (key|token)|(x )?(turn|job|run|task) key",
)
AMOUNTS: Final = (
    r"amount( (money|in)\b.*| cents| minor.*| micros?)?",
    r"(total|price|sum)( amount| money| cents)?",
    r".*\b(amount|money|price|cents|micros)\b.*",
)
MARKERS: Final = (
    r"(merchant |client |external )?ref(erence)?( id)?",
    r"(invoice|external|custom) id",
    r"description|note|memo|text|message|content|prompt|body|title|subject|comment|reason",
    r"(.* )?(reference|description|note|label|name)( .*)?",
)
STATES: Final = (r"status|state", r"result( code)?|outcome|stage|phase|stat")
STATE_WORDS: Final[dict[Outcome, str]] = {
    "committed": r"succe(ss|ssful|eded)|completed?|done|ok|paid|captured|settled|sent|posted"
    r"|approved|authori[sz]ed|charged|confirmed|delivered|processed|fulfilled|finished",
    "accepted": r"pending|queued|processing|running|in progress|accepted|received|submitted"
    r"|scheduled|in (transit|flight)",
    "failed": r"fail(ed|ure)|declined|denied|refused|rejected|cancell?ed",
    "unknown": r"(.* )?(unknown|uncertain|unconfirmed|indeterminate|ambiguous|doubt|reconcil\w+"
    r"|review)( .*)?",
}

MONEY_WORDS: Final = re.compile(
    r"\b(pay(ment|out)?|charge|transfer|capture|refund|purchase|withdraw(al)?|order|debit)s?\b"
)
# Money beside the amount that is moved.
SIDE_AMOUNTS: Final = re.compile(
    r"\b(fee|tip|tax|vat|discount|shipping|surcharge|commission|split|balance|limit|net|refunded"
    r"|remaining|breakdown|additional|minimum|rate)(s|es)?\b"
)
WRAPPERS: Final = re.compile(r"data|result|response|payload|object|attributes")
# These name one request, and are new on each retry.
TRACES: Final = re.compile(
    r"\b(req(uest)?|trace|tracing|correlation|span|debug|log|ray|response|meta(data)?|error)s?\b"
)
# The rest name something that was there before, and are the same for two effects.
NOT_THE_EFFECT: Final = re.compile(
    rf"{TRACES.pattern}|\b(merchant|client|customer|user|account|tenant|location|session|idempotency)s?\b"
)


def words(name: str) -> str:
    """`PayPal-Request-Id` and `payPalRequestId` are both "pay pal request id"."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()


def best(candidates: Iterable[T], rank: Callable[[T], Rank]) -> T | None:
    """The first of those with the lowest rank."""
    ranked = [(found, one) for one in candidates if (found := rank(one)) is not None]
    return min(ranked, key=lambda pair: pair[0])[1] if ranked else None


def key_rank(place: Place) -> Rank:
    return _first_fit(KEYS, words(place[-1]))


def marker_rank(place: Place) -> Rank:
    return _first_fit(MARKERS, words(place[-1]))


def currency_rank(place: Place) -> Rank:
    return _first_fit((r"currency( code)?",), words(place[-1]))


def state_rank(place: Place) -> Rank:
    return _first_fit(STATES, words(place[-1]))


def amount_rank(place: Place) -> Rank:
    """A number that is named as money, or the value in an object that is."""
    *_, parent, name = ["", "", *_names(place)]
    if re.search(r"\b(id|currency|type|code)\b", name):
        return None
    fit = _first_fit(AMOUNTS, name)
    if parent and re.fullmatch(r"amount|value|total|cents", name):
        # `price.amount` is as likely as `price`, and `payout.amount` as `total`.
        fit = _first_fit(AMOUNTS, parent) or (fit and max(fit, (1,)))
    return fit and (is_side_amount(place), any(map(str.isdecimal, place)), *fit)


def is_side_amount(place: Place) -> bool:
    return bool(SIDE_AMOUNTS.search(" ".join(_names(place))))


def id_rank(place: Place, path: str) -> Rank:
    """For the id of the effect, in the reply to a request for this path."""
    *parents, name = _names(place) or [""]
    named = re.fullmatch(r"(?:(.*) )?(id|uu?id|guid|sid|reference)", name)
    if not named or any(map(str.isdecimal, place)):
        return None
    # What it is the id of: nothing for `data.id`, and "payout" for `payout.id` or `payout_id`.
    owners = [one for one in (*parents, named[1]) if one and not WRAPPERS.fullmatch(one)]
    resource = words(re.sub(r"\{.*?\}", "", path))
    others = [one for one in owners if not re.search(rf"\b{re.escape(one)}(e?s)?$", resource)]
    # `request_id` is a trace's even in a reply from /payment-requests.
    if any(map(TRACES.fullmatch, owners)) or any(map(NOT_THE_EFFECT.search, others)):
        return None
    is_payment = all(MONEY_WORDS.search(one) or one in ("psp", "transaction") for one in others)
    is_echo = name == "reference"
    return is_echo, bool(others), not is_payment, len(owners), len(place), named[2] != "id"


def outcome_of(state: str) -> Outcome | None:
    fitting = (each for each, fits in STATE_WORDS.items() if re.fullmatch(fits, words(state)))
    return next(fitting, None)


def _names(place: Place) -> list[str]:
    return [words(name) for name in place if not name.isdecimal()]


def _first_fit(patterns: Sequence[str], name: str) -> Rank:
    return next(((rank,) for rank, one in enumerate(patterns) if re.fullmatch(one, name)), None)
