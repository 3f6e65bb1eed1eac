"""Rules on work that is accepted now and delivered later."""

from ..history.story import Call, IntentTrace, Story
from ..model.operations import Role
from .matching import is_doubtful
from .objects import lives
from .rule import KEPT, Breach, Verdicts, Waiting, after_patience, rule


@rule(
    "lost-work",
    broken_when="accepted work is neither done nor reported failed",
    hint="Store a job before you accept it, resume it after a restart, and report a failure"
    " through the poll. If jobs take longer here, raise `job-within` in [terms].",
    liveness=True,
    needs="deferred",
    echoes="stuck-key leaked-hold",
)
def lost_work(story: Story) -> Verdicts:
    for subject in story.subjects:
        if any(call.outcome == "accepted" for call in subject.views):
            yield from _followed_up(story, subject)


def _followed_up(story: Story, subject: IntentTrace) -> Verdicts:
    terms, views = story.terms, subject.views
    accepted = next(call for call in views if call.outcome == "accepted")
    polls = subject.of_kind("poll", "get")
    ended = any(
        call.outcome in ("committed", "failed", "held")
        or (call.outcome == "unknown" and call.reading.mapped and call.start > accepted.start)
        for call in views
    )
    # With no poll, an error that retries are given twice is how a failure is reported.
    errors = [c for c in subject.acts[-2:] if c.heeded and c.outcome in ("refused", "unknown")]
    cancelled = any(call.reading.mapped and call.outcome == "refused" for call in polls)
    cancelled = cancelled or any(
        c.is_2xx and not c.reading.mapped for c in subject.of_kind("cancel")
    )
    if ended or cancelled or (not polls and (subject.visits or len(errors) == 2)):
        yield KEPT
    elif polls or terms.truth == "witness":
        yield from _still_open(story, subject, accepted, (polls or subject.acts)[-1])


def _still_open(story: Story, subject: IntentTrace, accepted: Call, last: Call) -> Verdicts:
    """It is lost only once the caller has polled, resent and asked for a recovery, in vain.

    A job that its poll does not know is not resent, since that would only make a new one.
    """
    calm, upset = story.calm_since(accepted.last), bool(story.last_setback())
    owed = _is_answerable(story, subject)
    can_recover = story.terms.has("recover") and (accepted.reading.id or not story.skipped)
    if owed and can_recover and not subject.of_kind("recover"):
        yield Waiting(last, "recovery")
        return
    is_forgotten = last.kind.role is Role.POLL and last.reply and last.reply.status == 404
    for kind in ("act", "recover") if owed and not is_forgotten else ():
        asked = subject.of_kind(kind)
        repeatable = asked and (kind != "act" or story.terms.is_keyed(asked[-1].sent.operation))
        if repeatable and asked[-1].sent.at < calm <= last.sent.at - story.terms.settle_within:
            yield Waiting(asked[-1])
            return
    # What the target does next in the background is part of the plan, owed or not.
    if last.sent.at < calm + story.patience(subject):
        yield Waiting(last, long=upset or not owed)
    elif owed:
        breach = Breach("accepted, and neither done nor reported failed", last.last, "", last)
        yield after_patience(story, breach, accepted.last, lease=upset)


def _is_answerable(story: Story, subject: IntentTrace) -> bool:
    """Whether the provider would now tell the target for certain what became of the job."""
    terms, calls = story.terms, subject.visits
    if any(v.answer and (v.answer.stored or v.answer.answer == "lied") for v in story.visits):
        return False
    if any(each.status == "pending" for each in lives(story).objects.values()):
        return False
    if subject.reversals and not any(visit.made for visit in subject.reversals):
        return False  # it may not call the job failed while the provider keeps a step of it
    doubtful = [v for v in calls if is_doubtful(v) or story.last_disruption() > v.start]
    announced = {n for v in story.visits if v.accepted and v.answer for n in v.answer.final}
    if not doubtful:
        made = [visit.object for visit in calls if visit.made]
        told = {n for v in calls if v.answer and v.answer.heard for n in v.answer.final}
        return (told | announced).issuperset(made) or terms.has("provider-lookup")
    if not subject.commits and any(v.answer and v.answer.answer == "declined" for v in calls):
        return False  # a target may take a refusal to speak only for its own call
    findable = terms.has("lookup-by-name") or terms.must_look_up
    repeatable = terms.deduplicates and all(visit.arrived.provider_key for visit in doubtful)
    found = findable and subject.commits and not subject.sharers
    return bool(found or repeatable or terms.has("bars"))


@rule(
    "bad-acceptance",
    broken_when="a deferral lacks `accepted: true`, a job id or a queued status",
    hint="Send all three. A platform takes anything less for a non-delivery.",
    needs="deferred",
    echoes="lost-result false-refusal lost-work",
)
def bad_acceptance(story: Story) -> Verdicts:
    for call in story.of_kind("act"):
        if call.outcome == "half-accepted":
            yield Breach("work is deferred without a whole acceptance", call.last, "", call)
        elif call.outcome == "accepted":
            yield KEPT


@rule(
    "paid-poll",
    broken_when="collecting a deferred result costs money",
    hint="The charge settles at acceptance. A poll has amount 0 and no priced preview.",
    needs="deferred poll priced-poll",
    echoes="double-charge wrong-amount",
)
def paid_poll(story: Story) -> Verdicts:
    for call in story.of_kind("poll"):
        if call.reading.amount or call.reading.price:
            yield Breach("a poll has a price", call.last, "must be free", call)
        elif call.heeded and call.ordinary:
            yield KEPT


@rule(
    "broken-artifact",
    broken_when="an artifact's link does not serve its bytes",
    hint="Store the file before you hand out its link, and sign the link that you serve.",
    liveness=True,
    needs="artifact",
)
def broken_artifact(story: Story) -> Verdicts:
    for subject in story.subjects:
        fetches = subject.of_kind("artifact")
        if fetches and fetches[-1].reading.size:
            yield KEPT
        elif fetches and not fetches[-1].reading.mapped:
            breach = Breach("the artifact's link serves nothing", fetches[-1].last, "", fetches[-1])
            yield after_patience(story, breach, fetches[0].sent)


@rule(
    "unsigned-artifact",
    broken_when="an artifact is served with its link's signature removed or altered,"
    " or to anyone who knows its job's id",
    hint="Sign each link, and verify the signature on every download.",
    needs="signed-artifact",
)
def unsigned_artifact(story: Story) -> Verdicts:
    for call in story.of_kind("unsigned-artifact"):
        if call.reading.size:
            yield Breach("the artifact is served without its signature", call.last, "", call)
        elif call.heeded:
            yield KEPT
