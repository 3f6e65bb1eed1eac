"""A ready-made provider has routes that most targets never call."""

from collections import Counter
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from chargeproof.engine.gaps import Gaps
from chargeproof.model.plan import Plan, Step


@pytest.mark.parametrize("refunds", [False, True])
def test_a_slow_job_is_due_only_if_the_target_calls_a_route_that_can_be_pending(witness, refunds):
    rig = witness('[witness]\nuse = "adyen"\nintercept = false')
    intent, gaps = rig.intent(), Gaps(rig.session)
    payment = rig.post("/v72/payments", reference=intent.ref).json()["pspReference"]
    if refunds:
        rig.post(f"/v72/payments/{payment}/refunds")
    intent.story.began = replace(
        intent.story.began, spec=Plan(steps=(Step(fault="provider-slow"),))
    )
    gaps.note(intent.story)
    rig.do(gaps.conclude, SimpleNamespace(fired=Counter()), whole=True)
    assert ["provider-slow never fired" in each for each in rig.session.doubts] == [True] * refunds
