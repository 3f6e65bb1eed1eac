"""The README's commands and its target file work as printed."""

import subprocess
import sys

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


def test_the_target_file_passes(tmp_path):
    (tmp_path / "chargeproof.toml").write_text(blocks(README, "toml")[0])
    assert "The set-up works" in chargeproof(tmp_path, "check").stdout
    done = chargeproof(tmp_path, "run", "--plans", "10")
    assert done.returncode == 0, done.stdout + done.stderr
