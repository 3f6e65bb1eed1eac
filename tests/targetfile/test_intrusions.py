"""Which of a target's requests another tenant could send with only an id."""

from pathlib import Path

import pytest

from chargeproof.contracts.binding import bind
from chargeproof.targetfile.load import parse
from chargeproof.targetfile.source import Source

SHOP = """contract = "payment"
target.url = "http://127.0.0.1:1"
callers = [{ headers.X-Session = "one" }, { headers.X-Session = "another" }]
operations.get = { request = "GET /payments/{id}", read.captured = "$response.body#/captured" }
[operations.charge]
request = "POST /checkout"
json = { cart = "{key}", amount = "{amount}" }
read = { id = "$response.body#/id", nonce_of_link = "$response.body#/state" }
invalid.odd.set = { "/json/cart" = "{nonce_of_link}" }
[operations.approve]
"""


@pytest.mark.parametrize(("query", "tried"), [("", True), ("&state={nonce_of_link}", False)])
def test_an_intruder_does_not_have_the_secret_of_a_return_link(query, tried):
    text = SHOP + f'request = "GET /return?payment={{id}}{query}"'
    terms = bind(parse(Source(Path("chargeproof.toml"), text))).profile.terms
    assert (terms.allows("intrude", "approve"), terms.allows("intrude", "statement")) == (
        tried,
        True,
    )


@pytest.mark.parametrize(("name", "tried"), [("authorization", True), ("client_secret", False)])
def test_an_intruder_does_not_have_a_secret_that_the_act_gave_its_caller(name, tried):
    text = SHOP.replace("nonce_of_link", name).replace("approve", "refund")
    text += f'request = "POST /payments/{{id}}/refund?by={{{name}}}"'
    terms = bind(parse(Source(Path("chargeproof.toml"), text))).profile.terms
    assert terms.allows("intrude", "refund") == tried
