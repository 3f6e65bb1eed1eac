"""Generic code names no contract and no kind of operation, and no import is circular.

Many of those names are also plain English, or kinds of provider route. So a string counts by how
it could be used, and not by the words in it:

- One that code could compare or look up names what it spells: "fund", "quote pay", "role.fund".
- A sentence is only read by people. It names what it marks as a name: `fund`, [operations.fund].
- A kind of provider route, such as "lookup", is the provider's word where it is compared with the
  kind of a route or of a provider call. It is so throughout the witness, which is kept from the
  table of operations, unless it is put to the run's terms.
"""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path
from typing import get_args

import grimp
import jinja2
import pytest

import chargeproof
from chargeproof.contracts import CONTRACTS
from chargeproof.model.operations import KINDS
from chargeproof.targetfile.witness import RouteKind

HARNESS = Path(chargeproof.__file__).parent
GENERIC = ("runner", "witness", "judge", "report")
NAMES = {*CONTRACTS, *KINDS}
ROUTE_KINDS = set(get_args(RouteKind))
MARKED = re.compile(r"""(?:`|\[operations\.|\bcontract = ["'])([\w-]+)""")
PROVIDERS_KIND = re.compile(r"\b(route|arrived|made)\.kind$")


def spelt(text):
    if text.endswith(".json"):  # a file's name
        return set()
    words = re.split(r"[\s,]+", text.strip())
    if len(words) == 1 or NAMES.issuperset(words):
        return NAMES.intersection(re.split(r"[\s,.|:]+", text))
    return NAMES.intersection(MARKED.findall(text))


def strings(node, around=()):
    """Each with the nodes around it. A docstring is no string, and an f-string is one."""
    match node:
        case ast.Expr(ast.Constant()):
            return
        case ast.Constant(str(text)) if not isinstance(around[-1], ast.JoinedStr):
            yield node.lineno, text, around
        case ast.JoinedStr(parts):
            pieces = (part.value if isinstance(part, ast.Constant) else "{}" for part in parts)
            yield node.lineno, "".join(pieces), around
    for child in ast.iter_child_nodes(node):
        yield from strings(child, (*around, node))


def is_the_providers(package, around):
    lists = (ast.Tuple, ast.List, ast.Set)
    match next(node for node in reversed(around) if not isinstance(node, lists)):
        case ast.Compare(left) if PROVIDERS_KIND.search(ast.unparse(left)):
            return True
        case ast.Call(ast.Attribute(owner)) if ast.unparse(owner).endswith("terms"):
            return False
    return package == "witness"


def named_in_python(package, source):
    for line, text, around in strings(ast.parse(source)):
        for name in sorted(spelt(text)):
            if name not in ROUTE_KINDS or not is_the_providers(package, around):
                yield line, name


def named_in_template(source):
    tree = jinja2.Environment().parse(source)
    for node in tree.find_all((jinja2.nodes.Const, jinja2.nodes.TemplateData)):
        text = str(node.value) if isinstance(node, jinja2.nodes.Const) else f"<p> {node.data}"
        yield from ((node.lineno, name) for name in sorted(spelt(text)))


@pytest.fixture(scope="module")
def imports():
    """Those inside functions, and those made only for type checking, are among them."""
    packages = ("chargeproof", "chargeproof_fixtures", "chargeproof_scenarios")
    return grimp.build_graph(*packages, cache_dir=None)


@pytest.mark.parametrize("package", GENERIC)
def test_generic_code_names_no_contract_and_no_kind_of_operation(package):
    found = {
        path: list(named_in_python(package, path.read_text(encoding="utf-8")))
        for path in (HARNESS / package).rglob("*.py")
    } | {
        path: list(named_in_template(path.read_text(encoding="utf-8")))
        for path in (HARNESS / package).rglob("*.html")
    }
    assert found
    places = [f"{path}:{line} {name}" for path, named in found.items() for line, name in named]
    assert not places, "Ask the tables in model/ for a role or a flag:\n" + "\n".join(places)


def test_the_witness_is_kept_from_the_table_of_operations(imports):
    importers = imports.find_modules_that_directly_import("chargeproof.model.operations")
    assert importers
    assert [each for each in importers if each.startswith("chargeproof.witness")] == []


@pytest.mark.parametrize(
    ("package", "source", "named"),
    [
        ("runner", 'step.do == "fund"', ["fund"]),
        ("report", 'x = {"wallet": 1}', ["wallet"]),
        ("judge", 'x = "pay quote".split()', ["pay", "quote"]),
        ("runner", 'terms.has("intrude.get")', ["get"]),
        ("runner", "x = f'{story.of_kind(\"act\")} calls'", ["act"]),
        ("runner", 'x = f"{why}. Check [operations.clock]."', ["clock"]),
        ("report", 'x = "Send `resume` first."', ["resume"]),
        ("report", 'call.sent.kind == "lookup"', ["lookup"]),
        ("witness", 'self.terms.has("quote")', ["quote"]),
        ("witness", 'kind == "resume"', ["resume"]),
        ("report", 'visit.arrived.kind in ("lookup", "quote")', []),
        ("witness", 'armed.take(point, "lookup")', []),
        ("runner", 'x = "The balance could not be read."', []),
        ("report", 'x = f"lookup {shown}"', []),
        ("runner", 'def f():\n    """fund"""', []),
    ],
)
def test_a_name_is_told_from_a_route_and_from_plain_english(package, source, named):
    assert [name for _, name in named_in_python(package, source)] == named


def test_a_name_is_found_in_a_template():
    source = '<b>budget</b> {% if report.contract == "wallet" %}Add [operations.fund]{% endif %}'
    assert [name for _, name in named_in_template(source)] == ["wallet", "fund"]


def test_no_import_is_circular(imports):
    needs = {each: imports.find_modules_directly_imported_by(each) for each in imports.modules}
    order = list(TopologicalSorter(needs).static_order())  # raises CycleError, with the circle
    assert order.index("chargeproof.model.plan") < order.index("chargeproof.cli.running")
