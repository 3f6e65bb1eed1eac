"""Which error replies the runner may read as a replay of the result."""

import pytest

from chargeproof.history.events import Reading
from chargeproof.rules.matching import is_replay
from support.stories import Writer, act, get, lost, provider, terms_of

DONE = act("committed", provider(), id="c1")
LOST = act("unknown", lost())
RETRY = act(None)


def replays(*steps, **reading):
    """Whether the last call would be a replay, if its error reply gave this reading."""
    story = Writer(terms_of()).play(steps)
    return is_replay(story, story.calls[-1], Reading(**reading))


@pytest.mark.parametrize("reading", [{"evidence": "e1"}, {"evidence": "/posts/e1"}, {"id": "e1"}])
def test_the_id_that_the_provider_gave_makes_a_replay(reading):
    assert replays(LOST, RETRY, **reading)


def test_the_id_that_a_success_showed_makes_a_replay():
    assert replays(DONE, RETRY, id="c1")


@pytest.mark.parametrize("reading", [{}, {"id": "request-7"}, {"evidence": "e2"}])
def test_an_error_that_names_no_result_of_this_intent_is_no_replay(reading):
    assert not replays(DONE, act("committed", provider(of="b"), of="b"), RETRY, **reading)


def test_an_id_that_only_an_error_showed_makes_no_replay():
    assert not replays(act("unknown", id="c1"), RETRY, id="c1")


@pytest.mark.parametrize(
    "last",
    [act(None, amount=15), act(None, by="intruder"), get(None)],
    ids=["other content", "an intruder", "a read"],
)
def test_only_the_same_act_again_can_be_replayed(last):
    assert not replays(DONE, last, evidence="e1")
