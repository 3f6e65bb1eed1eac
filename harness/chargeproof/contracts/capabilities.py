"""Reading off a target file what it gives the means to do, and which faults can fire."""

import re
from collections.abc import Iterator
from typing import Final

from ..history.secrets import SENSITIVE_NAME
from ..links.stores.command import StoreProtocol
from ..model import faults
from ..model.capabilities import Capability
from ..model.operations import CHANGES, KINDS, MAIN, Role
from ..model.terms import Terms
from ..targetfile.placeholders import IN_REQUESTS
from ..targetfile.requests import Operation, Setup
from ..targetfile.schema import Caller, TargetFile
from ..targetfile.template import names, strings
from ..targetfile.witness import CHANGING, PAYING, Callback, Route, Witness
from .contract import Contract

# A window this short is waited out for real.
SHORT_WINDOW: Final = 10
ORDER_NAME: Final = re.compile("order|invoice|cart|basket|checkout|bill|booking")
# An authorization or a session is as often an id, which another tenant may guess.
SECRET_NAME: Final = re.compile("secret|signature|token|nonce|passw")
STORE_URL: Final = re.compile(
    r"\b((?:redis|valkey|postgres)[\w+]*)://(?:[^/@\s]*@)?\{ *links\.([\w-]+) *\}", re.IGNORECASE
)


def of_kind(file: TargetFile, kind: str) -> dict[str, Operation]:
    found = {name: each for name, each in file.operations.items() if each.kind == kind}
    return dict(
        sorted(found.items(), key=lambda item: item[0] not in (kind, *KINDS[kind].other_names[:1]))
    )


def routes(file: TargetFile, *kinds: str) -> list[Route]:
    return file.witness.of_kind(*kinds) if file.witness else []


def cast(file: TargetFile) -> dict[str, Caller]:
    """Which caller plays each part. Callers with a role are known by that role."""
    users = [caller for caller in file.callers if caller.role is None] or [Caller()]
    parts = {f"role.{caller.role}": caller for caller in reversed(file.callers) if caller.role}
    parts["owner"] = owner = users[0]
    for caller in reversed(users[1:]):
        parts["sibling" if owner.tenant and caller.tenant == owner.tenant else "stranger"] = caller
    return parts


def mints_keys(file: TargetFile, part: str | None = None) -> bool:
    """Whether that caller, or any, gets its credentials when its account is opened."""
    opening = [*of_kind(file, "fund").values()]
    minting = [*opening, *(each for each in file.setup.values() if each.per == "account")]
    minted = {name for each in minting for name in each.read}
    minted |= set() if len(file.accounts.pool) == 1 else {"account"}
    callers = [cast(file)[part]] if part else file.callers
    return not minted.isdisjoint(names([each.templates() for each in callers]))


def before_funding(file: TargetFile) -> list[Setup]:
    """The set-ups that make an account, where `fund` needs what they read to put money in it."""
    funds = of_kind(file, "fund").values()
    setups = [each for each in file.setup.values() if each.per == "account"]
    senders = [each for each in file.callers if each.role in {fund.role for fund in funds}]
    given = {name for fund in funds for name in fund.read}
    needed = set(names([each.templates() for each in funds] + [c.templates() for c in senders]))
    first: list[Setup] = []
    for count, setup in enumerate(setups, 1):
        if not given.isdisjoint(used := setup.placeholders):
            break
        if (needed - given - used) & setup.read.keys():
            first = setups[:count]
    return first


def is_opened_by_order(file: TargetFile) -> bool:
    """If not, `{order}` names no account, so a target may take it for one top-up's reference."""
    return any("order" in setup.placeholders for setup in before_funding(file))


def capabilities(file: TargetFile, contract: Contract, terms: Terms) -> frozenset[str]:
    act = next(iter(of_kind(file, MAIN).values()))
    sent = _placeholders(act.templates())
    kinds = {operation.kind for operation in file.operations.values()}
    reads = {(op.kind, name) for op in file.operations.values() for name in _reads(op)}
    effects = routes(file, *PAYING)
    told = {name for route in effects for name, where in route.read.items() if where}
    told |= (
        {"amount"}
        if file.probe and file.probe.read.keys() & {"amount", "total"} and not effects
        else set()
    )
    replied = {name for route in effects for name in route.shown}
    per_intent = [each for each in file.setup.values() if each.per == "intent"]
    saved = _placeholders([each.templates() for each in per_intent])
    quoted = _placeholders([each.templates() for each in of_kind(file, "quote").values()])
    has_key = _sends_a_key(file, act)
    # Under a ledger, a request with no key is new work each time, whatever it names.
    has_ledger = "ledger" in contract.capabilities
    orders = not has_ledger and any(
        sent & each.read.keys() and (contract.needs_key or _is_order(name, each, act, saved))
        for name, each in file.setup.items()
        if each.per == "intent"
    )
    keyed = has_key or orders
    names_its_work = sent & {"token", "intent"} or "quote" in kinds
    keyed_order = orders and "key" in sent and not names_its_work and terms.truth == "witness"
    counter = file.probe if terms.truth == "probe" and file.probe and file.probe.counter else None
    is_marked = "ref" in sent | saved | quoted or orders
    own_names = {"ref"}.union(*(each.read for each in per_intent))
    mapped = {(op.kind, word) for op in file.operations.values() for word in _outcomes(op)}
    holds: dict[Capability, object] = {
        "witness": terms.truth == "witness",
        "truth": terms.truth != "replies",
        "trusted-replies": file.truth == "replies",
        "keyed": keyed,
        "order-is-intent": orders and not has_key,
        "keyed-order": keyed_order,
        "marker": counter.placeholders & own_names if counter else is_marked,
        "digits": "digits" in sent | saved | quoted,
        "counted": counter,
        "content": sent & {"amount", "ref"}
        or any(variant.is_ == "other-content" for variant in act.variants.values()),
        "result": {"id", "evidence"} & act.read.keys()
        and (has_key or not file.terms.effect_optional),
        "amount": sum(("amount" in sent | saved, "amount" in told, "amount" in act.read)) >= 2,
        "priced-poll": any(_is_priced(poll, act) for poll in of_kind(file, "poll").values()),
        "failed": any(word == "failed" for _, word in mapped),
        "failed.act": (MAIN, "failed") in mapped,
        "reserves": terms.reserves,
        "shown-holds": "balance" in kinds and terms.shows_holds == "all",
        "cost": {"cost", "charge", "ceiling"} & act.read.keys(),
        "limit": effects
        and "amount" in told & (sent | saved)
        and (not terms.tariff or terms.tariff.output),
        "stream": "stream" in sent and any(route.stream for route in effects),
        "lock": terms.locks_account,
        "slots": terms.slots,
        "funding": "funding" in sent and (MAIN, "funding") in reads and _funds_sources(file),
        "shared-books": file.accounts.shared_balance,
        "funds-again": can_fund_again(file),
        "sized-funds": not (file.accounts.pool or file.accounts.shared_balance)
        and any("amount" in fund.placeholders for fund in of_kind(file, "fund").values()),
        "refunds": file.terms.refunds,
        "fee": file.terms.fee,
        "charge-includes-hold": file.terms.charge_includes_hold,
        "optional-effect": file.terms.effect_optional,
        "bills-failed": has_ledger
        and any(route.bills_failed for route in effects)
        and not file.terms.refunds,
        "authorizes": terms.authorizing,
        "shown-authorization": (terms.authorizing or routes(file, "authorize"))
        and any(op.statuses or "authorized" in _reads(op) for op in file.operations.values()),
        "stays-paid": any(
            op.statuses and "refunded" not in op.statuses for op in file.operations.values()
        ),
        "quoted-token": "token" in told and routes(file, "quote"),
        "invalid": any(operation.invalid for operation in file.operations.values()),
        "openapi": file.openapi is not None,
        "declared": file.declared.manifest or file.declared.manual,
        **_of_target(file, terms, kinds),
        **(
            _of_provider(file.witness, contract)
            if file.witness and terms.truth == "witness"
            else {}
        ),
    }
    in_families = {
        "change.amount": keyed and "amount" in sent and not (has_ledger and "amount" in saved),
        "change.ref": keyed and "ref" in sent,
        "change.currency": keyed and "currency" in sent and file.money.other_currencies,
        "change.key": "key" in sent and (names_its_work or keyed_order),
        "change.token": {"key", "token"} <= sent and "quotes-apart" not in contract.capabilities,
        "change.operation": has_key
        and len(of_kind(file, MAIN)) > 1
        and "keys-apart" not in contract.capabilities,
        "change.alias": "alias" in kinds,
        "change.unpaid": "pay" in kinds,
        "billing.greedy": effects and "amount" in told,
        "billing.provisional": "final" in _shown_anywhere(file),
        "billing.continued": "continues" in replied and "amount" in told,
        **{
            f"{family}.{operation.kind}": name in operation.placeholders
            for operation in file.operations.values()
            for family, name in (("part", "amount"), ("keyed", "key"))
            if operation.kind in CHANGES
        },
        **{f"keyless.{name}": keyed for name in _keyless_acts(file, orders)},
        **dict.fromkeys(_lies(file, contract), True),
        **{
            f"commits.{status}": effects and all(r.may_commit_behind(status) for r in effects)
            for status in faults.ERRORS_AFTER_COMMIT.values()
        },
        **{f"undoable.{name}": True for r in routes(file, "void", "refund") for name in r.of},
        **{f"uncapped.{r.kind}": True for r in routes(file, "capture", "refund") if not r.capped},
        **{f"{kind}.{name}": True for kind, name in reads if kind in ("quote", MAIN, "receipt")},
        "balance.available": ("balance", "available") in reads,
    }
    held = {name for name, value in (*holds.items(), *in_families.items()) if value}
    return frozenset({*held, *kinds, *contract.capabilities, *_parts(file, contract, keyed)})


def _sends_a_key(file: TargetFile, act: Operation) -> bool:
    keys = {"key", "intent", "token", *(["id"] if of_kind(file, "quote") else [])}
    return not keys.isdisjoint(names(act.templates()))


def _keyless_acts(file: TargetFile, has_orders: bool) -> Iterator[str]:
    made = {name for each in file.setup.values() if each.per == "intent" for name in each.read}
    for name, act in of_kind(file, MAIN).items():
        if not (_sends_a_key(file, act) or (has_orders and made & act.placeholders)):
            yield name


def _is_order(name: str, setup: Setup, act: Operation, saved: set[str]) -> bool:
    """Where no key is needed, a set-up may also make what can pay twice, such as a card."""
    is_priced = "amount" in saved or "amount" not in act.placeholders
    is_named = any(ORDER_NAME.search(each) for each in (name, *setup.read))
    return is_priced or is_named


def _of_target(file: TargetFile, terms: Terms, kinds: set[str]) -> dict[Capability, object]:
    target = file.target
    owned = target.start or target.adapter
    return {
        "timeout": target.provider_timeout is not None,
        "crashable": owned or (target.crash and target.restart),
        "stoppable": owned or (target.stop and target.restart),
        "window": (window := "clock" in kinds or terms.replay_window <= SHORT_WINDOW),
        "time": window or (terms.period and terms.period <= SHORT_WINDOW),
        "assumed-lease": "lease" not in target.model_fields_set,
        "assumed-watch": "watch" not in target.model_fields_set,
    }


def _placeholders(templates: object) -> set[str]:
    """`{digits}` is the marker in another form."""
    found = set(names(templates))
    return found | {"ref"} if "digits" in found else found


def _lies(file: TargetFile, contract: Contract) -> Iterator[str]:
    """Each lie that some lookup may tell, and the same with each route that may tell it."""
    for name, route in file.witness.routes.items() if file.witness else ():
        told = contract.lookups_lie if route.may_lie is None else route.may_lie
        for lie in faults.LIES if told is True else told or ():
            yield from (f"lie.{lie}", f"lie.{lie}.{name}") if route.kind == "lookup" else ()


def _is_priced(poll: Operation, act: Operation) -> bool:
    """A poll with a route of its own that is read like the act only shows the act's receipt."""
    return poll.request == act.request or any(
        poll.read.get(name) not in (None, [], act.read.get(name)) for name in ("amount", "price")
    )


def _of_provider(witness: Witness, contract: Contract) -> dict[Capability, object]:
    changing, lookups = witness.of_kind(*CHANGING), witness.of_kind("lookup")
    paying, reversals = witness.of_kind(*PAYING), witness.of_kind("void", "refund")
    lists = [route for route in lookups if route.is_list]
    accepts = any(each.commits for route in paying for each in route.replies.values())
    return {
        "pending": any(route.can_be_pending for route in changing) and not witness.forward,
        "fails-later": any(route.can_fail_later for route in changing) and not witness.forward,
        "either-pace": any(r.can_be_pending and r.completes == "either" for r in changing),
        "captures": witness.of_kind("capture"),
        "holds-the-rest": any(
            "closes" in route.model_fields_set and not route.closes
            for route in witness.of_kind("capture")
        ),
        "reversals": reversals,
        "bars": any(route.if_unknown == "bars" for route in (*reversals, *lookups)),
        "shown-cost": "cost" in witness.shown,
        "errors-commit": all(route.errors_commit is True for route in paying),
        "kept-declines": lookups and any(r.keeps_declined for r in paying) and not witness.forward,
        "provider-lookup": lookups and not witness.forward,
        "lookup-by-name": lists or any("key" in route.read for route in lookups),
        "search": any("key" not in route.read for route in lists),
        "webhook": witness.callback,
        "signed-webhook": any(map(_is_guarded, witness.callback)),
        "other-success": accepts,
        # A publisher that accepts nothing for later leaves `accepted` to mean the target's queue.
        "own-queue": not accepts,
        "answerable": lookups or all(route.deduplicates for route in paying),
    }


def _shown_anywhere(file: TargetFile) -> frozenset[str]:
    return file.witness.shown if file.witness else frozenset()


def _is_guarded(callback: Callback) -> bool:
    """Only a target that can tell an honest webhook from a forged one is asked to."""
    secret = any(SENSITIVE_NAME.search(name) for name in (*callback.headers, *callback.query))
    return bool(callback.sign or callback.rewrite or secret)


def _reads(operation: Operation) -> Iterator[str]:
    for request in (operation, *operation.also):
        yield from request.read


def _outcomes(operation: Operation) -> Iterator[str]:
    yield from operation.states
    yield from (condition.is_ for condition in operation.outcomes)


def _funds_sources(file: TargetFile) -> bool:
    funds = of_kind(file, "fund").values()
    return {"starter", "owner"} <= set(names([fund.templates() for fund in funds]))


def account_names(file: TargetFile) -> set[str]:
    """The values by which the owner's requests say which account is to pay."""
    owner, spending = cast(file)["owner"], (Role.WORK, Role.PREPARE)
    requests = [
        op.templates() for op in file.operations.values() if KINDS[op.kind].role in spending
    ]
    requests += [each.templates() for each in file.setup.values() if each.per == "intent"]
    opened = {
        "account",
        "order",
        *(n for fund in of_kind(file, "fund").values() for n in fund.read),
    }
    return opened.intersection(names([requests, owner.templates()]))


def can_fund_again(file: TargetFile) -> bool:
    for fund in of_kind(file, "fund").values():
        used = set(names(fund.templates()))
        if not (fund.role or file.terms.cumulative):  # the caller's credentials may name it
            used |= set(names(cast(file)["owner"].templates())) - fund.read.keys()
        named = {"order", "account", *(n for each in before_funding(file) for n in each.read)}
        return bool(used & named - ({"account"} & fund.read.keys()))
    return False


def _parts(file: TargetFile, contract: Contract, keyed: bool) -> Iterator[str]:
    parts, has_accounts = cast(file), bool(of_kind(file, "fund") or file.accounts.pool)
    owner = parts["owner"]
    if any(owner.templates()) or owner.certificate:
        yield "credentials"
    if "sibling" in parts:
        yield "sibling"
    yield from (f"role.{each.kind}" for each in file.operations.values() if each.role)
    if "stranger" not in parts:
        return
    # A pool's accounts are the owner's, unless each is a credential.
    has_own = "ledger" not in contract.capabilities or not file.accounts.pool
    if keyed and (has_own or mints_keys(file, "stranger")):
        yield "stranger"
    owned = {"id", "token", "job"} | ({"account", "intent"} if has_accounts else set())
    owned |= {name for fund in of_kind(file, "fund").values() for name in fund.read}
    # No intruder would have a secret that the act gave its caller, or a buyer's return link.
    given = {name for act in of_kind(file, MAIN).values() for name in act.read} - owned
    for operation in file.operations.values():
        sent = set(names(operation.templates()))
        is_let_in = any(
            operation.kind == "approve" or SECRET_NAME.search(name)
            for name in sent & given - IN_REQUESTS
        )
        # To start work under a name that another tenant chose too is no trespass.
        if sent & (owned - ({"intent"} if operation.kind == MAIN else set())) and not is_let_in:
            yield f"intrude.{operation.kind}"
            kind = KINDS[operation.kind]
            if kind.about_intent or kind.role is Role.BOOKS:  # anyone may pay into an account
                yield "intruder"


def store_protocols(file: TargetFile) -> dict[str, StoreProtocol]:
    """What each link speaks, as the file says or as the target's URL for it shows."""
    settings = " ".join(strings([file.target.env, file.target.start, file.target.workers]))
    found: dict[str, StoreProtocol] = {
        name.lower(): "redis" if scheme.lower().startswith(("redis", "valkey")) else "postgres"
        for scheme, name in STORE_URL.findall(settings)
    }
    protocols = {name: link.protocol or found.get(name) for name, link in file.links.items()}
    return {name: each for name, each in protocols.items() if each}


def possible_faults(terms: Terms) -> frozenset[str]:
    return frozenset(name for name, fault in faults.TABLE.items() if terms.has(*fault.needs))
