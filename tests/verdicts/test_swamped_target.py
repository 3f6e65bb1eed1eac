"""A target that never hears its provider in time must not keep a run waiting for ever."""

import threading
from contextlib import suppress
from http.client import HTTPConnection
from urllib.parse import urlsplit


def test_a_target_that_keeps_timing_out_is_inconclusive(bench, shop):
    over, workers = threading.Event(), {}

    def keep_trying(request):
        headers = {"Idempotency-Key": shop.key_of(request), "Content-Type": "application/json"}
        for _ in range(3000):
            provider = HTTPConnection(urlsplit(shop.provider).netloc)
            with suppress(OSError):
                provider.request("POST", "/effects", request.body, headers)
            provider.close()
            if over.wait(0.01):
                return

    def accept(request):
        if request.json["amount"] == 1200:
            return shop.charge(request)
        if (key := shop.key_of(request)) not in workers:
            workers[key] = threading.Thread(target=keep_trying, args=[request])
            workers[key].start()
        return 202, {}

    shop.routes |= {"POST /charges": accept, "GET /jobs": lambda _: (202, {})}
    bench.file["operations"]["poll"] = {"request": "GET /jobs", "query": {"key": "{key}"}}
    bench.act["outcomes"] = [{"is": "accepted", "status": 202}]
    bench.file["witness"]["effect"]["deduplicates"] = True
    bench.file["terms"] = {"job-within": "1s"}
    try:
        ran = bench.replay({}, intents={"a": {"amount": "5"}})
    finally:
        over.set()
    assert (ran.status, "kept giving up on its provider" in ran.reasons) == (3, True), ran.output
