"""Findings keep their identity, and a baseline lets through only those that it has."""

import json

import pytest

DOUBT = "provider-error,provider-reply-lost"


@pytest.fixture
def frees_keys(shop):
    def route(request):
        reply = shop.charge(request)
        if reply[0] == 502:
            shop.free_key(request)
        return reply

    shop.routes["POST /charges"] = route


def test_one_cause_is_one_finding_with_its_faults_under_it(bench, frees_keys):
    ran = bench.sweep(faults=DOUBT)
    [finding] = ran.report["findings"]
    assert (finding["faults"], finding["also"]) == (["provider-error"], [["provider-reply-lost"]])
    assert "Also brought out by: provider-reply-lost." in ran.output
    [first] = bench.sweep("--fail-fast", faults="provider-reply-lost").report["findings"]
    assert first["id"] == finding["id"] == "double-effect/act/doubt"


def test_known_findings_pass_and_the_pass_is_marked_everywhere(bench, frees_keys):
    before = bench.sweep(faults="provider-reply-lost")
    ran = bench.sweep("--baseline", str(before.folder), faults="provider-reply-lost")
    assert (before.status, ran.status, ran.broken) == (1, 0, ["double-effect"]), ran.output
    assert "PASS against a baseline" in ran.output
    name = ran.report["baseline"]
    for file in ("report.html", "junit.xml", "summary.md", "statement.json"):
        assert name in (ran.folder / file).read_text(), file
    statement = json.loads((ran.folder / "statement.json").read_text())
    assert statement["predicate"]["result"] == "WARNED"
    verified = bench.command("verify", str(ran.folder))
    assert (verified.status, "baseline" in verified.output) == (0, True)


def test_a_known_finding_that_a_further_fault_brings_out_fails(bench, frees_keys):
    before = bench.sweep(faults="provider-reply-lost")
    ran = bench.sweep("--baseline", str(before.folder), faults=DOUBT)
    new = [each["faults"] for each in ran.report["findings"] if not each["waiver"]]
    assert (ran.status, new) == (1, [["provider-error"]])


def test_a_known_finding_does_not_hide_a_worse_one(bench, shop, frees_keys):
    before = bench.sweep(faults="provider-reply-lost")
    shop.forget_keys()
    ran = bench.sweep("--baseline", str(before.folder), faults="provider-reply-lost")
    assert ran.status == 1
    assert "double-effect/act/no-fault" in [each["id"] for each in ran.report["findings"]]


def test_a_baseline_that_is_not_there_is_refused_before_any_call(bench, shop):
    ran = bench.sweep("--baseline", "nowhere")
    assert (ran.status, shop.seen) == (2, [])
    assert "nowhere" in ran.output
