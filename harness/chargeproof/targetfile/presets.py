"""Laying a user's file over its preset and ready-made routes, and filling what is implied."""

from importlib.resources import files
from pathlib import Path
from typing import Any, Final, get_args

from ..errors import suggestion
from ..model.operations import JOB_VIEWS, MAIN
from ..model.plan import Pace
from .commands import ACT_OF_A_COMMAND, is_command
from .fields import setting_name
from .metering import under_prices
from .source import Source
from .template import names
from .witness import RouteKind, Witness

DATA: Final = Path(str(files("chargeproof_scenarios")))

# A body is one value: half a preset's body and half a user's would be neither.
WHOLE: Final = frozenset({"json", "form", "reply", "item", "event", "when", "set", "tamper"})
# Tables whose keys belong to the API, and are left as typed.
VERBATIM: Final = WHOLE | {
    *("headers", "query", "env", "values", "read", "links"),
    *("filters", "templates", "events", "replay-headers"),
}


def available(folder: str) -> list[str]:
    return sorted(path.stem for path in (DATA / folder).glob("*.toml"))


def expand(source: Source, own: dict[str, Any]) -> dict[str, Any]:
    data = own
    if "preset" in own:
        preset = _shipped(source, "presets", own["preset"], ["preset"])
        data = _merge(under_prices(preset, own), own)
    if is_command(data):
        data = _merge({"operations": {MAIN: ACT_OF_A_COMMAND}}, data)
    if isinstance(witness := data.get("witness"), dict):
        data = {**data, "witness": _gather_routes(source, witness)}
    if isinstance(operations := data.get("operations"), dict):
        kept = {name: table for name, table in operations.items() if table is not False}
        act = kept.get("act")
        implied = {name: _implied(name, table, act) for name, table in kept.items()}
        data = {**data, "operations": implied}
    return data


def spelt_alike(source: Source, data: dict[str, Any]) -> dict[str, Any]:
    """Settings in one spelling, so that `Provider_Timeout` overrides `provider-timeout`."""
    alike: dict[str, Any] = {}
    for key, value in data.items():
        name = setting_name(key)
        if name in alike:
            raise source.error([key], "it is given twice, in two spellings. Keep one.")
        nested = isinstance(value, dict) and name not in VERBATIM
        alike[name] = spelt_alike(source, value) if nested else value
    return alike


def _shipped(source: Source, folder: str, name: object, place: list[str]) -> dict[str, Any]:
    known, wanted = available(folder), setting_name(str(name))
    if wanted not in known:
        raise source.error(place, f"`{name}` is not known. {suggestion(wanted, known)}")
    shipped = Source.read(DATA / folder / f"{wanted}.toml", "preset")
    return spelt_alike(shipped, shipped.parse())


def _merge(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    replaced = {key.strip().lower() for key in own}
    if replaced & {"json", "form"}:
        replaced |= {"json", "form"}
    merged = {key: value for key, value in base.items() if key.lower() not in replaced}
    beneath = {key.lower(): value for key, value in base.items()}
    for key, value in own.items():
        under = beneath.get(key.strip().lower())
        if isinstance(value, dict) and isinstance(under, dict) and key not in WHOLE:
            value = _merge(under, value)
        elif (
            key in ("outcomes", "intercept") and isinstance(value, list) and isinstance(under, list)
        ):
            value = [*value, *under]
        # `false` takes out what the preset gave.
        if value is not False or under is None or isinstance(under, bool):
            merged[key] = value
    return merged


def _gather_routes(source: Source, witness: dict[str, Any]) -> dict[str, Any]:
    used = witness.get("use", [])
    table = {key: value for key, value in witness.items() if key != "use"}
    for index, name in enumerate(used if isinstance(used, list) else [used]):
        # Providers name their routes alike, so only the first keeps the bare names.
        table = _with_provider(source, table, name, f"{name}-" if index else "")
    given = _routes_in(table)
    # Of two routes that fit a request equally well, the first wins, so the file's own go first.
    in_order = sorted(given, key=lambda name: name not in witness)
    routes = {name: _inherited(source, given, name) for name in in_order}
    pace = setting_name(str(table.get("completes")))
    for name, route in routes.items() if pace in ("either", *get_args(Pace)) else ():
        words = route.get("statuses")
        can_wait = isinstance(words, dict) and "pending" in words
        if can_wait and "completes" not in witness.get(name, {}):
            route["completes"] = pace
    return {**{key: value for key, value in table.items() if key not in routes}, "routes": routes}


def _with_provider(
    source: Source, own: dict[str, Any], name: object, prefix: str
) -> dict[str, Any]:
    """Its routes are made whole first, so that a file which changes one changes no other.

    A base is no route, and a change to it is meant for all that are like it.
    """
    shipped = _shipped(source, "providers", name, ["witness", "use"])
    tables = _routes_in(shipped)
    provider = {key: value for key, value in shipped.items() if key not in tables}
    own, given = dict(own), _routes_in(own)
    for key in [each for each in tables if prefix + each in given]:
        if "request" not in _inherited(source, tables, key) | given[prefix + key]:
            tables[key] = _merge(tables[key], own.pop(prefix + key))
    for key in tables:
        route = {k: v for k, v in _inherited(source, tables, key).items() if k != "like"}
        if "of" in route:
            route["of"] = [prefix + each for each in route["of"]]
        if "request" in route:  # any other is only there for routes to be like
            provider[prefix + key] = route
    return _merge(provider, own)


def _routes_in(witness: dict[str, Any]) -> dict[str, Any]:
    settings = {field.alias for field in Witness.model_fields.values()} - {"routes"}
    return {
        n: table for n, table in witness.items() if n not in settings and isinstance(table, dict)
    }


def _inherited(source: Source, routes: dict[str, Any], *chain: str) -> dict[str, Any]:
    """The last route of the chain, laid over the one that it is `like`."""
    route: dict[str, Any] = routes[chain[-1]]
    if "like" not in route:
        return {"kind": chain[-1], **route}
    base, place = setting_name(str(route["like"])), ["witness", chain[-1], "like"]
    if base not in routes:
        raise source.error(place, f"there is no route `{base}`. {suggestion(base, routes)}")
    if base in chain:
        raise source.error(place, "these routes are like each other. Take one `like` out.")
    named = {"kind": chain[-1]} if chain[-1] in get_args(RouteKind) else {}
    return _merge(_inherited(source, routes, *chain, base), named | route)


def _implied(name: str, table: Any, act: Any) -> Any:
    if not isinstance(table, dict):
        return table
    table = {"kind": name, **table}
    if not isinstance(act, dict) or name == "act":
        return table
    inherited: dict[str, Any] = {}
    if "request" not in table and "request" in act and isinstance(act.get("headers", {}), dict):
        unkeyed = {k: v for k, v in act.get("headers", {}).items() if "key" not in names(v)}
        inherited = {"request": act["request"], "headers": unkeyed}
    if str(table["kind"]) in JOB_VIEWS - {MAIN}:  # these show the same job, and are read alike
        shared = (
            "read",
            "states",
            "money",
            "money-of",
            *(() if "outcomes" in table else ("outcomes",)),
        )
        inherited |= {key: act[key] for key in shared if key in act}
    return _merge(inherited, table)
