"""Starting, crashing and restarting a target, and leaving nothing behind."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from chargeproof.engine import launch
from chargeproof.environment import deployment
from chargeproof.ports import free_port
from chargeproof.report.conclusion import conclude
from support.bench import SHOP, Ran
from support.shop import Shop
from support.survivors import eventually, noted, runs, survivors
from support.toxiproxy import require_toxiproxy

NOTE = "echo $$ >> pids"
# One grandchild stays in the group and ignores SIGTERM. The other has a session of its own.
FAMILY = """
import os, subprocess, time, shop
helpers = [
    subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"]),
    subprocess.Popen(["sleep", "600"], start_new_session=True),
]
print(os.getpid(), *(each.pid for each in helpers), file=open("pids", "a"), flush=True)
app = shop.from_environment()
starts = len(open("pids").readlines())
"""
STALL = "open('stalled', 'w'); time.sleep(600)"
CRASH = {"fault": "crash", "park": "after-commit"}


def start_a_family(bench, then=""):
    Path("family.py").write_text(f"{FAMILY}\n{then}\napp.serve_forever()\n")
    bench.start_the_shop(start=["{python}", "-S", "family.py"], **{"start-within": "300s"})


def after_the_check(code):
    return (
        "def charge(request):\n"
        "    if app.effects and request.json['reference'] != app.effects[0]['reference']:\n"
        f"        {code}\n"
        "    return app.charge(request)\n"
        "app.routes['POST /charges'] = charge"
    )


@pytest.mark.parametrize(
    ("then", "status"),
    [
        ("", 0),
        ("app.forget_keys()", 1),
        ("app.provider = ''", 2),
        (after_the_check("os._exit(9)"), 3),
    ],
    ids=["pass", "fail", "set-up fault", "death"],
)
def test_nothing_is_left_however_the_run_ends(bench, then, status):
    start_a_family(bench, then)
    bench.target["workers"] = [["sh", "-c", f"{NOTE}; exec sleep 600"]]
    ran = bench.sweep() if status == 3 else bench.replay()
    assert ran.status == status, ran.output
    assert survivors() == []
    assert len(noted()) == 4


@pytest.mark.parametrize("fault", ["crash", "stop"])
def test_workers_go_down_and_come_back_with_the_target(bench, fault):
    bench.start_the_shop(workers=[["sh", "-c", f"{NOTE}; exec sleep 600"]])
    ran = bench.replay(CRASH | {"fault": fault}, {})
    assert ran.status == 0, ran.output
    assert ran.report["faults"][fault] == 1
    assert survivors() == []
    assert len(noted()) == 2


def test_a_target_brought_back_by_restart_can_crash_again(bench):
    restart = ["sh", "-c", f"{NOTE}; exec {{python}} -S {SHOP}"]
    bench.start_the_shop(restart=restart)
    ran = bench.replay(CRASH, CRASH | {"intent": "b"})
    assert ran.status == 0, ran.output
    assert survivors() == []
    assert len(noted()) == 2


@pytest.fixture
def service(bench, monkeypatch):
    """A target that runs by itself, with commands such as a service manager's."""
    port, witness = free_port(), f"127.0.0.1:{free_port()}"
    for name, value in {
        "PORT": port,
        "PROVIDER_URL": f"http://{witness}",
        "STATE_DIR": ".",
    }.items():
        monkeypatch.setenv(name, str(value))
    restart = ["sh", "-c", '"$0" -S "$1" >/dev/null 2>&1 & echo $! >> pids', sys.executable, SHOP]
    subprocess.run(restart, check=True, start_new_session=True)
    bench.file["witness"]["listen"] = witness
    bench.target |= {"url": f"http://127.0.0.1:{port}", "ready": "/healthz", "restart": restart}
    for fault, name in (("crash", "KILL"), ("stop", "TERM")):
        bench.target[fault] = ["sh", "-c", f"kill -{name} $(tail -1 pids)"]
    monkeypatch.setattr(deployment, "RUNNING_TARGET_SECONDS", 60)
    yield
    for pid in filter(runs, noted()):
        os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("fault", ["crash", "stop"])
def test_commands_take_down_a_target_that_is_not_ours_and_leave_it_running(bench, service, fault):
    ran = bench.replay(CRASH | {"fault": fault}, {})
    assert ran.status == 0, ran.output
    assert [runs(pid) for pid in noted()] == [False, True]


def test_a_restart_that_fails_is_inconclusive(bench, service):
    bench.target["restart"] = ["sh", "-c", "echo no such service; exit 5"]
    ran = bench.replay(CRASH)
    assert (ran.status, ran.broken) == (3, [])
    assert "After a restart" in ran.reasons
    assert "no such service" in ran.reasons


def test_a_crash_that_leaves_the_target_up_exercises_nothing(bench, shop, monkeypatch):
    monkeypatch.setattr(deployment, "GOES_DOWN_SECONDS", 0.1)
    bench.target |= {"crash": ["true"], "restart": ["touch", "restarted"]}
    ran = bench.replay(CRASH)
    assert (ran.status, ran.report["faults"]["crash"]) == (3, 0)
    assert "did not take the target down" in ran.reasons
    assert not Path("restarted").exists()


def test_a_retry_goes_to_another_replica(bench, shop, serve):
    with_its_own_store = serve(Shop(shop.provider))
    bench.target["replicas"] = [with_its_own_store.url]
    assert bench.replay({}, {"replica": 1}).broken == ["double-effect"]
    with_its_own_store.routes = shop.routes
    assert bench.replay({}, {"replica": 1}).status == 0


def test_copies_of_a_started_target_get_a_port_each(bench):
    start = ["sh", "-c", f"{NOTE}; exec {{python}} -S {SHOP}"]
    bench.start_the_shop(start=start, replicas=2)
    ran = bench.replay({}, {"replica": 1})
    assert ran.status == 0, ran.output
    assert len(noted()) == 2
    assert survivors() == []


def test_max_time_ends_a_run_that_is_stuck(bench):
    bench.start_the_shop(start=["sh", "-c", f"{NOTE}; exec sleep 600"])
    ran = bench.sweep("--max-time", "1")
    assert ran.status == 3
    assert "--max-time ran out" in ran.reasons
    assert not any(map(runs, noted()))


def heed_signals():
    """A suite that runs under nohup, or in the background, would pass on that they are ignored."""
    for number in (signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def stalled_run(bench, *words):
    """The real command, once its target has stalled. Gives it, and all that it has started."""
    bench.target["reply-within"] = "300s"
    bench.write()
    command = [sys.executable, "-m", "chargeproof", *words, "--report-dir", "report"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, preexec_fn=heed_signals, **pipes) as process:
        try:
            assert eventually(lambda: Path("stalled").exists() or process.poll() is not None)
            started = psutil.Process(process.pid).children(recursive=True)
            assert started, process.stdout.read()
            yield process, started
        finally:
            process.terminate()


def ended(process):
    output = process.communicate(timeout=120)[0]
    assert "Traceback" not in output, output
    return Ran(process.returncode, output, Path("report"))


@pytest.mark.parametrize(
    ("then", "number"),
    [
        (STALL, signal.SIGTERM),
        (after_the_check(STALL), signal.SIGINT),
        (f"if starts > 1: {STALL}", signal.SIGHUP),
    ],
    ids=["start-up", "a call", "a restart"],
)
def test_an_interrupted_run_leaves_an_inconclusive_report_and_no_process(bench, then, number):
    start_a_family(bench, then)
    Path("steps.toml").write_text('steps = [{}, { do = "crash" }, {}]')
    with stalled_run(bench, "replay", "steps.toml") as (process, started):
        process.send_signal(number)
        process.send_signal(number)
        ran = ended(process)
    assert survivors([each.pid for each in started]) == []
    assert (ran.status, ran.report["verdict"]) == (3, "inconclusive")
    assert f"interrupted by {number.name}" in ran.reasons
    assert bench.command("verify", "report").status == 3


def test_an_interrupted_run_keeps_the_finding_that_it_had(bench):
    start_a_family(bench, f"app.forget_keys()\nif starts > 1: {STALL}")
    with stalled_run(bench, "run", "--phases", "sweep", "--faults", "crash") as (process, _):
        process.send_signal(signal.SIGINT)
        ran = ended(process)
    assert survivors() == []
    assert ran.status == 1
    assert "double-effect" in ran.broken


def test_an_interrupted_run_leaves_no_toxiproxy(bench):
    require_toxiproxy()
    start_a_family(bench, after_the_check(STALL))
    with stalled_run(bench, "run", "--phases", "sweep", "--toxiproxy") as (process, started):
        assert "toxiproxy-server" in [each.name() for each in started]
        process.send_signal(signal.SIGTERM)
        assert ended(process).status == 3
    assert survivors([each.pid for each in started]) == []


@pytest.mark.parametrize("after", [1, 6])
def test_a_toxiproxy_that_dies_is_inconclusive_and_no_finding(bench, shop, after):
    require_toxiproxy()

    def charge(request):
        if len(shop.effects) >= after and len(shop.seen) > 2:
            for child in psutil.Process().children():
                if child.name() == "toxiproxy-server":
                    child.kill()
        return shop.charge(request)

    shop.routes["POST /charges"] = charge
    ran = bench.sweep("--toxiproxy", faults="none" if after == 1 else "reply-lost")
    assert (ran.status, ran.broken) == (3, []), ran.output
    assert "Toxiproxy" in ran.reasons


def test_an_interrupt_while_the_report_is_written_does_not_cost_it(bench, shop, monkeypatch):
    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return conclude(*arguments)

    monkeypatch.setattr(launch, "conclude", interrupted)
    assert bench.replay().report["verdict"] == "pass"
