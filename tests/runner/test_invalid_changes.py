"""What makes a request invalid: a set-up before it, or a change before or after its signing."""

from pathlib import Path

import pytest

SIGNER = """
import json, sys
request = json.load(sys.stdin)
request["json"]["signed"] = request["json"]["amount"]
print(json.dumps(request))
"""
WRONG = {"invalid": "wrong"}


def sent(shop):
    """Leaves out the opening check's calls, which have the first marker."""
    bodies = [request.json for request in shop.requests_for("POST /charges")]
    return [body for body in bodies if body["reference"] != bodies[0]["reference"]]


@pytest.fixture
def signing(bench, shop):
    shop.routes["POST /charges"] = lambda r: (
        shop.charge(r) if r.json.get("signed") == r.json["amount"] else (403, {})
    )
    Path("sign.py").write_text(SIGNER)
    bench.act["rewrite"] = ["{python}", "-S", "sign.py"]


def test_tampering_keeps_the_signature_of_the_real_content(bench, shop, signing):
    bench.act["json"]["payee_id"] = "one"
    changes = {"/json/amount": 1, "/json/payee_id": "another", "/json/absent": 2}
    bench.act["invalid"] = {"wrong": {"tamper": changes}}
    assert bench.replay(WRONG).status == 0
    last = sent(shop)[-1]
    assert (last["amount"], last["signed"], "absent" in last) == (1, 1200, False)
    assert last["payee_id"] == "another"


def test_what_the_signer_adds_can_be_removed(bench, shop, signing):
    bench.act["invalid"] = {"wrong": {"remove": "/json/signed"}}
    assert bench.replay(WRONG).status == 0
    assert "signed" not in sent(shop)[-1]


@pytest.mark.parametrize("change", [{"remove": "/json/absent"}, {"tamper": {"/json/amount": 1}}])
def test_a_request_that_is_still_valid_is_not_sent(bench, shop, change):
    bench.act["invalid"] = {"wrong": change}
    ran = bench.replay({}, WRONG)
    assert (ran.broken, "`wrong` changes nothing" in ran.output) == ([], True), ran.output
    assert not any(event.get("invalid") for event in ran.events("sent"))


def test_a_set_up_is_sent_only_for_the_invalid_request_that_names_it(bench, shop):
    closed = []
    shop.routes["POST /close"] = lambda r: closed.append(r.json["reference"]) or (200, {})
    shop.routes["POST /charges"] = lambda r: (
        (403, {}) if r.json["reference"] in closed else shop.charge(r)
    )
    close = {"per": "invalid", "request": "POST /close", "json": {"reference": "{ref}"}}
    bench.file["setup"] = {"close": close}
    bench.act["invalid"] = {"wrong": {"after": ["close"]}}
    ran = bench.replay({}, WRONG)
    assert (ran.status, closed) == (0, [sent(shop)[-1]["reference"]]), ran.output


@pytest.mark.parametrize("setups", [{}, {"close": {"request": "POST /close"}}])
def test_a_set_up_that_is_missing_or_sent_anyway_is_refused(bench, shop, setups):
    bench.file["setup"] = setups
    bench.act["invalid"] = {"wrong": {"after": ["close"]}}
    ran = bench.check()
    assert (ran.status, '[setup.close] with per = "invalid"' in ran.output) == (2, True)


def test_a_variant_can_leave_a_field_out(bench, shop):
    bench.act["json"]["note"] = "hello"
    bench.act["variants"] = {"short": {"is": "same-intent", "remove": "/json/note"}}
    assert bench.replay({}, {"form": "short"}).status == 0
    assert {"note" in body for body in sent(shop)} == {True, False}
