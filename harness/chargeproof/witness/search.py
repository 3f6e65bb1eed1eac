"""Search queries, such as `status:'paid' AND metadata['order']:'17' AND amount>500`."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Final

from ..model.money import NUMBER
from ..targetfile.expression import descend
from ..targetfile.template import as_text

QUOTED: Final = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
TERM: Final = re.compile(
    rf"\s*(?:(?P<joiner>AND|OR)\s+)?(?P<negated>-)?(?P<field>[\w.]++)(?:\[(?P<key>{QUOTED})\])?"
    rf"\s*(?P<test>[:=~]|[<>]=?)\s*(?P<value>{QUOTED}|[\w.-]++)\s*",
    re.IGNORECASE,
)
ORDERINGS: Final[dict[str, Callable[[Decimal, Decimal], bool]]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}

NOT_SENT: Final = ("status", "created")
# It is written the same in any encoding, and is too long to be a word such as `true`.
PLAIN_VALUE: Final = re.compile(r"[\w-]{8,}", re.ASCII)


@dataclass(frozen=True)
class Term:
    path: tuple[str, ...]
    test: str
    value: str  # empty for `null`
    negated: bool = False

    def holds(self, fields: dict[str, Any]) -> bool:
        found, wanted = as_text(descend(fields, self.path)).lower(), self.value.lower()
        if compare := ORDERINGS.get(self.test):
            numbers = NUMBER.fullmatch(found) and NUMBER.fullmatch(wanted)
            return bool(numbers and compare(Decimal(found), Decimal(wanted))) != self.negated
        return (wanted in found if self.test == "~" else wanted == found) != self.negated


def parse(query: str) -> list[list[Term]] | None:
    """The alternatives, each with the terms that must all hold. None if it cannot be read."""
    alternatives: list[list[Term]] = [[]]
    end = 0
    while match := TERM.match(query, end):
        if (match["joiner"] or "").upper() == "OR" and alternatives[-1]:
            alternatives.append([])
        path = (*match["field"].split("."), *([_unquoted(match["key"])] if match["key"] else ()))
        value = "" if match["value"] == "null" else _unquoted(match["value"])
        alternatives[-1].append(Term(path, match["test"], value, bool(match["negated"])))
        end = match.end()
    return alternatives if query and end == len(query) else None


def required_name(alternatives: list[list[Term]]) -> str:
    """Text that the request of every match must hold, in lower case. It may be empty."""
    terms = alternatives[0] if len(alternatives) == 1 else []
    asked = (t for t in terms if t.test not in ORDERINGS and not t.negated)
    names = (t.value for t in asked if t.path[0] not in NOT_SENT and PLAIN_VALUE.fullmatch(t.value))
    return next(names, "").lower()


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if text[0] in "'\"" else text
