"""A reply is not known to be heard if the witness itself kept the target waiting."""

import threading
import time

import pytest

from chargeproof.witness import exchange


@pytest.mark.parametrize(("stall", "heard"), [(0, True), (1.3, False)])
def test_time_that_a_request_lay_unread_counts_against_the_timeout(
    witness, monkeypatch, stall, heard
):
    monkeypatch.setattr(exchange, "GAVE_UP", 1 / 60)  # a second of the rig's timeout
    rig = witness('[witness.effect]\nrequest = "POST /jobs"')
    intent, stalled = rig.intent(), threading.Event()
    stalling = threading.Thread(target=rig.do, args=[lambda: stalled.set() or time.sleep(stall)])
    stalling.start()
    stalled.wait()
    rig.post("/jobs", ref=intent.ref)
    stalling.join()
    assert [visit.answer.heard for visit in intent.quiet().story.visits] == [heard]
