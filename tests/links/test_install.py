"""Getting the real server, and what tests do without it."""

import runpy
from pathlib import Path

import pytest

from support.toxiproxy import require_toxiproxy

install = runpy.run_path(str(Path(__file__).parents[2] / "tasks" / "toxiproxy.py"))["install"]


def test_without_go_only_a_server_that_is_already_there_is_returned(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert install(tmp_path) is None
    (tmp_path / "toxiproxy-server").touch()
    assert install(tmp_path) == tmp_path / "toxiproxy-server"


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_server_skips_a_test_but_fails_it_in_ci(tmp_path, monkeypatch, ci, outcome):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="not on PATH") as got:
        require_toxiproxy()
    assert got.type is outcome.Exception
