"""A file may change what all the routes of a ready-made provider share."""

from pathlib import Path

from chargeproof.targetfile.load import parse
from chargeproof.targetfile.source import Source

FILE = """contract = "idempotent"
target.url = "http://127.0.0.1:1"
operations.act = { request = "POST /charges", json.key = "{key}" }
witness.use = "stripe"
"""


def storing_errors(more=""):
    routes = parse(Source(Path("chargeproof.toml"), FILE + more)).file.witness.routes
    return {name for name, route in routes.items() if route.stores_errors}


def test_a_change_to_a_base_reaches_every_route_that_is_like_it():
    assert len(storing_errors()) > 4
    assert storing_errors("witness.any-write.stores-errors = false") == set()
