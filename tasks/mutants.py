"""Mutants: small mechanical edits of Python source, one at a time."""

import ast
import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any, Final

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
    original: ast.expr | ast.stmt
    edited: ast.expr | ast.Pass

    def apply(self, source: bytes) -> bytes:
        """The parser gives columns in bytes."""
        node, lines = self.original, source.splitlines(keepends=True)
        assert node.end_lineno and node.end_col_offset
        start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
        end = sum(map(len, lines[: node.end_lineno - 1])) + node.end_col_offset
        text = "pass" if isinstance(self.edited, ast.Pass) else f"({ast.unparse(self.edited)})"
        return source[:start] + text.encode() + source[end:]

    @contextmanager
    def in_place(self) -> Iterator[None]:
        source, compiled = self.path.read_bytes(), Path(cache_from_source(self.path))
        try:
            self.path.write_bytes(self.apply(source))
            compiled.unlink(missing_ok=True)
            yield
        finally:
            self.path.write_bytes(source)
            compiled.unlink(missing_ok=True)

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


def nodes(node: ast.AST) -> Iterator[ast.AST]:
    """All but the wording of messages and the options of dataclasses."""
    yield node
    for child in ast.iter_child_nodes(node):
        option = isinstance(child, ast.keyword) and child.arg in ("frozen", "slots", "eq")
        if not option and not isinstance(child, ast.JoinedStr):
            yield from nodes(child)


def changes(path: Path) -> list[Mutant]:
    """Each operator swapped, `not` dropped, truth value flipped and number raised by one."""
    return [
        Mutant(path, node, edited)
        for node in nodes(ast.parse(path.read_bytes()))
        if isinstance(node, ast.expr)
        for edited in edits(node)
    ]


def deletions(path: Path) -> list[Mutant]:
    """Each statement of a function that acts or leaves early, replaced by `pass`."""
    functions = ast.FunctionDef | ast.AsyncFunctionDef
    statements = {
        node: None
        for function in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(function, functions)
        for node in ast.walk(function)
        if isinstance(node, ast.stmt) and _can_go(node, function)
    }
    return [Mutant(path, node, ast.Pass()) for node in statements]


def _can_go(node: ast.stmt, function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """Without a name's binding or its last `return`, a function would only crash."""
    match node:
        case ast.Expr(ast.Call() | ast.Await()) | ast.Assign([ast.Attribute() | ast.Subscript()]):
            return True
        case ast.Return():
            return node is not function.body[-1]
    return isinstance(node, ast.AugAssign | ast.Raise | ast.Delete | ast.Break | ast.Continue)
