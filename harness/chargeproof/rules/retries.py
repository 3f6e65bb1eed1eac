"""Rules on what a caller is told when it asks, and asks again."""

from typing import Final

from ..history.events import Event
from ..history.story import SUCCESS, Call, IntentTrace, Story
from ..model import faults
from .matching import (
    held_content,
    is_another_try,
    key_sharers,
    latest_of_each_content,
    may_lack_funds,
    proven_effects,
)
from .rule import KEPT, Breach, Unsure, Verdicts, Waiting, after_patience, rule

TURNED_AWAY: Final = ("refused", "in-progress")


@rule(
    "lost-result",
    broken_when="a retry, with faults healed, does not return a result that the target has"
    " shown before or, under prepay, could look up",
    hint="Store the result with the key before you reply, and return it to every retry.",
    liveness=True,
    needs="keyed",
    echoes="stuck-key false-refusal lost-work",
)
def lost_result(story: Story) -> Verdicts:
    for subject in story.subjects:
        since, held = _result_known_since(story, subject), held_content(subject)
        if since is None or (subject.reversals and subject.may_be_cancelled()):
            continue
        # A result that was never deferred has no job to poll.
        deferred = any(
            c.outcome == "accepted" or c.sent.kind == "poll"
            for c in subject.views
            if c.outcome in SUCCESS
        )
        latest = {
            call.sent.kind: call
            for call in subject.of_kind("act", "get", "lookup", "poll")
            if call.start > since.seq and call.reached
            if call.sent.kind != "poll" or deferred
            if call.sent.kind != "act" or held is None or call.content == held.content
            if not _lost_to_another_key(subject, call)
        }
        for call in latest.values():
            if _returns_result(story, subject, call):
                yield KEPT
                continue
            # After a crash or a cut, a key may be locked for its lease with the result safe.
            signs = (call.outcome == "in-progress", story.last_setback(), not _shown(subject))
            locked = sum(map(bool, signs)) >= 2
            breach = Breach("a retry does not return the result", call.last, "no result", call)
            yield after_patience(story, breach, since, lease=locked)


def _lost_to_another_key(subject: IntentTrace, call: Call) -> bool:
    """A token that was spent under one key need not give its result to another."""
    winners = {act.sent.key for act in subject.acts if act.outcome in SUCCESS}
    is_turned_away = call.is_work and call.outcome in TURNED_AWAY
    return is_turned_away and bool(winners) and call.sent.key not in winners


def _shown(subject: IntentTrace) -> list[Call]:
    return [call for call in subject.views if call.outcome == "committed"]


def _result_known_since(story: Story, subject: IntentTrace) -> Event | None:
    if shown := _shown(subject):
        return shown[0].last
    if not story.terms.must_look_up or subject.sharers or "provider-lookup" in story.faults:
        return None
    deferred = any(call.outcome == "accepted" for call in subject.acts)
    return None if deferred else next((visit.commit for visit in subject.commits), None)


def _returns_result(story: Story, subject: IntentTrace, call: Call) -> bool:
    if call.outcome == "accepted":
        return call.sent.kind == "act"  # the first envelope, replayed
    if _repeats_an_order(story, call):
        return call.outcome != "unknown"
    if call.sent.form_is == "same-intent" and call.outcome == "refused":
        return True
    shown = any(c.reading.evidence for c in _shown(subject)) and not story.terms.has(
        "found-evidence"
    )
    owed = shown or story.terms.has("quote", "evidence")
    return call.outcome == "committed" and bool(call.reading.evidence or not owed)


def _repeats_an_order(story: Story, call: Call) -> bool:
    """Once an order is paid, such a call may be refused in place of a replay."""
    allowed = story.terms.has("order-is-intent") or story.terms.has("refuses-repeats")
    return allowed and call.is_work and call.heeded


@rule(
    "unstable-replay",
    broken_when="a retry returns another id or amount",
    hint="Replay the stored result. Do not build a new id, or work the amount out again.",
    needs="keyed result",
    echoes="wrong-amount receipt-mismatch",
)
def unstable_replay(story: Story) -> Verdicts:
    for subject in story.subjects:
        first: dict[tuple[object, ...], object] = {}
        for call in subject.views:
            if call.outcome in ("failed", "refused") and not subject.commits:
                first.pop(("job", call.content), None)  # what never ran may be tried afresh
            if first and _repeats_an_order(story, call) and call.outcome in TURNED_AWAY:
                yield KEPT
            for name, value in _stable_values(story, subject, call):
                if (key := (name, call.content)) not in first:
                    first[key] = value
                elif first[key] == value:
                    yield KEPT
                else:
                    yield Breach(f"a retry returns another {name}", call.last, "changed", call)


def _stable_values(story: Story, subject: IntentTrace, call: Call) -> list[tuple[str, object]]:
    reading = call.reading
    values: list[tuple[str, object]] = []
    ran_or_waits = all(visit.commit for visit in subject.visits)
    if call.outcome in ("accepted", "held") and call.sent.kind == "act" and ran_or_waits:
        values += [("job", reading.job or reading.id)]
    if call.outcome == "committed":
        # A link may be signed anew each time; the provider's id in it may not change.
        values += [
            ("id", reading.id),
            ("evidence", proven_effects(story, subject, call) or reading.evidence),
        ]
        receipted = story.terms.has("quote") or story.terms.has("publisher")
        free_replay = receipted and not reading.amount
        if call.sent.kind == "act" and not free_replay:
            values += [("amount", reading.amount)]
    return [(name, value) for name, value in values if value is not None]


@rule(
    "false-refusal",
    broken_when="valid work that fits is refused with no fault in play",
    hint="A new key with valid content is new work. Refuse it only for a reason that the"
    " caller can see.",
    liveness=True,
    explains="leaked-hold",
)
def false_refusal(story: Story) -> Verdicts:
    for subject in story.subjects if not story.fired else ():
        calls = subject.of_kind("act") or subject.of_kind("quote")
        if (
            not calls
            or any(call.sent.change or call.sent.form for call in calls)
            or key_sharers(story, subject)
        ):
            continue
        if any(call.outcome in SUCCESS for call in calls):
            yield KEPT
        elif may_lack_funds(story, subject):
            continue
        elif calls[-1].outcome not in ("draft", "half-accepted") and not any(
            call.throttled or call.reading.unreadable for call in calls
        ):
            breach = Breach("valid work is turned down", calls[-1].last, "", calls[-1], ask=None)
            yield after_patience(story, breach, calls[0].sent)


@rule(
    "stuck-key",
    broken_when="a key is still in progress after `lease`",
    hint="When a claim's owner is gone, find out what the provider did and settle the key. If"
    " your lease is longer than the target file's `lease`, raise that.",
    severity="warning",
    needs="keyed",
    needs_fault=faults.ALL,
)
def stuck_key(story: Story) -> Verdicts:
    troubled = bool(story.faults - faults.RACES)
    for subject in story.subjects if story.fired else ():
        if len(subject.acts) < 2 or (key_sharers(story, subject) and not troubled):
            continue
        if any(is_another_try(story, each) for each in (subject, *subject.sharers)):
            continue  # whichever key lost may be told for ever that the order is taken
        latest = latest_of_each_content(subject)
        if held := held_content(subject):
            latest = [call for call in latest if call.content == held.content]
        if any(_is_settled(call) for call in latest):
            yield KEPT
        elif any(call.outcome == "in-progress" for call in subject.acts) and not _shown(subject):
            # Other content may be refused with a 409 too, so every content must outlast the lease.
            message, since = "the key is still in progress after its lease", subject.acts[0].sent
            verdicts = [
                after_patience(story, Breach(message, call.last, "", call), since, lease=True)
                for call in latest
            ]
            waits = [each for each in verdicts if isinstance(each, Waiting)]
            yield from waits or verdicts[-1:]
            if not waits and story.terms.has("assumed-lease"):
                yield Unsure(
                    f"A key was still in progress after {story.terms.lease:g} s, so the retry that"
                    " may charge again was never let in. Give the real `lease` in [target]."
                )


def _is_settled(call: Call) -> bool:
    return call.heeded and call.outcome != "in-progress"
