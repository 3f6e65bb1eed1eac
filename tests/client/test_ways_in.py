"""Naming a client: in a file, with --client, and from Python."""

import re
import shlex
import sys
from base64 import b64encode
from pathlib import Path

import pytest

import chargeproof
from chargeproof.targetfile.clients import of_client
from chargeproof.targetfile.expression import Message
from chargeproof.targetfile.template import fill_text
from chargeproof.witness.credentials import credentials_in, new_credential

# It sends neither a key nor its order's id, so only its credential says whose the call is.
RETRIES = """
import os, socket
key = os.environ["STRIPE_API_KEY"]
request = f"POST /v1/charges HTTP/1.0\\r\\nAuthorization: Bearer {key}\\r\\n\\r\\n"
for _ in range(2):
    with socket.create_connection(("127.0.0.1", int(os.environ["BASE_URL"].split(":")[2]))) as s:
        s.sendall(request.encode())
        if s.recv(1):
            break
"""


def test_a_run_with_no_file_prints_a_replay_that_works(bench):
    Path("buy.py").write_text(RETRIES)
    options = ("--faults", "provider-reply-lost", "--fail-fast", "--client", "stripe")
    ran = bench.command("run", *options, "--", sys.executable, "-S", "buy.py")
    assert ran.status == 1
    replay = re.search(r"chargeproof (replay .*)", ran.output)[1]
    again = bench.command(*shlex.split(replay))
    assert again.status == 1
    assert "double-effect" in again.output
    assert bench.command("verify", str(min(Path("reports").iterdir()))).status == 1


def test_python_takes_a_client_in_place_of_a_file(bench):
    result = chargeproof.check(client="stripe", command=[sys.executable, "-S", "-c", RETRIES])
    assert result.verdict == "pass"
    assert "provider ← POST /v1/charges" in str(result)
    with pytest.raises(chargeproof.SetupError, match="Give both"):
        chargeproof.check(client="stripe", command="python buy.py")


@pytest.mark.parametrize(
    "word", ["${TOKEN}", "f'{x}'", "const { env } = process", "{{a}}", '"é\n\\']
)
def test_a_commands_own_braces_stay_as_typed(word):
    [_, kept, filled] = of_client("x", ["sh", word, "{amount}"]).file.target.run
    assert (fill_text(kept, {}), fill_text(filled, {"amount": 12})) == (word, "12")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--client", "strpe", "--", "true"], "Did you mean `stripe`?"),
        (["--client", "stripe"], "Give the command to test"),
        (["--", "python", "buy.py"], "To test a command, add --client"),
        (["--client", "stripe", "--", "no-such-program"], "Cannot run `no-such-program`"),
        (["--client", "x", "--faults", "burst", "--", "true"], "has no such fault"),
        (["--client", "x", "--faults", "crash", "--", "true"], "set `survives-crash`"),
    ],
)
def test_bad_usage_is_explained(bench, words, said):
    ran = bench.command("run", *words)
    assert ran.status == 2
    assert said in " ".join(ran.output.split())


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"contract": "idempotent"}, 'needs contract = "client"'),
        ({"target": {"start": ["true"]}}, "it needs the command to test"),
        ({"target": {"run": ["true"]}}, "cannot tell one order from another"),
        ({"target": {"run": ["true", "{token}", "{ref}"]}}, "{token} is not a placeholder here"),
        ({"target": {"run": ["true"], "lease": "1s"}}, "target.lease: it does not apply"),
        ({"callers": [{}]}, "callers: it does not apply"),
        ({"terms": {"looks-up-first": True}}, "it needs a [witness.lookup]"),
    ],
)
def test_a_mistake_in_a_clients_file_is_named(client, change, said):
    bench = client("")
    bench.file |= change
    ran = bench.check()
    assert ran.status == 2
    assert said in " ".join(ran.output.split())


def test_a_credential_is_found_behind_a_prefix_and_inside_basic():
    planted = new_credential()
    basic = "Basic " + b64encode(f"sk{planted}:".encode()).decode()
    request = Message(header={"authorization": basic}, url=f"/?k=x{planted}")
    assert set(credentials_in(request)) == {
        (planted, "the header authorization"),
        (planted, "the URL"),
    }


def test_a_key_that_the_gateway_reads_and_the_client_lacks_is_only_noted(client):
    bench = client("pay()")
    bench.file["witness"]["effect"]["read"] = {"key": "$request.body#/key"}
    ran = bench.check()
    assert ran.status == 0
    assert "read.key: it finds nothing" in " ".join(ran.output.split())
