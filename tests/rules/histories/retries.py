from rules.histories.case import broken, cases, kept, suspected, untried, waiting

from support.stories import (
    PAST_LEASE,
    act,
    declined,
    fired,
    get,
    lost,
    poll,
    problem,
    provider,
    wait,
)

DONE = act("committed", provider(), id="c1", evidence="e1", stated=12)
REPLAY = act("committed", id="c1", evidence="e1", stated=12)
LOST = act("unknown", lost())
BUSY = act("in-progress")
THROTTLED = act("refused", throttled=True)
NO_TRUTH = {"truth": "replies", "without": "truth witness"}

CASES = (
    cases(
        "idempotent",
        "lost-result",
        untried(
            "its token was spent under another key",
            *(act("committed", provider(), key="other", change="key"), wait(), act("refused")),
        ),
        suspected("a late retry is refused", DONE, wait(), act("refused")),
        suspected("the evidence is gone", DONE, wait(), act("committed", id="c1")),
        suspected("a read no longer finds it", DONE, wait(), get("refused")),
        suspected("a poll goes back to running", DONE, wait(), poll("accepted")),
        suspected(
            "the lease has passed since a crash", DONE, fired("crash"), wait(PAST_LEASE), BUSY
        ),
        suspected("a lookup would have found it", LOST, wait(), act("unknown"), must_look_up=True),
        waiting("the store may lag", DONE, wait(2.9), BUSY),
        waiting("a fault has only just healed", DONE, wait(), fired("link-slow"), act("unknown")),
        waiting(
            "the key is locked for its lease after a crash", DONE, fired("crash"), wait(), BUSY
        ),
        waiting("the retry is throttled", DONE, wait(), THROTTLED),
        waiting("the retry is slow", DONE, wait(), act(None)),
        kept("it is replayed", DONE, REPLAY),
        kept("it is replayed in the end", DONE, wait(), BUSY, REPLAY),
        kept(
            "the first acceptance is replayed",
            act("accepted"),
            provider(),
            poll("committed"),
            act("accepted"),
        ),
        untried("no result was ever shown", LOST, wait(), act("unknown")),
        untried(
            "the lookup was made to fail",
            LOST,
            fired("provider-lookup"),
            wait(),
            act("unknown"),
            must_look_up=True,
        ),
        untried("other content is refused", DONE, wait(), act("refused", amount=15)),
        untried("the duplicate overlapped", act("committed", provider(BUSY))),
        suspected("a shown result goes back to in progress, with no crash", DONE, wait(), BUSY),
    )
    + cases(
        "idempotent",
        "unstable-replay",
        broken("the id changes", DONE, act("committed", id="c2", evidence="e1")),
        broken("the amount changes", DONE, act("committed", id="c1", evidence="e1", stated=0)),
        broken("the evidence changes", DONE, act("committed", id="c1", evidence="other")),
        broken("the job changes", act("accepted", job="j1"), act("accepted", job="j2")),
        broken(
            "the id changes after other content is refused",
            act("committed", id="c1"),
            act("refused", amount=15),
            act("committed", id="c2"),
            **NO_TRUTH,
        ),
        kept("all stays the same", DONE, REPLAY),
        kept(
            "a link is signed anew",
            act("committed", provider(), evidence="/e1?s=1"),
            act("committed", evidence="/e1?s=2"),
        ),
        untried(
            "a job that never ran is tried afresh",
            act("accepted", job="j1"),
            poll("failed"),
            act("accepted", job="j2"),
        ),
        untried("there is no retry", DONE),
        untried("errors have ids of their own", act("unknown", id="r1"), act("unknown", id="r2")),
    )
    + cases(
        "idempotent",
        "false-refusal",
        suspected("new work is refused for good", act("refused"), wait(), act("refused")),
        waiting("it was refused once", act("refused")),
        kept("it is admitted", DONE),
        kept("it is admitted in the end", act("unknown"), wait(), DONE),
        untried("it is rate limiting", THROTTLED, wait(), THROTTLED),
        untried("a fault is in play", act("failed", declined()), wait(), act("failed")),
        untried(
            "the request is invalid",
            act("refused", invalid="negative"),
            wait(),
            act("refused", invalid="negative"),
        ),
    )
    + cases(
        "idempotent",
        "stuck-key",
        broken("it outlasts the lease", LOST, BUSY, wait(PAST_LEASE), BUSY),
        waiting("the lease still runs", LOST, wait(60), BUSY),
        waiting("the last answer is rate limiting", LOST, BUSY, wait(PAST_LEASE), THROTTLED),
        waiting(
            "only other content was asked about after the lease",
            act("in-progress", amount=15),
            fired("crash"),
            BUSY,
            wait(PAST_LEASE),
            act("in-progress", amount=15),
        ),
        kept("it is settled in time", LOST, BUSY, wait(30), REPLAY),
        kept("an error is stored and replayed", LOST, act("unknown")),
        untried("no fault fired", DONE, REPLAY),
        untried("there is no retry", LOST),
        untried(
            "the retry gets no reply, and nothing says in progress",
            LOST,
            wait(PAST_LEASE),
            act(None),
        ),
        kept("a race ends in a replay", act("committed", provider(BUSY)), act("committed")),
        broken(
            "a stranger uses the key too, which does not explain it after a fault",
            LOST,
            act("accepted", of="s", by="stranger", key="a"),
            BUSY,
            wait(PAST_LEASE),
            BUSY,
        ),
    )
    + cases(
        "idempotent",
        "schema-violation",
        broken("a reply departs from its document", act("committed", provider(), **problem())),
        kept("it matches", act("committed", provider(), checked=True)),
        untried("it was not compared", DONE),
    )
    + cases(
        "idempotent",
        "undocumented-status",
        broken(
            "an error is not listed", act("failed", declined(), **problem("undocumented-status"))
        ),
        kept("it is listed", act("failed", declined(), checked=True)),
    )
)
