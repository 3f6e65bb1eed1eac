import tomllib
from collections import Counter
from pathlib import Path

import pytest

from chargeproof.contracts import CONTRACTS
from chargeproof_fixtures import catalog
from support.manual import listed, page, prose, rows, ticked

OBLIGATIONS = {
    "idempotent": 16,
    "payment": 18,
    "budget": 40,
    "wallet": 42,
    "prepay": 33,
    "platform": 19,
    "client": 23,
}
DEFECTS = tomllib.loads(Path(__file__).with_name("obligations.toml").read_text(encoding="utf-8"))
RULES = {rule.id for contract in CONTRACTS.values() for rule in contract.rules}
HOW = "Rules, or why not"

pytestmark = pytest.mark.parametrize("name", CONTRACTS)


@pytest.fixture
def text(name):
    return page(f"contracts/{name}.md")


def test_a_page_names_every_rule_of_its_contract_and_no_other(name, text):
    assert set(ticked(prose(text))) & RULES == {rule.id for rule in CONTRACTS[name].rules}


def test_each_defect_breaks_a_rule_of_its_row(name, text):
    breaks = {variant.name: variant.breaks for variant in catalog.variants(name).values()}
    table = {row["#"]: row for row in rows(text, "Obligation")}
    cited = [(each, table[number]) for number, names in DEFECTS[name].items() for each in names]
    assert cited
    assert [each for each, row in cited if breaks.get(each) not in ticked(row[HOW])] == []


def test_the_obligations_are_all_there_and_counted_rightly(name, text):
    table = rows(text, "Obligation")
    assert [int(row["#"]) for row in table] == list(range(1, OBLIGATIONS[name] + 1))
    count = Counter(row["Checked"] for row in table)
    assert count.keys() <= {"yes", "partly", "no"}
    assert (
        f"Of {len(table)} obligations, {count['yes']} are checked, {count['partly']} partly,"
        f" and {count['no']} not."
    ) in text


def test_an_obligation_has_a_rule_or_the_reason_why_not(text):
    for row in rows(text, "Obligation"):
        assert bool(set(ticked(row[HOW])) & RULES) == (row["Checked"] != "no"), row
        assert row["Checked"] == "yes" or row[HOW].endswith("."), row


def test_the_operations_are_the_contracts(name, text):
    contract = CONTRACTS[name]
    assert listed(text, "Operation") == {*contract.words(*contract.required, *contract.optional)}
    required = [row["Operation"] for row in rows(text, "Operation") if row["Needed"] == "required"]
    assert tuple(ticked(" ".join(required))) == tuple(contract.words(*contract.required))
