"""The hosts that a run refuses. No test here can open a socket beyond loopback."""

import asyncio
import json
from pathlib import Path

import httpx
import pytest

from chargeproof.hosts import is_loopback
from chargeproof.transport.connection import Connection

FAR = "api.example.invalid"


@pytest.fixture(autouse=True)
def far(monkeypatch):
    """Stands in for every host beyond loopback, and lists what was asked of them."""
    asked = []
    handle, connect = Connection.handle_async_request, asyncio.open_connection

    async def request(self, request):
        if is_loopback(request.url.host):
            return await handle(self, request)
        asked.append(request)
        return httpx.Response(200, stream=httpx.ByteStream(b"{}"))

    async def open_connection(host, port):
        if is_loopback(host):
            return await connect(host, port)
        asked.append((host, port))
        raise ConnectionRefusedError

    monkeypatch.setattr(Connection, "handle_async_request", request)
    monkeypatch.setattr(asyncio, "open_connection", open_connection)
    return asked


PLACES = {
    "The target": lambda file: file["target"].update(url=f"https://{FAR}"),
    "The target ": lambda file: file["target"].update(replicas=[f"https://{FAR}"]),
    "`forward`": lambda file: file["witness"].update(forward=f"https://{FAR}"),
    "[setup.oauth]": lambda file: file.update(
        setup={"oauth": {"request": f"POST https://{FAR}/t"}}
    ),
    "[operations.get]": lambda f: f["operations"].update(
        get={"request": f"GET http://{FAR}/{{id}}"}
    ),
    "The link `db`": lambda file: file.update(links={"db": {"upstream": f"{FAR}:5432"}}),
    "[probe]": lambda file: file.update(
        probe={"request": f"GET https://{FAR}/all", "read": {"id": "$response.body#/id"}}
    ),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_host_beyond_loopback_is_refused_before_anything_starts(bench, shop, far, place):
    bench.target["workers"] = [["touch", "started"]]
    PLACES[place](bench.file)
    ran = bench.check("--allow-host", "other.example.invalid")
    assert ran.status == 2
    assert f"{place.strip()} is on `{FAR}`" in ran.output
    assert f"--allow-host {FAR}" in ran.output
    assert (far, shop.seen, Path("started").exists()) == ([], [], False)


def test_a_readiness_url_beyond_loopback_is_refused(bench, shop, far):
    bench.target["ready"] = f"http://{FAR}/up"
    assert (bench.check().status, far) == (2, [])


def test_an_allowed_host_gets_none_of_the_target_s_credentials(bench, shop, far):
    bench.file["callers"][0]["query"] = {"api_key": "first-key"}
    PLACES["[setup.oauth]"](bench.file)
    assert bench.check("--allow-host", FAR).status == 0
    [request] = far
    assert str(request.url) == f"https://{FAR}/t"
    assert "authorization" not in request.headers
    assert shop.seen[0].query == {"api_key": "first-key"}


def test_a_run_stops_at_its_cap_on_requests(bench, shop, far):
    bench.file["setup"] = {"card": {"request": f"POST https://{FAR}/cards", "per": "intent"}}
    bench.file["limits"] = {"requests": 3, "rate": 1000}
    ran = bench.sweep("--allow-host", FAR)
    assert ran.status == 3
    assert "cap on requests, 3" in ran.reasons
    assert len(far) <= 3


def test_an_artifact_on_another_host_is_not_fetched(bench, shop, far):
    link = f"https://{FAR}/file?signature=abcdef123456"
    shop.routes["POST /charges"] = lambda r: (201, shop.charge(r)[1] | {"file": link})
    bench.act["read"]["artifact"] = "$response.body#/file"
    assert (bench.replay().status, far) == (0, [])


def test_an_id_from_the_target_stays_in_its_path_segment(bench, shop):
    shop.routes["POST /charges"] = lambda r: (201, shop.charge(r)[1] | {"name": "../admin?x#y"})
    bench.act["read"]["id"] = "$response.body#/name"
    bench.file["operations"]["get"] = {"request": "GET /charges/{id}"}
    shop.routes["GET /charges/..%2Fadmin%3Fx%23y"] = lambda _: (200, shop.effects[-1])
    bench.replay({}, {"do": "get"})
    asked = {request.line for request in shop.seen}
    assert asked == {"POST /charges", "GET /charges/..%2Fadmin%3Fx%23y"}


def replay_stored(bench, step, *options, **plan):
    bench.write()
    stored = {"format": 1, "contract": "idempotent", "rule": "double-effect"}
    Path("plan.json").write_text(json.dumps(stored | {"plan": {"steps": [step], **plan}}))
    return bench.reporting("replay", "plan.json", *options)


@pytest.mark.parametrize(
    "patch",
    [
        {"set": {"/path": f"http://{FAR}/"}},
        {"set": {"path": "/admin/refunds"}},
        {"set": {"/method": "DELETE"}},
        {"set": {"/headers/Host": FAR}},
        {"set": {"/headers": {"Host": FAR}}},
        {"set": {"/headers/X-HTTP-Method-Override": "DELETE"}},
        {"set": {"/headers/content-length": "0"}},
        {"set": {"/query": "x"}},
        {"set": {"": {}}},
        {"remove": ["/path"]},
    ],
)
def test_a_stored_plan_cannot_steer_a_request(bench, shop, far, patch):
    ran = replay_stored(bench, {"patch": patch})
    assert ran.status == 2
    assert "a plan may not change" in ran.output
    assert (far, shop.seen) == ([], [])


@pytest.mark.parametrize("step", [{"rewrite": ["touch", "ran"]}, {"do": "touch ran"}])
def test_a_stored_plan_has_no_place_for_a_command(bench, shop, step):
    assert replay_stored(bench, step).status == 2
    assert (shop.seen, Path("ran").exists()) == ([], False)


def test_a_stored_plan_s_values_are_not_templates(bench, shop, monkeypatch):
    monkeypatch.setenv("PRIVATE", "private-value")
    bench.act["json"]["account"] = "${PRIVATE}"
    replay_stored(bench, {"patch": {"set": {"/json/note": "${PRIVATE} {scratch}"}}})
    assert shop.seen[-1].json["note"] == "${PRIVATE} {scratch}"


def test_a_stored_plan_cannot_patch_its_way_past_the_cap_on_amounts(bench, shop, far):
    bench.file["operations"]["payout"] = bench.act | {
        "kind": "act",
        "request": f"POST http://{FAR}/p",
        "outcomes": [{"is": "committed", "status": 200}],
    }
    step, intents = {"patch": {"set": {"/json/amount": 10**12}}}, {"a": {"operation": "payout"}}
    ran = replay_stored(bench, step, "--allow-host", FAR, intents=intents)
    assert ran.status == 2 and not any(str(10**12) in each.content.decode() for each in far)
    assert "cap on amounts" in ran.output
