"""Checks a value against a stand-alone JSON Schema, such as a tool manual's `output_schema`."""

from decimal import Decimal
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from ..errors import SetupError
from ..history.events import Problem
from .document import pointer_to
from .parsing import MAX_DEPTH, nests_beyond
from .violations import MAX_PROBLEMS, described, violation


class OutputSchema:
    """Compiled once. `place` says where the schema is, as in "manual.json#/output_schema"."""

    def __init__(self, schema: dict[str, Any], place: str) -> None:
        self._place = place
        dialect = validators.validator_for(schema, default=Draft202012Validator)
        try:
            dialect.check_schema(_exact(schema))
        except SchemaError as error:
            where = place + pointer_to(*error.absolute_path)
            raise SetupError(f"{where} is not valid JSON Schema: {error.message}.") from None
        # A registry of our own, because the default one fetches remote references.
        self._validator = dialect(_exact(schema), registry=Registry())

    def problems(self, value: object) -> tuple[Problem, ...]:
        if nests_beyond(value, MAX_DEPTH):
            return (violation(f"the output nests more than {MAX_DEPTH} levels deep", self._place),)
        try:
            errors = list(islice(self._validator.iter_errors(_exact(value)), MAX_PROBLEMS))
        except Unresolvable as error:
            raise SetupError(
                f"{self._place}: `$ref` {error.ref!r} is not in the schema. Define it there."
            ) from None
        except RecursionError:
            raise SetupError(
                f"{self._place}: a `$ref` leads back to itself. Break the loop."
            ) from None
        return tuple(
            violation(
                described("output", error.absolute_path, error.message, error.instance),
                self._place + pointer_to(*error.absolute_schema_path),
            )
            for error in errors
        )


def json_problems(schema: dict[str, Any], value: object, place: str) -> tuple[Problem, ...]:
    return OutputSchema(schema, place).problems(value)


class _Number(Decimal):
    def __repr__(self) -> str:
        return str(self)


def _exact(value: object) -> Any:
    """With decimals for floats, since in binary 0.07 is no multiple of 0.01."""
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_exact(item) for item in value]
    if isinstance(value, float | Decimal):
        number = _Number(str(value))
        is_whole = number == number.to_integral_value() and number.adjusted() < 100
        return int(number) if is_whole and number.is_finite() else number
    return value
