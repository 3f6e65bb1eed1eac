"""Runs a machine. python -m bench.handwritten.suite CONTRACT VARIANT SEED also shrinks."""

import sys
from functools import partial
from typing import Any

import hypothesis
from hypothesis import HealthCheck, Phase
from hypothesis.errors import Flaky
from hypothesis.stateful import run_state_machine_as_test

from ..targets import Target, fixture
from .budget import Budget
from .idempotent import Charges
from .platform import Platform
from .prepay import Prepay
from .proxy import Proxy
from .rig import Machine, rigged
from .wallet import Wallet

EXAMPLES, STEPS = 30, 10
FOUND = 10  # an exit status that no crash gives
BINDINGS: dict[str, type[Machine]] = {
    "idempotent": Charges,
    "charges": Charges,
    "budget": Budget,
    "wallet": Wallet,
    "prepay": Prepay,
    "platform": Platform,
    "openai": Proxy,
}


def run(target: Target, seed: int, *, shrink: bool) -> None:
    settings = hypothesis.settings(
        max_examples=EXAMPLES,
        stateful_step_count=STEPS,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        deadline=None,
        database=None,
    )
    with rigged(target) as rig:
        machine: Any = hypothesis.seed(seed)(partial(BINDINGS[target.api], rig))
        run_state_machine_as_test(machine, settings=settings)


def failures(target: Target, seed: int) -> set[str]:
    """Hypothesis replays a failure. One that does not recur counts only if a second run fails."""
    for _ in range(2):
        try:
            run(target, seed, shrink=False)
        except AssertionError as failure:
            return {str(failure)}
        except Flaky:
            continue
        return set()
    return {"a failure that comes and goes"}


if __name__ == "__main__":
    try:
        run(fixture(sys.argv[1], sys.argv[2]), int(sys.argv[3]), shrink=True)
    except AssertionError:
        sys.exit(FOUND)
