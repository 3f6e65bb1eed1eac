from typing import get_args

import pytest

from chargeproof.cli import cli
from chargeproof.history.events import Outcome
from chargeproof.model import faults, money, plan
from chargeproof.model.operations import IN_PLANS
from chargeproof.report.model import Status
from chargeproof.targetfile import placeholders
from chargeproof.targetfile.presets import available
from chargeproof_fixtures import catalog
from support.manual import PAGES, ROOT, label, listed, page, rows, sections, ticked
from tasks import docs


@pytest.mark.parametrize("path", PAGES, ids=label)
def test_the_generated_tables_are_current(path):
    text = path.read_text(encoding="utf-8")
    assert docs.refreshed(text) == text, "Run: python -m tasks.docs"


def test_a_stale_table_is_made_again():
    current = page("target-file.md")
    stale = current.replace("`lease` (`60s`)", "`lease` (`5s`)")
    assert stale != current
    assert docs.refreshed(stale) == current


def test_every_table_is_in_the_manual_once():
    shown = [name for path in PAGES for name in docs.MARKED.findall(path.read_text("utf-8"))]
    assert sorted(shown) == sorted(docs.tables())
    assert docs.WORDING.keys() <= set(shown)


@pytest.mark.parametrize(
    ("wording", "complaint"),
    [({}, "`new` needs a description"), ({"new gone": "Both."}, "the code lacks.*gone")],
)
def test_a_setting_with_no_meaning_and_a_meaning_with_no_setting_are_refused(wording, complaint):
    with pytest.raises(ValueError, match=complaint):
        docs.explained({"new": docs.Entry()}, wording)


def test_every_placeholder_and_read_name_is_described():
    text = page("target-file.md")
    names = {word.strip("{}") for word in listed(text, "Placeholder") if "NAME" not in word}
    assert names == placeholders.ANYWHERE | placeholders.IN_REQUESTS
    assert listed(text, "Name") == placeholders.REPLY_READS
    in_replies = listed(page("witness.md"), "In a reply")
    assert in_replies >= {f"{{{name}}}" for name in placeholders.IN_REPLIES}


@pytest.mark.parametrize(
    ("file", "column", "words"),
    [
        ("target-file.md", "Outcome", get_args(Outcome)),
        ("target-file.md", "Preset", available("presets")),
        ("witness.md", "Provider", available("providers")),
        ("scenarios.md", "Control step", plan.CONTROLS),
        ("scenarios.md", "By", get_args(plan.Who)),
        ("scenarios.md", "Change", get_args(plan.Change)),
        ("rules.md", "Status", get_args(Status)),
    ],
)
def test_a_list_of_words_is_whole(file, column, words):
    assert listed(page(file), column) == set(words)


@pytest.mark.parametrize(
    ("file", "heading", "words"),
    [
        ("target-file.md", "[money]", get_args(money.Format)),
        ("scenarios.md", "Steps", IN_PLANS | set(get_args(plan.Park))),
        ("scenarios.md", "Aimed faults", get_args(plan.Meets)),
        ("scenarios.md", "Intents", get_args(plan.Billing) + get_args(plan.Funding)),
    ],
)
def test_a_section_names_every_value_of_its_settings(file, heading, words):
    assert set(words) <= set(ticked(sections(page(file))[heading]))


def test_every_command_is_described():
    assert {usage.split()[0] for usage in listed(page("cli.md"), "Command")} == set(cli.commands)


def test_each_kind_of_real_failure_has_defects_that_exist():
    table = rows((ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8"), "Kind of failure")
    assert len(table) == 15
    for row in table:
        assert set(ticked(row["Brought out by"])) <= set(faults.ALL)
        assert ticked(row["Defects"])
        for contract, name in (each.split("/") for each in ticked(row["Defects"])):
            assert catalog.variants(contract)[name].breaks
