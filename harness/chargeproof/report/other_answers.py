"""For `check`: what is new in each plan in which the provider did not simply succeed."""

from collections.abc import Hashable, Iterator, Sequence

from ..history.events import Event
from ..history.story import Call, IntentTrace, ProviderCall, Story
from ..model.plan import FAULT_CHECK, OPENING_CHECK, Plan


def other_answers(checks: Sequence[Story]) -> Iterator[tuple[str, Story, list[Event]]]:
    """Each such plan's premise, with the provider's new answers and what the caller then heard."""
    opening = [story for story in checks if story.began.spec.name == OPENING_CHECK]
    seen = {_kind_of_visit(visit) for story in opening for visit in story.visits}
    faulted = (each for each in checks if each.began.spec.name == FAULT_CHECK and each.subjects)
    for story in sorted(faulted, key=lambda each: _premise(each.began.spec)):
        plan, events = story.began.spec, list[Event | None]()
        own = (each for each in story.subjects if each.name == plan.steps[-1].intent)
        subject = next(own, story.subjects[0])
        refs = {call.sent.ref for call in subject.acts}
        for visit in (each for each in story.visits if each.arrived.ref in refs):
            if _kind_of_visit(visit) not in seen:
                seen.add(_kind_of_visit(visit))
                events += visit.arrived, visit.answer, visit.acknowledged
        is_new = events or story.fired or len(plan.steps) > 1
        for call in _with_new_outcomes(subject) if is_new else ():
            events += call.sent, call.reply
        if events:
            in_order = sorted(filter(None, events), key=lambda event: event.seq)
            yield _premise(plan), story, in_order


def _with_new_outcomes(subject: IntentTrace) -> Iterator[Call]:
    """Retries and polls are left out while they say the same."""
    heard: set[Hashable] = set()
    for call in (each for each in subject.calls if each.kind.about_intent):
        if call.outcome not in heard or (call.kind.mutates and not call.sent.audit):
            yield call
        heard.add(call.outcome)


def _kind_of_visit(visit: ProviderCall) -> Hashable:
    arrived, answer = visit.arrived, visit.answer
    said = answer and (answer.answer, answer.note, bool(answer.final))
    return arrived.route, arrived.kind == "lookup" and arrived.point, said


def _premise(plan: Plan) -> str:
    aim = next(iter(plan.aims()), None)
    if aim and aim.at:
        did = "declines" if aim.fault == "provider-decline" else "loses its reply"
        did = f"gives its reply `{aim.reply}`" if aim.reply else did
        return f"When [witness.{aim.at.route}] {did}:"
    if len(plan.steps) > 1:
        return f"When an unfinished job gets a `{plan.steps[-1].do}`:"
    fails = aim and aim.fault == "provider-fails-later"
    return f"When the provider's job {'fails' if fails else 'is pending'}:"
