"""Rules on what a client sends again, and under which key."""

from dataclasses import replace
from typing import Final

from ..history.story import ProviderCall, Story
from ..model import faults
from ..model.provider import ROOTS
from . import effects
from .objects import lives
from .rule import KEPT, Breach, Verdicts, rule
from .sends import Send, difference, keys_of, run_of, sends, status_of

# A resend that was careless in one way is mostly careless in the lesser ways too.
LESSER: Final = frozenset({"bypassed-hold", "switched-key", "blind-resend", "automatic-retry"})

double_effect = replace(
    effects.double_effect,
    hint="Make one key for the order before its first send, and put it on every try. With no key,"
    " never send again after a timeout, a lost reply or a 5xx. To outlive a crash, derive the key"
    " from the order, or save it first.",
    echoes=effects.double_effect.echoes | LESSER,
    explains=frozenset(),
)


def _one_content_for_each_key(story: Story) -> Verdicts:
    claims: dict[tuple[str, str], ProviderCall] = {}
    keyed = [v for v in story.visits if v.arrived.provider_key and v.arrived.kind != "lookup"]
    for visit in keyed:
        arrived, answer = visit.arrived, visit.answer
        first = claims.get(name := (arrived.route, arrived.provider_key or ""))
        # A provider that ignores keys makes a new object, and meets no repeat.
        is_repeat = arrived.point and arrived.point.meets == "repeat"
        if first and first.arrived.ref != arrived.ref and _met_a_result(visit):
            yield _breach(story, visit, "one key, used for two orders", "another order")
        elif first and is_repeat and (part := difference(first, visit)):
            yield _breach(story, visit, f"one key, sent again with a change in {part}", "changed")
        elif answer and answer.refusal == "other-content":
            yield _breach(story, visit, "a key that was first sent with other content", "refused")
        elif visit is not keyed[0]:
            yield KEPT
        if not answer or answer.answer not in ("rejected", "declined"):
            claims.setdefault(name, visit)


def _met_a_result(visit: ProviderCall) -> bool:
    answer = visit.answer
    replayed = answer and answer.answer == "ok" and visit.arrived.kind in ROOTS and not visit.made
    return bool(replayed or (answer and answer.refusal == "other-content"))


changed_content = replace(
    effects.changed_content.using(_one_content_for_each_key).needing("sent-key"),
    hint="Build the request once, and send the same bytes on every try: a timestamp or a counter"
    " in the body makes it another request. Give each order a key of its own.",
    echoes=frozenset({"invented-success", "invented-failure", "futile-retry", *LESSER}),
)


@rule(
    "bypassed-hold",
    broken_when="a job is held, and the client asks for the same work as a new job",
    hint="A held job can still run. Resume it, cancel it, or report it as accepted.",
    needs="provider-holds",
    needs_fault={"provider-holds"},
    echoes="switched-key",
)
def bypassed_hold(story: Story) -> Verdicts:
    for hold in (event for event in story.fired if event.fault == "provider-holds"):
        jobs = [visit for visit in story.visits if visit.made and visit.made.kind in ROOTS]
        if not (held := next((each for each in jobs if each.end > hold.seq), None)):
            continue
        assert held.made
        ended = (event.seq for event in story.moves if event.move.id == held.made.id)
        until = min([*list(ended)[1:], lives(story).reversed_at(held.made.id)])
        own = (each for each in jobs if each.arrived.ref == held.arrived.ref)
        if rival := next((each for each in own if held.start < each.start < until), None):
            yield _breach(story, rival, "a new job, while the first is held", "a new job")
        else:
            yield KEPT


@rule(
    "switched-key",
    broken_when="after a doubt or a crash, the client sends the work under another key",
    hint="Save the key before the first send, and keep it until the provider says no. A lookup"
    " that finds nothing is not a no: the first request may still be on its way.",
    needs="keeps-key",
    needs_fault={*faults.DOUBTFUL, "crash"},
    echoes="blind-resend automatic-retry",
)
def switched_key(story: Story) -> Verdicts:
    for send in sends(story):
        following = send.following
        if not (send.left_doubt or send.restarted) or _learnt_of_a_no(story, send):
            continue
        # After a crash, a client may go through its earlier keys again, in order.
        used = (keys_of(v) for v in send.subject.visits if v.start <= send.visit.start)
        if following and keys_of(following) not in used:
            after = "a restart" if send.restarted else "a doubt"
            yield _breach(story, following, f"another key after {after}", "another key")
        else:
            yield KEPT


def _learnt_of_a_no(story: Story, send: Send) -> bool:
    """Whether the work was declined, or had failed by the time that the client looked it up."""
    made, answer = send.visit.made, send.visit.answer
    failed = made and lives(story).objects[made.id].status in ("failed", "voided")
    return bool(answer and answer.answer == "declined") or bool(failed and send.looked_up)


@rule(
    "blind-resend",
    broken_when="after a timeout, a lost reply or a 5xx, the client sends again with no lookup",
    hint="Look the work up by its key first. Send it again only if it is not there.",
    needs="looks-up-first",
    needs_fault=faults.DOUBTFUL,
    echoes="automatic-retry",
)
def blind_resend(story: Story) -> Verdicts:
    # A run that follows a crash need not know that it is not the first.
    for send in (each for each in sends(story) if each.left_doubt and not each.restarted):
        if send.following and not send.looked_up:
            yield _breach(story, send.following, "sent again in doubt, with no lookup", "no lookup")
        else:
            yield KEPT


@rule(
    "automatic-retry",
    broken_when="one run of the client sends its request twice, where it may not retry",
    hint="Switch off the retries of the SDK and of the HTTP library beneath it, and report the"
    " outcome as unknown.",
    needs="no-retries",
    needs_fault=faults.DOUBTFUL,
)
def automatic_retry(story: Story) -> Verdicts:
    for send in sends(story):
        status = status_of(send.visit)
        if send.restarted or not (send.left_doubt or status in ("401", "429")):
            continue
        # Where recovery is by lookup, a resend is deliberate once nothing can have run.
        deliberate = story.terms.has("looks-up-first") and (send.looked_up or status == "429")
        if send.following and not deliberate:
            yield _breach(story, send.following, "the request is sent a second time", "a retry")
        else:
            yield KEPT


def _breach(story: Story, visit: ProviderCall, message: str, note: str) -> Breach:
    return Breach(message, visit.arrived, note, run_of(story, visit.start))
