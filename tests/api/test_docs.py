import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
WORKFLOW = ROOT / "examples/github-actions.yml"
JOB = {"SEED": "9", "GITHUB_SHA": "a" * 40}
PYTHON_PAGE, GUIDE = "python.md", "guides/gateway-in-ci.md"


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def shell(script, status=0, folder=".", **env):
    done = subprocess.run(
        ["bash", "-ec", script], capture_output=True, text=True, cwd=folder, env=os.environ | env
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_the_python_pages_examples_run():
    prepare, as_tests = blocks(PYTHON_PAGE, "sh")
    with_fixture, *scripts = blocks(PYTHON_PAGE, "python")
    shell(prepare)
    Path("pyproject.toml").write_text(*blocks(PYTHON_PAGE, "toml"))
    assert "PASS  chargeproof.toml" in shell(as_tests)
    assert "chargeproof.toml::verdict" in shell("pytest --collect-only -q")
    Path("test_own.py").write_text(with_fixture)
    assert "1 passed" in shell("pytest test_own.py")
    for number, script in enumerate(scripts):
        Path(f"example{number}.py").write_text(script)
        shell(f"python example{number}.py")


def test_mypy_sees_the_types_behind_the_lazy_imports():
    pytest.importorskip("mypy")
    code = "import chargeproof\nreveal_type(chargeproof.run().verdict)\nchargeproof.run(seed='1')"
    Path("typed.py").write_text(code)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", Path("typed.py").absolute()]
    said = subprocess.run(command, capture_output=True, text=True, cwd=ROOT).stdout
    assert "Literal['inconclusive']" in said
    assert 'Argument "seed" to "run" has incompatible type "str"' in said


def test_the_guide_works_as_printed():
    (file, waiver), [signer] = blocks(GUIDE, "toml"), blocks(GUIDE, "python")
    Path("chargeproof.toml").write_text(file)
    Path("sign.py").write_text(signer)
    check, run, run_broken, replay, as_tests = blocks(GUIDE, "sh")
    export = check.splitlines(keepends=True)[0]
    assert "The set-up works" in shell(check)
    assert "PASS" in shell(export + run)
    assert "✗ double-effect" in shell(export + run_broken, status=1)
    assert "PASS" in shell(export + replay)
    assert "PASS  chargeproof.toml" in shell(export + as_tests)
    waived = Path("broken.toml").read_text() + re.sub(r"\d{4}(?=-)", "2999", waiver)
    Path("chargeproof.toml").write_text(waived)
    assert "~ double-effect" in shell(export + replay)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_the_workflow_passes_actionlint():
    subprocess.run(["actionlint", WORKFLOW], check=True)


def step(name):
    jobs = yaml.safe_load(WORKFLOW.read_text())["jobs"].values()
    return next(each["run"] for job in jobs for each in job["steps"] if each.get("name") == name)


def test_the_workflows_shards_go_on_after_a_finding_and_merge_gives_the_verdict(target):
    small = 'chargeproof() { command chargeproof "$@" --phases sweep --faults none; }\n'
    Path("shards").mkdir()
    for shard in (1, 2):
        target("ignores-key", folder=str(shard))
        shell(small + step("Run one shard"), folder=str(shard), SHARD=f"{shard}/2", **JOB)
        shutil.move(f"{shard}/shard", f"shards/shard-{shard}")
        shell(step("Merge the shards"), status=2 if shard == 1 else 1)
    shell(step("Write the step summary"), GITHUB_STEP_SUMMARY="summary")
    assert "double-effect" in Path("summary").read_text()
    assert json.loads(Path("evidence/report.json").read_text())["verdict"] == "fail"


def test_the_workflows_shard_stops_at_a_set_up_error():
    shell(step("Run one shard"), status=2, SHARD="1/2", **JOB)
