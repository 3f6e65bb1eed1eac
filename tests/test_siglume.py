"""What the Siglume SDK writes and documents, against the preset and the declarations."""

import json
import tomllib
from decimal import Decimal
from pathlib import Path

import pytest
import siglume_api_sdk as sdk
from siglume_api_sdk.cli.project import build_tool_manual_template, render_json

from chargeproof.contracts import declarations
from chargeproof.runner.reading import Found, reading_of
from chargeproof.targetfile.expression import Message
from chargeproof.targetfile.load import load
from support.manual import blocks, page
from support.stories import terms_of

FILE = 'preset = "siglume"\ndeclared = { manifest = "manifest.json", manual = "manual.json" }'
MAILER = """
from siglume_api_sdk import AppAdapter, ExecutionResult


class Mailer(AppAdapter):
    def manifest(self):
        raise NotImplementedError

    async def execute(self, ctx):
        return ExecutionResult(True, {"event_id": "evt_1"}, ctx.execution_kind)
"""


@pytest.fixture
def loaded(tmp_path):
    (tmp_path / "file.toml").write_text(FILE)
    return load(tmp_path / "file.toml")


def declared(loaded, permission="action", items=({"key": "post", "price_minor": 28},), **edits):
    manifest = sdk.AppManifest(
        "poster",
        permission_class=sdk.PermissionClass(permission),
        billing_timing="prepay",
        pricing_plan={"items": list(items)},
        currency="USD",
        jurisdiction="US",
        store_vertical="api",
        allow_free_trial=False,
    )
    (loaded.folder / "manifest.json").write_text(render_json(manifest))
    manual = build_tool_manual_template(manifest) | edits
    (loaded.folder / "manual.json").write_text(json.dumps(manual))
    return declarations.read(loaded)


@pytest.mark.parametrize("permission", ["read-only", "action", "payment"])
def test_what_the_sdk_writes_has_no_fault(loaded, permission):
    assert declared(loaded, permission).faults == ()


def test_a_payment_tool_needs_its_refund_note(loaded):
    [fault] = declared(loaded, "payment", refund_or_cancellation_note="").faults
    assert "refund_or_cancellation_note" in fault


@pytest.mark.parametrize(("setting", "faults"), [("", 1), ("operations.quote = false", 0)])
def test_only_a_listing_with_a_quote_must_declare_prepay(tmp_path, setting, faults):
    (tmp_path / "file.toml").write_text(f"{FILE}\n{setting}")
    for name in ("manifest.json", "manual.json"):
        (tmp_path / name).write_text('{"billing_timing": "post"}')
    assert len(declarations.read(load(tmp_path / "file.toml")).faults) == faults


def test_a_plan_is_read_in_every_spelling_that_the_sdk_takes(loaded):
    items = [
        {"operation": " post ", "cost_minor": 28},
        {"key": "thread", "action": "post", "receipt_code": "T", "value_minor": "50"},
    ]
    prices = {"post": Decimal("0.28"), "thread": Decimal("0.5"), "T": Decimal("0.5")}
    assert declared(loaded, items=items).prices == prices


def read(loaded, name, output, **fields):
    body = json.loads(
        render_json(sdk.ExecutionResult(fields.pop("success", True), output, **fields))
    )
    operation, message = loaded.file.operations[name], Message(body, status=200)
    found = Found.of(operation)
    found.take(name, operation, message, loaded.file.money, {}, None)
    return reading_of(name, operation, message, found, terms_of())


@pytest.mark.parametrize(
    ("output", "fields", "outcome"),
    [
        ({"artifacts": [{"type": "transcript", "text": "hi"}]}, {}, "committed"),
        ({}, {"artifacts": [sdk.ExecutionArtifact("transcript", summary="hi")]}, "committed"),
        ({"artifacts": []}, {}, "unknown"),
        ({"status": "running", "artifacts": [{"text": "so far"}]}, {}, "accepted"),
        ({"status": "failed", "artifacts": [{"text": "so far"}]}, {}, "failed"),
        ({"artifacts": [{"text": "so far"}]}, {"success": False}, "unknown"),
    ],
)
def test_a_poll_with_artifacts_is_finished_unless_it_says_otherwise(
    loaded, output, fields, outcome
):
    assert read(loaded, "poll", output, **fields).outcome == outcome


@pytest.mark.parametrize(
    ("name", "is_the_providers"),
    [("tweet_id", True), ("event_id", False), ("payment_id", False), ("artifact_id", False)],
)
def test_only_an_id_that_must_be_the_providers_is_evidence(loaded, name, is_the_providers):
    reading = read(loaded, "act", {name: "x1"})
    assert (reading.evidence, reading.id) == (("x1", None) if is_the_providers else (None, "x1"))


def test_an_action_that_still_needs_approval_is_a_draft(loaded):
    assert read(loaded, "act", {"summary": "Would send"}, needs_approval=True).outcome == "draft"


def test_a_listing_with_no_quote_and_no_provider_is_checked_as_the_guide_says(bench):
    Path("mailer.py").write_text(MAILER)
    examples = blocks(page("guides/certify-your-endpoint.md"), "toml")
    [example] = (text for text in examples if "quote = false" in text)
    bench.file = tomllib.loads(example) | {"truth": "replies"}
    del bench.file["witness"]
    ran = bench.check()
    assert (ran.status, "id = evt_1" in ran.output) == (0, True), ran.output
    del bench.file["operations"]["quote"]
    ran = bench.check()
    assert (ran.status, "set `quote = false`" in ran.output) == (2, True), ran.output
