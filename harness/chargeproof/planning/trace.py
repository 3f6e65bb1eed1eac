"""What one run of a plan shows of the target: the points that it passed after its last fault."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Final

from ..history.events import Arrived, Fired, Sent, Touched
from ..history.story import Call, Story
from ..model import faults
from ..model.operations import Role
from ..model.plan import Point, Step

# The faults that change what the target does next.
STEERING: Final = faults.AT_WITNESS | faults.DISRUPTIVE | faults.STORE | {"client-abort"}


@dataclass(frozen=True)
class Found:
    point: Point
    kind: str  # the route's, or `read` or `write` at a store
    cause: Sent  # the last request that could have led to it
    again: Step  # a step that sends that request once more
    waiting: bool  # whether that request was still unanswered
    seconds: float  # since the plan began
    lead: float  # how many of those were the target's own pauses and timeouts
    # Points with the same shape lie on the same path through the target, so one stands for all.
    shape: Hashable
    is_first: bool = False  # the plan's first call to its provider
    unnamed: bool = False
    watched: bool = False  # it came only in the watch


def points(story: Story, base: int) -> list[Found]:
    """Those of the intent of step `base`, from that step and the last fault on."""
    plan = story.began.spec
    focus = plan.steps[base].intent
    calls = [call for call in story.calls if call.sent.subject == focus and call.kind.about_intent]
    own = [call for call in calls if call.sent.step is not None and call.sent.step >= base]
    if not own:
        return []
    fault, intent, refs = _last_fault(story), plan.intent(focus), {c.sent.ref for c in calls}
    since, aftermath = max(fault.seq if fault else 0, own[0].start), _aftermath(story, fault)
    is_whole = plan.steps[base].amount is None
    boundary = intent.operation, intent.billing, intent.completes, intent.stream, is_whole
    found: dict[Point, Found] = {}
    before = None
    for event in story.events:
        if event.seq <= since or not isinstance(event, Arrived | Touched) or event.ref not in refs:
            continue
        if (
            event.point is None
            or event.point in found
            or not (asked := _asked(story, calls, event))
        ):
            continue
        cause, waiting = asked
        if isinstance(event, Touched):
            kind, unnamed = "write" if event.writes else "read", event.unnamed
            # A store sees the same commands on most paths, so only the provider's word parts them.
            shape: Hashable = aftermath[-1] if aftermath and aftermath[0] == "provider" else None
        else:
            kind, unnamed, shape = event.kind, False, (boundary, aftermath, before)
            if before is None and intent.completes == "at-once":
                shape = shape, _kind_of_doubt(story, fault)
            before = event.point
        found[event.point] = Found(
            *(event.point, kind, cause, _again(story, cause), waiting),
            *(event.at - story.began.at, _lead(story, event, base)),
            shape=(shape, cause.kind, event.point),
            is_first=event is next((v.arrived for v in story.visits if v.arrived.point), None),
            unnamed=unnamed,
            watched=story.watched is not None and story.watched.seq < event.seq,
        )
    return list(found.values())


def came_back(story: Story) -> bool:
    """Whether the target tried again at the point of its last fault."""
    if (fault := _last_fault(story)) is None or (at := fault.point) is None:
        return False
    later = (
        e.point for e in story.events if isinstance(e, Arrived | Touched) and e.seq > fault.seq
    )
    return any(each and (each.route, each.command) == (at.route, at.command) for each in later)


def has_missed(story: Story) -> bool:
    """Whether a fault that was aimed at a point did not fire."""
    fired = [event.fault for event in story.fired if event.is_own]
    for aim in story.began.spec.aims():
        if aim.at and aim.fault:
            if aim.fault not in fired:
                return True
            fired.remove(aim.fault)
    return False


def was_derailed(story: Story) -> bool:
    """Whether a request was left out for want of a reply that failed with no fault to cause it."""
    has_failed = any(call.outcome == "unknown" for call in story.calls)
    return has_failed and bool(story.skipped) and not story.fired


def came_early(story: Story, at: Point) -> bool:
    """Whether background work passed a point before the plan's last faulted step began."""
    fault = _last_fault(story)
    index = max(n for n, step in enumerate(story.began.spec.steps) if step.aims)
    start = next((call.start for call in story.calls if call.sent.step == index), 0)
    return fault is not None and any(
        isinstance(event, Arrived | Touched) and event.point == at and fault.seq < event.seq < start
        for event in story.events
    )


def _again(story: Story, cause: Sent) -> Step:
    steps = story.began.spec.steps
    for sent in (call.sent for call in story.calls if call.is_change):
        is_same = (sent.kind, sent.key, sent.amount) == (cause.kind, cause.key, cause.amount)
        if is_same and sent.step is not None and steps[sent.step].do == cause.kind:
            return steps[sent.step].unfaulted
    return Step(do=cause.kind, intent=cause.subject)


def _last_fault(story: Story) -> Fired | None:
    return next((e for e in reversed(story.fired) if e.is_own and e.fault in STEERING), None)


def _asked(story: Story, calls: list[Call], event: Arrived | Touched) -> tuple[Sent, bool] | None:
    earlier = [c for c in calls if c.start < event.seq and c.kind.role is not Role.PREPARE]
    in_flight = [call for call in earlier if call.reply is None or call.reply.seq > event.seq]
    asking = in_flight or [call for call in earlier if call.kind.mutates]
    if not asking or (in_flight and story.watched and story.watched.seq < event.seq):
        return None  # a retry after the lease would need another lease for each of its faults
    return asking[-1].sent, bool(in_flight)


def _lead(story: Story, event: Arrived | Touched, base: int) -> float:
    """It counts from where a wave lines up. The time to the next provider call is mostly load."""
    line = min(base, story.began.spec.first_faulted())
    start = next(call.start for call in story.calls if (call.sent.step or 0) >= line)
    first = next((v.arrived for v in story.visits if v.arrived.point and v.start > start), event)
    return max(0.0, event.at - first.at)


def _kind_of_doubt(story: Story, fault: Fired | None) -> Hashable:
    """A command has a branch for each way of not hearing of a commit, and each may forget it."""
    if fault and fault.fault in faults.DOUBTFUL and story.terms.has("command"):
        hit = [visit for visit in story.visits if visit.start < fault.seq][-1]
        if hit.made and not any(e.is_own and e.seq < fault.seq for e in story.fired):
            return fault.fault, None if fault.waited else fault.note
    return None


def _aftermath(story: Story, fault: Fired | None) -> tuple[str, Hashable, bool] | None:
    """The provider's state after the fault, and whether the target was told a definite no."""
    if fault is None:
        return None
    before = [visit for visit in story.visits if visit.start < fault.seq and visit.arrived.point]
    made = tuple(visit.made.kind for visit in before if visit.made)
    site, answer = faults.TABLE[fault.fault].site, before[-1].answer if before else None
    definite = answer is not None and answer.answer in ("declined", "rejected")
    if fault.fault == "callback-lost":  # after any other fault, the webhook still comes
        return fault.fault, made, definite
    return "store" if site == "link" else site, made, definite
