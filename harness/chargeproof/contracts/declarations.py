"""What a publisher declares of itself: its manifest and its tool manual."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Final

from ..errors import SetupError
from ..model.money import NotMoney
from ..targetfile.expression import descend
from ..targetfile.load import Loaded
from ..targetfile.source import read_text

# The spellings that the SDK takes in an item of a pricing plan.
PRICE_FIELDS: Final = ("price_minor", "amount_minor", "cost_minor", "value_minor")
NAME_FIELDS: Final = ("key", "operation", "operation_key", "request_type", "receipt_code", "action")


@dataclass(frozen=True)
class Declarations:
    prices: dict[str, Decimal] = field(default_factory=dict)
    currency: str | None = None
    faults: tuple[str, ...] = ()
    output_schema: dict[str, Any] | None = None


def read(loaded: Loaded) -> Declarations:
    manifest = _document(loaded, loaded.file.declared.manifest, "manifest")
    manual = _document(loaded, loaded.file.declared.manual, "tool manual")
    currency = descend(manifest, ("pricing_plan", "currency")) or descend(manifest, ("currency",))
    schema = descend(manual, ("output_schema",))
    return Declarations(
        dict(_prices(loaded, descend(manifest, ("pricing_plan", "items")))),
        str(currency).lower() if currency else None,
        tuple(_omissions(manifest, manual, "quote" in loaded.file.operations)),
        schema if isinstance(schema, dict) else None,
    )


def _document(loaded: Loaded, name: str | None, what: str) -> dict[str, Any] | None:
    if name is None:
        return None
    path = loaded.folder / name
    try:
        document = json.loads(read_text(path, what))
    except (ValueError, RecursionError) as error:
        raise SetupError(f"The {what} {path} is not JSON: {error}.") from None
    if not isinstance(document, dict):
        raise SetupError(f"The {what} {path} must hold one JSON object.")
    return document


def _prices(loaded: Loaded, items: object) -> Iterator[tuple[str, Decimal]]:
    for item in items if isinstance(items, list) else ():
        given = (descend(item, (name,)) for name in PRICE_FIELDS)
        try:
            price = loaded.file.money.money().read(next((v for v in given if v is not None), None))
        except NotMoney as error:
            message = f"the price of the plan item {item!r} cannot be read: {error}."
            raise loaded.source.error(["declared", "manifest"], message) from None
        key = next(filter(None, map(item.get, NAME_FIELDS)), None)
        for name in filter(None, (key, item.get("receipt_code"))):
            yield str(name).strip(), price


def _omissions(
    manifest: dict[str, Any] | None, manual: dict[str, Any] | None, quotes: bool
) -> Iterator[str]:
    if manifest is not None and quotes and not _says(manifest, "billing_timing", "prepay"):
        yield 'the manifest does not declare billing_timing "prepay"'
    # The SDK asks for the note only of a payment tool, and leaves it out of any other manual.
    pays = _says(manual, "permission_class", "payment")
    if pays and not descend(manual, ("refund_or_cancellation_note",)):
        yield "the tool manual has no refund_or_cancellation_note"


def _says(document: dict[str, Any] | None, name: str, word: str) -> bool:
    return str(descend(document, (name,))).strip().lower() == word
