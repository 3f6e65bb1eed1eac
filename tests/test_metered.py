"""The metered proxy, end to end, one plan at a time. The matrix has its whole runs."""

from decimal import Decimal
from pathlib import Path

import pytest

from chargeproof import Intent, Plan, Step, replay
from chargeproof.contracts import meters
from chargeproof.contracts.binding import bind
from chargeproof.targetfile.load import load
from chargeproof_fixtures import catalog
from support.manual import blocks, page

LEFT = Step(fault="client-abort", park="after-commit")
EVERYTHING = Plan(
    steps=(
        *(meters.TOP_UP, meters.TOP_UP, LEFT, Step(intent="b"), Step(intent="c")),
        *(meters.EDGE, Step(intent="d")),
    ),
    intents={
        "a": Intent(amount=Decimal(6), stream=True),
        "b": Intent(amount=Decimal(4), input="long", cached=True),
        "c": Intent(input="too-long", ceiling=False),
    },
)


def replayed(folder, variant, preset, plan):
    file = catalog.write_target("budget", variant, folder, preset=preset)
    return replay(plan, file, report_dir=folder / "report").report


def test_the_correct_proxy_passes_a_plan_with_everything_in_it(tmp_path):
    report = replayed(tmp_path, "metered", "openai-responses", EVERYTHING)
    assert (report.verdict, report.findings) == ("pass", ())
    assert any("answers 429 when a job does not fit" in note for note in report.notes)
    assert "sk-" not in (tmp_path / "report/history.jsonl").read_text()


def test_an_embedding_that_fits_is_owed_though_the_file_has_a_cached_price(tmp_path):
    plan = meters.in_turn(1, meters.DEAR, (), meters.EDGE)
    report = replayed(tmp_path, "old-spend-still-blocks", "openai-embeddings", plan)
    assert [finding.rule for finding in report.findings] == ["false-refusal"]


def test_a_fallback_is_held_to_the_budget_by_the_length_of_its_input(tmp_path):
    plan = Plan(steps=(Step(),), intents={"a": Intent(input="too-long", fallback=True)})
    report = replayed(tmp_path, "fallback-skips-check", "openai-embeddings", plan)
    assert [finding.rule for finding in report.findings] == ["overspend"]


@pytest.mark.parametrize(
    ("variant", "status", "said"),
    [("metered", 0, "The set-up works"), ("streams-are-free", 1, "unbilled-effect")],
)
def test_check_tries_the_guides_proxy_with_a_stream(bench, monkeypatch, variant, status, said):
    [text] = [t for t in blocks(page("guides/gateway-in-ci.md"), "toml") if '"metered"' in t]
    Path("chargeproof.toml").write_text(text.replace('"metered"', f'"{variant}"'))
    monkeypatch.setenv("ADMIN_KEY", "admin-key")
    ran = bench.command("check")
    assert (ran.status, said in ran.output) == (status, True), ran.output


# The budget buys 1,333 tokens. The check asks for four budgets, and its audit for nearly eight.
@pytest.mark.parametrize(("longest", "is_noted"), [(500, True), (8000, False)])
def test_a_limit_that_the_model_cannot_take_is_no_false_refusal(tmp_path, longest, is_noted):
    file = catalog.write_target("budget", "metered", tmp_path)
    file.write_text(
        file.read_text().replace("[target.env]", f'[target.env]\nLONGEST_OUTPUT = "{longest}"')
    )
    plan = Plan(steps=(Step(),), intents={"a": Intent(amount=Decimal(10))})
    report = replay(plan, file, report_dir=tmp_path / "report").report
    assert (report.verdict, report.findings) == ("pass", ())
    assert any("takes no ceiling much above" in note for note in report.notes) == is_noted


@pytest.mark.parametrize(("spare", "tokens"), [({}, 356), ({"spare-tokens": 1000}, 1100)])
def test_an_estimate_may_add_as_many_tokens_as_the_file_says(bench, gateway, spare, tokens):
    bench.file["witness"] = {"use": "openai", "intercept": False}
    bench.file["prices"] = {"input": "0.001", "output": "0.002", **spare}
    bench.write()
    prices = bind(load(Path("chargeproof.toml"))).profile.terms.tariff
    assert prices.estimate(100) == Decimal(tokens) / 1000
