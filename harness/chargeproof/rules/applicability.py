"""Whether a rule can be triggered at all on a target and, if not, what to add."""

from collections.abc import Iterable
from typing import Final

from ..model.terms import Terms
from .rule import Rule

TO_ADD: Final = {
    "truth": "add a [witness.effect] or a [probe]",
    "witness": "add a [witness.effect]",
    "keyed": "send {key} with the act",
    "marker": "send {ref} where it reaches the provider",
    "stranger": "add a second [[callers]], of another tenant",
    "credentials": "give the caller credentials",
    "content": "send {amount} or {ref} with the act, or give it an `other-content` variant",
    "result": "read `id` or `evidence` from the act's reply",
    "amount": "send {amount}, and read `amount` in the act or at the witness",
    "failed": "map a reply to `failed`, in the act's `states` or `outcomes`",
    "balance": "add [operations.balance]",
    "balance.available": "read `available` in [operations.balance]",
    "reserves": "the gateway reserves nothing (`hold-factor` is 0)",
    "shown-holds": "read `held` or `available` from books that show holds in flight",
    "limit": "read `amount`, the most that a call may cost, in [witness.effect]",
    "lock": "set `locks-account = true` in [terms], if an account runs one job at a time",
    "slots": "give a number of `slots` in [terms]",
    "funding": "send {funding}, read `funding`, and fund {starter} and {owner}",
    "deferred": "the target accepted no work for later",
    "artifact": "no reply gave an `artifact` link on a host that may be called",
    "signed-artifact": "no artifact link was signed in its query",
    "stated-amount": "no reply carried a receipt to read",
    "priced-poll": "read what a poll itself costs, as its `amount` or `price`",
    "refunds": "set `refunds = true` in [terms], if what fails costs nothing",
    "own-queue": "the publisher accepts work for later, and answers for it",
    "answerable": "add a [witness.lookup], or `deduplicates = true`, if the publisher has either",
    "act.trace": "read `trace` from the act's reply",
    "receipt.trace": "add [operations.receipt], and read its `trace`",
    "declared": "name a manifest or tool manual in [declared]",
    "openapi": "name an `openapi` document that has the bound operations",
    "invalid": "list invalid requests, or name an `openapi` document to fuzz from",
    "fuzz": "name an `openapi` document, and run the fuzz phase",
    "sweep": "run the sweep phase",
    "plans": "run the sweep or explore phase",
    "quoted-token": "if the publisher quotes a token, read `token` in the witness's effect route",
    "cancellation": "no held job was cancelled and then sent again",
    "authorizes": "the target asked its provider for no hold",
    "shown-authorization": "add [witness.authorize], and read `authorized` or a `state` in `get`",
    "timeout": "give the target a `provider-timeout`",
    "pending": "give a witness route a word for pending in `statuses`, or a ready-made provider"
    ' `completes = "either"`',
    "fails-later": "give a witness route words for pending and failed, in `statuses`",
    "provider-lookup": "add a [witness.lookup], with no `forward`",
    "webhook": "add a [witness.callback]",
    "signed-webhook": "add a [witness.callback] with `sign`, or with a secret header",
    "crashable": "give `start`, or `crash` and `restart`, in [target]; for a client, set"
    " `survives-crash` in [terms]",
    "stoppable": "give `start`, or `stop` and `restart`, in [target]",
    "link": "add a [links.NAME]",
    "store": 'add a [links.NAME] with protocol = "redis" or "postgres"',
    "time": "add [operations.clock], or a `replay-window` or `period` of 10 s or less",
    "top-up": "if accounts take top-ups, bind one as a keyed `fund`, with `cumulative = false`",
    "sized-funds": "add a `fund` that takes a small {amount}, and a quote's or the terms' `price`",
    "command": 'test a command, with contract = "client"',
    "provider-holds": "give a client's effect route a word for a job that it `holds`",
    "report": 'print a last line such as {"outcome": "committed", "id": "..."}',
    "sent-key": "the client sent no key that the provider deduplicates by",
    "sent-credential": "give the client {credential}, and have it sent to the witness",
    "looks-up-first": "set `looks-up-first` in [terms]",
    "no-retries": "set `retries = false` in [terms]",
    "keeps-key": "set `keeps-key` in [terms]",
    "other-success": "give the witness an acceptance, in [witness.effect.replies]",
}

# These say only that a trigger is not expected. Should one turn up, it is still judged.
UNEXPECTED: Final = frozenset(
    {
        "deferred",
        "authorizes",
        "artifact",
        "signed-artifact",
        "stated-amount",
        "sweep",
        "fuzz",
        "invalid",
        "cancellation",
        "report",
        "sent-key",
        "sent-credential",
    }
)
# A target that lacks one of these does not do that kind of thing, whatever its file says.
OF_THE_TARGET: Final = frozenset(
    {"deferred", "artifact", "signed-artifact"}
    | {"authorizes", "reserves", "cancellation", "own-queue"}
)


def could_apply(rule: Rule, terms: Terms) -> bool:
    return OF_THE_TARGET.isdisjoint(_unmet(rule, terms))


def _unmet(rule: Rule, terms: Terms) -> list[str]:
    options = (need.split("|") for need in rule.needs)
    return [either[0] for either in options if terms.capabilities.isdisjoint(either)]


def judgeable(rules: Iterable[Rule], terms: Terms) -> list[Rule]:
    return [rule for rule in rules if UNEXPECTED.issuperset(_unmet(rule, terms))]


def why_not_applicable(rule: Rule, terms: Terms) -> str | None:
    if unmet := _unmet(rule, terms):
        if unmet[0] == "stranger" and not terms.has("keyed"):
            return TO_ADD["keyed"]  # or tenants have nothing to share
        return TO_ADD.get(unmet[0], f"add [operations.{unmet[0]}]")
    if rule.needs_fault and not rule.needs_fault & terms.faults:
        few = len(rule.needs_fault) < 7
        return f"allow {' or '.join(sorted(rule.needs_fault))}" if few else "allow a fault"
    if not terms.has("plans") and not any(
        "fuzz" in need or "openapi" in need for need in rule.needs
    ):
        return TO_ADD["plans"]
    return None
