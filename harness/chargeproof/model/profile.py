"""What a target file gives plans to work with, and whether a given plan can run on it."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from . import faults
from .operations import CHANGES, KINDS, MAIN, Role, in_role
from .plan import CONTROLS, Aim, Intent, Plan, Step
from .terms import Terms

# Steps that only look, and so are skipped, not missed, where the target lacks them.
OPTIONAL: Final = frozenset(in_role(Role.BOOKS))
# What a plan may need of the target file, in the user's words.
NEEDS: Final = {
    "change.amount": "an act that sends {key} and {amount}, to change the amount of a retry",
    "change.ref": "an act that sends {key} and {ref}, to change the content of a retry",
    "change.currency": "an act that sends {key} and {currency}, and `other-currencies`",
    "change.key": "an act that names its work by {token}, {intent} or an order, to change its key",
    "change.token": "an act that sends {key} and {token}, to change its token",
    "change.operation": 'a second operation of kind = "act"',
    "change.alias": "[operations.alias]",
    "change.unpaid": "[operations.pay]",
    "billing.provisional": "a witness reply that shows {final}",
    "billing.greedy": "`read.amount` in the witness's effect route",
    "billing.continued": "a witness reply that shows {continues}",
    "sibling": "a second caller of the same tenant",
    "stranger": "a caller of another tenant",
    "credentials": "a caller with credentials",
    "witness": "a [witness.effect]",
    "marker": "an act that sends {ref}",
    "funds-again": "a `fund` that sends {order} or {account}",
    "window": "[operations.clock], or a `replay-window` of 10 s or less",
    "period": "a `period` of 10 s or less, or one with [operations.clock]",
    "choices": "an act that sends {choices}, and a model that reads `choices`",
    "priced-input": "an `input` price in [prices]",
    "optional-ceiling": "a model provider, and a field of the act that is only {amount}",
    "free-route": "a free witness route beside one that bills",
    "kept-declines": "a lookup route, and a route with keeps-declined = true",
    "errors-commit": "effect routes with errors-commit = true",
    "lasting-keys": "a contract whose keys never expire",
    "funding": "an act that sends {funding}",
    "stream": "an act that sends {stream}, and a witness route with `stream`",
    "either-pace": "a witness route that has a word for pending, and no `completes`",
}


class RouteFacts(Struct, frozen=True):
    kind: str
    can_be_pending: bool = False
    can_fail_later: bool = False
    can_hold: bool = False
    other_replies: tuple[str, ...] = ()  # those that commit nothing


class Profile(Struct, frozen=True, kw_only=True):
    terms: Terms
    acts: tuple[str, ...] = (MAIN,)  # the effectful operations, of which the first is the usual one
    renamed: dict[str, str] = {}  # the kinds of the operations that the contract calls otherwise
    currencies: tuple[str, ...] = ()  # besides the usual one
    links: tuple[str, ...] = ()
    stores: tuple[str, ...] = ()  # the links whose commands can be read
    routes: dict[str, RouteFacts] = {}
    price: Decimal | None = None  # of the action, as the opening check found it
    replicas: int = 1
    pool: int = 0  # how many accounts there are, if none can be made
    concurrency: int = 96
    invalid: tuple[tuple[str, str], ...] = ()  # operation, name
    forms: tuple[tuple[str, str, str], ...] = ()  # operation, name, what it is
    other_replies: tuple[tuple[str, str, bool], ...] = ()  # route kind, name, whether it commits

    @property
    def capacity(self) -> int:
        """How much may run at once, in the units of `width`."""
        return min(limit for limit in (self.terms.slots, self.pool, self.concurrency) if limit)

    @property
    def intents_by_operation(self) -> tuple[Intent, ...]:
        return (Intent(), *(Intent(operation=name) for name in self.acts[1:]))

    def operation_of(self, intent: Intent) -> str:
        return self.acts[0] if intent.operation == MAIN else intent.operation

    def in_kinds(self, plan: Plan) -> Plan:
        """A written plan may call operations as its contract does."""
        named = [step for step in plan.steps if step.do in self.renamed and step.do in self.acts]
        intents = {s.intent: replace(plan.intent(s.intent), operation=s.do) for s in named}
        steps = (replace(step, do=self.renamed.get(step.do, step.do)) for step in plan.steps)
        return replace(plan, steps=tuple(steps), intents=plan.intents | intents)

    def width(self, plan: Plan) -> int:
        """Under a limit that all accounts share, each account of a plan may have a job live."""
        if not (self.terms.slots or self.pool):
            return 1
        if self.terms.slots and not self.terms.locks_account:
            return self.capacity
        return min(self.capacity, _accounts_in(plan))

    def lacks(self, plan: Plan) -> str | None:
        """The first thing that the plan needs and this target, or this run, does not have."""
        planned = plan.planned_faults()
        if unfired := planned - self.terms.faults:
            return f"the fault {min(unfired)}"
        if self.terms.has("command") and any(map(_acts_between_calls, plan.steps)):
            return "a target that keeps running"
        # With one account in all, another tenant is taken to have one of its own.
        needed = _accounts_in(plan) if self.pool > 1 else len(plan.account_names())
        if 0 < self.pool < needed:
            return f"a pool of {needed} accounts"
        for step in plan.steps:
            intent = plan.intent(step.intent)
            if missing := self._unknown_name(step, intent):
                return missing
            for need in _needs(step, intent):
                if need not in self.terms.capabilities:
                    return _in_words(need)
        for name in {step.intent for step in plan.steps}:
            # A new key and, later, a new token would leave two requests with nothing in common.
            if {step.change for step in plan.steps if step.intent == name} >= {"key", "token"}:
                return "one of `key` and `token` to stay the same"
        identical = any(
            (step.by == "stranger" and step.change != "ref") or step.change == "operation"
            for step in plan.steps
        )
        in_doubt = planned & (faults.DOUBTFUL | faults.SHARED | faults.STORE | {"client-abort"})
        if identical and in_doubt and self.terms.has("search"):
            return "intents that differ, since the provider's lookup cannot tell twins apart"
        several = len({step.intent for step in plan.steps}) > 1
        blurred = planned & (faults.DOUBTFUL | faults.SHARED | {"request-late"})
        if several and not self.terms.has("marker") and (blurred or self.terms.truth == "probe"):
            return "a marker, to tell its intents apart"
        return None

    def _unknown_name(self, step: Step, intent: Intent) -> str | None:
        if step.replica >= self.replicas:
            return f"replica {step.replica}"
        if self.operation_of(intent) not in self.acts:
            return f"the operation `{intent.operation}`"
        if intent.currency and intent.currency not in self.currencies:
            return f"the currency `{intent.currency}`"
        operation = self.operation_of(intent) if step.do == MAIN else step.do
        if step.invalid and (operation, step.invalid) not in self.invalid:
            return f"the invalid request `{step.invalid}`"
        if step.form and all(each[:2] != (operation, step.form) for each in self.forms):
            return f"the variant `{step.form}` of the request"
        return next(filter(None, (self._unknown_place(step, aim) for aim in step.aims)), None)

    def _unknown_place(self, step: Step, aim: Aim) -> str | None:
        if aim.reply and all(aim.reply != name for _, name, _ in self.other_replies):
            return f"the witness reply `{aim.reply}`"
        if aim.at and aim.at.link:
            return None if aim.at.link in self.stores else f"a store on the link `{aim.at.link}`"
        if aim.fault in faults.LINK and step.link not in self.links:
            return f"the link `{step.link}`"
        if aim.at and aim.at.route and aim.at.route not in self.routes:
            return f"the witness route `{aim.at.route}`"
        return None


def _accounts_in(plan: Plan) -> int:
    others = (step for step in plan.steps if step.by in ("stranger", "intruder"))
    return len(plan.account_names()) + len({plan.intent(step.intent).account for step in others})


def _acts_between_calls(step: Step) -> bool:
    """A command can be killed while its call is parked, and nothing else can be done to it."""
    idle = any((aim.fault == "crash") != bool(aim.park) for aim in step.aims)
    return idle or step.do in CONTROLS


def _in_words(need: str) -> str:
    family, _, name = need.partition(".")
    if family == "intrude":
        return f"a caller of another tenant, and an operation `{name}` that names what is owned"
    if family in ("part", "keyed") and name:
        return f"an operation `{name}` that sends {'{amount}' if family == 'part' else '{key}'}"
    if family == "lie":
        return f"a lookup route whose `may-lie` is true, or names `{name.partition('.')[0]}`"
    if family == "commits":
        return f"effect routes whose `errors-commit` is true, or names {name}"
    if family == "role":
        return f"a `role` on the operation `{name}`"
    return NEEDS.get(need, f"[operations.{need}]")


def _needs(step: Step, intent: Intent) -> Iterator[str]:
    if step.do not in CONTROLS | OPTIONAL:
        yield step.do
    if step.by == "intruder":
        yield f"intrude.{step.do}"
    elif step.by != "owner":
        yield {"anonymous": "credentials", "unprivileged": f"role.{step.do}"}.get(step.by, step.by)
    if step.do in CHANGES and (step.change not in (None, "reuse") or step.amount is not None):
        yield f"part.{step.do}"
    if step.change:
        is_resent = step.do in CHANGES and step.change in ("amount", "reuse")
        yield f"keyed.{step.do}" if is_resent else f"change.{step.change}"
    opens = step.do in KINDS and KINDS[step.do].role is Role.OPEN
    if opens and step.by == "owner" and not step.invalid:
        yield "funds-again"
    for aim in step.aims:
        yield from _needs_of_aim(aim)
    if intent.billing != "final":
        yield f"billing.{intent.billing}"
    if intent.funding != "wallet":
        yield "funding"
    if intent.stream:
        yield "stream"
    if intent.sliced:
        yield "witness"
    if intent.completes == "later":
        yield "either-pace"
    if intent.input != "short" or intent.cached:
        yield "priced-input"
    if not intent.ceiling:
        yield "optional-ceiling"
    if intent.choices > 1:
        yield "choices"
    if intent.fallback:
        yield "free-route"


def _needs_of_aim(aim: Aim) -> Iterator[str]:
    variant = aim.chosen_variant
    if (aim.park or aim.reply) and not (aim.at and aim.at.link):
        yield "witness"
    if aim.fault == "provider-lookup" and variant in faults.LIES:
        yield f"lie.{variant}.{aim.at.route}" if aim.at and aim.at.route else f"lie.{variant}"
    if aim.is_error_after_commit:
        yield f"commits.{faults.ERRORS_AFTER_COMMIT[variant]}"
    if variant in (faults.TOLD_AGAIN, faults.EARLY):
        yield "webhook"
    if variant == faults.UNHEARD:
        yield "kept-declines"
    if variant == faults.ERROR_EVENT:
        yield "errors-commit"
    if aim.fault == "burst" and variant != "together":
        yield {"rivals": "marker", "two-keys": "change.key"}.get(variant, "witness")
    if aim.fault == "wait":
        yield "window" if variant.endswith("-window") else "period"
    if variant == "past-window":
        yield from ("lasting-keys", "clock")
    if variant == "across-call":
        yield "clock"
