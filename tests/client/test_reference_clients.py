"""One plan for each mechanism of the witness, on real processes. The matrix makes whole runs."""

import pytest

from chargeproof import Plan, Step, replay
from chargeproof.model.plan import Aim, Point
from chargeproof_fixtures import catalog

NEW = Point(meets="new")
LOST = Aim(fault="provider-reply-lost", at=NEW)
REPEAT = Point(meets="repeat")
PLANS = {
    "crash": (Aim(fault="crash", park="after-commit", at=NEW),),
    "redirect": (Aim(fault="redirect", at=NEW),),
    "hold": (Aim(fault="provider-holds", at=NEW),),
    "401 after a commit": (LOST, Aim(fault="provider-error", variant="401", at=REPEAT)),
    "429": (Aim(fault="provider-error", variant="429", at=NEW),),
}
# It tries twice, and takes a 503 for a no. That shows only if its second try is refused.
FORGETS_A_503 = """
statuses = [pay()[9:12]]
statuses += [pay()[9:12]] if statuses[0] in ("500", "503") else []
refused = set(statuses) <= {"401", "429", "503"} and statuses[-1] != "503"
print(json.dumps({"outcome": "failed" if refused else "unknown"}))
"""


@pytest.mark.parametrize(
    ("variant", "plan", "broken"),
    [
        ("saves-key", "crash", []),
        ("key-in-memory", "crash", ["double-effect"]),
        ("saves-key", "redirect", []),
        ("key-follows-redirect", "redirect", ["leaked-credential"]),
        ("last-error-wins", "401 after a commit", ["invented-failure"]),
        ("ignores-retry-after", "429", ["ignored-retry-after"]),
        ("haltseal", "hold", []),
        ("resubmits-held", "hold", ["bypassed-hold"]),
        ("shapes", "crash", []),
        ("held-is-refunded", "hold", ["invented-failure"]),
    ],
)
def test_one_plan_tells_right_from_wrong(variant, plan, broken, tmp_path):
    file = catalog.write_target("client", variant, tmp_path)
    result = replay(Plan(steps=(Step(faults=PLANS[plan]),)), file, report_dir=tmp_path / "report")
    assert [finding.rule for finding in result.findings] == broken
    assert not result.report.reasons
    assert all(finding.reproduced == finding.replays == 3 for finding in result.findings)


def test_the_sweep_finds_a_doubt_that_only_one_kind_of_error_hides(client):
    bench = client(FORGETS_A_503)
    ran = bench.sweep("--fail-fast", faults="provider-error")
    assert "invented-failure" in ran.broken
    assert "then answered 503" in ran.output
    assert "command  reports failed" in ran.output
