"""Shards split one search. The shop has several defects, so a shard alone may miss one."""

import json
from collections import Counter

import pytest

OPTIONS = ("--seed", "1", "--plans", "4", "--faults", "provider-reply-lost")


@pytest.fixture
def flawed(bench, shop):
    bench.file["callers"].append({"headers": {"Authorization": "Bearer second-tenant"}})
    effect = shop.effect
    shop.tenant_of = lambda _: "everyone"

    def frees_key_on_error(request):
        if (reply := shop.charge(request))[0] == 502:
            shop.free_key(request)
        return reply

    shop.routes["POST /charges"] = frees_key_on_error
    shop.effect = lambda body: effect(
        body | {"amount": int(float(f"{body['amount'] / 100:.2f}") * 100)}
    )
    bench.write()


def findings(ran):
    return {(each["rule"], *each["faults"]) for each in ran.report["findings"]}


def plans(ran, purpose):
    began = (each for each in ran.events("began") if each["purpose"] == purpose)
    return Counter(json.dumps(each["spec"]) for each in began)


@pytest.mark.usefixtures("flawed", "unshrunk")
def test_four_shards_merged_give_the_plans_and_findings_of_one_run(bench):
    whole = bench.reporting("run", *OPTIONS)
    shards = [bench.reporting("run", *OPTIONS, "--shard", f"{n}/4") for n in (1, 2, 3, 4)]
    merged = bench.command("merge", *(str(each.folder) for each in shards), "-o", "merged")
    merged.folder = whole.folder.with_name("merged")
    expected = {("cross-caller",), ("wrong-amount",), ("double-effect", "provider-reply-lost")}
    assert findings(merged) == findings(whole) == expected
    assert any(findings(each) < expected for each in shards)
    assert merged.status == whole.status == 1
    assert plans(merged, "explore") == plans(whole, "explore") != {}
    assert plans(merged, "sweep").keys() >= plans(whole, "sweep").keys()
