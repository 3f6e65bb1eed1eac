"""What `check` shows, and what it says when a request fails."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.manual import ROOT

LOGIN = {
    "request": "POST /login",
    "json": {"password": "hunter22"},
    "read": {"session_token": "$response.body#/token", "shop": "$response.body#/shop"},
}


def test_set_up_requests_are_shown_and_each_thing_is_said_once(bench, shop):
    shop.routes["POST /login"] = lambda _: (
        200,
        {"token": "t-4711", "shop": "s1", "more": "r-0815"},
    )
    bench.file["setup"] = {"login": LOGIN}
    output = bench.check().output
    assert output.startswith(
        'set-up   → POST /login  {"password":"[secret]"}\n'
        "set-up   ← 200\n"
        "           read: session_token = [secret], shop = s1\n"
    )
    assert "r-0815" not in output
    shown = output.partition("When [witness.effect] declines:")[::2]
    assert [each.count("caller   → POST /charges") for each in shown] == [1, 1]
    assert len(shop.requests_for("POST /charges")) > 2
    assert output.count("document that has the bound operations") == 1


@pytest.mark.parametrize(
    ("reply", "phrase"),
    [((403, {}), "got 403 for `POST /login`"), ((200, {"a": 1}), "`POST /login` got 200")],
)
def test_a_set_up_that_fails_is_named_with_its_status(bench, shop, reply, phrase):
    shop.routes["POST /login"] = lambda _: reply
    bench.file["setup"] = {"login": LOGIN}
    assert phrase in bench.check().output


def test_a_call_that_fails_for_want_of_a_route_is_named_with_its_status(bench, shop):
    bench.file["witness"]["effect"]["request"] = "POST /other"
    assert "`POST /charges` got 502 {}\nThe target sent the witness" in bench.check().output


def test_a_reply_s_unit_may_differ_from_its_request_s(bench, shop):
    def charge(request):
        status, reply = shop.charge(request)
        return status, reply | {"amount": f"{request.json['amount'] / 100:.2f}"}

    shop.routes["POST /charges"] = charge
    assert "✗ wrong-amount" in bench.check().output
    bench.act["money-of"] = {"amount": {"format": "decimal-string"}}
    assert bench.check().status == 0
    bench.act["money-of"] = {"cost": {}}
    assert "`cost`, which is not in its `read`" in bench.check().output


@pytest.mark.parametrize(
    "line",
    [
        "/charges?api_key=hunter",
        "POST /a b http://me:hunter@host/",
        "POST /charges -H 'Authorization: Bearer hunter'",
        "/bot/hunter12345/send",
    ],
)
def test_a_malformed_request_line_is_shown_without_its_secrets(bench, line):
    bench.act["request"] = line
    output = bench.check().output
    assert "is not a method and a path" in output
    assert "hunter" not in output


def test_a_document_s_path_may_be_beyond_an_ascii_locale(tmp_path):
    (folder := tmp_path / "é").mkdir()
    shutil.copy(ROOT / "field/openapi.yaml", folder)
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    program = (
        "from pathlib import Path; from chargeproof.hosts import Hosts;"
        "from chargeproof.openapi.document import load;"
        "print(load('\\xe9/openapi.yaml', Path(), Hosts()).name)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | ascii_only
    )
    assert Path(printed.decode().strip()) == Path("openapi.yaml")


def test_the_other_tenants_call_is_shown_and_its_credentials_are_tried(bench, shop):
    bench.file["callers"].append({"headers": {"Authorization": "Bearer second-tenant"}})
    assert "As the other tenant:\ncaller   → POST /charges" in bench.check().output
    shop.tenant_of = lambda request: "first" in request.headers["authorization"]
    ran = bench.check()
    assert (ran.status, "credentials of the stranger" in ran.output) == (2, True), ran.output


def test_a_change_to_no_ready_made_route_lists_those_that_there_are(bench, shop):
    bench.file["witness"] = {"use": "stripe", "capture": {"closes": True}}
    ran = bench.check()
    assert (ran.status, "use its name: effect," in ran.output) == (2, True), ran.output


def test_the_price_of_a_quote_can_be_sent_on(bench, shop):
    shop.routes["POST /quotes"] = lambda request: (200, {"offer": request.json["for"], "at": 1200})
    read = {"token": "$response.body#/offer", "price": "$response.body#/at"}
    bench.file["contract"] = "prepay"
    bench.file["operations"]["quote"] = {"request": "POST /quotes", "json": {"for": "{ref}"}}
    bench.file["operations"]["quote"]["read"] = read
    bench.act["json"] = {"amount": "{price}", "reference": "{ref}", "offer": "{token}"}
    bench.check()
    assert shop.requests_for("POST /charges")[0].json["amount"] == 1200
