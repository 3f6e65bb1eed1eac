"""Binding a target file to its contract: checking that it can be run, and deriving its terms."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from ..errors import suggestion
from ..model import faults
from ..model.capabilities import Capability
from ..model.operations import MAIN
from ..model.plan import NOMINAL_BUDGET
from ..model.profile import Profile, RouteFacts
from ..model.terms import Terms, Truth, Waiver
from ..rules.rule import Rule
from ..targetfile import placeholders
from ..targetfile.load import Loaded
from ..targetfile.source import Place
from ..targetfile.template import names
from ..targetfile.witness import PAYING
from . import CONTRACTS, accounts, commands, declarations, metering, operations
from .capabilities import (
    capabilities,
    cast,
    mints_keys,
    of_kind,
    possible_faults,
    routes,
    store_protocols,
)
from .contract import Contract

PROVIDER_LINK = "provider"
# What other waits are timed from, for a target that waits for its provider for ever.
USUAL_TIMEOUT = 2.0
FEES_ON_A_LEDGER = (
    " Give a flat fee as `call` in [prices]. For a percentage, raise `hold-factor` by it, and set"
    ' charges = "reported".'
)
# These settings of [terms] become capabilities, or terms of another name.
NOT_TERMS = {
    "cumulative",
    "effect_optional",
    "other_content",
    "refunds",
    "fee",
    "charge_includes_hold",
    *commands.DUTIES,
}


@dataclass(frozen=True)
class Binding:
    loaded: Loaded
    contract: Contract
    rules: tuple[Rule, ...]
    profile: Profile
    environment: dict[str, str]
    output_schema: dict[str, Any] | None


def bind(loaded: Loaded, extra_rules: Iterable[Rule] = (), proxy_provider: bool = False) -> Binding:
    file = loaded.file
    _require_known(loaded, ["contract"], file.contract, CONTRACTS)
    contract = CONTRACTS[file.contract]
    rules = (*contract.rules, *extra_rules)
    commands.check(loaded, contract)
    operations.settle(loaded, contract)
    _check_target(loaded)
    _check_gates(loaded, rules)
    environment = placeholders.check(loaded)
    loaded = accounts.settled(loaded, contract)
    file = loaded.file
    declared = declarations.read(loaded)
    terms = _terms(loaded, contract, declared)
    proxied = [PROVIDER_LINK] if proxy_provider and terms.truth == "witness" else []
    links, stores = (*file.links, *proxied), tuple(store_protocols(file))
    further: dict[Capability, object] = {
        "output-schema": declared.output_schema,
        "link": links,
        "store": stores,
        "wire-losses": proxy_provider,
        **commands.capabilities(file),
    }
    has_ledger = "ledger" in contract.capabilities
    further |= metering.capabilities(file, terms) if has_ledger else metering.deposits(file)
    able = capabilities(file, contract, terms) | {name for name in further if further[name]}
    terms = replace(terms, capabilities=able)
    _check_act(loaded, contract, terms)
    metering.check(loaded, terms)
    replicas = file.target.replicas
    profile = Profile(
        terms=replace(terms, faults=possible_faults(terms) & contract.faults),
        acts=tuple(of_kind(file, MAIN)),
        renamed={name: kind for name, kind in contract.names.items() if name in file.operations},
        currencies=tuple(file.money.other_currencies) if terms.allows("change", "currency") else (),
        links=links,
        stores=stores,
        routes={
            name: RouteFacts(
                each.kind,
                each.can_be_pending,
                each.can_fail_later,
                bool(each.holds),
                tuple(own for own, reply in each.replies.items() if not reply.commits),
            )
            for name, each in (file.witness.routes if file.witness else {}).items()
        },
        pool=len(file.accounts.pool),
        concurrency=file.target.concurrency,
        replicas=replicas if isinstance(replicas, int) else len(replicas) + 1,
        forms=tuple(
            (name if each.kind == MAIN else each.kind, form, variant.is_)
            for name, each in file.operations.items()
            for form, variant in each.variants.items()
        ),
        invalid=tuple(
            (name if each.kind == "act" else each.kind, invalid)
            for name, each in file.operations.items()
            for invalid in each.invalid
        ),
        other_replies=tuple(
            (kind, name, reply.commits)
            for kind in ("effect", "quote", "stub")
            for route in routes(file, kind)
            for name, reply in route.replies.items()
        ),
    )
    return Binding(loaded, contract, rules, profile, environment, declared.output_schema)


def usual_job_within(provider_timeout: float, settle_within: float) -> float:
    return provider_timeout * 2 + settle_within


def _terms(loaded: Loaded, contract: Contract, declared: declarations.Declarations) -> Terms:
    file, target = loaded.file, loaded.file.target
    books = {
        name
        for balance in of_kind(file, "balance").values()
        for request in (balance, *balance.also)
        for name in request.read
    }
    dedupe = {route.deduplicates for route in routes(file, *PAYING)}
    named = file.witness.routes if file.witness else {}
    timeout = target.provider_timeout or USUAL_TIMEOUT
    settings: dict[str, Any] = {
        "watch": target.watch,
        "job_within": usual_job_within(timeout, target.settle_within),
        "shows_holds": "all" if books & {"held", "available"} else "none",
        **contract.terms,
        **file.terms.model_dump(exclude_none=True, exclude=NOT_TERMS),
    }
    settings["authorizing"] = tuple(
        n for n in settings.get("authorizing", ()) if n in file.operations
    )
    if file.terms.other_content:
        settings["replays_other_content"] = file.terms.other_content == "replays"
    settings["must_look_up"] = settings.get("must_look_up", False) and bool(routes(file, "lookup"))
    if engine := file.terms.free_engine:
        known = file.witness.routes if file.witness else ()
        _require_known(loaded, ["terms", "free-engine"], engine, known)
    if file.terms.fee and not contract.allows_fee:
        hint = FEES_ON_A_LEDGER if "ledger" in contract.capabilities else ""
        raise loaded.source.error(
            ["terms", "fee"], f"it does not apply to `{contract.name}`.{hint}"
        )
    if file.terms.price is not None:
        settings["price"] = file.money.money().unit() * file.terms.price
    settings |= metering.settings(loaded, contract, settings.get("budget", NOMINAL_BUDGET))
    moneys = [file.money, *(each.money for each in file.operations.values() if each.money)]
    return Terms(
        contract=contract.name,
        truth=_truth(loaded),
        money=file.money.money(),
        provider_timeout=timeout,
        settle_within=target.settle_within,
        lease=target.lease,
        deduplicates=None if None in dedupe or not dedupe else all(dedupe),
        unsure_routes=tuple(name for name, route in named.items() if route.deduplicates is None),
        tolerance=max(money.tolerance for money in moneys),
        prices=declared.prices,
        plan_currency=declared.currency,
        declaration_faults=declared.faults,
        waivers=tuple(
            Waiver(
                w.rule, w.reason, w.expires, w.operation, None if w.faults is None else (*w.faults,)
            )
            for w in file.waivers
        ),
        required_rules=tuple(file.require.rules),
        required_faults=tuple(file.require.faults),
        **settings,
    )


def _truth(loaded: Loaded) -> Truth:
    file = loaded.file
    if file.witness and not routes(file, *PAYING) and file.truth in (None, "witness"):
        raise loaded.source.error(["witness"], "it has no effect route. Add [witness.effect].")
    present: dict[Truth, object] = {"witness": file.witness, "probe": file.probe, "replies": True}
    if file.truth and not present[file.truth]:
        raise loaded.source.error(["truth"], f"there is no [{file.truth}] table. Add one.")
    return file.truth or next(level for level, table in present.items() if table)


def _require_known(loaded: Loaded, place: Place, name: str, known: Iterable[str]) -> None:
    if name not in (known := list(known)):
        raise loaded.source.error(place, f"`{name}` is not known. {suggestion(name, known)}")


def _check_target(loaded: Loaded) -> None:
    target = loaded.file.target
    owned = target.start or target.adapter or target.run
    if not owned and "port" in names(target.url):
        message = "nothing starts the target. Give `start`, or the `url` of a running one."
        raise loaded.source.error(["target", "url"], message)
    if isinstance(target.replicas, int) and target.replicas > 1 and "port" not in names(target.url):
        message = "several copies need `start` and {port} in the url. Or list the copies' URLs."
        raise loaded.source.error(["target", "replicas"], message)
    for name in ("crash", "stop"):
        if getattr(target, name) and not (owned or target.restart):
            raise loaded.source.error(["target", name], "it needs a `restart` command too.")
    parts = cast(loaded.file)
    if "stranger" in parts and parts["stranger"] == parts["owner"] and not mints_keys(loaded.file):
        message = (
            "two callers are alike, yet count as two tenants. Give each its own credentials or,"
            " where a set-up makes a new tenant for each, its own `tenant`."
        )
        raise loaded.source.error(["callers", 1], message)


def _check_gates(loaded: Loaded, rules: tuple[Rule, ...]) -> None:
    file, ids = loaded.file, [rule.id for rule in rules]
    for index, waiver in enumerate(file.waivers):
        _require_known(loaded, ["waivers", index, "rule"], waiver.rule, ids)
        if waiver.operation:
            _require_known(
                loaded, ["waivers", index, "operation"], waiver.operation, file.operations
            )
        for fault in waiver.faults or ():
            _require_known(loaded, ["waivers", index, "faults"], fault, faults.ALL)
    for rule in file.require.rules:
        _require_known(loaded, ["require", "rules"], rule, ids)
    for fault in file.require.faults:
        _require_known(loaded, ["require", "faults"], fault, faults.ALL)


def _check_act(loaded: Loaded, contract: Contract, terms: Terms) -> None:
    for name, setup in loaded.file.setup.items():
        if setup.per == "account" and "amount" in setup.placeholders:
            message = (
                "an account has no {amount} here. Put money into it with [operations.fund], which"
                " may use what this set-up reads."
            )
            raise loaded.source.error(["setup", name], message)
    keyless = [name for name in of_kind(loaded.file, MAIN) if not terms.is_keyed(name)]
    if contract.needs_key and keyless:
        message = (
            "it sends no {key}, so no retry can be tested. Put {key} where the API takes it. If an"
            ' order or invoice is what is paid once, make one in a [setup] with per = "intent".'
        )
        if terms.has("ledger"):
            message += " Have it read the id as `token`, and send {token} with the act."
        raise loaded.source.error(["operations", keyless[0]], message)
    main = next(iter(of_kind(loaded.file, "act").values()))
    requests = main, *(each for each in loaded.file.setup.values() if each.per == "intent")
    has_ceiling = any("amount" in each.placeholders for each in requests)
    if terms.has("ledger") and not (loaded.file.prices or has_ceiling):
        message = (
            "it sends no {amount}. Put {amount} where the API takes the job's ceiling. If it takes"
            " none, give [prices]."
        )
        raise loaded.source.error(["operations", MAIN], message)
