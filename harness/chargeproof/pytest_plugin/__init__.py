"""The pytest plugin. Every pytest run loads it, so the harness is imported only when used."""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Final

import pytest

from .settings import OPTIONS, SHARED_FOLDER, SUMMARY

if TYPE_CHECKING:
    from ..api import Result, Runner

FILE_NAME: Final = "chargeproof.toml"
FOLDER_KEY: Final = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("chargeproof")
    for name, settings in OPTIONS.items():
        flag = (name.removesuffix("s") if settings.get("action") == "append" else name).replace(
            "_", "-"
        )
        group.addoption(f"--chargeproof-{flag}", dest=f"chargeproof_{name}", **settings)
    parser.addini("chargeproof_files", "Target files to run without being named.", type="paths")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "chargeproof: an item of a chargeproof target file")
    for path in config.getini("chargeproof_files"):
        if not path.is_file():
            raise pytest.UsageError(f"chargeproof_files lists {path}, which is not a file.")
        # One that lies outside `testpaths` would never be seen, and never fail.
        if config.args_source is pytest.Config.ArgsSource.TESTPATHS and not any(
            path.is_relative_to(config.rootpath / each) for each in config.args
        ):
            config.args.append(str(path))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """A run causes real effects, so a file that merely lies in a folder is left alone."""
    if file_path.suffix.lower() != ".toml":
        return None
    is_target = f".{file_path.name.lower()}".endswith(f".{FILE_NAME}")
    named = is_target and parent.session.isinitpath(file_path)
    listed = (path.resolve() for path in parent.config.getini("chargeproof_files"))
    if not named and file_path.resolve() not in listed:
        return None
    from .items import TargetFile

    return TargetFile.from_parent(parent, path=file_path)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Give all the workers of pytest-xdist one private folder, in which they share their runs."""
    if FOLDER_KEY not in node.config.stash:
        folder = TemporaryDirectory(prefix="chargeproof-")
        node.config.add_cleanup(folder.cleanup)
        node.config.stash[FOLDER_KEY] = folder.name
    node.workerinput[SHARED_FOLDER] = node.config.stash[FOLDER_KEY]


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    """A pass shows no text of its own, yet its seed, its limits and its evidence matter."""
    lines = [
        value
        for reports in terminalreporter.stats.values()
        for report in reports
        if isinstance(report, pytest.TestReport) and report.when == "call"
        for name, value in report.user_properties
        if name == SUMMARY
    ]
    if lines:
        terminalreporter.section("chargeproof")
    for line in lines:
        terminalreporter.line(str(line))


@pytest.fixture(scope="session")
def chargeproof_witness() -> str:
    """The URL at which the witness will listen. Start your server with it as its provider."""
    from ..api import witness_url

    return witness_url()


@pytest.fixture
def chargeproof_run(request: pytest.FixtureRequest) -> Runner:
    """chargeproof.run, with the command line's options. It fails the test unless the run passes."""
    from .runs import run_for

    def run(file: Any = FILE_NAME, **options: Any) -> Result:
        __tracebackhide__ = True
        result = run_for(request.node, file, **options)
        result.assert_passed()
        return result

    return run
