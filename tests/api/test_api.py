import asyncio
import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import chargeproof
from chargeproof import Plan, SetupError, Step

SMALL = {"phases": ["sweep"], "faults": ["provider-reply-lost"]}
ONCE = Plan(steps=(Step(),))


def python(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip()


def test_importing_the_package_and_its_plugin_imports_nothing_else_of_it():
    code = "import sys, chargeproof.pytest_plugin; print(*sorted(sys.modules))"
    loaded = [name for name in python(code).split() if name.startswith("chargeproof")]
    plugin = "chargeproof.pytest_plugin"
    assert loaded == ["chargeproof", plugin, f"{plugin}.settings"]


def test_every_public_name_resolves_and_no_subpackage_hides_one():
    code = (
        "import chargeproof.environment.options\nfrom inspect import ismodule\n"
        "print([n for n in chargeproof.__all__ if ismodule(getattr(chargeproof, n))])"
    )
    assert python(code) == "[]"


def test_a_failing_run_explains_itself_and_its_finding_replays(target):
    result = chargeproof.run(target("frees-key-on-unknown"), seed=7, report_dir="out", **SMALL)
    assert (result.verdict, bool(result), result.report.seed) == ("fail", False, 7)
    assert result.folder == Path("out").absolute()
    assert "← the second charge" in result.explain("double-effect")
    assert result.explain("cross-caller") == ""
    with pytest.raises(AssertionError, match="one key, two provider commits"):
        result.assert_passed()
    stored = result.folder / result.findings[0].replay
    again = chargeproof.replay(stored, subjects={"api": f"sha256:{'a' * 64}"})
    assert (again.verdict, again.report.subjects) == ("fail", {"api": f"sha256:{'a' * 64}"})
    assert chargeproof.replay(stored, target(folder="fixed")).verdict == "pass"


def test_a_check_shows_both_sides_and_leaves_no_folder(target):
    result = chargeproof.check(target())
    assert (result.verdict, result.folder) == ("pass", None)
    assert "provider ← POST /effects" in str(result)
    assert not Path("reports").exists()


def test_an_inconclusive_run_is_not_a_pass(target):
    result = chargeproof.run(target(end='[require]\nfaults = ["crash"]'), **SMALL)
    assert not result
    with pytest.raises(AssertionError, match="The fault crash is required, and never fired"):
        result.assert_passed()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sed": 1}, "`sed` is not an option. Did you mean `seed`?"),
        ({"faults": ["crsh"]}, "faults: `crsh` is not known. Did you mean `crash`?"),
        ({"phases": []}, "phases: `` is not known"),
        ({"plans": -1}, "plans: -1 is not in the range"),
        ({"seed": 1.5}, "seed: '1.5' is not a valid integer"),
        ({"shard": (3, 2), "seed": 1}, "shard: write I/N"),
        ({"shard": (1, 2)}, "Shards must draw the same plans"),
        ({"url": "http://127.0.0.1:1"}, "witness: it listens on a random port"),
        ({"witness": "somewhere"}, "witness is `somewhere`. Write it as host:port"),
    ],
)
def test_a_bad_option_is_refused_before_anything_runs(target, options, message):
    with pytest.raises(SetupError, match=re.escape(message)):
        chargeproof.run(target(), **options)
    assert not Path("reports").exists()


def test_a_link_that_the_running_server_cannot_know_is_refused(target):
    file = target(end='[links.redis]\nupstream = "127.0.0.1:1"')
    with pytest.raises(SetupError, match=r"links\.redis: it listens on a random port"):
        chargeproof.run(file, url="http://127.0.0.1:1", witness=chargeproof.witness_url())


def test_it_works_from_a_thread(target):
    with ThreadPoolExecutor() as pool:
        assert pool.submit(chargeproof.replay, ONCE, target()).result().verdict == "pass"


def test_it_works_inside_a_running_loop_whose_signal_handlers_survive(target):
    async def main():
        heard = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, heard.set)
        result = chargeproof.replay(ONCE, target())
        signal.raise_signal(signal.SIGHUP)
        await asyncio.wait_for(heard.wait(), 10)
        return result.verdict

    assert asyncio.run(main()) == "pass"


def test_signal_handlers_are_put_back(target):
    target()
    code = """
import chargeproof, signal
numbers, heard = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD], []
for number in numbers:
    signal.signal(number, lambda number, _: heard.append(number))
chargeproof.check()
heard.clear()
for number in numbers:
    signal.raise_signal(number)
print(heard == numbers)
"""
    assert python(code) == "True"


@pytest.mark.parametrize(
    ("code", "number"),
    [
        ("chargeproof.run()", signal.SIGTERM),
        ("async def main(): chargeproof.run()\nasyncio.run(main())", signal.SIGINT),
    ],
)
def test_a_signal_ends_the_run_and_its_caller_and_leaves_evidence(target, interrupt, code, number):
    # One plan at a time, so that even a late signal finds the sweep unfinished.
    file = target()
    file.write_text(file.read_text().replace("[target]", "[target]\nconcurrency = 1"))
    status, output, survivors = interrupt(
        "-c", f"import asyncio, chargeproof\n{code}", number=number
    )
    assert (status, survivors) == (-signal.SIGINT, [])
    assert "KeyboardInterrupt: The run was interrupted. Evidence: reports/" in output
    [report] = Path().glob("reports/*/report.json")
    assert json.loads(report.read_text())["verdict"] == "inconclusive"


def test_a_signal_that_is_handed_to_another_thread_ends_the_run_too(target):
    target()
    code = """
import asyncio, chargeproof, pathlib, signal, threading, time
def signal_this_thread():
    while not any(each.stat().st_size for each in pathlib.Path().glob("reports/*/history.jsonl")):
        time.sleep(0.02)
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
async def main():
    threading.Thread(target=signal_this_thread, daemon=True).start()
    try:
        chargeproof.run()
    except KeyboardInterrupt:
        print("interrupted")
asyncio.run(main())
"""
    assert python(code) == "interrupted"
    [report] = Path().glob("reports/*/report.json")
    assert json.loads(report.read_text())["verdict"] == "inconclusive"
    assert "The run was interrupted by SIGTERM." in report.read_text()
