import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest

from chargeproof.contracts import CONTRACTS

FINDING = """\
✗ double-effect   one key, two provider commits             needs: provider-reply-lost

  1  caller   → POST /charges    key 7f3a…  amount 1200
     provider ✓ committed e_01, then closed the connection
     caller   ← 502
  2  caller   → POST /charges    key 7f3a…  amount 1200  (audit)
     provider ✓ committed e_02                              ← the second charge
     caller   ← 201 e_02

  Claim the key durably before calling the provider, and keep the claim until you know that nothing
  committed. A lost reply, a timeout or a crash is not a failure.
  Reproduced 10 of 10:  chargeproof replay report-1/findings/1.json"""


def steady(text):
    return re.sub(r"key \w{4}…", "key 7f3a…", re.sub(r"\d{18}", "ID", text))


@pytest.fixture
def forgetful(shop):
    """Takes a lost provider reply for a failure, and frees the key."""

    def charge(request):
        if (reply := shop.charge(request))[0] == 502:
            shop.free_key(request)
        return reply

    shop.routes["POST /charges"] = charge
    return shop


def test_a_finding_reads_as_steps_and_replays_by_its_own_command(bench, forgetful):
    ran = bench.sweep(faults="provider-reply-lost")
    finding = ran.output[ran.output.index("✗") :].partition("\n\n  –")[0]
    assert (ran.status, steady(finding)) == (1, FINDING)
    words = shlex.split(finding.rpartition("chargeproof ")[2])
    assert bench.reporting(*words).broken == ["double-effect"]
    forgetful.routes["POST /charges"] = forgetful.charge
    assert bench.reporting(*words).status == 0


def test_check_shows_both_sides_and_what_cannot_be_tested(bench, shop):
    ran = bench.check()
    lines = re.sub("cp[0-9a-f]{14}", "REF", steady(ran.output)).splitlines()
    assert lines[:6] == [
        'caller   → POST /charges  {"amount":1200,"reference":"REF"}',
        'provider ← POST /effects  {"amount": 1200, "reference": "REF"}',
        "           read: amount = 1200",
        'provider → 200  {"id":"ID"}',
        'caller   ← 201  {"amount": 1200, "reference": "REF", "id": "ID"}',
        "           read: committed, amount = 1200, evidence = ID",
    ]
    assert "  cross-caller          add a second [[callers]], of another tenant" in lines
    assert (ran.status, lines[-1]) == (0, "The set-up works. Next: chargeproof run")


def test_check_names_the_tables_that_it_did_not_reach(bench, shop):
    assert "did not reach" not in bench.check().output
    bench.file["witness"]["lookup"] = {"request": "GET /effects/{job}", "reply": {"id": "{id}"}}
    assert "This check did not reach [witness.lookup]." in bench.check().output


def test_progress_is_plain_lines_without_a_terminal(bench, shop):
    output = bench.sweep().output
    assert output.startswith("· opening check\n· sweep\n")
    assert not {"\x1b", "\r"} & set(output)


@pytest.mark.parametrize("in_ci", [False, True])
def test_progress_on_a_terminal_is_live_except_in_ci(bench, shop, monkeypatch, in_ci):
    for name, value in {"CI": "1" * in_ci, "TERM": "xterm", "NO_COLOR": ""}.items():
        monkeypatch.setenv(name, value)
    bench.write()
    command = [sys.executable, "-m", "chargeproof", "run", "--phases", "sweep", "--faults", "none"]
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while more := os.read(screen, 65536):
                shown += more
    os.close(screen)
    assert process.returncode == 0, shown
    hides_cursor, shows_cursor = b"\x1b[?25l" in shown, b"\x1b[?25h" in shown
    assert (hides_cursor, shows_cursor, "· sweep" in shown.decode()) == (
        not in_ci,
        not in_ci,
        in_ci,
    )
    assert b"\x1b[32m\x1b[1mPASS" in shown


def test_rules_lists_every_rule_and_explains_one(bench):
    listed = [line.split()[0] for line in bench.command("rules").output.splitlines()]
    assert sorted(listed) == sorted({r.id for each in CONTRACTS.values() for r in each.rules})
    assert bench.command("rules", " Stuck-Key").output.startswith(
        "stuck-key (warning)\nBroken when"
    )
    misspelt = bench.command("rules", "double-efect")
    assert misspelt.status == 2
    assert "Did you mean `double-effect`?" in misspelt.output


@pytest.mark.parametrize("contract", CONTRACTS)
def test_demo_lists_one_defect_a_line_with_its_rule(bench, contract):
    rows = [line.split() for line in bench.command("demo", contract, "--list").output.splitlines()]
    assert len(rows) >= 8
    assert {rule for _, rule in rows} <= {rule.id for rule in CONTRACTS[contract].rules}


@pytest.mark.parametrize("words", [["budgit"], ["idempotent", "--defect", "frees-key-on-unkown"]])
def test_demo_names_what_was_meant(bench, words):
    ran = bench.command("demo", *words)
    assert ran.status == 2
    assert "Did you mean" in ran.output
