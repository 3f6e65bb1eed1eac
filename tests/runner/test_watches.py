"""Which plans are watched, and which must be run again for it."""

from chargeproof.runner.watching import Watches
from support.stories import Writer, act, fired, lost, terms_of


def in_doubt(purpose, steps=1):
    writer = Writer(terms_of(), steps=steps, purpose=purpose)
    writer.play([act("unknown", lost())])
    return writer


def test_one_way_of_doubt_is_watched_once():
    watches = Watches()
    stories = [in_doubt(purpose).story for purpose in ("sweep", "sweep", "explore")]
    assert [watches.claim(story, now=True) for story in stories] == [True, False, False]


def test_an_explored_plan_takes_no_watch_from_the_sweep():
    watches = Watches()
    stories = [in_doubt(purpose).story for purpose in ("explore", "explore", "sweep")]
    assert [watches.claim(story, now=True) for story in stories] == [True, False, True]


def test_after_a_restart_only_the_sweeps_plan_is_watched_again():
    watches, explored, swept = Watches(), in_doubt("explore", steps=9), in_doubt("sweep")
    for writer in (explored, swept):
        watches.claim(writer.story, now=True)
    assert not watches.are_owed
    for writer in (explored, swept):
        writer.play([fired("crash", incidental=True)])
    assert watches.take_owed() == [swept.story.began.spec]
    assert not watches.are_owed


def test_an_explored_plan_is_owed_a_watch_that_the_sweep_never_had():
    watches, explored = Watches(), in_doubt("explore").story
    assert not watches.claim(explored, now=False)
    assert watches.take_owed() == [explored.began.spec]
