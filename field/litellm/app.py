"""LiteLLM proxy, no database: each model acct-N is a deployment with a $1 router budget."""

import json
import os
import sys
import tempfile
from pathlib import Path

state = Path(os.environ.get("STATE_DIR") or tempfile.mkdtemp(prefix="litellm-")).absolute()
state.mkdir(parents=True, exist_ok=True)
os.chdir(state)
for name in (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
):
    os.environ["LITELLM_LOCAL_" + name] = "True"  # otherwise fetched from the internet
for name in ("DATABASE_URL", "DATABASE_HOST", "REDIS_URL", "REDIS_HOST", "LITELLM_LICENSE"):
    os.environ.pop(name, None)
os.environ.update(HOME=str(state), LITELLM_MODE="PRODUCTION", HF_HUB_OFFLINE="1", DO_NOT_TRACK="1")

vendor = os.environ.get("VENDOR", "openai")
config = {
    "model_list": [
        {
            "model_name": f"acct-{n}",
            "model_info": {"id": f"acct-{n}"},
            "litellm_params": {
                "model": f"{vendor}/fake",
                "api_key": "fake",
                "timeout": 2,
                "api_base": os.environ["PROVIDER_URL"].rstrip("/") + ("/v1" * (vendor == "openai")),
                "input_cost_per_token": float(os.environ.get("INPUT_PRICE", "0")),
                "output_cost_per_token": 0.001,
                "max_budget": float(os.environ.get("BUDGET_USD", "1")),
                "budget_duration": "30d",
            },
        }
        for n in range(int(os.environ.get("ACCOUNTS", "40")))
    ],
    # Never reached: it is here so that GET /provider/budgets reports total spend.
    "router_settings": {
        "provider_budget_config": {vendor: {"budget_limit": 1e6, "time_period": "30d"}}
    },
    "litellm_settings": {"telemetry": False},
    "general_settings": {"master_key": "sk-field-gateway-local-test-key"},
}
if "NUM_RETRIES" in os.environ:
    config["router_settings"]["num_retries"] = int(os.environ["NUM_RETRIES"])
with Path("config.yaml").open("w") as f:
    json.dump(config, f)
cli = str(Path(sys.executable).with_name("litellm"))
os.execv(cli, [cli, "--config", "config.yaml", "--host", "127.0.0.1", "--port", os.environ["PORT"]])
