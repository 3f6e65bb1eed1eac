"""Inferrail in app mode (which adds its local read API), with telemetry off."""

import json
import os
import sys
import tempfile
from pathlib import Path

state = Path(os.environ.get("STATE_DIR") or tempfile.mkdtemp(prefix="inferrail-")).absolute()
(state / "inferrail").mkdir(parents=True, exist_ok=True)
os.chdir(state)
os.environ.update(HOME=str(state), XDG_DATA_HOME=str(state), FAKE_API_KEY="fake", DO_NOT_TRACK="1")
with Path("inferrail/local-api-token").open("w") as f:
    f.write("local-test-token")
with Path("inferrail.yaml").open("w") as f:
    json.dump(
        {
            "providers": {
                "fake": {
                    "type": "openai_compatible",
                    "api_key_env": "FAKE_API_KEY",
                    "base_url": os.environ["PROVIDER_URL"].rstrip("/") + "/v1",
                    "request_stream_usage": True,
                }
            },
            "routes": {"fake": {"provider": "fake", "model": "fake", "timeout_seconds": 2}},
            # The input price must be above zero; this one rounds to nothing.
            "pricing": {
                "fake": {
                    "fake": {
                        "input_usd_per_million": "0.000001",
                        "output_usd_per_million": "1000",
                        "source": "test",
                        "verified_date": "2026-01-01",
                    }
                }
            },
            "telemetry": {"sink": "none"},
            "usage_ping": {"enabled": False},
        },
        f,
    )
cli = str(Path(sys.executable).with_name("inferrail"))
os.execv(
    cli,
    [
        cli,
        "serve",
        "--config",
        "inferrail.yaml",
        "--app-mode",
        "--no-telemetry",
        "--host",
        "127.0.0.1",
        "--port",
        os.environ["PORT"],
    ],
)
