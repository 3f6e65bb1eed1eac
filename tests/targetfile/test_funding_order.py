"""Which of an account's set-ups must be sent before `fund`."""

from pathlib import Path

import pytest

from chargeproof.contracts.capabilities import before_funding
from chargeproof.targetfile.load import parse
from chargeproof.targetfile.source import Source

FILE = """contract = "budget"
target.url = "http://127.0.0.1:1"
callers = [{ headers.X-Key = "{token}" }, { role = "owner", headers.X-Key = "CREDENTIAL" }]
setup.org = { per = "account", request = "POST /orgs", read.token = "$response.body#/token" }
operations.fund = { role = "owner", request = "PUT /runs/{account}", json.limit = "{amount}" }
operations.act = { request = "POST /runs/{account}/calls", json.most = "{amount}" }
"""


@pytest.mark.parametrize(("credential", "count"), [("fixed", 0), ("{token}", 1)])
def test_the_credential_of_its_sender_may_come_from_one(credential, count):
    text = FILE.replace("CREDENTIAL", credential)
    assert len(before_funding(parse(Source(Path("chargeproof.toml"), text)).file)) == count
