from pathlib import Path

import pytest

from support.survivors import survivors

SIGN = """
import json, os, sys, uuid
print(os.getpid(), file=open("pids", "a"))
for line in sys.stdin:
    request = json.loads(line)
    request["json"]["nonce"] = uuid.uuid4().hex
    request["headers"]["X-Signed-Amount"] = sys.argv[1]
    print("x" * 100_000, file=sys.stderr)
    print(json.dumps(request), flush=True)
"""


@pytest.mark.parametrize(("stays", "processes"), [(False, 2), (True, 1)])
def test_a_rewritten_request_is_kept_for_its_retry(bench, shop, stays, processes):
    bench.act |= {"rewrite": ["{python}", "-Sc", SIGN, "{amount}"], "rewrite-stays": stays}
    ran = bench.replay()
    assert ran.status == 0, ran.output
    check, *_, first, retry = shop.seen
    assert check.json["nonce"] != first.json["nonce"]
    assert first.body == retry.body
    assert first.headers["x-signed-amount"] == "1200"
    assert len(Path("pids").read_text().split()) == processes
    assert survivors() == []


def test_what_a_staying_command_starts_is_ended_with_it(bench, shop):
    script = "sleep 600 & echo $! > pids; cat"
    bench.act |= {"rewrite": ["sh", "-c", script], "rewrite-stays": True}
    assert bench.check().status == 0
    assert survivors() == []


@pytest.mark.parametrize("stays", [False, True])
@pytest.mark.parametrize(
    ("script", "phrase"),
    [
        ("read r; echo the key is $((6 * 7)) >&2; exit 3", "the key is 42"),
        ("read r; echo signed", 'as JSON, and printed "signed'),
        ("""read r; echo '{ "method": "POST", "path": "/", "headers": [1] }'""", "must print"),
    ],
)
def test_a_command_that_fails_is_a_set_up_fault(bench, shop, stays, script, phrase):
    bench.act |= {"rewrite": ["sh", "-c", script], "rewrite-stays": stays}
    ran = bench.check()
    assert ran.status == 2
    assert phrase in ran.output
    assert shop.seen == []
