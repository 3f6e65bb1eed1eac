"""Scenarios and rules that users write in Python, held to what their files are held to."""

import re
import traceback
from collections.abc import Collection, Iterable
from decimal import Decimal
from pathlib import Path
from typing import Final, get_args

import msgspec

from ..contracts import CONTRACTS
from ..environment.options import Options
from ..errors import SetupError, suggestion
from ..history.story import Call, Story
from ..model import faults
from ..model.operations import IN_PLANS
from ..model.plan import Plan
from ..planning import scenarios
from ..report.model import Severity
from ..rules.applicability import TO_ADD
from ..rules.rule import Breach, Check, Kept, Rule, Unsure, Verdict
from ..targetfile.source import Source

RULE_ID: Final = re.compile(r"[a-z][a-z0-9-]{0,39}")
BUILT_IN: Final = frozenset(rule.id for each in CONTRACTS.values() for rule in each.rules)


def checked_plan(plan: Plan, name: str) -> Plan:
    source = Source(Path(plan.name if isinstance(plan.name, str) and plan.name else name), "")
    try:
        data = msgspec.to_builtins(plan, builtin_types=[Decimal])
    except TypeError as error:
        raise source.error([], f"{error}. A plan holds only plain data.") from None
    return scenarios.scenario({"name": name} | data, source)


def checked_scenarios(given: object, options: Options) -> tuple[Plan, ...]:
    """One that the options would leave out is an error, lest its test pass without it."""
    if not isinstance(given, list | tuple) or not all(isinstance(each, Plan) for each in given):
        raise SetupError("scenarios: give a list of Plan. Files go in the target file's list.")
    plans = tuple(checked_plan(each, f"scenario {n}") for n, each in enumerate(given, 1))
    for plan in plans:
        if "sweep" not in options.phases:
            raise SetupError(f"{plan.name}: scenarios run in the sweep. Add it to `phases`.")
        if options.faults is not None and (barred := plan.planned_faults() - set(options.faults)):
            raise SetupError(f"{plan.name}: it needs the fault {min(barred)}. Add it to `faults`.")
    return plans


def checked_rules(given: object) -> tuple[Rule, ...]:
    if not isinstance(given, list | tuple) or not all(isinstance(each, Rule) for each in given):
        raise SetupError("rules: give a list of functions that are decorated with @rule(...).")
    taken = set(BUILT_IN)
    for rule in given:
        if not (isinstance(rule.id, str) and RULE_ID.fullmatch(rule.id)):
            raise SetupError(
                f"{rule.id!r} cannot be a rule's id. Use up to 40 small letters, digits and"
                " hyphens, as in `no-test-mode`."
            )
        if rule.id in taken:
            raise SetupError(f"There is already a rule `{rule.id}`. Give yours another id.")
        taken.add(rule.id)
    for rule in given:
        needs = [option for need in rule.needs for option in need.split("|")]
        _require_known(rule, "severity", [rule.severity], get_args(Severity))
        _require_known(rule, "needs", needs, TO_ADD.keys() | IN_PLANS)
        _require_known(rule, "needs_fault", rule.needs_fault, faults.ALL)
        _require_known(rule, "echoes", rule.echoes, taken)
        _require_known(rule, "explains", rule.explains, taken)
    return tuple(rule.using(*(_guarded(rule, each) for each in rule.checks)) for rule in given)


def _require_known(rule: Rule, field: str, words: Iterable[str], known: Collection[str]) -> None:
    for word in words:
        if word not in known:
            hint = suggestion(str(word), known)
            raise SetupError(f"The rule `{rule.id}`: {field}: `{word}` is not known. {hint}")


def _guarded(rule: Rule, check: Check) -> Check:
    """A mistake in a rule leaves the run inconclusive, with its evidence and other findings."""

    def guarded(story: Story) -> list[Verdict]:
        try:
            verdicts = list(check(story))
        except Exception as error:
            return [Unsure(f"Your rule `{rule.id}` {_raised(error)}")]
        if not all(_is_sound(verdict, story) for verdict in verdicts):
            wanted = "KEPT, or Breach(message, event) with an event of its story, such as call.last"
            return [Unsure(f"Your rule `{rule.id}` must yield only {wanted}.")]
        return verdicts

    return guarded


def _raised(error: Exception) -> str:
    what = f"{type(error).__name__}: {error}"
    if not (frames := traceback.extract_tb(error.__traceback__)[1:]):
        return f"must take a story, and yield its verdicts ({what})."
    return f"raised {what} ({frames[0].filename}, line {frames[0].lineno})."


def _is_sound(verdict: object, story: Story) -> bool:
    return isinstance(verdict, Kept) or (
        isinstance(verdict, Breach)
        and all(isinstance(text, str) for text in (verdict.message, verdict.note, verdict.cause))
        and isinstance(verdict.call, Call | None)
        and verdict.event in story.events
    )
