"""For tests that need the real Toxiproxy server."""

import os
import shutil

import pytest


def require_toxiproxy() -> None:
    if shutil.which("toxiproxy-server"):
        return
    reason = "toxiproxy-server is not on PATH; nox builds it where Go is installed"
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
