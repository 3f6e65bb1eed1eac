"""Rules on what a client reports, against what its provider did and said."""

from collections.abc import Iterator
from dataclasses import replace

from ..history.story import SUCCESS, Call, IntentTrace, ProviderCall, Story
from . import effects, failures
from .matching import payments_named
from .objects import lives
from .rule import KEPT, Breach, Verdicts
from .sends import status_of


def _reports(story: Story) -> Iterator[tuple[IntentTrace, Call]]:
    return ((each, call) for each in story.subjects for call in each.acts if call.reading.mapped)


def _success_has_grounds(story: Story) -> Verdicts:
    """A guess may come true before the command exits, so what it was told is judged too."""
    for subject, call in _reports(story):
        heard = [v for v in story.visits if v.arrived.ref == call.sent.ref and v.end < call.end]
        committed_at = min((visit.committed_at for visit in subject.commits), default=call.end)
        if call.outcome not in SUCCESS:
            yield from [KEPT] * (committed_at >= call.end)
        elif call.outcome == "accepted" and _was_declined(story, subject):
            yield Breach("accepted, and the provider had declined", call.last, "invented", call)
        elif call.outcome == "accepted":
            yield KEPT
        elif committed_at >= call.end and not lives(story).authorized:
            continue  # the check that all contracts share says so
        elif committed_at < call.end and not any(_told(story, v, committed_at) for v in heard):
            yield Breach("success, and the provider never said so", call.last, "a guess", call)
        elif call.reading.id and not _is_given(story, subject, call.reading.id, heard):
            yield Breach("an id that the provider never gave for it", call.last, "invented", call)


def _was_declined(story: Story, subject: IntentTrace) -> bool:
    answers = {visit.answer and visit.answer.answer for visit in subject.visits}
    made = (lives(story).objects[visit.made.id] for visit in subject.visits if visit.made)
    nothing_stands = all(each.status == "failed" for each in made)
    return nothing_stands and "declined" in answers and answers <= {"declined", "rejected"}


def _told(story: Story, visit: ProviderCall, committed_at: int) -> bool:
    """Any 2xx from the commit on will do, even one that broke off after its status line."""
    cut = any(event.note == "cut" and visit.start < event.seq < visit.end for event in story.fired)
    return committed_at < visit.end and (cut or status_of(visit).startswith("2"))


def _is_given(story: Story, subject: IntentTrace, named: str, heard: list[ProviderCall]) -> bool:
    """It is the payment's id, or else some other value that a reply held, such as a receipt's."""
    if any(each in named for each in lives(story).objects):
        return bool(payments_named(story, subject, named))
    return any(v.answer and v.answer.response and named in v.answer.response.body for v in heard)


def _nothing_stands_after_failure(story: Story) -> Verdicts:
    """No retry follows a command's last word, so any commit counts, however late."""
    for subject, call in _reports(story):
        billed = (v for v in subject.commits if v.commit and not v.commit.free)
        standing = [visit for visit in billed if not lives(story).is_reversed(visit.object)]
        if call.outcome == "failed" and len(standing) >= story.terms.effects_per_intent:
            yield Breach("failed for good, and the provider committed", call.last, "paid", call)
        elif call.outcome == "failed" or standing:
            yield KEPT


invented_success = replace(
    effects.invented_success.also(_success_has_grounds).needing("report"),
    hint="Report `committed` only once a reply or a lookup says so, with the provider's own id."
    " A 2xx is not enough: read the state in its body.",
)
invented_failure = replace(
    failures.invented_failure.using(_nothing_stands_after_failure).needing("report"),
    hint="After a timeout, a lost reply or a 5xx the outcome is unknown, and stays so whatever"
    " later tries are answered. A 429 or a 401 says nothing of an earlier try, and neither does a"
    " lookup that finds nothing.",
    needs_fault=frozenset(),
)
