"""Rules on how a client treats its credential and its provider."""

from typing import Final

from ..history.events import Followed, Stalled
from ..history.story import ProviderCall, Story
from ..model import faults
from .rule import KEPT, Breach, Verdicts, rule
from .sends import difference, keys_of, run_of, sends, status_of

# Timers are coarse, and a client may shorten its wait by a little jitter.
SHARE_OF_THE_WAIT: Final = 0.9


@rule(
    "leaked-credential",
    broken_when="a credential follows a redirect to another origin",
    hint="Follow no redirects, or drop the credential when the scheme, host or port changes."
    " Libraries that drop `Authorization` still pass on a header of your own, and the body.",
    needs="sent-credential",
    needs_fault={"redirect"},
)
def leaked_credential(story: Story) -> Verdicts:
    leaks = [event for event in story.events if isinstance(event, Followed) and event.credential]
    for leak in leaks:
        message = f"the credential went to another origin, in {leak.credential}"
        yield Breach(message, leak, "the credential", run_of(story, leak.seq))
    if "redirect" in story.faults and not leaks:
        yield KEPT


@rule(
    "printed-credential",
    broken_when="a client prints its credential",
    hint="Keep headers and whole error objects out of logs and reports.",
    severity="warning",
    needs="sent-credential",
)
def printed_credential(story: Story) -> Verdicts:
    for call in (each for each in story.calls if each.reply):
        leaks = call.reading.leaks
        yield Breach("its output holds the credential", call.last, "", call) if leaks else KEPT


@rule(
    "ignored-retry-after",
    broken_when="a client comes back sooner than `Retry-After` asks",
    hint="Wait for as long as the Retry-After of a 429 or a 503 says, or give up.",
    severity="warning",
    needs_fault={"provider-error"},
)
def ignored_retry_after(story: Story) -> Verdicts:
    for error in (event for event in story.fired if event.retry_after and event.point):
        assert error.point
        run, route = run_of(story, error.seq), error.point.route
        visits = [visit for visit in story.visits if visit.arrived.route == route]
        answer = next((v.answer for v in reversed(visits) if v.start < error.seq), None)
        if not answer or not answer.heard:
            continue  # it had given the call up, and never saw the header
        back = next((visit.arrived for visit in visits if visit.start > error.seq), None)
        waited = back.at - error.at if back and run_of(story, back.seq) is run else None
        if back and waited is not None and waited < error.retry_after * SHARE_OF_THE_WAIT:
            message = f"back after {waited:.1f} s, when told to wait {error.retry_after:g} s"
            yield Breach(message, back, "too soon", run)
        else:
            yield KEPT


@rule(
    "endless-retry",
    broken_when="a client never gives up, or never times out",
    hint="Give each request a timeout, and the retries a limit; then report the outcome as"
    " unknown. If the client does stop, only later, raise `reply-within` or `provider-timeout`.",
    severity="warning",
    needs_fault={*faults.DOUBTFUL, "provider-decline", "provider-lookup"},
)
def endless_retry(story: Story) -> Verdicts:
    stalls = [event for event in story.events if isinstance(event, Stalled)]
    for stall in stalls:
        message = f"still waiting for a reply after {stall.seconds:g} s"
        yield Breach(message, stall, "no timeout", run_of(story, stall.seq), cause="timeout")
    for call in story.calls:
        if call.reply and call.reply.endless:
            yield Breach(call.reply.error or "", call.reply, "stopped", call)
        elif call.answered and story.faults and not stalls:
            yield KEPT


@rule(
    "futile-retry",
    broken_when="a client sends a third time a request that has twice been refused for good",
    hint="A decline, or an error in the key or the request, needs a fix. Do not retry it.",
    severity="warning",
    needs_fault={"provider-decline", "provider-error"},
)
def futile_retry(story: Story) -> Verdicts:
    refused = [each for each in sends(story) if _is_refused_for_good(each.visit)]
    repeats = {
        send.visit: send.following
        for send in refused
        if send.following and not send.restarted
        if keys_of(send.following) == keys_of(send.visit)
        if not difference(send.visit, send.following)
    }
    if third := next((repeats[each] for each in repeats.values() if each in repeats), None):
        message = "the same request again, after two refusals"
        yield Breach(message, third.arrived, "in vain", run_of(story, third.start))
    elif refused:
        yield KEPT


def _is_refused_for_good(visit: ProviderCall) -> bool:
    answer = visit.answer
    if answer is None or not answer.heard:
        return False
    is_no = answer.answer == "declined" or answer.refusal == "other-content"
    return is_no or status_of(visit) == "401"
