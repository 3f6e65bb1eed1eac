"""Make docs/target-file.schema.json again: python -m tasks.schema

The models describe a file after its preset is laid under it. Editors see it before, so this undoes
what loading adds.
"""

import json
from pathlib import Path
from typing import Any, Final

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import NullableSchema

from chargeproof.contracts import CONTRACTS
from chargeproof.model import faults
from chargeproof.targetfile.presets import available
from chargeproof.targetfile.schema import TargetFile

PATH: Final = Path(__file__).parent.parent / "docs" / "target-file.schema.json"
# The tables that presets fill. Any of their keys may be left out, or be `false` to take it out.
LAYERED: Final = (
    *("TargetFile", "Operation", "InvalidRequest", "Setup", "MoneyTable", "TermsTable"),
    *("Witness", "Route", "Decline", "OtherReply"),
)
# Tables whose values are sent as text, however they are typed.
TEXTUAL: Final = ("headers", "query", "env")
# Its one operation is implied.
OF_A_COMMAND: Final = {
    "required": ["contract", "target"],
    "properties": {"target": {"required": ["run"]}},
}

Schema = dict[str, Any]


class ForToml(GenerateJsonSchema):
    def nullable_schema(self, schema: NullableSchema) -> JsonSchemaValue:
        """TOML has no null."""
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def schema() -> Schema:
    root = TargetFile.model_json_schema(schema_generator=ForToml)
    tables = {"TargetFile": root, **root["$defs"]}
    _write_routes_as_tables(tables["Witness"])
    _list_known_words(tables)
    for name, table in tables.items():
        for key, setting in table["properties"].items():
            _as_typed(key, setting)
        if name in LAYERED:
            table.pop("required", None)
            table["properties"] = {key: _removable(s) for key, s in table["properties"].items()}
    return {
        "$schema": ForToml.schema_dialect,
        **root,
        "title": "chargeproof target file",
        "anyOf": [{"required": ["contract", "operations"]}, {"required": ["preset"]}, OF_A_COMMAND],
    }


def _write_routes_as_tables(witness: Schema) -> None:
    routes = witness["properties"].pop("routes")
    witness["additionalProperties"] = _removable(routes["additionalProperties"])
    provider = {"enum": available("providers")}
    witness["properties"]["use"] = {
        "description": "Ready-made providers, whose routes and hosts are added.",
        "anyOf": [provider, {"type": "array", "items": provider}],
    }


def _list_known_words(tables: dict[str, Schema]) -> None:
    top, waiver, require = (
        tables[name]["properties"] for name in ("TargetFile", "WaiverTable", "Require")
    )
    top["contract"]["enum"] = list(CONTRACTS)
    top["preset"]["enum"] = available("presets")
    for listed in (waiver["faults"], require["faults"]):
        listed["items"]["enum"] = list(faults.ALL)
    # Only examples, since users can add rules of their own.
    rules = sorted({rule.id for contract in CONTRACTS.values() for rule in contract.rules})
    waiver["rule"]["examples"] = require["rules"]["items"]["examples"] = rules


def _as_typed(key: str, setting: Schema) -> None:
    default = setting.pop("default", None)
    if isinstance(default, float) and setting.get("type") == "string":
        setting["default"] = f"{default:g}s"
    elif isinstance(default, str | int):
        setting["default"] = default
    if key in TEXTUAL and setting["additionalProperties"] == {"type": "string"}:
        setting["additionalProperties"] = {"type": ["string", "number", "boolean"]}


def _removable(setting: Schema) -> Schema:
    notes: Schema = {k: setting.pop(k) for k in ("description", "default") if k in setting}
    if isinstance(entries := setting.get("additionalProperties"), dict):
        setting["additionalProperties"] = _removable(entries)
    return {**notes, "anyOf": [setting, {"const": False}]}


def text() -> str:
    return json.dumps(schema(), indent=2, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    PATH.write_text(text(), encoding="utf-8")
