from rules.histories.case import broken, cases, kept, suspected, untried, waiting

from support.stories import (
    PAST_JOB,
    PAST_LEASE,
    act,
    call,
    declined,
    fired,
    lost,
    poll,
    provider,
    wait,
)

ACCEPTED = act("accepted")
DONE = act("committed", provider(), evidence="e1")

CASES = (
    cases(
        "prepay",
        "lost-work",
        suspected("it stays queued", ACCEPTED, ACCEPTED, wait(PAST_JOB), poll("accepted")),
        untried(
            "the provider will not undo its first step",
            *(act("accepted", provider(), declined(kind="void")), ACCEPTED),
            *(wait(PAST_LEASE), poll("accepted")),
        ),
        waiting(
            "the caller has not asked for a recovery",
            *(ACCEPTED, ACCEPTED, wait(PAST_JOB), poll("accepted")),
            having="recover",
        ),
        untried(
            "it was refused after a call that went unanswered",
            act("accepted", lost(commits=False, provider_key="k"), declined(provider_key="k")),
            *(ACCEPTED, wait(PAST_LEASE), poll("accepted")),
            deduplicates=True,
        ),
        waiting("the caller has not sent it again", ACCEPTED, wait(PAST_JOB), poll("accepted")),
        suspected(
            "it never reaches the provider, and there is no poll",
            ACCEPTED,
            wait(PAST_JOB),
            ACCEPTED,
        ),
        suspected(
            "a lookup would have settled it",
            ACCEPTED,
            lost(),
            ACCEPTED,
            wait(PAST_JOB),
            poll("accepted"),
        ),
        suspected(
            "it is not resumed after a crash",
            ACCEPTED,
            fired("crash"),
            ACCEPTED,
            wait(PAST_LEASE),
            poll("accepted"),
        ),
        kept(
            "with no poll, retries are given a stored error",
            ACCEPTED,
            fired("crash"),
            act("unknown"),
            act("unknown"),
        ),
        waiting("the job may still take its time", ACCEPTED, wait(4), poll("accepted")),
        waiting(
            "its lease still runs after a crash",
            ACCEPTED,
            fired("crash"),
            wait(PAST_JOB),
            poll("accepted"),
        ),
        kept("the poll gives the result", ACCEPTED, provider(), poll("committed", evidence="e1")),
        kept("the poll reports a late failure", ACCEPTED, declined(), poll("failed")),
        kept(
            "the poll says that the outcome is unknown",
            ACCEPTED,
            lost(),
            poll("unknown", mapped=True),
        ),
        kept("the provider got it, and there is no poll", ACCEPTED, provider()),
        untried(
            "the target cannot know",
            ACCEPTED,
            lost(),
            wait(PAST_JOB),
            poll("accepted"),
            must_look_up=False,
        ),
        untried("nothing was deferred", DONE),
        suspected(
            "the provider answered, and it stays queued",
            ACCEPTED,
            provider(),
            ACCEPTED,
            wait(PAST_JOB),
            poll("accepted"),
            must_look_up=False,
        ),
        kept(
            "with no poll, a third retry is given the stored error too",
            ACCEPTED,
            act("unknown"),
            act("unknown"),
            act("unknown"),
        ),
    )
    + cases(
        "prepay",
        "bad-acceptance",
        broken("the envelope is incomplete", act("half-accepted")),
        kept("it is whole", ACCEPTED),
        untried("the result is inline", DONE),
    )
    + cases(
        "prepay",
        "paid-poll",
        broken("a poll is charged", ACCEPTED, poll("accepted", stated=1)),
        broken("a poll is priced", ACCEPTED, poll("accepted", price=1)),
        kept("it is free", ACCEPTED, poll("accepted", stated=0)),
        untried("only an intruder polled", ACCEPTED, poll("refused", by="intruder")),
    )
    + cases(
        "prepay",
        "broken-artifact",
        suspected(
            "the link stays dead", call("artifact", "refused"), wait(), call("artifact", "refused")
        ),
        waiting("the store may lag", call("artifact", "refused")),
        kept(
            "it is served in the end",
            call("artifact", "refused"),
            wait(),
            call("artifact", "committed", size=9),
        ),
    )
    + cases(
        "prepay",
        "unsigned-artifact",
        broken("it is served", call("unsigned-artifact", "committed", size=9)),
        kept("it is refused", call("unsigned-artifact", "refused")),
        untried("it is only throttled", call("unsigned-artifact", "refused", throttled=True)),
    )
)
