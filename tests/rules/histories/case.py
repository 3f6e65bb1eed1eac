"""One literal history, and what one rule must make of it."""

from dataclasses import dataclass, field
from functools import partial


@dataclass
class Case:
    contract: str
    rule: str
    expected: str
    name: str
    steps: tuple
    terms: dict = field(default_factory=dict)


def _case(expected, name, *steps, **terms):
    return expected, name, steps, terms


# Unless a case is `broken` or `suspected`, no rule at all may report a breach.
broken = partial(_case, "broken")
suspected = partial(_case, "suspected")  # broken, if it recurs with the plan running alone
kept = partial(_case, "kept")
untried = partial(_case, "untried")
waiting = partial(_case, "waiting")
unsure = partial(_case, "unsure")


def cases(contract, rule, *given):
    return [Case(contract, rule, *each) for each in given]
