"""The target file's own invalid requests, against the OpenAPI document."""

import json
from pathlib import Path

import pytest

DOCUMENT = {
    "openapi": "3.0.3",
    "info": {"title": "Shop", "version": "1"},
    "paths": {
        "/charges": {
            "post": {"responses": {code: {"description": ""} for code in ("201", "409", "422")}}
        }
    },
}


@pytest.mark.parametrize(
    ("invalid", "warned"),
    [({"remove": "/json/amount"}, ["undocumented-status"]), ({"request": "POST /other"}, [])],
    ids=["on its own route", "on another route"],
)
def test_a_reply_to_an_invalid_request_is_checked_if_the_route_is_the_operations(
    bench, shop, invalid, warned
):
    shop.routes["POST /charges"] = lambda r: shop.charge(r) if "amount" in r.json else (500, {})
    Path("openapi.json").write_text(json.dumps(DOCUMENT))
    bench.file["openapi"] = "openapi.json"
    bench.file["operations"]["act"]["invalid"] = {"wrong": invalid}
    result = bench.sweep()
    assert result.broken == warned, result.output
