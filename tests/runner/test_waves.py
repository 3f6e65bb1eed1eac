"""Plans that share one crash each get it at the place that they ask for."""

from pathlib import Path

import tomli_w

from chargeproof.history.store import History
from chargeproof.runner import barrier
from chargeproof.runner.audit import Audit

CRASH = {"fault": "crash", "park": "after-commit"}
SLOW_SHOP = """
import time, shop
app = shop.from_environment()
def charge(request):
    time.sleep(0.2)
    return app.charge(request)
app.routes['POST /charges'] = charge
app.serve_forever()
"""


def tries_of_a_plan_with_far_to_go(bench):
    """Whether another plan's crash overtook it, for each try."""
    Path("slow.py").write_text(SLOW_SHOP)
    bench.start_the_shop(start=["{python}", "-S", "slow.py"])
    steps = [*({"intent": name} for name in "abcdef"), CRASH | {"intent": "g"}]
    Path("far.toml").write_text(tomli_w.dumps({"name": "far", "steps": steps}))
    bench.file["scenarios"] = ["far.toml"]
    ran = bench.sweep(faults="crash")
    ran.assert_passed()
    stories = History.read(ran.folder / "history.jsonl").stories()
    return [story.was_overtaken for story in stories if story.began.spec.name == "far"]


def test_a_wave_waits_for_a_plan_with_far_to_go(bench, monkeypatch):
    monkeypatch.setattr(barrier, "GATHER_SECONDS", 60)
    assert tries_of_a_plan_with_far_to_go(bench) == [False]


def test_a_plan_that_its_waves_leave_behind_is_crashed_in_a_later_one(bench, monkeypatch):
    monkeypatch.setattr(barrier, "GATHER_SECONDS", 0.1)
    first, *between, last = tries_of_a_plan_with_far_to_go(bench)
    assert first and all(between) and not last


def test_a_crash_that_comes_as_a_plan_ends_does_not_void_its_breach(bench, shop, monkeypatch):
    was_held_up, seen, crashed = Audit._was_held_up, [], []

    async def crash_once(audit):
        if audit.story.began.purpose == "replay" and not crashed:
            crashed.append(audit.polling.log.fired("crash", over=True, incidental=True))
            return False
        return await was_held_up(audit)

    def forget(request):
        seen.extend([request] * (request.json["amount"] == 777))
        return (500, {}) if seen[1:] and request is seen[-1] else shop.charge(request)

    monkeypatch.setattr(Audit, "_was_held_up", crash_once)
    shop.routes["POST /charges"] = forget
    bench.file["target"]["lease"] = "100ms"
    ran = bench.replay(intents={"a": {"amount": "7.77"}})
    assert crashed and [each["rule"] for each in ran.report["findings"]] == ["lost-result"]
