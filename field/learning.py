"""Having `learn` write a field target's file, from two curl commands and its start command."""

import subprocess
import sys
import time
import tomllib
from pathlib import Path
from typing import Final

from .environments import FIELD

FLAG: Final = "--learnt"
TOKENS: Final = {"TOKEN_A": "token-of-one-tenant", "TOKEN_B": "token-of-another"}
CURL: Final = (
    "curl http://localhost:8000/charges -H 'Idempotency-Key: abc-123' -H \"Authorization: Bearer"
    """ ${name}" --json '{{"amount": 1200, "currency": "usd", "reference": "order-1"}}'"""
)
REDIS: Final = "127.0.0.1:6379"


def learn(written: Path, learnt: Path, env: dict[str, str]) -> float:
    """How long it took. Of the file that was written by hand, it is told only how to start."""
    target = tomllib.loads(written.read_text())["target"]
    words = ["learn", "-o", str(learnt), "--openapi", str(FIELD / "openapi.yaml")]
    for name in TOKENS:
        words += ["--curl", CURL.format(name=name)]
    for name, value in target["env"].items():
        words += ["--env", f"{name}={value.replace('{links.redis}', REDIS)}"]
    began = time.monotonic()
    command = [sys.executable, "-m", "chargeproof", *words, "--", *target["start"]]
    subprocess.run(command, cwd=written.parent, env=env, check=False)
    return time.monotonic() - began
