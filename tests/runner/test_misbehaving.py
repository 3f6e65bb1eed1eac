"""Whatever a target does by accident, the run ends, and never in a pass."""

import gzip
import json
from contextlib import suppress
from pathlib import Path

import pytest

from chargeproof.runner import calls
from chargeproof.witness import server
from support.shop import raw_reply

HEAD = b"HTTP/1.1 201 Created\r\nContent-Type: application/json\r\n\r\n"


def endless(shop, piece, pause):
    yield HEAD
    while not shop.closing.wait(pause):
        yield piece


def hang(shop):
    shop.closing.wait()
    yield b""


def nested(depth):
    return 201, b'{"amount": %s, "id": %s}' % ((b"[" * depth + b"]" * depth,) * 2)


WAYS = {
    "never ends": lambda shop: endless(shop, b" " * 65536, 0),
    "is huge": lambda _: (201, {"id": "x" * 2_000_000}),
    "is a bomb": lambda _: (201, gzip.compress(b" " * 5_000_000), {"Content-Encoding": "gzip"}),
    "is not really gzip": lambda _: (201, {"id": 1}, {"Content-Encoding": "gzip"}),
    "nests 900 deep": lambda _: nested(900),
    "nests 100,000 deep": lambda _: nested(100_000),
    "has an endless number": lambda _: (201, b'{"id": 1e99999999999999999999999}'),
    "is not JSON": lambda _: (201, b"<h1>\x1b[2JThanks</h1>"),
    "is not UTF-8": lambda _: (201, b'\xff\xfe{"id": "\xe9"}', {"X-Note": "\x80"}),
    "is not HTTP": lambda _: [b"SSH-2.0-OpenSSH_9.2\r\n"],
    "is cut short": lambda _: [raw_reply(201, {"id": "1234"})[:-3]],
    "is a redirect": lambda shop: (307, {}, {"Location": f"{shop.url}/elsewhere"}),
    "is missing": lambda _: [],
}
SLOW_WAYS = {"drips": lambda shop: endless(shop, b" ", 0.05), "never begins": hang}


def misbehave(shop, way, after):
    def route(request):
        reply = shop.charge(request)
        return reply if len(shop.effects) <= after else (WAYS | SLOW_WAYS)[way](shop)

    shop.routes["POST /charges"] = route


@pytest.mark.parametrize("way", [*WAYS, *SLOW_WAYS])
def test_a_bad_reply_to_the_opening_check_is_a_set_up_fault(bench, shop, way):
    bench.target["reply-within"] = "300ms" if way in SLOW_WAYS else "60s"
    misbehave(shop, way, after=0)
    ran = bench.check()
    assert ran.status == 2, ran.output
    assert "`POST /charges` got" in ran.output
    assert "\x1b" not in ran.output
    assert len(ran.output) < 2000
    assert shop.requests_for("POST /elsewhere") == []


@pytest.mark.parametrize("way", WAYS)
def test_a_bad_reply_later_on_is_never_a_pass(bench, shop, way):
    bench.target |= {"reply-within": "3s", "settle-within": "0s"}
    bench.file["terms"] = {"job-within": "0s"}
    misbehave(shop, way, after=1)
    ran = bench.replay({})
    assert ran.status in (1, 3), ran.output
    assert ran.broken or ran.reasons


def test_a_target_that_hangs_ends_the_run_inconclusive(bench, shop, monkeypatch):
    monkeypatch.setattr(calls, "MAX_SILENT_CALLS", 3)
    bench.target["reply-within"] = "3s"
    misbehave(shop, "never begins", after=1)
    ran = bench.sweep()
    assert ran.status == 3, ran.output
    assert "stopped answering: no reply within 3 s" in ran.reasons


def test_a_compressed_reply_is_read(bench, shop):
    def compressed(request):
        status, body = shop.charge(request)
        return status, gzip.compress(json.dumps(body).encode()), {"Content-Encoding": "gzip"}

    shop.routes["POST /charges"] = compressed
    assert bench.replay().status == 0


def test_a_target_that_dies_ends_the_run_with_its_last_words(bench):
    Path("dying.py").write_text(
        "import os, shop\n"
        "app = shop.from_environment()\n"
        "def charge(request):\n"
        "    if app.effects:\n"
        "        print('out of memory')\n"
        "        os._exit(9)\n"
        "    return app.charge(request)\n"
        "app.routes['POST /charges'] = charge\n"
        "app.serve_forever()\n"
    )
    bench.start_the_shop(start=["{python}", "-S", "dying.py"])
    ran = bench.sweep()
    assert ran.status == 3, ran.output
    assert "exited by itself, with 9" in ran.reasons
    assert "out of memory" in ran.reasons


@pytest.mark.parametrize("path", ["/effects", "/metrics"])
def test_a_target_that_floods_the_witness_is_stopped(bench, shop, monkeypatch, path):
    monkeypatch.setattr(server, "MAX_VISITS_AN_INTENT", 20)
    monkeypatch.setattr(server, "MAX_STRAY_REQUESTS", 20)
    monkeypatch.setattr(server, "USUAL_STRAYS_A_SECOND", 0)
    bench.file["witness"]["metrics"] = {"kind": "stub", "request": "POST /metrics", "reply": {}}

    def flood(request):
        with suppress(OSError):
            for _ in range(1000 if shop.effects else 0):
                shop.ask_provider(path, request.json)
        return shop.charge(request)

    shop.routes["POST /charges"] = flood
    ran = bench.replay()
    assert ran.status in (1, 3), ran.output
    assert "floods the witness" in ran.reasons


def test_asking_after_what_an_ended_plan_left_is_no_flood(bench, shop, monkeypatch):
    monkeypatch.setattr(server, "MAX_VISITS_AN_INTENT", 20)
    monkeypatch.setattr(server, "MAX_STRAY_REQUESTS", 20)
    monkeypatch.setattr(server, "USUAL_STRAYS_A_SECOND", 0)
    bench.file["witness"]["lookup"] = {"request": "GET /effects/{id}", "reply": {"id": "{id}"}}

    def reconciles(request):
        for _ in range(30 * len(shop.effects[:1])):
            if request.json["reference"] != shop.effects[0]["reference"]:
                shop.ask_provider(f"/effects/{shop.effects[0]['id']}", None)
        return shop.charge(request)

    shop.routes["POST /charges"] = reconciles
    ran = bench.replay()
    ran.assert_passed()
    assert not [event for event in ran.events("arrived") if event.get("kind") == "lookup"]
