"""A plan that a passing error kept from its steps has tested nothing."""

import pytest

from chargeproof.engine import phases
from chargeproof.model.plan import Plan, Step
from chargeproof.planning.workflows import Workflow


@pytest.mark.parametrize("is_root", [False, True])
@pytest.mark.parametrize(("errors", "runs"), [(0, 1), (1, 2), (2, 2)])
def test_a_plan_is_run_once_more_if_its_quote_failed_unprovoked(
    bench, shop, monkeypatch, errors, runs, is_root
):
    failures = []

    def workflows(*_):
        failures.extend([False, True] * errors)  # each run's own quote fails, and not its audit's
        return [Workflow(Plan(steps=(Step(),), name="a purchase"), is_root)]

    def quote(request):
        return (502, {}) if failures and failures.pop() else (200, {"offer": request.json["for"]})

    monkeypatch.setattr(phases, "workflows", workflows)
    monkeypatch.setattr(phases.scenarios, "shipped", lambda _: [])
    shop.routes["POST /quotes"] = quote
    bench.file |= {"contract": "platform", "terms": {"price": 1200}}
    bench.file["operations"]["quote"] = {
        "request": "POST /quotes",
        "json": {"for": "{ref}"},
        "read": {"token": "$response.body#/offer"},
    }
    bench.act["json"] = {"amount": 1200, "reference": "{ref}", "offer": "{token}"}
    ran = bench.sweep()
    names = [event["spec"].get("name") for event in ran.events("began")]
    assert names.count("a purchase") == runs, ran.output
    assert ("twice kept 1 of the sweep's plans" in ran.output) == (errors == 2)
