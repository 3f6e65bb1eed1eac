import hmac
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from chargeproof.contracts.binding import bind
from chargeproof.planning.scenarios import read_scenario
from chargeproof.targetfile.load import load
from chargeproof.targetfile.template import names
from chargeproof.transport.bodies import to_json
from support.manual import PAGES, ROOT, blocks, label, page
from tasks import schema

EXAMPLES = {
    f"{label(path)}:{number}": text
    for path in PAGES
    for number, text in enumerate(blocks(path.read_text(encoding="utf-8"), "toml"), 1)
}
TARGET_FILES = [
    *ROOT.glob("fixtures/*/*/*.toml"),
    *ROOT.glob("field/*/*.toml"),
    *ROOT.glob("examples/*/*.toml"),
    *ROOT.glob("scenarios/*/presets/*.toml"),
]
COMPOSE = ROOT / "examples/compose"
PUBLISHED = json.loads(schema.PATH.read_text(encoding="utf-8"))


def complaints(text, whole=True):
    """As an editor sees it: dates are strings."""
    data = json.loads(json.dumps(tomllib.loads(text), default=str))
    rules = PUBLISHED if whole else {k: v for k, v in PUBLISHED.items() if k != "anyOf"}
    return [error.message for error in Draft202012Validator(rules).iter_errors(data)]


def bound(text, folder, monkeypatch):
    data = tomllib.loads(text)
    for name in names(data):
        if name.startswith(("$", "env.")):
            monkeypatch.setenv(name.removeprefix("$").removeprefix("env."), "a-value")
    for name in data.get("declared", {}).values():
        (folder / name).write_text("{}")
    (file := folder / "chargeproof.toml").write_text(text, encoding="utf-8")
    return bind(load(file))


@pytest.mark.parametrize("text", EXAMPLES.values(), ids=EXAMPLES)
def test_a_toml_example_is_what_it_looks_like(text, tmp_path, monkeypatch):
    data = tomllib.loads(text)
    if "steps" in data:
        (file := tmp_path / "scenario.toml").write_text(text, encoding="utf-8")
        assert len(read_scenario(file).steps) == len(data["steps"])
    elif "contract" in data and "target" in data:
        assert bound(text, tmp_path, monkeypatch).contract.name == data["contract"]
        assert complaints(text) == []
    elif "tool" not in data:  # which is part of a pyproject.toml
        assert complaints(text, whole=False) == []


def test_the_published_schema_is_current():
    Draft202012Validator.check_schema(PUBLISHED)
    assert schema.schema() == PUBLISHED, "Run: python -m tasks.schema"


@pytest.mark.parametrize("path", TARGET_FILES, ids=label)
def test_the_schema_accepts_every_target_file(path):
    assert complaints(path.read_text(encoding="utf-8"), whole=path.parent.name != "presets") == []


@pytest.mark.parametrize(
    "mistake",
    [
        'contarct = "prepay"',
        'contract = "refund"',
        'target.start = "python app.py"',
        "target.url = false",
        'witness.use = "nobody"',
        'witness.effect.requets = "POST /"',
        'witness.routes.effect.request = "POST /"',
        'operations.act.states.done = "ok"',
        'money.format = "cents"',
        'links.redis.listen = "127.0.0.1:1"',
        'require.faults = ["flood"]',
    ],
)
def test_the_schema_refuses_a_mistake(mistake):
    assert complaints('preset = "siglume"') == []
    assert complaints(f'preset = "siglume"\n{mistake}')


def test_the_schema_wants_a_contract_or_a_preset():
    assert complaints('operations.act.request = "POST /"')


def test_the_compose_example_can_crash_and_cut_the_service_that_it_names(tmp_path, monkeypatch):
    binding = bound((COMPOSE / "chargeproof.toml").read_text(), tmp_path, monkeypatch)
    assert binding.profile.terms.faults >= {"crash", "stop", "link-down"}
    target = binding.loaded.file.target
    [name] = {each[-1] for each in (target.start, target.crash, target.stop, target.restart)}
    service = yaml.safe_load((COMPOSE / "compose.yaml").read_text())["services"][name]
    assert service["environment"].keys() == target.env.keys()


def test_the_signing_example_signs_the_bytes_that_are_sent():
    [script] = blocks(page("auth.md"), "python")
    request = {"method": "POST", "path": "/", "headers": {}, "json": {"a": "é", "b": 1}}
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        input=json.dumps(request).encode(),
        env=os.environ | {"SIGNING_KEY": "key"},
    )
    signature = hmac.new(b"key", to_json(request["json"]), "sha256").hexdigest()
    assert json.loads(printed) == request | {"headers": {"X-Signature": signature}}


def test_the_publishers_guide_checks_and_fails_as_printed(tmp_path):
    guide = page("guides/certify-your-endpoint.md")
    check, _, run_broken = blocks(guide, "sh")
    fails_as_printed(guide, f"{check}{run_broken.strip()} --phases sweep --fail-fast", tmp_path)


def fails_as_printed(guide, script, tmp_path, file="chargeproof.toml", language="toml"):
    (tmp_path / file).write_text(blocks(guide, language)[0])
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 1, done.stdout + done.stderr
    assert "The set-up works" in done.stdout
    [finding] = blocks(guide, "text")
    assert re.sub(" +", " ", finding.splitlines()[0]) in re.sub(" +", " ", done.stdout)


def test_the_shops_guide_checks_and_fails_as_printed(tmp_path):
    guide = page("guides/test-a-shop.md")
    check, run_broken = blocks(guide, "sh")
    fails_as_printed(guide, f"{check}{run_broken.strip()} --faults none", tmp_path)


def test_the_client_guide_checks_and_fails_as_printed(tmp_path):
    guide = page("guides/test-a-client.md")
    fails_as_printed(guide, "".join(blocks(guide, "sh")), tmp_path, "buy.py", "python")
