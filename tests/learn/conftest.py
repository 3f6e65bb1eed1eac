import os
import tomllib
from pathlib import Path
from unittest.mock import patch

import pytest

from chargeproof.learn import narrowing, trouble


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    """These targets do nothing in the background, and `learn` exports what it has hidden."""
    monkeypatch.setattr(trouble, "WATCH_SECONDS", 0.7)
    monkeypatch.setattr(narrowing, "STAGGER_SECONDS", 0.01)
    with patch.dict(os.environ):
        yield


@pytest.fixture
def learn(bench, shop):
    """Learns the running shop. Each curl is given as its path and its options."""

    def run(*curls, options=(), status=0):
        words = [word for each in curls for word in ("--curl", f"curl {shop.url}{each}")]
        ran = bench.command("learn", *words, "--listen", shop.provider[7:], *options)
        assert ran.status == status, ran.output
        file = Path("chargeproof.toml")
        ran.file = tomllib.loads(file.read_text()) if file.exists() else None
        return ran

    return run
