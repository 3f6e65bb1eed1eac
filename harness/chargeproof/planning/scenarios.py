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
from ..model.plan import CONTROLS, Account, Intent, Plan, Step
from ..targetfile.fields import setting_name
from ..targetfile.load import Loaded
from ..targetfile.patching import overreach
from ..targetfile.presets import DATA
from ..targetfile.source import Source, read_text

FORMAT: Final = 1
OPERATIONS: Final = frozenset(
    {"act", "quote", "pay", "poll", "get", "lookup", "recover", "resume", "cancel", "receipt"}
    | {"fund", "alias", "balance"}
)
# The fields whose values are words of ours, and so are read whatever their case.
WORDS: Final = frozenset({"do", "by", "change", "fault", "variant", "park", "billing", "funding"})
FIELDS: Final = {name for kind in (Plan, Step, Intent, Account) for name in kind.__struct_fields__}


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
    return plan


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
        if isinstance(data, dict) and data.get("format", FORMAT) != FORMAT:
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
            ("do", step.do, OPERATIONS | CONTROLS),
            ("fault", step.fault, faults.ALL),
            ("variant", step.variant, faults.VARIANTS.get(fault, ())),
        ):
            if word is not None and word not in known:
                message = f"`{word}` is not known here. {suggestion(word, known)}"
                raise source.error(["steps", index, field], message)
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


def _tidied(table: dict[str, Any]) -> dict[str, Any]:
    def fields(each: Any) -> Any:
        if not isinstance(each, dict):
            return each
        named = {setting_name(key): value for key, value in each.items()}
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
