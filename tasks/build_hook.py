"""Stops an install on Windows, which lacks the signals and process groups that a run needs."""

import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class RefuseWindows(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform == "win32":
            sys.exit("chargeproof does not run on Windows itself. Install it in WSL: wsl --install")
