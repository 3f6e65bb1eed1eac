"""What a target file implies when its target is a command."""

from typing import Any, Final

# These have a value in `run` and `env`, beside the placeholders that have one anywhere.
IN_COMMANDS: Final = frozenset({"ref", "amount", "currency", "key", "intent", "credential"})

# A run of the command is the act, and its report is read as a reply is. No request is ever sent:
# the body only tells the planner that each intent has a marker and an amount.
ACT_OF_A_COMMAND: Final = {
    "request": "POST /",
    "json": ["{ref}", "{amount}", "{currency}"],
    "read": {"state": "$response.body#/outcome", "id": "$response.body#/id"},
    "states": {word: word for word in ("committed", "accepted", "failed", "unknown")},
}


def is_command(data: dict[str, Any]) -> bool:
    """Either sign is enough, so that a file with only one of them is told of the other."""
    target = data.get("target")
    says_so = str(data.get("contract")).strip().lower() == "client"
    return says_so or (isinstance(target, dict) and "run" in target)
