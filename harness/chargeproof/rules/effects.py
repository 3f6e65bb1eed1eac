"""Rules on what the provider really did, against what was asked and claimed."""

from collections import Counter
from collections.abc import Sequence

from ..history.events import Event
from ..history.story import SUCCESS, Call, IntentTrace, ProviderCall, Story
from ..model import keys
from ..model.provider import ROOTS
from .matching import cause_of, held_content, is_another_try, proven_effects
from .objects import lives
from .rule import KEPT, Breach, Unsure, Verdict, Verdicts, Waiting, rule

# The SDKs of OpenAI and Anthropic count their own retries in this header.
SDK_RETRIES = "x-stainless-retry-count"
SDK_HINT = (
    "The vendor's SDK sent the call again by itself. It does so after a timeout, a lost reply or a"
    " 5xx, with no idempotency key, and each try is billed. Set `max_retries=0` (`maxRetries: 0`"
    " in Node), and retry only what the provider refused."
)
ONLY_HELD = "the payment was only authorized"
HOLD_HINT = (
    "Answer with success only after the capture. If this request is meant only to place a hold,"
    ' use contract = "payment", and bind it as [operations.authorize].'
)


@rule(
    "double-effect",
    broken_when="the provider committed twice for one intent",
    hint="Claim the key durably before calling the provider, and keep the claim until you know"
    " that nothing committed. A lost reply, a timeout or a crash is not a failure.",
    needs="truth",
    echoes="unstable-replay changed-content lost-result invented-success invented-failure"
    " wrong-amount double-charge unbilled-effect overspend ceiling-exceeded early-release"
    " stuck-key wrong-token concurrent-turn leaked-hold",
    explains="changed-content",
)
def double_effect(story: Story) -> Verdicts:
    for subject in story.subjects:
        billed = [(v, v.commit) for v in subject.commits if v.commit and not v.commit.free]
        holds = lives(story).authorized
        held = [(v, holds[v.made.id]) for v in subject.visits if v.made and v.made.id in holds]
        if surplus := _surplus(story, subject, billed) or _surplus(story, subject, held):
            yield _doubled(story, subject, *surplus)
        elif (subject.commits or held) and (len(subject.acts) > 1 or not story.terms.has("keyed")):
            yield KEPT


def _surplus(
    story: Story, subject: IntentTrace, effects: Sequence[tuple[ProviderCall, Event]]
) -> tuple[ProviderCall, ProviderCall, Event] | None:
    """Of effects of one kind: the last that was due, one too many, and the event that made it."""
    due: list[ProviderCall] = []
    for visit, event in effects:
        if not (intents := _intents_behind(story, subject, visit)):
            continue  # nobody had asked for it, which is another rule's
        alike = [
            earlier
            for earlier in due
            if _may_be_same_content(subject, earlier, visit)
            and lives(story).reversed_at(earlier.object) > event.seq
        ]
        asked_for = sum(bool(each.commit and each.commit.continues) for each in alike)
        allowed = story.terms.effects_per_intent
        if len(promised := _promised(story, subject)) == allowed > 1:
            route = visit.arrived.route
            alike = [each for each in alike if each.arrived.route == route]
            allowed = max(1, promised.count(route))
        if len(alike) >= intents * allowed + asked_for:
            return alike[-1], visit, event
        due.append(visit)
    return None


def _promised(story: Story, subject: IntentTrace) -> tuple[str, ...]:
    return story.terms.promises.get(subject.calls[0].sent.operation, ())


def _intents_behind(story: Story, subject: IntentTrace, visit: ProviderCall) -> int:
    """Two callers who send identical bytes are two intents. Two tries at one order are one."""
    senders = [
        each
        for each in (subject, *subject.sharers)
        if any(
            call.sent.ref == visit.arrived.ref and call.start < visit.start for call in each.acts
        )
    ]
    tries = sum(is_another_try(story, each) for each in senders)
    return max(len(senders) - tries, bool(senders))


def _may_be_same_content(subject: IntentTrace, one: ProviderCall, other: ProviderCall) -> bool:
    """A run with content that is known to differ is left to `changed-content`."""
    if one.arrived.ref != other.arrived.ref:
        return False
    first, second = cause_of(subject, one), cause_of(subject, other)
    return not (first and second) or first.content == second.content


def unsure_of_keys(story: Story, first: ProviderCall, second: ProviderCall) -> Unsure | None:
    one, other = first.arrived, second.arrived
    is_repeat = one.provider_key and (one.route, one.provider_key) == (
        other.route,
        other.provider_key,
    )
    is_unsaid = other.route in story.terms.unsure_routes
    if not is_repeat or not (
        is_unsaid or (other.kind in ROOTS and story.terms.deduplicates is None)
    ):
        return None
    return Unsure(
        "The target sent one intent to the provider twice, under one idempotency key. Say"
        " whether the real provider runs such a key only once:"
        f" `deduplicates = true` or `false` in [witness.{other.route}].",
        rests_on_a_guess=True,
    )


def _doubled(
    story: Story, subject: IntentTrace, first: ProviderCall, second: ProviderCall, event: Event
) -> Verdict:
    if unsure := unsure_of_keys(story, first, second):
        return unsure
    is_rekeyed = any(is_another_try(story, each) for each in (subject, *subject.sharers))
    keyed = "order" if story.terms.has("order-is-intent") or is_rekeyed else "key"
    what = keyed if story.terms.is_keyed(subject.acts[0].sent.operation) else "request"
    if event is not second.commit:
        return Breach(f"one {what}, two authorizations", event, "the second", subject.acts[-1])
    message, call = f"one {what}, two provider commits", subject.acts[-1]
    retried = second.arrived.request and second.arrived.request.headers.get(SDK_RETRIES, "0") != "0"
    return Breach(message, event, "the second charge", call, hint=SDK_HINT if retried else "")


@rule(
    "invented-success",
    broken_when="a reply claims a commit that had not happened by then,"
    " or evidence that the provider never gave",
    hint="Answer with success only after the provider has confirmed it, and return the"
    " provider's own id. Until then the honest answer is in progress or unknown.",
    needs="truth",
    echoes="unstable-replay wrong-amount lost-result receipt-mismatch double-charge"
    " lost-work overspend",
)
def invented_success(story: Story) -> Verdicts:
    for subject in story.subjects if story.terms.has("truth") else ():
        proven = False
        for call in subject.views:
            # A gateway with no word for failure calls a declined job settled, at no cost.
            at_no_cost = call.reading.cost == 0 and not call.reading.evidence
            if call.outcome != "committed" or (at_no_cost and not story.terms.has("failed")):
                continue
            proven = proven or bool(proven_effects(story, subject, call))
            if missing := _missing(story, subject, call):
                hint = HOLD_HINT if missing == ONLY_HELD and not story.terms.authorizing else ""
                yield _unproven(story, call, f"success, and {missing}", hint)
            elif call.reading.evidence and not proven and not story.terms.has("counted"):
                yield _unproven(story, call, "evidence that the provider never gave for it")
            else:
                yield KEPT


def _missing(story: Story, subject: IntentTrace, call: Call) -> str | None:
    """What a success promises that the provider had not done by then."""
    if story.terms.has("optional-effect"):
        return None
    done, life = [visit for visit in subject.visits if visit.committed_at < call.end], lives(story)
    if not done:
        asked = (v for v in subject.visits if v.arrived.route not in story.terms.drafts)
        made = [v.made.id for v in asked if v.made and v.start < call.end]
        if any(each in life.authorized and life.authorized[each].seq < call.end for each in made):
            holds = call.sent.operation in story.terms.authorizing or not story.terms.has(
                "captures"
            )
            return None if holds else ONLY_HELD
        return f"the provider had {'not finished' if made else 'committed nothing'}"
    was_asked = any(change.start < call.start for change in subject.shared_changes)
    was_asked = was_asked or subject.may_be_cancelled(call.start)
    if not was_asked and all(life.reversed_at(visit.object) < call.start for visit in done):
        return "the charge had been reversed"
    owed = Counter(_promised(story, subject)) - Counter(visit.arrived.route for visit in done)
    return f"[witness.{min(owed)}] had committed nothing" if owed else None


def _unproven(story: Story, call: Call, message: str, hint: str = "") -> Verdict:
    probed = story.terms.truth == "probe"
    if probed:
        listings = (v.arrived.at for v in story.visits if v.arrived.kind == "probe")
        if max(listings, default=0) < call.last.at + story.terms.settle_within:
            return Waiting(call, "probe")
    return Breach(message, call.last, "invented", call, waited=probed, ask="probe", hint=hint)


@rule(
    "changed-content",
    broken_when="a key that holds accepted content is run, or answered as a success,"
    " with other content",
    hint="Store a fingerprint of the operation and the whole request with the key, and refuse a"
    " request that does not match it.",
    needs="keyed content",
    echoes="unstable-replay wrong-amount invented-success lost-result double-charge"
    " overspend leaked-hold ceiling-exceeded double-effect",
)
def changed_content(story: Story) -> Verdicts:
    for subject in story.subjects:
        if subject.acts and subject.acts[0].sent.change == "operation":
            yield from _on_another_operation(story, subject)
        if not (held := held_content(subject)):
            continue
        claim = keys.Claim[None](held.content)
        others = [
            call
            for call in subject.acts
            if keys.step(claim, keys.Send(call.content)) is keys.Rejection.OTHER_CONTENT
        ]
        claimed = min(call.start for call in subject.acts if call.content == held.content)
        for visit in subject.commits if others and not subject.sharers else ():
            if (cause := cause_of(subject, visit)) in others and visit.commit:
                message = "one key, run again with other content"
                yield Breach(message, visit.commit, "other content", cause)
        for call in others:
            if call.outcome in SUCCESS and not _may_replay(story):
                message = "other content under the key, answered as a success"
                yield Breach(message, call.last, "not what was run", call)
            elif call.heeded and call.end > claimed:
                yield KEPT


def _may_replay(story: Story) -> bool:
    """To say that an order is paid is true, whatever a later request offers for it."""
    return story.terms.replays_other_content or story.terms.has("order-is-intent")


def _on_another_operation(story: Story, subject: IntentTrace) -> Verdicts:
    """Keys may be kept apart by operation, or refused; one result must not serve for both."""
    call = subject.acts[-1]
    shown = [
        s for s in (subject, *subject.sharers) if any(a.outcome == "committed" for a in s.acts)
    ]
    if story.terms.truth == "witness" and len(shown) > len(subject.commits) > 0:
        yield Breach("one key on two operations, answered with one result", call.last, "", call)
    elif call.heeded:
        yield KEPT
