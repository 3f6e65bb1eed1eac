"""A slow breach in a long plan is confirmed before its many smaller plans are tried."""

from pathlib import Path

import pytest
import tomli_w

from chargeproof.engine import triage
from chargeproof.runner import scheduler


@pytest.mark.parametrize("recurs", [True, False])
def test_a_long_slow_plan_is_shrunk_only_once_it_is_confirmed(bench, shop, monkeypatch, recurs):
    def forgets(request):
        if request.json["amount"] != 777:
            return shop.charge(request)
        key = request.headers["idempotency-key"]
        is_lost = key in keys and (recurs or key == keys[0])
        keys.append(key)
        return (500, {}) if is_lost else shop.charge(request)

    keys, shop.routes["POST /charges"] = [], forgets
    monkeypatch.setattr(triage, "SLOW_SECONDS", 0)
    monkeypatch.setattr(triage, "REPLAYS", 1)
    monkeypatch.setattr(scheduler, "MOST_SUSPECTS", 0)  # or a second look would confirm it
    steps = [{"intent": name} for name in "abcd"]
    plan = {"name": "long", "steps": steps, "intents": {"d": {"amount": "7.77"}}}
    Path("long.toml").write_text(tomli_w.dumps(plan))
    bench.file["scenarios"] = ["long.toml"]
    ran = bench.sweep()
    purposes = [each["purpose"] for each in ran.events("began") if each.get("origin")]
    assert purposes[0] == "confirm" and ("shrink" in purposes) == recurs
    found = [(each["rule"], each["steps"]) for each in ran.report["findings"]]
    assert found == [("lost-result", 1)] * recurs, ran.output
