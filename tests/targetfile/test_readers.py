"""Whatever a file holds, its reader gives a result or a SetupError."""

import json
from contextlib import suppress
from copy import deepcopy
from decimal import Decimal

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from chargeproof.contracts.binding import bind
from chargeproof.environment.known_secrets import known_secrets
from chargeproof.errors import SetupError
from chargeproof.history.store import History
from chargeproof.planning import scenarios
from chargeproof.report.conclusion import conclude
from chargeproof.targetfile import source
from chargeproof.targetfile.load import load
from chargeproof.witness.routes import Router
from support.bench import FILE, STARTED
from support.seeded import seeded

EXAMPLES = 150
WORDS = [
    *("", " ", "act", "effect", "routes", "use", "x", "stripe", "haltseal", "budget", "prepay"),
    *("read", "kind", "headers", "request", "json", "when", "has", "states", "outcomes", "also"),
    *("{key}", "{a b}", "{{ref}}", "${", "$response.body#$[", "$response.body#/id", "GET /{x y}"),
    *("\0", "é\u202e", "9" * 400 + "s", "crash", "patch", "set", "/json/0", "NaN"),
]
words = st.sampled_from(WORDS)
values = st.recursive(
    words | st.sampled_from([True, False, 0, -1, 2**62, 0.5, float("inf"), float("nan")]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=3,
)
edits = st.lists(st.tuples(st.integers(0, 999), st.none() | words, st.none() | values), max_size=3)

FULL = deepcopy(FILE) | {
    "target": STARTED | {"workers": [["worker"]], "replicas": 2, "lease": "1s"},
    "links": {"db": {"upstream": "127.0.0.1:1"}},
    "setup": {"login": {"request": "POST /in", "basic": ["a", "b"], "secret": "jwt"}},
    "probe": {"request": "GET /all", "read": {"id": "$response.body#/id"}},
    "money": {"format": "units", "price": "0.01", "other-currencies": ["jpy"]},
    "terms": {"price": 5, "budget": 20},
}
FULL["operations"]["get"] = {"outcomes": [{"is": "failed", "has": "evidence", "status": 200}]}
FULL["witness"] |= {"use": ["x", "stripe"], "callback": {"request": "POST /hook"}}
PRESET = {"contract": "prepay", "preset": "siglume", "target": STARTED, "witness": {"use": "x"}}
PLAN = {
    "steps": [{"fault": "crash", "patch": {"set": {"/json/a": 1}}}, {"do": "fund", "amount": "5"}],
    "intents": {"a": {"amount": "3", "billing": "greedy"}},
    "accounts": {"A": {"funds": "9"}},
}


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def edited(original, edits):
    """Each edit removes a value, replaces it, or puts another beside it."""
    data = deepcopy(original)
    for index, name, value in edits:
        if found := list(places(data)):
            holder, key = found[index * 7919 % len(found)]
            if value is None:
                del holder[key]
            else:
                holder[name if name and isinstance(holder, dict) else key] = deepcopy(value)
    return data


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("readers") / "file"


def read_target(file):
    binding = bind(load(file))
    known_secrets(binding)
    return binding.loaded.file.witness and Router(binding.loaded.file.witness.routes)


@pytest.mark.parametrize("original", [FULL, PRESET], ids=["full", "preset"])
def test_a_damaged_target_file_is_read_or_refused(file, original):
    @seeded(EXAMPLES)
    @given(edits)
    def read(edits):
        file.write_text(tomli_w.dumps(edited(original, edits)))
        with suppress(*[SetupError] * bool(edits)):
            read_target(file)

    read()


@seeded(EXAMPLES)
@given(edits)
def test_a_damaged_scenario_or_stored_plan_is_read_or_refused(file, edits):
    stored = {"format": 1, "contract": "budget", "rule": "overspend", "plan": PLAN}
    for text, reader in (
        (tomli_w.dumps(edited(PLAN, edits)), scenarios.read_scenario),
        (json.dumps(edited(stored, edits)), scenarios.read_stored),
    ):
        file.write_text(text)
        with suppress(*[SetupError] * bool(edits)):
            reader(file)


def test_a_damaged_history_is_judged_or_refused(bench, shop, file):
    ran = bench.replay({"fault": "provider-reply-lost"}, {})
    lines = (ran.folder / "history.jsonl").read_text().splitlines()

    @seeded(EXAMPLES)
    @given(edits, st.sets(st.integers(0, len(lines)), max_size=2))
    def judge(edits, dropped):
        kept = [json.loads(line) for index, line in enumerate(lines) if index not in dropped]
        file.write_text("".join(f"{json.dumps(event)}\n" for event in edited(kept, edits)))
        with suppress(*[SetupError] * bool(edits or dropped)):
            conclude(History.read(file))

    judge()


def test_a_history_with_an_unknown_kind_of_operation_is_refused(bench, shop, file):
    events = map(json.loads, (bench.replay().folder / "history.jsonl").read_text().splitlines())
    damaged = (each | {"kind": "jump"} if each["event"] == "sent" else each for each in events)
    file.write_text("".join(f"{json.dumps(each)}\n" for each in damaged))
    with pytest.raises(SetupError, match="no kind of operation"):
        conclude(History.read(file))


@seeded(100)
@given(st.binary(max_size=40), st.integers(0, 500))
def test_stray_bytes_are_read_or_refused(file, noise, at):
    text = tomli_w.dumps(FULL).encode()
    file.write_bytes(text[:at] + noise + text[at + len(noise) :])
    for reader in (read_target, scenarios.read_scenario, scenarios.read_stored, History.read):
        with suppress(SetupError):
            reader(file)


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (b"#" * (source.MAX_BYTES + 1), "over 1,000,000 bytes"),
        (b"a = " + b"[" * 41 + b"]" * 41, "more than 40 levels"),
        (b"a = " + b"[" * 100_000, "more than 40 levels"),
        (b"a = 1e9999999999999999999999", "not valid TOML"),
        (b'\ncontract = "caf\xe9"', "line 2: this is not UTF-8"),
        ('contract = "idempotent"'.encode("utf-16"), "Save it as UTF-8"),
        ('contract\u00a0= "idempotent"'.encode(), "non-breaking space"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_file_past_a_limit_or_in_another_encoding_is_refused(file, content, phrase):
    file.write_bytes(content)
    with pytest.raises(SetupError, match=phrase):
        load(file)


def test_a_number_with_a_fraction_is_exact(file):
    file.write_text(tomli_w.dumps(FILE | {"money": {"tolerance": 0.1}}))
    assert load(file).file.money.tolerance == Decimal("0.1")
