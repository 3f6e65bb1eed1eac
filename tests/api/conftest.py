import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from chargeproof_fixtures import catalog


@pytest.fixture
def unneeded_plugins():
    """Those of the dependencies, which are slow to load."""
    return "-pno:schemathesis -pno:hypothesispytest -pno:anyio"


@pytest.fixture(autouse=True)
def _own_folder_and_programs(tmp_path, monkeypatch, unneeded_plugins):
    monkeypatch.setenv("PYTEST_ADDOPTS", unneeded_plugins)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def target():
    """Writes the charge API's target file in the current folder, without its OpenAPI document."""

    def write(variant="none", *, top="", end="", folder="."):
        path = catalog.write_target("idempotent", variant, Path(folder))
        text = path.read_text().replace('openapi = "openapi.yaml"', top)
        path.write_text(f"{text}\n{end}\n")
        return path

    return write


@pytest.fixture
def interrupt():
    """Signals a command once its run is under way. Gives its status, output and survivors."""

    def run(*arguments, number=signal.SIGINT):
        command = [sys.executable, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, **pipes) as process:
            try:
                for _ in range(1200):
                    histories = Path().glob("reports/*/history.jsonl")
                    if any(b'"learnt"' in each.read_bytes() for each in histories):
                        break
                    time.sleep(0.05)
                children = psutil.Process(process.pid).children(recursive=True)
                assert children
                process.send_signal(number)
                output = process.communicate(timeout=60)[0]
            finally:
                process.kill()
        return process.returncode, output, [each for each in children if each.is_running()]

    return run


def pytest_configure(config):
    config.pluginmanager.import_plugin("pytester")
