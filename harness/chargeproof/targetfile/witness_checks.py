"""Checking that the names and operators in the witness's tables mean something."""

from collections.abc import Iterator
from typing import Any, Final, get_args

from ..errors import suggestion
from . import expression
from .load import Loaded
from .source import Place
from .template import strings
from .webhooks import StatusWord
from .witness import CHANGING, Witness

# Each operator of a template, with the type of its value, an example, and the keys beside it.
OPERATORS: Final[dict[str, tuple[type, str, set[str]]]] = {
    "$first": (list, '["$request.body#/note", "none"]', set()),
    "$status": (dict, "{ failed = false, other = true }", set()),
    "$if": (object, '"{count}", then = "{items}"', {"then", "else"}),
    "$asks": (list, '["customer"]', set()),
    "$null": (bool, "true", set()),
    "$each": (str, '"refund"', set()),
    "$time": (str, '"{created}"', set()),
    "$digest": (object, '"$request.header.Authorization"', set()),
    "$compact": (dict, '{ note = "$request.body#/note" }', set()),
    "$flat": (dict, '{ metadata = "$request.body#/metadata" }', set()),
    "$verifies": (object, '"$request.body"', set()),
    "$certificate": (bool, "true", set()),
}
CHOICES: Final = {"$each": ["capture", "void", "refund"], "$time": ["{created}", "{now}"]}


def check(loaded: Loaded, witness: Witness) -> None:
    own = loaded.own.get("witness", {})
    making = [name for name, route in witness.routes.items() if route.kind in CHANGING]
    types = {name for route in witness.routes.values() for name in route.events}
    for name, route in witness.routes.items():
        _check_template(loaded, ["witness", name], route.model_dump())
        # A capture has its payment's templates, so one that showed captures would never end.
        if any("$each" in table for table in _tables(route.templates)):
            message = "`$each` cannot be used in a template. Move it to the `reply`."
            raise loaded.source.error(["witness", name, "templates"], message)
        if "of" in own.get(name, {}):  # a ready-made route may name one that the file takes out
            _require(
                loaded, ["witness", name, "of"], route.of, making, "a route that makes objects"
            )
    for index, callback in enumerate(witness.callback):
        place = callback_place(loaded, index)
        _check_template(loaded, place, callback.templates())
        _require(loaded, [*place, "of"], callback.of, making, "a route that makes objects")
        _require(loaded, [*place, "types"], callback.types, sorted(types), "a type of event")
        if callback.types and callback.has_body:
            raise loaded.source.error([*place, "types"], "it has a body too. Keep one of them.")
        if not witness.webhooks_of(callback):
            message = "no event fits its `on`, `of` and `types` together. Take one of them out."
            raise loaded.source.error(place, message)


def callback_place(loaded: Loaded, index: int) -> Place:
    several = isinstance(loaded.own.get("witness", {}).get("callback"), list)
    return ["witness", "callback", index] if several else ["witness", "callback"]


def _require(loaded: Loaded, place: Place, names: list[str], known: list[str], what: str) -> None:
    for name in names:
        if name not in known:
            raise loaded.source.error(place, f"`{name}` is not {what}. {suggestion(name, known)}")


def _check_template(loaded: Loaded, place: Place, template: Any) -> None:
    for text in strings(template):
        try:
            if text.startswith("$request."):
                expression.parse(text)
        except ValueError as error:
            raise loaded.source.error(place, f"{error}.") from None
    for table in _tables(template):
        for operator in table.keys() & OPERATORS:
            kind, example, beside = OPERATORS[operator]
            if not isinstance(table[operator], kind) or table.keys() - beside != {operator}:
                fix = f'Write it like {{ "{operator}" = {example} }}.'
                raise loaded.source.error([*place, operator], f"it is not well formed. {fix}")
            if choices := CHOICES.get(operator):
                _require(
                    loaded, [*place, operator], [table[operator]], choices, "one of its values"
                )
        states = [name for name in table.get("$status", ()) if not name.isdecimal()]
        _require(loaded, [*place, "$status"], states, [*get_args(StatusWord), "other"], "a state")


def _tables(template: Any) -> Iterator[dict[str, Any]]:
    if isinstance(template, dict):
        yield template
    if isinstance(template, dict | list):
        for inner in template.values() if isinstance(template, dict) else template:
            yield from _tables(inner)
