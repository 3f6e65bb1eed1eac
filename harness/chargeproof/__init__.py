"""Find double charges and invented success in gateway and publisher APIs.

The names in `__all__` are the whole public API. Each is imported when it is first used.
"""

import sys
from importlib import import_module
from types import ModuleType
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

    class _Lazy(ModuleType):
        def __getattr__(self, name):
            if name not in __all__:
                raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
            return getattr(import_module(".api", __name__), name)

        def __setattr__(self, name, value):
            # Importing a subpackage binds it here, and the one called `run` would hide run().
            if not (name in __all__ and isinstance(value, ModuleType)):
                super().__setattr__(name, value)

        def __dir__(self):
            return [*super().__dir__(), *__all__]

    sys.modules[__name__].__class__ = _Lazy
