"""The Python API. Import these names from `chargeproof`."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol, Unpack

from ..cli.running import DEFAULT_FILE
from ..engine import launch
from ..errors import SetupError as SetupError
from ..history.story import Call as Call
from ..history.story import Story as Story
from ..model.plan import Account as Account
from ..model.plan import Intent as Intent
from ..model.plan import Plan as Plan
from ..model.plan import Step as Step
from ..planning import scenarios
from ..ports import free_port
from ..report.model import Finding as Finding
from ..report.model import Report as Report
from ..rules.rule import KEPT as KEPT
from ..rules.rule import Breach as Breach
from ..rules.rule import Rule as Rule
from ..rules.rule import Verdicts as Verdicts
from ..rules.rule import rule as rule
from . import user_rules
from .options import CheckOptions, ReplayOptions, RunOptions, StrPath, read_options
from .result import FindingWarning as FindingWarning
from .result import Result as Result
from .result import of_check, of_run
from .signals import as_guest


def run(file: StrPath = DEFAULT_FILE, **options: Unpack[RunOptions]) -> Result:
    """Test the target that `file` describes, and write the evidence.

    A broken rule is a result, not an exception: call `assert_passed()` on it. A bad file, option
    or set-up raises SetupError.
    """
    loaded, chosen = read_options(file, options, RunOptions)
    return of_run(as_guest(lambda heard: launch.run(loaded, chosen, interrupts=heard)))


def check(file: StrPath = DEFAULT_FILE, **options: Unpack[CheckOptions]) -> Result:
    """Make a few fault-free calls. A pass says that the set-up works, and no more."""
    loaded, chosen = read_options(file, options, CheckOptions)
    with TemporaryDirectory(prefix="chargeproof-") as scratch:
        chosen = replace(chosen, report_dir=Path(scratch))
        return of_check(as_guest(lambda heard: launch.check(loaded, chosen, interrupts=heard)))


def replay(
    plan: Plan | StrPath, file: StrPath = DEFAULT_FILE, **options: Unpack[ReplayOptions]
) -> Result:
    """Run one plan: a Plan, a file in an evidence folder's findings/, or a scenario file."""
    loaded, chosen = read_options(file, options, ReplayOptions)
    if isinstance(plan, Plan):
        steps = scenarios.Replay(user_rules.checked_plan(plan, "the plan"))
    else:
        steps = scenarios.read_for_replay(Path(plan), loaded)
    return of_run(as_guest(lambda heard: launch.replay(steps, loaded, chosen, interrupts=heard)))


def witness_url() -> str:
    """A free loopback URL. Start your server with it as its provider, and pass it as `witness`."""
    return f"http://127.0.0.1:{free_port()}"


class Runner(Protocol):
    """The type of the pytest fixture `chargeproof_run`."""

    def __call__(self, file: StrPath = ..., **options: Unpack[RunOptions]) -> Result: ...
