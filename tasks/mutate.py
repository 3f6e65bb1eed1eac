"""Mutation-test the model and the judge: `python -m tasks.mutate [--most 200 --seed 1]`.

A temporary copy of the source holds every mutant at once, each behind a switch. One run of the
pure tests shows which of them reach which switch. Each mutant then meets those tests, in a fork.
"""

import argparse
import ast
import gc
import os
import random
import shutil
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

import pytest

from .mutants import Mutant, changes

ROOT: Final = Path(__file__).parent.parent
PACKAGE: Final = Path("harness/chargeproof")
SOURCES: Final = ("model/ledger", "model/admission", "model/money", "rules/*", "judge/*")
TESTS: Final = ("tests/rules", "tests/judge", "tests/model")
SECONDS_FOR_A_MUTANT: Final = 60


class Switches:
    """The copy calls this as `__mutant__(number)` before each expression that has a mutant."""

    def __init__(self, on: int | None = None) -> None:
        self.on = on
        self.reached: set[int] = set()

    def __call__(self, number: int) -> bool:
        self.reached.add(number)
        return number == self.on


class Wiring(ast.NodeTransformer):
    """Turns `a < b` into `a <= b if __mutant__(7) else a < b`."""

    def __init__(self, mutants: dict[int, Mutant]) -> None:
        self.edits: dict[object, list[tuple[int, ast.expr]]] = defaultdict(list)
        for number, mutant in mutants.items():
            assert isinstance(mutant.edited, ast.expr)
            self.edits[self.span(mutant.original)].append((number, mutant.edited))

    @staticmethod
    def span(node: ast.expr | ast.stmt) -> object:
        return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset

    def visit(self, node: ast.AST) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node, ast.expr):
            for number, edited in self.edits.pop(self.span(node), ()):
                switch = ast.Call(ast.Name("__mutant__"), [ast.Constant(number)], [])
                node = ast.IfExp(switch, edited, node)
        return node


class Trials:
    """A pytest plugin that tries all mutants but those that act while a module is imported."""

    def __init__(self, switches: Switches, count: int) -> None:
        self.switches, self.count = switches, count
        self.survives: dict[int, bool] = {}

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        on_import = self.switches.reached
        reached: dict[pytest.Item, set[int]] = {}
        seconds: dict[pytest.Item, float] = {}
        for test in session.items:
            reached[test] = self.switches.reached = set()
            began = time.process_time()
            if not passes([test]):
                return True
            seconds[test] = time.process_time() - began
        quickest_first = sorted(seconds, key=seconds.__getitem__)
        gc.freeze()  # or each fork would copy all the memory that it inherits
        for number in set(range(self.count)) - on_import:
            self.switches.on = number
            tests = [test for test in quickest_first if number in reached[test]]
            self.survives[number] = in_a_fork(partial(passes, tests))
        return True


def passes(tests: Sequence[pytest.Item]) -> bool:
    for test in tests:
        test.ihook.pytest_runtest_protocol(item=test, nextitem=None)
        if test.session.testsfailed:
            return False
    return True


def in_a_fork(succeeds: Callable[[], bool]) -> bool:
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        signal.alarm(SECONDS_FOR_A_MUTANT)
        os._exit(0 if succeeds() else 1)
    finally:
        os._exit(1)


def pytest_passes(root: Path, switches: Switches, *plugins: object) -> bool:
    """Imports the copy for good, so it needs a process of its own."""
    os.chdir(root)
    sys.path.insert(0, str(root / PACKAGE.parent))
    vars(import_module("builtins"))["__mutant__"] = switches
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    options = ["-xqs", "--tb=no", "--noconftest", "-pno:cacheprovider", "-pno:logging"]
    return pytest.main([*options, *TESTS], list(plugins)) == pytest.ExitCode.OK


def try_after_import(root: Path, count: int) -> dict[int, bool]:
    trials = Trials(Switches(), count)
    if not pytest_passes(root, trials.switches, trials):
        sys.exit("The tests fail with no mutant. Fix them first.")
    return trials.survives


def survivors(root: Path, mutants: Sequence[Mutant]) -> list[Mutant]:
    for path in {mutant.path for mutant in mutants}:
        wiring = Wiring({n: mutant for n, mutant in enumerate(mutants) if mutant.path == path})
        path.write_bytes(ast.unparse(wiring.visit(ast.parse(path.read_bytes()))).encode())
    with ProcessPoolExecutor(1, get_context("fork")) as process:
        survives = process.submit(try_after_import, root, len(mutants)).result()
    for number in set(range(len(mutants))) - survives.keys():
        survives[number] = in_a_fork(partial(pytest_passes, root, Switches(on=number)))
    return [mutant for number, mutant in enumerate(mutants) if survives[number]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--most", type=int, default=sys.maxsize, help="draw only so many mutants")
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
        paths = [path for name in SOURCES for path in sorted((root / PACKAGE).glob(f"{name}.py"))]
        possible = [mutant for path in paths for mutant in changes(path)]
        drawn = random.Random(options.seed).sample(possible, min(options.most, len(possible)))
        alive = survivors(root, sorted(drawn, key=possible.index))
    for mutant in alive:
        print(f"survived  {mutant}")
    print(f"Killed {len(drawn) - len(alive)} of {len(drawn)}, drawn from {len(possible)} mutants.")


if __name__ == "__main__":
    main()
