"""Find double charges and invented success in gateway and publisher APIs.

The names in `__all__` are the whole public API. Each is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "KEPT",
    "Account",
    "Breach",
    "Call",
    "Finding",
    "FindingWarning",
    "Intent",
    "Plan",
    "Report",
    "Result",
    "Rule",
    "Runner",
    "SetupError",
    "Step",
    "Story",
    "Verdicts",
    "check",
    "replay",
    "rule",
    "run",
    "witness_url",
]

if TYPE_CHECKING:
    from .api import (
        KEPT,
        Account,
        Breach,
        Call,
        Finding,
        FindingWarning,
        Intent,
        Plan,
        Report,
        Result,
        Rule,
        Runner,
        SetupError,
        Step,
        Story,
        Verdicts,
        check,
        replay,
        rule,
        run,
        witness_url,
    )
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(".api", __name__), name)

    def __dir__():
        return [*globals(), *__all__]
