"""Make the manual's reference tables again: python -m tasks.docs

A table lies between the lines `<!--table:NAME-->` and `<!--/table-->`. Its names and defaults come
from the code. So do its meanings, except those that docs_wording.toml gives.
"""

import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Final, NamedTuple, get_args

import click
import msgspec
from pydantic import BaseModel

from chargeproof.cli import cli
from chargeproof.contracts import CONTRACTS
from chargeproof.model import faults, plan
from chargeproof.targetfile.schema import TargetFile

DOCS: Final = Path(__file__).parent.parent / "docs"
WORDING: Final[dict[str, dict[str, str]]] = tomllib.loads(
    Path(__file__).with_name("docs_wording.toml").read_text(encoding="utf-8")
)
MARKED: Final = re.compile(r"^<!--table:(\w+)-->\n.*?^<!--/table-->$", re.DOTALL | re.MULTILINE)
# Loading fills these in, so the models require them and a file need not have them.
IMPLIED: Final = {"contract", "operations", "kind"}


class Entry(NamedTuple):
    note: str = ""  # shown in brackets after its name
    meaning: str | None = None


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *rest = (
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n"
        for row in (head, *rows)
    )
    return first + "|---" * len(head) + "|\n" + "".join(rest)


def explained(
    entries: Mapping[str, Entry], wording: Mapping[str, str], head: str = "Key (default)"
) -> str:
    """Names that the wording lists together, with spaces between them, share a row."""
    groups = {name: group for group in wording for name in group.split()}
    if unknown := groups.keys() - entries.keys():
        raise ValueError(f"docs_wording.toml explains what the code lacks: {sorted(unknown)}")
    rows: dict[str, tuple[str, str]] = {}
    for name, entry in entries.items():
        group = groups.get(name, name)
        if not (meaning := wording.get(group, entry.meaning)):
            raise ValueError(f"`{name}` needs a description, or a line in docs_wording.toml")
        notes = {each: entries[each].note for each in group.split()}
        names = (f"`{each}` ({note})" if note else f"`{each}`" for each, note in notes.items())
        rows[group] = ", ".join(names), meaning
    return table((head, "Meaning"), rows.values())


def default(value: object) -> str:
    """In the target file's models, only a duration is a float."""
    if isinstance(value, float):
        return f"`{value:g}s`"
    if isinstance(value, bool):
        return f"`{value}`".lower()
    return f"`{value}`" if isinstance(value, str | int | Decimal) and value != "" else ""


def models_under(annotation: object) -> Iterator[type[BaseModel]]:
    inner: Iterable[object] = get_args(annotation)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        inner = [annotation.__base__, *(f.annotation for f in annotation.model_fields.values())]
        yield annotation
    for each in inner:
        yield from models_under(each)


def own_settings(model: type[BaseModel]) -> dict[str, Entry]:
    """Those that it inherits are in its parent's table."""
    inherited = getattr(model.__base__, "__pydantic_fields__", {})
    entries = {
        field.alias or name: Entry(
            "required" if field.is_required() and name not in IMPLIED else default(field.default),
            field.description,
        )
        for name, field in model.model_fields.items()
        if name not in inherited
    }
    # Loading turns `use` and each [witness.NAME] into `routes`.
    return {"use": Entry(), **entries} if entries.pop("routes", None) else entries


def plan_fields(struct: type[msgspec.Struct]) -> dict[str, Entry]:
    return {
        field.name: Entry("required" if field.required else default(field.default))
        for field in msgspec.structs.fields(struct)
    }


def fault_table() -> str:
    entries = {
        name: Entry(", ".join(f"`{each}`" for each in variants))
        for name, variants in faults.VARIANTS.items()
    }
    return explained(entries, WORDING["faults"], "Fault (variants)")


def rule_table() -> str:
    rules, users = {}, dict[str, list[str]]()
    # A rule that clients share with APIs is given in the words that it has for an API.
    for contract in CONTRACTS.values():
        for rule in contract.rules:
            users.setdefault(rule.id, []).append(contract.name)
            if len(users[rule.id]) == 1:
                rules[rule.id] = rule
    apis = ", ".join(name for name in CONTRACTS if name != "client")
    rows = []
    for name, rule in rules.items():
        kind = " (warning)" if rule.severity == "warning" else " (liveness)" * rule.liveness
        contracts = ", ".join(users[name]).replace(apis, "APIs")
        rows.append((f"`{name}`{kind}", rule.broken_when, contracts))
    return table(("Rule", "Broken when", "Contracts"), rows)


def option_table() -> str:
    users: dict[tuple[str, str], list[str]] = {}
    for name, command in cli.commands.items():
        for option in command.params:
            if isinstance(option, click.Option):
                spelling = " ".join(filter(None, [", ".join(option.opts), option.metavar]))
                users.setdefault((spelling, option.help or ""), []).append(name)
    rows = [(f"`{spelling}`", ", ".join(names), said) for (spelling, said), names in users.items()]
    return table(("Option", "Commands", "Meaning"), rows)


def tables() -> dict[str, Callable[[], str]]:
    keys = {model.__name__: own_settings(model) for model in models_under(TargetFile)}
    for struct in (plan.Plan, plan.Step, plan.Aim, plan.Intent, plan.Account):
        keys[struct.__name__] = plan_fields(struct)
    return {
        "rules": rule_table,
        "faults": fault_table,
        "options": option_table,
        **{
            name: partial(explained, entries, WORDING.get(name, {}))
            for name, entries in keys.items()
            if entries
        },
    }


def refreshed(text: str) -> str:
    known = tables()
    return MARKED.sub(lambda m: f"<!--table:{m[1]}-->\n\n{known[m[1]]()}\n<!--/table-->", text)


if __name__ == "__main__":
    for path in DOCS.rglob("*.md"):
        path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8")
