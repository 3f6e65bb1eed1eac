"""Binding a target that is a command: what its file may say, and what that allows."""

from typing import Final

from ..model.capabilities import Capability
from ..model.operations import MAIN
from ..targetfile.load import Loaded
from ..targetfile.schema import TargetFile
from ..targetfile.source import Place
from ..targetfile.template import names
from .capabilities import routes
from .contract import Contract

# The settings of [terms] that put a further duty on a client.
DUTIES: Final = ("survives_crash", "looks_up_first", "keeps_key", "retries")
# All that a client's file may hold. Anything else would be ignored, so it is refused.
SETTINGS: Final[dict[tuple[str, ...], frozenset[str]]] = {
    (): frozenset(
        {"contract", "preset", "scenarios", "target", "operations", "money", "terms"}
        | {"witness", "waivers", "require"}
    ),
    ("target",): frozenset(
        {"run", "in-current-folder", "env", "start-within", "reply-within", "provider-timeout"}
        | {"concurrency"}
    ),
    ("terms",): frozenset(
        {
            "effects-per-intent",
            "fee",
            "job-within",
            "max-ceiling",
            *(name.replace("_", "-") for name in DUTIES),
        }
    ),
    ("operations", MAIN): frozenset({"read", "states", "outcomes"}),
}


def check(loaded: Loaded, contract: Contract) -> None:
    file, error = loaded.file, loaded.source.error
    if "command" not in contract.capabilities:
        own = [("target", "run"), ("target", "in-current-folder")]
        own += [("terms", name.replace("_", "-")) for name in DUTIES]
        for place in (each for each in own if loaded.is_own(*each)):
            raise error(place, 'it is for a command, and needs contract = "client".')
        return
    if not file.target.run:
        raise error(["target"], 'it needs the command to test: run = ["python", "buy.py"].')
    for table, known in SETTINGS.items():
        for name in (each for each in _own(loaded, table) if each not in known):
            choices = ", ".join(sorted(known))
            raise error([*table, name], f"it does not apply to a client. These do: {choices}.")
    if file.operations.keys() != {MAIN}:
        raise error(["operations"], f"a client has only [operations.{MAIN}], to read its report.")
    if not file.witness:
        raise error([], "a client needs a gateway: add [witness.effect], or `use` in [witness].")
    if file.witness.callback:
        raise error(["witness", "callback"], "a command takes no webhook. Take it out.")
    if file.terms.looks_up_first and not routes(file, "lookup"):
        raise error(["terms", "looks-up-first"], "it needs a [witness.lookup]. Add one.")
    if {"ref", "key", "intent"}.isdisjoint(names([file.target.run, file.target.env])):
        message = 'the command cannot tell one order from another. Add env = { REF = "{ref}" }.'
        raise error(["target", "run"], message)


def capabilities(file: TargetFile) -> dict[Capability, object]:
    if not file.target.run:
        return {}
    return {
        "crashable": file.terms.survives_crash,
        "looks-up-first": file.terms.looks_up_first,
        "keeps-key": file.terms.keeps_key,
        "no-retries": not file.terms.retries,
        "provider-holds": file.witness
        and not file.witness.forward
        and any(route.holds for route in routes(file, "effect", "authorize")),
    }


def _own(loaded: Loaded, place: Place) -> list[str]:
    table = loaded.own
    for key in place:
        table = table.get(str(key)) or {}
    return list(table)
