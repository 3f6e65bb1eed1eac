"""The ways in that a newcomer takes: a drafted file, and a publisher with no server."""

import json
import re
from pathlib import Path

import pytest

CHARGE = {
    "type": "object",
    "required": ["amount", "reference"],
    "properties": {"amount": {"type": "integer"}, "reference": {"type": "string"}},
}
CREATED = {"type": "object", "properties": {"id": {"type": "string"}, **CHARGE["properties"]}}
OPERATION = {
    "parameters": [{"in": "header", "name": "Idempotency-Key", "schema": {"type": "string"}}],
    "requestBody": {"required": True, "content": {"application/json": {"schema": CHARGE}}},
    "responses": {"201": {"description": "", "content": {"application/json": {"schema": CREATED}}}},
}
PUBLISHER = """
import json, urllib.request
from siglume_api_sdk import AppAdapter, AppManifest, ExecutionKind, ExecutionResult


class Poster(AppAdapter):
    def manifest(self):
        return AppManifest(
            "post", currency="USD", allow_free_trial=False, jurisdiction="US", store_vertical="api"
        )

    async def execute(self, ctx):
        text = ctx.input_params["text"]
        if ctx.execution_kind != ExecutionKind.ACTION:
            preview = {"operation": "post", "priceMinorIfActionSucceeds": 5, "currency": "USD"}
            return ExecutionResult(True, {"draftToken": f"t-{text}", "billingPreview": preview})
        request = urllib.request.Request(
            "https://api.example.invalid/2/tweets", json.dumps({"text": text}).encode()
        )
        post = json.load(urllib.request.urlopen(request))["data"]["id"]
        receipt = {"operation": "post", "amount_minor": 5, "currency": "USD"}
        return ExecutionResult(True, {"provider_post_id": post}, receipt_summary=receipt)
"""


def test_a_drafted_file_passes_check_and_so_does_its_commented_witness(bench, shop, monkeypatch):
    document = {
        "openapi": "3.1.0",
        "info": {"title": "Shop", "version": "1"},
        "servers": [{"url": shop.url}],
        "security": [{"token": []}],
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "paths": {"/charges": {"post": OPERATION}},
    }
    Path("openapi.json").write_text(json.dumps(document))
    assert bench.command("init", "openapi.json").status == 0
    assert "pass --force" in bench.command("init", "openapi.json").output
    monkeypatch.setenv("API_TOKEN", "first-tenant")
    provider, shop.provider = shop.provider, ""
    assert "Truth: replies" in bench.command("check").output

    file, shop.provider = Path("chargeproof.toml"), provider
    draft = re.sub(r"# (\[witness|listen|request = .POST|reply)", r"\1", file.read_text())
    draft = draft.replace("127.0.0.1:9100", provider.removeprefix("http://"))
    file.write_text(draft.replace("/provider/charges", "/effects"))
    ran = bench.command("check")
    assert (ran.status, "Truth: witness" in ran.output) == (0, True)


@pytest.mark.parametrize(
    ("intercept", "status", "phrase"),
    [
        (["api.example.invalid"], 1, "✗ double-effect"),
        ([], 2, "tried to reach api.example.invalid, and the witness refused"),
    ],
)
def test_an_adapter_s_hard_coded_host_is_intercepted(bench, intercept, status, phrase):
    pytest.importorskip("siglume_api_sdk")
    Path("poster.py").write_text(PUBLISHER)
    bench.file = {
        "contract": "prepay",
        "preset": "siglume",
        "target": {"adapter": "poster:Poster", "provider-timeout": "10s", "settle-within": "0s"},
        "witness": {"use": "x", "intercept": intercept},
    }
    ran = bench.check()
    assert ran.status == status, ran.output
    assert phrase in ran.output


def test_check_says_what_a_passing_rule_does_not_compare(bench, shop):
    bench.act["json"]["currency"] = "usd"
    assert "did not check" not in bench.check().output
    del bench.act["json"]["currency"], bench.act["read"]["evidence"]
    del bench.file["witness"]["effect"]["read"]
    bench.act["read"]["id"] = "$response.body#/reference"
    shop.ask_provider = lambda path, body, ask=shop.ask_provider: (
        ask(path, {"reference": body["reference"]}) and {"id": "our-own"}
    )
    output = bench.check().output
    assert "wrong-amount did not check the currency that reaches the provider" in output
    assert "wrong-amount did not check the amount that reaches the provider" in output
    assert "invented-success did not check the provider's id" in output


def test_check_shows_the_answer_to_each_invalid_request_and_variant(bench, shop):
    bench.act["invalid"] = {"elsewhere": {"request": "POST /elsewhere"}}
    bench.act["variants"] = {"noted": {"is": "other-content", "set": {"/json/note": "n"}}}
    ran = bench.check()
    assert "  act.invalid.elsewhere ← 404 refused" in ran.output, ran.output
    assert "  act.variants.noted ← 422 refused" in ran.output, ran.output


def test_check_reaches_an_invalid_request_of_another_operation(bench, gateway):
    bench.file["operations"]["fund"]["invalid"] = {"elsewhere": {"request": "POST /elsewhere"}}
    ran = bench.check()
    assert "  fund.invalid.elsewhere ← 404 refused" in ran.output, ran.output


def test_an_account_that_cannot_pay_for_the_opening_check_is_named_as_the_cause(bench, gateway):
    gateway.fits = lambda *_: False
    ran = bench.check()
    assert (ran.status, "raise `budget` in [terms]" in ran.output) == (2, True), ran.output
