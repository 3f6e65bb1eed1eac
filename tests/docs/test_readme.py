"""The README's commands work as printed."""

import os
import subprocess
import sys
from pathlib import Path

from support.manual import ROOT, blocks

README = (ROOT / "README.md").read_text(encoding="utf-8")


def chargeproof(folder, *words):
    command = [sys.executable, "-m", "chargeproof", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", timeout=300)


def test_ci_runs_the_test_command():
    assert blocks(README, "sh")[1] in (ROOT / ".ci/run").read_text()


def test_the_demo_prints_the_finding_that_is_shown(tmp_path):
    done = chargeproof(tmp_path, "demo")
    assert done.returncode == 0, done.stdout + done.stderr
    shown = [line for line in blocks(README, "text")[0].splitlines() if "…" not in line]
    assert [line for line in shown if line not in done.stdout.splitlines()] == []


def test_the_file_that_is_learnt_passes(tmp_path):
    learn, run = blocks(README, "sh")[2].rstrip().rsplit("\n", 1)
    brief = """sed -E 's/^# (lease|watch) = .*/\\1 = "2s"/' chargeproof.toml > brief.toml"""
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", f"{learn}\n{brief}\n{run} brief.toml --plans 10"],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "The set-up works" in done.stdout
