"""The rule on replies that say that an intent has failed for good."""

from ..history.story import NEVER, SUCCESS, Call, IntentTrace, ProviderCall, Story
from ..model import faults
from .matching import held_content, is_doubtful
from .objects import lives
from .rule import KEPT, Breach, Verdict, Verdicts, Waiting, rule


@rule(
    "invented-failure",
    broken_when="a reply says failed for good, and the provider has kept what it took",
    hint="Only a definite no from the provider is a failure. After a timeout, a 5xx or a lost"
    " reply, report the outcome as unknown and look it up.",
    needs="witness failed",
    needs_fault={*faults.DOUBTFUL, "provider-decline", "provider-fails-later"},
    echoes="lost-result unbilled-effect wrong-amount early-release overspend concurrent-turn",
)
def invented_failure(story: Story) -> Verdicts:
    for subject in story.subjects:
        if subject.sharers:
            yield from _failed_for_all(story, subject)
            continue
        held = held_content(subject)
        for call in subject.views:
            if call.sent.kind == "act" and held and call.content != held.content:
                continue  # other content under the key does fail for good
            failed = call.outcome == "failed"
            tempted = any(is_doubtful(v) and v.start < call.end for v in subject.commits)
            if failed and _charged_despite(story, subject, call):
                yield _unless_reversed_in_time(story, subject, call)
            elif call.heeded and (failed or tempted):
                yield KEPT


def _failed_for_all(story: Story, subject: IntentTrace) -> Verdicts:
    """A commit may be that of any who sent the same marker, so each must have been told no."""
    senders = subject, *subject.sharers
    failures = [call for call in subject.views if call.outcome == "failed"]
    if not (failures and subject.acts and all(map(_was_told_no, senders))):
        return
    if subject.shared_changes or story.terms.effects_per_intent > 1:
        return
    for visit in subject.commits:
        is_own = subject.acts[0].start < visit.start < failures[0].end
        is_seen = visit.commit and not visit.commit.probed
        if is_own and is_seen and not lives(story).is_reversed(visit.object):
            yield _unless_reversed_in_time(story, subject, failures[0])
            return


def _was_told_no(subject: IntentTrace) -> bool:
    outcomes = [call.outcome for call in subject.views]
    ends_failed = outcomes[-1:] == ["failed"] and "committed" not in outcomes
    return ends_failed or all(each == "refused" for each in outcomes)


def _charged_despite(story: Story, subject: IntentTrace, call: Call) -> bool:
    commits = [v for v in subject.commits if v.commit and not v.commit.probed]
    standing = [visit for visit in commits if not lives(story).is_reversed(visit.object)]
    if any(change.start < call.end and change.kind.moves for change in subject.shared_changes):
        return False  # a replay may show what has become of the payment since
    if story.terms.has("order-is-intent"):
        return bool(standing)  # an order that has failed is never to be paid
    retries = [c for c in subject.calls if c.kind.dispatches and c is not call]
    # A repeat that the provider answered from its key is no attempt that may have failed.
    objects = {visit.object for visit in commits}
    if all(visit.object in objects or _was_turned_back(visit) for visit in subject.visits):
        retried = min((each.start for each in retries if each.end > call.start), default=NEVER)
        return any(visit.start < max(call.end, retried) for visit in standing)
    # Some attempt really failed. A later one may have been run safely, or be another part.
    if story.terms.effects_per_intent > 1:
        return any(_is_owed_back(story, subject, v) for v in standing if v.end < call.end)
    if any(visit.commit and visit.commit.continues for visit in commits):
        return False
    stale = any(other.outcome == "failed" and other.end < call.start for other in subject.views)
    alone = not any(retry.start < call.end and retry.end > call.start for retry in retries)
    return any(
        (not stale and visit.end < call.start) or (alone and call.start < visit.start < call.end)
        for visit in standing
    )


def _is_owed_back(story: Story, subject: IntentTrace, part: ProviderCall) -> bool:
    """Money or a booking for work that then failed, where the provider would take it back."""
    is_refused = any(v.answer and v.answer.answer == "declined" for v in subject.reversals)
    is_made_good = any(call.outcome in SUCCESS for call in subject.views[-1:])
    counts = bool(part.arrived.amount) or story.terms.allows("undoable", part.arrived.route)
    is_owed = story.terms.has("reversals") and counts and not part.is_free
    return is_owed and not (is_refused or is_made_good)


def _was_turned_back(visit: ProviderCall) -> bool:
    """Whether it only met the key of an earlier call."""
    return bool(visit.arrived.point and visit.arrived.point.meets == "repeat" and not visit.made)


def _unless_reversed_in_time(story: Story, subject: IntentTrace, call: Call) -> Verdict:
    """Where the provider can give money back, the target may say so first and do so next."""
    breach = Breach("failed for good, and the provider committed", call.last, "", call)
    if not story.terms.has("reversals"):
        return breach
    first = next(each for each in subject.views if each.outcome == "failed")
    last = subject.views[-1]
    if last.sent.at < story.calm_since(first.last) + story.patience(subject):
        return Waiting(last)
    return breach
