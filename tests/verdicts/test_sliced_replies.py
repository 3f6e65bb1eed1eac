"""A reply that reaches the target in pieces is still one reply."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(("reads", "broken"), [("read", []), ("read1", ["invented-failure"])])
def test_a_shop_that_parses_only_its_first_read_is_caught(bench, shop, reads, broken):
    def effect(charge):
        provider = HTTPConnection(urlsplit(shop.provider).netloc)
        provider.request("POST", "/effects", json.dumps(charge), JSON)
        try:
            return json.loads(getattr(provider.getresponse(), reads)())["id"]
        finally:
            provider.close()

    shop.effect = effect
    bench.act["outcomes"] = [{"is": "failed", "status": 502}]
    ran = bench.replay({}, intents={"a": {"sliced": True}})
    assert ran.broken[:1] == broken, ran.output
    assert ("the provider replies in pieces" in ran.output) == bool(broken)
