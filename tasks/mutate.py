"""Mutation-test the model and the judge: `python -m tasks.mutate --most 200 --seed 1`.

Each mutant is one small edit in a temporary copy of the source. It is killed if a pure test fails.
"""

import argparse
import os
import random
import shutil
import signal
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

import pytest

from .mutants import Mutant, changes

ROOT: Final = Path(__file__).parent.parent
PACKAGE: Final = Path("harness/chargeproof")
TESTS: Final = {
    "model/ledger.py": ("tests/model/test_ledger.py",),
    "model/admission.py": ("tests/model/test_admission.py",),
    "model/money.py": ("tests/model/test_money.py",),
    "rules/*.py": ("tests/rules", "tests/judge"),
    "judge/*.py": ("tests/judge", "tests/rules/test_histories.py"),
}
SECONDS_FOR_A_MUTANT: Final = 60


def mutants(root: Path) -> list[tuple[Mutant, tuple[str, ...]]]:
    return [
        (mutant, tests)
        for pattern, tests in TESTS.items()
        for path in sorted((root / PACKAGE).glob(pattern))
        for mutant in changes(path)
    ]


def passes(root: Path, tests: tuple[str, ...]) -> bool:
    """In a fork, which has the libraries loaded already and imports the copy afresh."""
    sys.stdout.flush()
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        signal.alarm(SECONDS_FOR_A_MUTANT)
        os.chdir(root)
        sys.path.insert(0, str(root / PACKAGE.parent))
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        os._exit(pytest.main(["-xq", "--tb=no", "--noconftest", "-p", "no:cacheprovider", *tests]))
    finally:
        os._exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--most", type=int, default=200, help="how many mutants to draw")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.most < 1:
        parser.error("--most must be 1 or more.")
    os.nice(10)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    sys.dont_write_bytecode = False
    for library in ("hypothesis.stateful", "msgspec"):
        import_module(library)
    with TemporaryDirectory(prefix="chargeproof-mutants-") as folder:
        root = Path(folder)
        for part in (PACKAGE, "tests"):
            shutil.copytree(ROOT / part, root / part, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", root)
        if not all(passes(root, tests) for tests in TESTS.values()):
            sys.exit("The tests fail with no mutant. Fix them first.")
        possible = mutants(root)
        sample = random.Random(options.seed).sample(possible, min(options.most, len(possible)))
        killed = 0
        for mutant, tests in sample:
            with mutant.in_place():
                survived = passes(root, tests)
            if survived:
                print(f"survived  {mutant}")
            else:
                killed += 1
    print(f"Killed {killed} of {len(sample)}, drawn from {len(possible)} mutants.")


if __name__ == "__main__":
    main()
