"""The faults that fit a point, and the plans that aim them at it."""

from collections.abc import Iterator
from math import ceil
from typing import Final, get_args

from msgspec.structs import replace

from ..contracts.cancels import CANCEL
from ..model import faults
from ..model.operations import CHANGES, KINDS, MAIN, Role
from ..model.plan import Aim, Park, Plan, Point, Step
from ..model.profile import Profile
from ..model.provider import ROOTS
from .trace import Found

PARKS: Final[tuple[Park, ...]] = get_args(Park)
# From the second fault on, one variant stands for those that look alike to a target.
TYPICAL: Final = {
    "provider-decline": ("declined",),
    "provider-error": ("500-committed", "500", "429", "unusable"),
    "provider-reply-lost": ("closed",),
    "provider-late": ("at-once",),
    "provider-lookup": ("fails", "429", "unusable", "empty", "ambiguous", "mismatched"),
    "provider-fails-later": ("failed",),
    "redirect": ("307",),
    "callback": ("twice", "early"),
    "callback-forged": ("bad-signature",),
    "link-down": ("reset",),
    "link-reply-lost": ("closed",),
}
PLANNED_APART: Final = (
    *(faults.FURTHER_CALL, faults.ERROR_EVENT, faults.LONG, faults.SLOW),
    *faults.NEVER_HEALED,
)
THIRD_FAULTS: Final = frozenset(
    {"provider-decline", "provider-reply-lost", "provider-lookup", "store-refuses"}
)
# These are worth making last, if the target comes back for more.
LASTING: Final = {
    "provider-decline": ("declined",),
    "provider-error": ("500-committed", "500", "429"),
    "provider-reply-lost": ("closed",),
    "provider-late": ("at-once",),
    "provider-lookup": ("fails", "empty"),
    "link-reply-lost": ("closed",),
}


def aims_at(profile: Profile, point: Point, kind: str, depth: int) -> Iterator[Aim]:
    """The faults that need no other step. `depth` is 1 for a plan's first fault."""
    for name in _fitting(profile, point, kind):
        variants = faults.VARIANTS[name]
        variants = variants if depth == 1 and kind != "read" else TYPICAL.get(name, variants)
        variants = tuple(dict.fromkeys(_as_it_can_happen(profile, each) for each in variants))
        if name == "provider-error" and depth == 2 and profile.terms.has("command"):
            variants = (*variants, "401")  # a client may take it, unlike a 429, for a definite no
        if name == "provider-late" and depth == 2 and _undoes(point, kind):
            variants = (*variants, "after-a-while")  # so that a lookup may still show the success
        for variant in variants if depth < 3 else variants[: name in THIRD_FAULTS]:
            if variant == faults.UNHEARD and (kind not in ROOTS or point.meets == "repeat"):
                continue
            if variant not in PLANNED_APART:
                yield Aim(fault=name, variant=variant, at=point, lasting=name == "store-read-only")
    yield from other_replies(profile, point, kind) if depth == 1 else ()


def _as_it_can_happen(profile: Profile, variant: str) -> str:
    """An error after a commit takes a status that the provider may really give then."""
    errors = faults.ERRORS_AFTER_COMMIT
    real = [each for each, status in errors.items() if profile.terms.allows("commits", str(status))]
    return real[0] if real and variant in errors and variant not in real else variant


def _undoes(point: Point, kind: str) -> bool:
    return point.meets == "new" and kind in ("void", "refund")


def other_replies(profile: Profile, point: Point, kind: str) -> Iterator[Aim]:
    for reply in profile.routes[point.route].other_replies if point.route else ():
        if (kind, reply, False) in profile.other_replies:
            yield Aim(fault="provider-error", reply=reply, at=point)


def _fitting(profile: Profile, point: Point, kind: str) -> list[str]:
    if point.link:
        return [
            "link-down",
            *(("link-reply-lost", *sorted(faults.STORE)) if kind == "write" else ()),
        ]
    if kind == "lookup":
        return ["provider-lookup"]
    route = profile.routes[point.route or ""]
    if point.meets == "repeat":
        return ["provider-decline", *sorted(faults.DOUBTFUL)]
    unfit = {"provider-slow"} if not route.can_be_pending else set()
    unfit |= {"provider-fails-later"} if not route.can_fail_later else set()
    unfit |= {"provider-holds"} if not route.can_hold else set()
    return sorted(faults.at("provider", "webhook") - unfit)


def plans_at(profile: Profile, plan: Plan, found: Found, depth: int) -> Iterator[Plan]:
    """Each way to fault, crash at or race one point of a plan's trace."""
    point, intent = found.point, plan.intent(found.cause.subject)
    # Another kind of intent mostly takes the plain one's path, so it gets the typical faults.
    is_plain = intent.billing == "final" and not intent.stream and intent.operation == MAIN
    if intent.stream and depth > 1:
        return
    for aim in aims_at(
        profile, point, found.kind, depth if is_plain or intent.stream else max(2, depth)
    ):
        if aim.fault == "provider-late" and not is_plain and depth > 1:
            continue
        waits_for_a_step = aim.variant in ("after-next-step", "again")
        if not found.watched:
            yield aimed(plan, found, aim, *([found.again] if waits_for_a_step else []))
        elif not waits_for_a_step and not aim.lasting:
            yield replace(aimed(plan, found, aim), watch=ceil(found.seconds + profile.terms.watch))
        if depth == 1 and _webhook_hides(profile, found, aim) and not waits_for_a_step:
            yield aimed(plan, found, aim, found.again)
    # What a restarted target makes of a refusal is code of its own. Nothing was done before it.
    if depth == 2 and not found.watched and any(a.variant == faults.CALL_LOST for a in plan.aims()):
        yield from (aimed(plan, found, aim) for aim in other_replies(profile, point, found.kind))
    if found.watched or found.kind == "read" or (point.link and depth > 1):
        return
    if depth == 1 and is_plain and point.meets == "new" and found.waiting:
        yield from _blind_takeovers(profile, plan, found)
    if depth < 3:
        yield from _crashes(plan, found, depth if is_plain else 2)
    if depth < 3 and not any(aim.is_shared for aim in plan.aims()):
        yield from _races(profile, plan, found, depth)


def _webhook_hides(profile: Profile, found: Found, aim: Aim) -> bool:
    """The audit delivers webhooks before it retries, and workflows retry only a first call."""
    is_untried = not (found.is_first or found.watched) and aim.fault in faults.DOUBTFUL
    is_repeatable = profile.terms.has("keyed") or found.again.do in CHANGES
    return is_untried and profile.terms.has("webhook") and is_repeatable


def _blind_takeovers(profile: Profile, plan: Plan, found: Found) -> Iterator[Plan]:
    """A retry after the lease finds that the provider cannot say what became of a commit.

    These are planned before a trace shows that lookup, or each would wait out a second lease.
    """
    terms = profile.terms
    if not terms.has("keyed") or terms.has("command") or terms.slots:
        return
    for doubt in (
        Aim(fault="provider-reply-lost", variant="closed", at=found.point),
        Aim(fault="crash", park="after-commit", at=found.point),
    ):
        yield aimed(
            aimed(plan, found, doubt),
            found,
            Aim(fault="provider-lookup", variant=faults.WHEN_ASKED),
        )


def outage_at(profile: Profile, plan: Plan, found: Found) -> Plan | None:
    """The lookups of finished work fail until past the lease, when a target may give up on them."""
    terms, intent = profile.terms, plan.intent(found.cause.subject)
    if found.kind != "lookup" or found.point.meets != "final" or found.watched or intent.stream:
        return None
    if terms.has("command") or terms.slots or any(aim.is_shared for aim in plan.aims()):
        return None
    outage = Aim(fault="provider-lookup", variant=faults.OUTAGE, at=found.point)
    return replace(aimed(plan, found, outage), watch=terms.watch)


def _crashes(plan: Plan, found: Found, depth: int) -> Iterator[Plan]:
    point, changes = found.point, found.kind != "lookup"
    yield aimed(plan, found, Aim(fault="crash", park="after-commit", at=point))
    if changes:
        lost = faults.CALL_LOST if point.route else None
        yield aimed(plan, found, Aim(fault="crash", variant=lost, park="before-commit", at=point))
    if changes and depth == 1 and point.route:
        yield aimed(plan, found, Aim(fault="crash", park="before-commit", at=point))
        for park in PARKS:
            yield aimed(plan, found, Aim(fault="stop", park=park, at=point))


def _races(profile: Profile, plan: Plan, found: Found, depth: int) -> Iterator[Plan]:
    """The workflows already race every operation against a plan's first provider call."""
    point, same, intent = found.point, found.again, found.cause.subject
    for park in PARKS if found.kind != "lookup" else PARKS[1:]:
        if found.waiting and depth == 1 and point.route:
            for variant in faults.VARIANTS["client-abort"]:
                abort = Aim(fault="client-abort", variant=variant, park=park, at=point)
                yield aimed(plan, found, abort, *([same] if variant == "parked" else []))
        if found.is_first and len(plan.steps) == 1:
            continue
        kinds = [*filter(None, map(profile.terms.bound, (Role.POLL, Role.RECOVER)))]
        kinds += [CANCEL.do] * profile.terms.binds(CANCEL.do)
        others = [Step(do=kind, intent=intent) for kind in kinds if kind != same.do and point.route]
        if profile.terms.has("paid-once") and point.route and not found.is_first:
            others += [Step(intent=intent, change="key")]
        for step in (same, *others):
            yield aimed(plan, found, Aim(park=park, at=point), step)
        if profile.terms.has("ledger") and depth == 1:
            yield aimed(plan, found, Aim(park=park, at=point), Step(intent="rival"))


def aimed(plan: Plan, found: Found, aim: Aim, *after: Step) -> Plan:
    """A point that only the audit reached gets a step of its own, so that it can be parked."""
    steps, cause = list(plan.steps), found.cause
    index = cause.step
    if index is None and KINDS[cause.kind].mutates:
        provisional = plan.intent(cause.subject).billing == "provisional" and cause.kind != MAIN
        steps += [Step(do="bill")] * provisional + [found.again]
        index = len(steps) - 1
    elif index is None:
        index = max(n for n, step in enumerate(steps) if step.intent == cause.subject)
    steps[index] = step = replace(steps[index], faults=(*steps[index].faults, aim))
    # The audit sends the act and its changes again, and no other operation that dispatches.
    if (
        not after
        and step.do not in (MAIN, *CHANGES)
        and KINDS[step.do].dispatches
        and index == len(steps) - 1
    ):
        after = (Step(do=step.do, intent=step.intent),)
    return replace(plan, steps=(*steps[: index + 1], *after, *steps[index + 1 :]))


def armed_sooner(plan: Plan) -> Plan | None:
    """The same plan, with its last faults waiting behind those of an earlier call."""
    steps = list(plan.steps)
    faulted = [n for n, step in enumerate(steps) if step.aims and step.do in KINDS]
    if len(faulted) < 2 or steps[faulted[-2]].stays_parked:
        return None
    before, last = faulted[-2:]
    steps[before] = replace(steps[before], faults=(*steps[before].faults, *steps[last].faults))
    steps[last] = replace(steps[last], faults=())
    return replace(plan, steps=tuple(steps))


def made_to_last(plan: Plan, depth: int) -> Plan | None:
    """The same plan, with its last fault hitting every call that follows there."""
    index = max((n for n, step in enumerate(plan.steps) if step.faults), default=None)
    if index is None:
        return None
    *earlier, aim = (step := plan.steps[index]).faults
    if aim.lasting or aim.chosen_variant not in LASTING.get(aim.fault or "", ()) or aim.reply:
        return None
    if any(each.is_shared for each in plan.aims()):
        return None
    if depth > 1 and (aim.fault == "provider-late" or (aim.at and aim.at.link)):
        return None  # each of these takes the whole of `job-within`
    lasting = replace(step, faults=(*earlier, replace(aim, lasting=True)))
    return replace(plan, steps=(*plan.steps[:index], lasting, *plan.steps[index + 1 :]))
