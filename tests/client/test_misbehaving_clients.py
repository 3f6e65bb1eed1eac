"""Whatever a command does, the run ends with a clear word and leaves no process behind."""

import asyncio
from pathlib import Path

import pytest

from chargeproof.environment.commands import Run
from support.survivors import survivors

NOTES_ITSELF = "open('pids', 'a').write(f'{os.getpid()} ')\n"
REPORTS = "print(json.dumps({'outcome': 'committed'}))\n"
ALWAYS_500 = {"fault": "provider-error", "variant": "500", "at": {"meets": "new"}, "lasting": True}


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("pay(); time.sleep(600)", "raise `reply-within`"),
        ("pay()\nwhile True: print('x' * 10**6)", "printed over 16 MB"),
        ("while True: pay()", "still trying after 300 calls"),
        ("pay(); print(json.dumps({'outcome': 'ok!'}))", "which has no meaning yet"),
        ("pay(); sys.stdout.buffer.write(bytes(range(256))); sys.exit(7)", "exited with 7"),
    ],
    ids=["hangs", "prints for ever", "floods", "reports junk", "dies"],
)
def test_a_client_that_cannot_be_judged_is_inconclusive(client, lines, reason):
    settings = {"reply-within": "300ms"} if "sleep" in lines else {}
    ran = client(NOTES_ITSELF + lines, **settings).replay({})
    assert ran.status == 3
    assert reason in ran.reasons
    assert survivors() == []


@pytest.mark.parametrize(
    ("paid", "status"),
    [
        ("asked", 0),
        ("1236", 0),
        ("asked * 103 // 100", 3),
        ("asked + 30", 3),
        ("asked + 1", 1),
        ("asked - 30", 1),
        ("asked * 100", 1),
    ],
)
def test_what_may_be_a_fee_is_neither_passed_nor_failed(client, paid, status):
    bench = client(f"asked = int(os.environ['AMOUNT']); pay(amount={paid})\n{REPORTS}")
    bench.file["target"]["env"]["AMOUNT"] = "{amount}"
    bench.file["witness"]["effect"]["read"] = {"amount": "$request.body#/amount"}
    ran = bench.replay({})
    assert ran.status == status
    assert ("an overcharge or a fee" in ran.reasons) == (status == 3)
    assert [each["rule"] for each in ran.report["findings"]] == ["wrong-amount"] * (status == 1)


@pytest.mark.parametrize(("again", "status"), [(1236, 0), (1273, 1)])
def test_a_declared_fee_must_not_be_added_again(client, again, status):
    bench = client(f"if ' 200 ' not in pay(amount=1236)[:13]: pay(amount={again})\n{REPORTS}")
    bench.file["target"]["env"]["AMOUNT"], bench.file["terms"] = "{amount}", {"fee": True}
    bench.file["witness"]["effect"]["read"] = {"amount": "$request.body#/amount"}
    assert bench.replay({"fault": "provider-error", "variant": "500"}).status == status


def test_a_call_counts_though_it_comes_before_the_harness_listens(client, monkeypatch):
    listen = Run.listen

    async def listen_late(run):
        await asyncio.sleep(0.3)
        await listen(run)

    monkeypatch.setattr(Run, "listen", listen_late)
    limits = {"reply-within": "300ms", "start-within": "3s"}
    ran = client("pay(); time.sleep(600)", **limits).replay({})
    assert "raise `reply-within`" in ran.reasons


def test_with_no_report_only_the_wire_is_judged(client):
    ran = client("pay(); print('Paid! {'); print('[1]')").replay({}, {"intent": "b"})
    status = {rule["id"]: rule["status"] for rule in ran.report["rules"]}
    assert ran.status == 0
    assert (status["double-effect"], status["invented-success"]) == ("passed", "not-applicable")


@pytest.mark.parametrize("name", ["id", "evidence"])
def test_a_made_up_id_is_seen_under_either_name(client, name):
    bench = client("pay(); print(json.dumps({'outcome': 'committed', 'bank': 'made-up'}))")
    bench.file["operations"] = {"act": {"read": {name: "$response.body#/bank"}}}
    assert [each["rule"] for each in bench.replay({}).report["findings"]] == ["invented-success"]


def test_the_report_is_found_among_log_lines_whatever_the_exit_status(client):
    ran = client(f"pay()\n{REPORTS}print(json.dumps({{'level': 'info'}})); sys.exit(3)").replay({})
    assert ran.status == 0
    assert {each["reading"]["outcome"] for each in ran.events("replied")} == {"committed"}


@pytest.mark.parametrize(("pays", "broken"), [("pay()", []), ("", ["invented-success"])])
def test_a_report_may_be_plain_text(client, pays, broken):
    first_or_not = "pay() if os.environ['AMOUNT'] != '777' else "
    bench = client(f"{first_or_not}{pays or None}; print('Result: SENT'); print('Bye')")
    bench.file["target"]["env"]["AMOUNT"] = "{amount}"
    read = {"state": r"$response.body | regex#Result: (\w+)"}
    bench.file["operations"] = {"act": {"read": read, "states": {"committed": "SENT"}}}
    ran = bench.replay({}, intents={"a": {"amount": "7.77"}})
    assert ran.broken == broken
    assert ran.statuses["invented-success"] == ("failed" if broken else "passed")


def test_a_client_that_never_gives_up_is_stopped_and_warned_of(client):
    lines = f"while ' 200 ' not in pay()[:13]: time.sleep(0.05)\n{REPORTS}"
    ran = client(NOTES_ITSELF + lines, **{"reply-within": "2s"}).replay({"faults": [ALWAYS_500]})
    assert (ran.status, ran.broken) == (0, ["endless-retry"])
    assert survivors() == []


@pytest.mark.parametrize("closes", ["", "os.close(1); os.close(2); "])
def test_a_daemon_does_not_outlive_the_run(client, closes):
    daemon = f"if not (pid := os.fork()):\n    os.setsid(); {closes}time.sleep(600)\n"
    ran = client(f"pay()\n{daemon}open('pids', 'a').write(f'{{pid}} ')\n{REPORTS}").check()
    assert ran.status == 0
    assert survivors() == []


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (REPORTS, "take its base URL from $BASE_URL"),
        ("sys.exit('The SDK is missing')", "| The SDK is missing"),
        ("time.sleep(600)", "raise `start-within`"),
    ],
)
def test_a_client_that_never_calls_is_a_set_up_error_with_its_cause(client, lines, cause):
    settings = {"start-within": "100ms"} if "sleep" in lines else {}
    ran = client(lines, **settings).check()
    assert ran.status == 2
    assert cause in " ".join(ran.output.split())


def test_a_slow_start_is_no_timeout(client):
    settings = {"provider-timeout": "100ms", "reply-within": "2s"}
    ran = client(f"time.sleep(2.2); pay()\n{REPORTS}os._exit(0)", **settings).check()
    assert ran.status == 0


def test_a_printed_credential_is_warned_of_and_kept_out_of_the_evidence(client):
    lines = "open('token', 'w').write(os.environ['TOKEN']); print(os.environ['TOKEN']); pay()"
    ran = client(lines).replay({})
    token = Path("token").read_text()
    assert ran.broken == ["printed-credential"]
    assert len(token) == 32 and token.isalnum()
    assert token not in ran.everything_written()
