"""The presets `mcp` and `x402`, against small servers that speak each protocol."""

import json
from base64 import b64decode, b64encode
from uuid import uuid4

import pytest

OFFER = {"scheme": "exact", "network": "eip155:84532", "amount": "10000", "payTo": "0xab"}


def encoded(value):
    return b64encode(json.dumps(value).encode()).decode()


def use(bench, preset, **values):
    bench.file |= {"preset": preset, "callers": [{"values": values}], "operations": {}}


@pytest.mark.parametrize("session", ["session-4711", None])
def test_an_mcp_tool_is_called_with_a_session_or_without(bench, shop, session):
    def serve(request):
        call = request.json
        if call["method"] == "initialize":
            headers = {"Mcp-Session-Id": session} if session else {}
            return 200, {"result": {"protocolVersion": "2025-06-18"}}, headers
        given = request.headers.get("mcp-session-id"), request.headers["mcp-protocol-version"]
        if given != (session, "2025-06-18"):
            return 404, {}
        if "id" not in call:
            return 202, b""
        try:
            result = {"content": [{"text": shop.effect(call["params"]["arguments"])}]}
        except OSError:
            result = {"content": [], "isError": True}
        event = f"data: {json.dumps({'id': call['id'], 'result': result})}\n\n"
        return 200, event.encode(), {"Content-Type": "text/event-stream"}

    shop.routes["POST /mcp"] = serve
    use(bench, "mcp", tool="charge")
    ran = bench.check()
    assert (ran.status, "✗ double-effect" in ran.output) == (1, True), ran.output


@pytest.mark.parametrize(
    ("defect", "steps", "broken"),
    [
        (None, [{}, {}], []),
        ("never verifies", [{}, {}], []),
        ("ignores settlement", [{"fault": "provider-decline"}], ["invented-success"]),
        ("remembers", [{}, {}], ["unstable-replay"]),
    ],
)
def test_an_x402_resource_is_served_only_if_settled_and_once(bench, shop, defect, steps, broken):
    paid = set()

    def serve(request):
        unpaid = 402, {}, {"PAYMENT-REQUIRED": encoded({"x402Version": 2, "accepts": [OFFER]})}
        if not (header := request.headers.get("payment-signature")):
            return unpaid
        if defect == "remembers" and header in paid:
            return 200, {"id": uuid4().hex}
        asked = {"paymentPayload": json.loads(b64decode(header)), "paymentRequirements": OFFER}
        if defect != "never verifies" and not shop.ask_provider("/verify", asked)["isValid"]:
            return unpaid
        if not (settled := shop.ask_provider("/settle", asked))["success"]:
            return (200, {"id": uuid4().hex}) if defect == "ignores settlement" else unpaid
        paid.add(header)
        return 200, {"id": uuid4().hex}, {"PAYMENT-RESPONSE": encoded(settled)}

    shop.routes["GET /report"] = serve
    use(bench, "x402", resource="/report")
    bench.file["operations"]["act"] = {"read": {"id": "$response.body#/id"}}
    del bench.file["witness"]["effect"]
    ran = bench.replay(*steps)
    assert ran.broken == broken, ran.output
    statuses = {rule["id"]: rule["status"] for rule in ran.report["rules"]}
    assert broken or statuses["unstable-replay"] == "passed"
