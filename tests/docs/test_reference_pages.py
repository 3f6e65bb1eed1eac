import re
from decimal import Decimal
from typing import get_args

import click
import pytest
from pydantic import BaseModel

from chargeproof.cli import cli
from chargeproof.contracts import CONTRACTS
from chargeproof.history.events import Outcome
from chargeproof.model import faults, money, plan
from chargeproof.model.operations import IN_PLANS
from chargeproof.report.model import Status
from chargeproof.targetfile import placeholders
from chargeproof.targetfile.presets import available
from chargeproof.targetfile.schema import TargetFile
from chargeproof_fixtures import catalog
from support.manual import listed, page, rows, sections, ticked

# Where each table of the target file is described. It may leave inherited keys to another section.
SECTIONS = {
    "TargetFile": ("target-file.md", "Top level"),
    "Target": ("target-file.md", "[target]"),
    "Link": ("target-file.md", "[links.NAME]"),
    "Request": ("target-file.md", "Requests"),
    "Operation": ("target-file.md", "[operations.NAME]"),
    "Condition": ("target-file.md", "Outcomes"),
    "InvalidRequest": ("target-file.md", "Invalid requests"),
    "MoneyTable": ("target-file.md", "[money]"),
    "TermsTable": ("target-file.md", "[terms]"),
    "PricesTable": ("metered.md", "[prices]"),
    "Accounts": ("target-file.md", "[accounts]"),
    "Declared": ("target-file.md", "[declared]"),
    "WaiverTable": ("target-file.md", "[[waivers]]"),
    "Require": ("target-file.md", "[require]"),
    "Limits": ("target-file.md", "[limits]"),
    "Caller": ("auth.md", "[[callers]]"),
    "Setup": ("auth.md", "[setup.NAME]"),
    "Witness": ("witness.md", "[witness]"),
    "Route": ("witness.md", "Routes"),
    "Decline": None,  # a route's reply with another status
    "Refused": None,
    "Reply": ("witness.md", "Replies"),
    "Pages": ("witness.md", "Pages"),
    "Callback": ("witness.md", "Webhooks"),
    "Sign": ("witness.md", "Signatures"),
    "Event": ("witness.md", "Events"),
    "Variant": ("target-file.md", "Variants"),
    "OtherReply": ("witness.md", "Declines and other replies"),
    "Probe": ("witness.md", "[probe]"),
}


def models_under(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        inner = [field.annotation for field in annotation.model_fields.values()]
        yield annotation
    else:
        inner = get_args(annotation)
    for each in inner:
        yield from models_under(each)


MODELS = {model.__name__: model for model in models_under(TargetFile)}


def stated_defaults(text):
    return {key: row["Default"] for row in rows(text, "Key") for key in ticked(row["Key"])}


@pytest.mark.parametrize("name", [name for name in MODELS if SECTIONS.get(name, "missing")])
def test_a_tables_keys_and_defaults_are_its_models(name):
    model, (file, heading) = MODELS[name], SECTIONS[name]
    stated = stated_defaults(sections(page(file))[heading])
    inherited = model.__base__.model_fields if model.__base__.__name__ in SECTIONS else ()
    fields = {f.alias: f for key, f in model.model_fields.items() if key not in inherited}
    if name == "Witness":  # routes are written as tables of their own, and `use` adds some
        del fields["routes"], stated["use"]
    assert stated.keys() == fields.keys()
    for key, field in fields.items():
        if isinstance(field.default, float):
            assert stated[key] == f"`{field.default:g}s`", key
        elif isinstance(field.default, str | int | Decimal):
            assert stated[key].lower() == f"`{field.default}`".lower(), key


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
        ("target-file.md", "Format", get_args(money.Format)),
        ("target-file.md", "Preset", available("presets")),
        ("witness.md", "Provider", available("providers")),
        ("scenarios.md", "Control", plan.CONTROLS),
        ("scenarios.md", "By", get_args(plan.Who)),
        ("scenarios.md", "Change", get_args(plan.Change)),
        ("rules.md", "Status", get_args(Status)),
    ],
)
def test_a_list_of_words_is_whole(file, column, words):
    assert listed(page(file), column) == set(words)


@pytest.mark.parametrize(
    ("heading", "struct", "words"),
    [
        ("The file", plan.Plan, ()),
        ("Steps", plan.Step, IN_PLANS | set(get_args(plan.Park))),
        ("Intents", plan.Intent, get_args(plan.Billing) + get_args(plan.Funding)),
        ("Accounts", plan.Account, ()),
    ],
)
def test_every_field_of_a_scenario_is_described(heading, struct, words):
    text = sections(page("scenarios.md"))[heading]
    assert listed(text, "Key") == set(struct.__struct_fields__)
    assert set(words) <= set(ticked(text))


def test_the_faults_and_their_variants_are_all_listed_default_first():
    table = rows(page("faults.md"), "Fault")
    assert {row["Fault"].strip("`"): variants_in(row) for row in table} == faults.VARIANTS


def variants_in(row):
    return tuple(word for word in ticked(row["Variants"]) if word != "provider-timeout")


def test_each_kind_of_real_failure_has_defects_that_exist():
    table = rows(page("faults.md"), "Kind of failure")
    assert len(table) == 15
    for row in table:
        assert set(ticked(row["Brought out by"])) <= set(faults.ALL)
        assert ticked(row["Defects"])
        for contract, name in (each.split("/") for each in ticked(row["Defects"])):
            assert catalog.variants(contract)[name].breaks


def test_the_table_of_rules_is_the_codes():
    expected, apis = {}, ", ".join(name for name in CONTRACTS if name != "client")
    for contract in CONTRACTS.values():
        for rule in contract.rules:
            kind = "liveness" if rule.liveness else "safety"
            said = [rule.broken_when, "warning" if rule.severity == "warning" else kind, []]
            expected.setdefault(f"`{rule.id}`", said)[2].append(contract.name)
    assert expected == {
        row["Rule"]: [
            row["Broken when"],
            row["Kind"],
            row["Contracts"].replace("APIs", apis).split(", "),
        ]
        for row in rows(page("rules.md"), "Rule")
    }


def options_of(name):
    options = [each for each in cli.commands[name].params if isinstance(each, click.Option)]
    return {flag for option in options for flag in option.opts}


@pytest.mark.parametrize("name", cli.commands)
def test_a_commands_section_names_its_options_and_no_other(name):
    text = sections(page("cli.md"))[name]
    named = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(ticked(text))))
    if "every option of `run`" in text:
        named |= options_of("run") - {"--client"}
    assert named == options_of(name)
