"""Mutation-test the model and the judge: `python -m tasks.mutate --most 200 --seed 1`.

Each mutant is one small edit in a temporary copy of the source. It is killed if a pure test fails.
"""

import argparse
import ast
import copy
import os
import random
import shutil
import signal
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.util import cache_from_source
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

import pytest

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
SWAPS: Final[dict[type[ast.AST], tuple[type[Any], ...]]] = {
    ast.Lt: (ast.LtE, ast.GtE),
    ast.LtE: (ast.Lt, ast.Gt),
    ast.Gt: (ast.GtE, ast.LtE),
    ast.GtE: (ast.Gt, ast.Lt),
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
    ast.And: (ast.Or,),
    ast.Or: (ast.And,),
    ast.Add: (ast.Sub,),
    ast.Sub: (ast.Add,),
    ast.Mult: (ast.Div,),
    ast.Div: (ast.Mult,),
}


@dataclass(frozen=True)
class Mutant:
    path: Path
    tests: tuple[str, ...]
    original: ast.expr
    edited: ast.expr

    def apply(self, source: bytes) -> bytes:
        """The parser gives columns in bytes."""
        node, lines = self.original, source.splitlines(keepends=True)
        assert node.end_lineno and node.end_col_offset
        start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
        end = sum(map(len, lines[: node.end_lineno - 1])) + node.end_col_offset
        return source[:start] + f"({ast.unparse(self.edited)})".encode() + source[end:]

    def __str__(self) -> str:
        place = f"{self.path.parent.name}/{self.path.name}:{self.original.lineno}"
        return f"{place}  {ast.unparse(self.original)}  ->  {ast.unparse(self.edited)}"


def edits(node: ast.expr) -> Iterator[ast.expr]:
    match node:
        case ast.Compare(left, operators, comparators):
            for index, operator in enumerate(operators):
                for other in SWAPS[type(operator)]:
                    swapped = [*operators[:index], other(), *operators[index + 1 :]]
                    yield ast.Compare(left, swapped, comparators)
        case ast.BoolOp() | ast.BinOp():
            for other in SWAPS.get(type(node.op), ()):
                edited = copy.copy(node)
                edited.op = other()
                yield edited
        case ast.UnaryOp(ast.Not(), operand):
            yield operand
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(int(number) | float(number)):
            yield ast.Constant(number + 1)


def expressions(node: ast.AST) -> Iterator[ast.expr]:
    """All but the wording of messages and the options of dataclasses."""
    if isinstance(node, ast.expr):
        yield node
    for child in ast.iter_child_nodes(node):
        option = isinstance(child, ast.keyword) and child.arg in ("frozen", "slots", "eq")
        if not option and not isinstance(child, ast.JoinedStr):
            yield from expressions(child)


def mutants(root: Path) -> list[Mutant]:
    return [
        Mutant(path, tests, node, edited)
        for pattern, tests in TESTS.items()
        for path in sorted((root / PACKAGE).glob(pattern))
        for node in expressions(ast.parse(path.read_bytes()))
        for edited in edits(node)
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


def survives(root: Path, mutant: Mutant) -> bool:
    source, compiled = mutant.path.read_bytes(), Path(cache_from_source(mutant.path))
    try:
        mutant.path.write_bytes(mutant.apply(source))
        compiled.unlink(missing_ok=True)
        return passes(root, mutant.tests)
    finally:
        mutant.path.write_bytes(source)
        compiled.unlink(missing_ok=True)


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
        for mutant in sample:
            if survives(root, mutant):
                print(f"survived  {mutant}")
            else:
                killed += 1
    print(f"Killed {killed} of {len(sample)}, drawn from {len(possible)} mutants.")


if __name__ == "__main__":
    main()
