"""Checking, before anything runs, that every placeholder and `read` name means something."""

import os
import re
from collections.abc import Iterator
from typing import Any, Final

from ..errors import suggestion
from ..model.operations import KINDS
from . import witness_checks
from .commands import IN_COMMANDS
from .fields import Table
from .load import Loaded
from .source import Place
from .template import names, strings

Template = tuple[Place, Any, frozenset[str]]

SHELL_DEFAULT: Final = re.compile(r"\$\{([A-Za-z_]\w*):[-=?]")
COMMANDS: Final = ("start", "run", "workers", "crash", "stop", "restart", "rewrite", "command")
NOTHING: Final[frozenset[str]] = frozenset()
ANYWHERE: Final = frozenset({"port", "witness", "scratch", "python"})
IN_REQUESTS: Final = frozenset(
    {"key", "ref", "intent", "amount", "currency", "stream", "choices", "funding", "nonce", "now"}
    | {"digits"}
    | {"id", "token", "job", "account", "order", "alias", "starter", "owner", "seconds"}
)
IN_REPLIES: Final = frozenset(
    {"id", "ref", "amount", "currency", "cost", "final", "continues", "status", "parent"}
    | {"captured", "refunded", "held", "created", "confirmed", "now", "object", "code", "private"}
    | {"items", "count", "more", "first", "last", "source", "source_refunded"}
    | {"input_tokens", "cached_tokens", "uncached_tokens", "output_tokens", "total_tokens"}
    | {"text", "truncated", "sliced", "delta", "index"}
)
# The judge must see from a reply's own template whether it is a bill.
OF_BILLS: Final = frozenset({"cost", "final", "continues"})
MONEY_READS: Final = frozenset(
    {"amount", "ceiling", "hold", "cost", "charge", "price", "owner_charge", "provider_reserved"}
    | {"approved", "held", "spent", "available", "starter", "owner"}
)
TEXT_READS: Final = frozenset(
    {"id", "evidence", "currency", "funding", "token", "job", "artifact"}
    | {"priced", "price_currency", "billed", "error_code", "trace"}
)
REPLY_READS: Final = MONEY_READS | TEXT_READS | {"state", "account", "output"}
FIGURE_READS: Final = frozenset({"authorized", "captured", "refunded", "net"})
REQUEST_READS: Final = frozenset(
    {"amount", "currency", "key", "token", "id", "object", "account", "reference", "choices"}
)


def check(loaded: Loaded) -> dict[str, str]:
    """Returns the values that the file takes from the environment, by placeholder."""
    environment: dict[str, str] = {}
    used: set[str] = set()
    for place, template, known in _templates(loaded):
        _check_for_defaults(loaded, place, template)
        for name in names(template):
            used.add(name)
            if name.startswith(("$", "env.")):
                environment[name] = _variable(loaded, place, name)
            elif name not in known:
                is_a_bill = name in OF_BILLS and "templates" in place
                help_ = "Put it in the `reply` itself." if is_a_bill else suggestion(name, known)
                raise loaded.source.error(place, f"{{{name}}} is not a placeholder here. {help_}")
    for name, operation in loaded.file.operations.items():
        for condition in operation.outcomes:
            for tested in (each for each in (*condition.when, *condition.has) if each[0] != "$"):
                used.add(tested)
                if tested not in operation.read:
                    message = f"`{tested}` is not read. {suggestion(tested, operation.read)}"
                    raise loaded.source.error(["operations", name, "outcomes"], message)
    for name, operation in loaded.file.operations.items():
        known = REPLY_READS | (FIGURE_READS if KINDS[operation.kind].shows_figures else NOTHING)
        for request in (operation, *operation.also):
            _check_reads(loaded, ["operations", name], request.read, known | used)
    for name, route in loaded.file.witness.routes.items() if loaded.file.witness else ():
        _check_reads(loaded, ["witness", name], route.read, REQUEST_READS | used)
    if loaded.file.witness:
        witness_checks.check(loaded, loaded.file.witness)
    if loaded.file.probe:
        _check_reads(
            loaded, ["probe"], loaded.file.probe.read, frozenset({"id", "amount", "count", "total"})
        )
    return environment


def _check_for_defaults(loaded: Loaded, place: Place, template: Any) -> None:
    """Outside a command no shell would fill one in, so it would be sent as it is typed."""
    for text in strings(template) if place[-1] not in COMMANDS else ():
        if found := SHELL_DEFAULT.search(text):
            message = (
                f"a variable cannot have a default here. Write ${{{found[1]}}}, or the value"
                " itself. A target that is started inherits your environment."
            )
            raise loaded.source.error(place, message)


def _variable(loaded: Loaded, place: Place, placeholder: str) -> str:
    variable = placeholder.removeprefix("$").removeprefix("env.")
    if not (value := os.environ.get(variable, "").strip()):
        state = "empty" if variable in os.environ else "not set"
        raise loaded.source.error(
            place, f"the environment variable {variable} is {state}. Run `export {variable}=...`."
        )
    return value


def _check_reads(
    loaded: Loaded, place: Place, reads: dict[str, Any], known: frozenset[str]
) -> None:
    for name in reads:
        if name not in known:
            message = f"nothing uses a value named `{name}`. {suggestion(name, known)}"
            raise loaded.source.error([*place, "read", name], message)


def _templates(loaded: Loaded) -> Iterator[Template]:
    """Each setting, with the placeholders that have a value by the time that it is used."""
    file = loaded.file
    anywhere = ANYWHERE | {f"links.{name}" for name in file.links}
    of_callers = anywhere.union(*(caller.values for caller in file.callers))
    shared = {name: each for name, each in file.setup.items() if each.per in ("run", "caller")}
    of_run = of_callers.union(*(each.read for each in shared.values()))
    requests = [*file.setup.values(), *file.operations.values()]
    in_requests = of_callers.union(IN_REQUESTS, *(each.read for each in requests))

    yield ["openapi"], file.openapi, anywhere
    port = frozenset({"port"})
    early = {"url": port, "replicas": port, "ca": NOTHING, "version": of_run}
    if file.target.run:
        early |= dict.fromkeys(("run", "env"), anywhere | IN_COMMANDS)
    yield from _settings(["target"], file.target, anywhere, **early)
    for name, link in file.links.items():
        yield from _settings(["links", name], link, NOTHING)
    for index, caller in enumerate(file.callers):
        own = dict.fromkeys(("headers", "query", "basic"), in_requests)
        yield from _settings(["callers", index], caller, anywhere, **own)
    minted = of_callers
    for name, setup in file.setup.items():
        yield from _settings(["setup", name], setup, minted if name in shared else in_requests)
        minted = minted.union(setup.read) if name in shared else minted
    for name, operation in file.operations.items():
        yield from _settings(["operations", name], operation, in_requests)
    if file.probe:
        yield from _settings(
            ["probe"], file.probe, in_requests if file.probe.counter else of_run | {"ref"}
        )
    if witness := file.witness:
        yield from _settings(["witness"], witness, NOTHING)
        in_replies = anywhere | IN_REPLIES | witness.own_names
        in_webhooks = in_replies | {"event"}
        for index, callback in enumerate(witness.callback):
            yield from _settings(
                witness_checks.callback_place(loaded, index), callback, in_webhooks
            )
        for name, route in witness.routes.items():
            known = in_replies | set(names(route.request))
            others = {"templates": known - OF_BILLS, "event": in_webhooks | {"type"}}
            yield from _settings(["witness", name], route, known, **others)


def _settings(
    place: Place, table: Table, usual: frozenset[str], **others: frozenset[str]
) -> Iterator[Template]:
    for key, value in table.model_dump(by_alias=True, exclude_defaults=True).items():
        if key not in ("routes", "callback"):
            yield [*place, key], value, others.get(key, usual)
