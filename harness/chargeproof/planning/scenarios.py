"""Plans in files: scenarios that people write, and findings that a run stored."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from glob import glob
from pathlib import Path
from typing import Any, Final

import msgspec

from ..errors import SetupError, suggestion
from ..model import faults
from ..model.operations import CHANGES, IN_PLANS, KINDS, Role
from ..model.plan import CONTROLS, Account, Aim, Intent, Plan, Point, Step
from ..targetfile.fields import setting_name
from ..targetfile.load import Loaded
from ..targetfile.patching import overreach
from ..targetfile.presets import DATA
from ..targetfile.source import Source, read_text

FORMAT: Final = 2
# The fields whose values are words of ours, and so are read whatever their case.
WORDS: Final = frozenset(
    {"do", "by", "change", "fault", "variant", "park", "billing", "funding", "completes", "input"}
)
FIELDS: Final = {
    name for kind in (Plan, Step, Aim, Point, Intent, Account) for name in kind.__struct_fields__
}


class StoredPlan(msgspec.Struct, frozen=True, kw_only=True):
    format: int
    contract: str
    rule: str
    plan: Plan


def shipped(contract: str) -> list[Plan]:
    return [read_scenario(path) for path in sorted((DATA / "written" / contract).glob("*.toml"))]


def of_user(loaded: Loaded) -> Iterator[Plan]:
    for pattern in loaded.file.scenarios:
        if not (names := sorted(glob(pattern, root_dir=loaded.folder, recursive=True))):  # noqa: PTH207
            raise loaded.source.error(["scenarios"], f"no file matches `{pattern}`.")
        yield from (read_scenario(loaded.folder / name) for name in names)


def read_scenario(path: Path) -> Plan:
    source = Source.read(path, "scenario")
    return scenario({"name": path.stem} | _tidied(source.parse()), source)


def scenario(data: dict[str, Any], source: Source) -> Plan:
    try:
        plan = msgspec.convert(data, Plan, strict=False)
    except msgspec.ValidationError as error:
        raise _explained(str(error), source) from None
    check(plan, source)
    for index, step in enumerate(plan.steps):
        for field, fix in _idle_fields(step):
            raise source.error(["steps", index, field], f"it would do nothing here. {fix}.")
    return plan


def _idle_fields(step: Step) -> Iterator[tuple[str, str]]:
    """The fields of a written step that nothing would use, each with what it needs."""
    fault, usual = step.own.fault, Step(do=step.do)
    kind = KINDS.get(step.do) or next((k for k in KINDS.values() if step.do in k.other_names), None)
    of_requests = (
        "by",
        "change",
        "fault",
        "park",
        "faults",
        "replica",
        "invalid",
        "reply",
        "patch",
    )
    for field in () if kind else (*of_requests, "form"):
        if getattr(step, field) != getattr(usual, field):
            yield field, f"`{step.do}` sends no request: put it on a step that does"
    if step.copies != usual.copies and fault != "burst":
        yield "copies", 'It needs fault = "burst"'
    for field in ("link", "exchange"):
        if getattr(step, field) is not None and fault not in faults.LINK:
            yield field, "It needs a link fault"
    if step.request != usual.request and step.do not in CHANGES and step.change != "key":
        yield (
            "request",
            "It tells captures, refunds or new keys apart. Other work needs an `intent`",
        )
    if step.amount is not None and not (kind and kind.role in (Role.OPEN, Role.CHANGE)):
        yield "amount", "An act's amount goes under [intents]"
    if kind and step.park and (fault == "burst" or not kind.dispatches):
        yield "park", "Aim it at the call that is to wait, with `faults`"
    if kind and fault == "overlap" and not step.park:
        yield "fault", "An overlap needs `park`, and a step after it"
    if kind and (fault == "wait" or fault in faults.STORE):
        how = 'do = "wait"' if fault == "wait" else "`faults`, with `at`"
        yield "fault", f"Write it with {how}"


@dataclass(frozen=True)
class Replay:
    plan: Plan
    broke: str | None = None  # the rule, if the plan is a finding's


def read_for_replay(path: Path, loaded: Loaded) -> Replay:
    if path.suffix.lower() == ".toml":
        return Replay(read_scenario(path))
    stored = read_stored(path)
    if stored.contract != loaded.file.contract:
        raise SetupError(
            f"{path} is for the contract `{stored.contract}`, and {loaded.source.path} is not."
        )
    return Replay(stored.plan, stored.rule)


def read_stored(path: Path) -> StoredPlan:
    source = Source(path, read_text(path, "plan"))
    try:
        data = msgspec.json.decode(source.text)
        if isinstance(data, dict) and data.get("format", FORMAT) not in range(1, FORMAT + 1):
            raise SetupError(f"{path} has format {data['format']}. Upgrade chargeproof to read it.")
        stored = msgspec.convert(data, StoredPlan)
    except (ValueError, RecursionError) as error:
        raise SetupError(
            f"{path} is not a stored plan: {error}. Name a file in findings/."
        ) from None
    check(stored.plan, source)
    return stored


def check(plan: Plan, source: Source) -> None:
    for index, step in enumerate(plan.steps):
        fault = step.fault or step.do
        for field, word, known in (
            ("do", step.do, IN_PLANS | CONTROLS),
            ("fault", step.fault, faults.ALL),
            ("variant", step.variant, faults.VARIANTS.get(fault, ())),
        ):
            if word is not None and word not in known:
                message = f"`{word}` is not known here. {suggestion(word, known)}"
                raise source.error(["steps", index, field], message)
        for aim in step.faults:
            if problem := _aim_problem(aim):
                raise source.error(["steps", index, "faults"], problem)
        if step.patch and (pointer := overreach(step.patch)) is not None:
            message = (
                f"a plan may not change `{pointer}`. It may change the body, a query parameter,"
                " or a header that does not route the request."
            )
            raise source.error(["steps", index, "patch"], message)
    amounts = [step.amount for step in plan.steps]
    amounts += [a for intent in plan.intents.values() for a in (intent.amount, intent.cost)]
    amounts += [
        a for each in plan.accounts.values() for a in (each.funds, each.starter, each.owner)
    ]
    for amount in amounts:
        if amount is not None and not (amount.is_finite() and 0 <= amount <= 10**9):
            raise source.error([], f"the amount {amount} is not between 0 and 1,000,000,000.")


def _aim_problem(aim: Aim) -> str | None:
    at_a_store = faults.STORE | {"link-down", "link-reply-lost"}
    parked = faults.PROCESS | {"client-abort"}
    known = parked | (at_a_store if aim.at and aim.at.link else faults.AT_WITNESS)
    if aim.fault is not None and aim.fault not in known:
        return f"`{aim.fault}` cannot be aimed there. {suggestion(aim.fault, known)}"
    if aim.variant is not None and aim.variant not in faults.VARIANTS.get(aim.fault or "", ()):
        variants = faults.VARIANTS.get(aim.fault or "", ())
        return f"`{aim.variant}` is not known here. {suggestion(aim.variant, variants)}"
    if not aim.park and (aim.fault in parked or not (aim.fault or aim.reply)):
        return "it needs a `park`: `before-commit` or `after-commit`."
    return None


def _tidied(table: dict[str, Any]) -> dict[str, Any]:
    def fields(each: Any) -> Any:
        if not isinstance(each, dict):
            return each
        named = {setting_name(key).replace("-", "_"): value for key, value in each.items()}
        if isinstance(named.get("faults"), list):
            named["faults"] = [fields(aim) for aim in named["faults"]]
        return {
            key: setting_name(value) if key in WORDS and isinstance(value, str) else value
            for key, value in named.items()
        }

    tidy: dict[str, Any] = fields(table)
    if isinstance(tidy.get("steps"), list):
        tidy["steps"] = [fields(step) for step in tidy["steps"]]
    for group in ("intents", "accounts"):
        if isinstance(tidy.get(group), dict):
            tidy[group] = {name: fields(each) for name, each in tidy[group].items()}
    return tidy


def _explained(error: str, source: Source) -> SetupError:
    message, _, where = error.partition(" - at ")
    place: list[str | int] = [int(p) if p.isdecimal() else p for p in re.findall(r"\w+", where)]
    if unknown := re.search(r"unknown field `(.*)`", message):
        return source.error([*place, unknown[1]], f"unknown key. {suggestion(unknown[1], FIELDS)}")
    return source.error(place, f"{message}. See the scenario reference for what it may be.")
