"""A free object that a later call buys is no more than a draft of the job."""

from pathlib import Path

import pytest

from support.shop import PROVIDER_ERRORS

DECLINED = {"faults": [{"fault": "provider-decline", "at": {"route": "effect"}}]}


@pytest.fixture
def label_shop(bench, shop):
    """It drafts a label and buys it. The test says what it answers if the purchase fails."""

    def serve(status, names):
        replies = {}

        def label(request):
            draft = shop.ask_provider("/drafts", request.json)["id"]
            try:
                bought = shop.ask_provider(f"/drafts/{draft}/buy", request.json)["id"]
            except PROVIDER_ERRORS:
                return status, {"id": draft} if status == 201 else {}
            return 201, {"id": draft if names == "draft" else bought}

        def charge(request):
            key = request.headers["idempotency-key"]
            replies[key] = replies.get(key) or label(request)
            return replies[key]

        shop.routes["POST /charges"] = charge
        del bench.act["read"]["amount"]
        witness = bench.file["witness"]
        witness["draft"] = witness["effect"] | {"kind": "effect", "free": True}
        witness["draft"]["request"] = "POST /drafts"
        witness["effect"]["request"] = "POST /drafts/{draft}/buy"
        bench.act["outcomes"] = [{"is": "failed", "status": 402}]

    return serve


@pytest.mark.parametrize("names", ["draft", "purchase"])
def test_a_failure_may_leave_a_draft_behind(bench, label_shop, names):
    label_shop(402, names)
    ran = bench.replay(DECLINED, {}, {"intent": "b"}, {"intent": "b"})
    ran.assert_passed()
    assert ran.statuses["invented-failure"] == "passed"


def test_a_draft_is_no_ground_for_success(bench, label_shop):
    label_shop(201, "draft")
    ran = bench.replay(DECLINED)
    ran.assert_broke("invented-success")
    assert "drafted e_01 on draft" in ran.output


CLIENT = """
import json, os, urllib.request
def post(path):
    body = json.dumps({"reference": os.environ["REF"]}).encode()
    request = urllib.request.Request(os.environ["BASE_URL"] + path, body)
    return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))
draft = post("/drafts")["id"]
post(f"/drafts/{draft}/buy")
print(json.dumps({"outcome": "committed", "id": draft}))
"""


def test_a_client_may_name_its_purchase_by_the_draft(bench):
    Path("buy.py").write_text(CLIENT)
    env, reply = {"BASE_URL": "{witness}", "REF": "{ref}"}, {"id": "{id}"}
    bench.file = {
        "contract": "client",
        "target": {"run": ["{python}", "-S", "buy.py"], "env": env},
        "witness": {
            "draft": {"kind": "effect", "free": True, "request": "POST /drafts", "reply": reply},
            "effect": {"request": "POST /drafts/{draft}/buy", "reply": reply},
        },
    }
    ran = bench.replay({})
    ran.assert_passed()
    assert ran.statuses["invented-success"] == "passed"


def test_a_lookup_by_the_drafts_id_shows_the_purchase_once_there_is_one(bench, shop, label_shop):
    label_shop(402, "purchase")
    shown, ask_provider = [], shop.ask_provider

    def watching(path, body):
        made = ask_provider(path, body)
        draft = made["id"] if path == "/drafts" else path.split("/")[2]
        shown.append((ask_provider(f"/drafts/{draft}", None)["id"], made["id"]))
        return made

    shop.ask_provider = watching
    bench.file["witness"]["lookup"] = {"request": "GET /drafts/{draft}", "as-made": True}
    bench.replay({}).assert_passed()
    assert len(shown) > 1
    assert all(found == made for found, made in shown)
