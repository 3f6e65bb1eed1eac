"""Prices, periods and pools, from the file's words to the terms that plans and rules go by."""

from decimal import Decimal
from pathlib import Path

import pytest

from chargeproof.contracts.binding import bind
from chargeproof.errors import SetupError
from chargeproof.model.prices import Prices
from chargeproof.runner.over_budget import wording
from chargeproof.targetfile.load import parse
from chargeproof.targetfile.source import Source

FUND = 'operations.fund = { request = "POST /", json = { id = "{order}", sum = "{amount}" } }\n'
BY_ADMIN = FUND.replace("{order}", "x").replace("{ request", '{ role = "admin", request')
SIZINGS = {"priced-input", "optional-ceiling", "sized-by-input", "one-size", "limit"}


def bound(text, preset="openai"):
    head = f'preset = "{preset}"\ntarget.start = ["x"]\n'
    admin = ', { role = "admin", headers.x-api-key = "root" }' if "admin" in text else ""
    head += 'callers = [{ values.model = "m", headers.x-api-key = "{account}" }' + admin + "]\n"
    return bind(parse(Source(Path("chargeproof.toml"), head + text)))


def test_with_no_prices_only_output_costs_and_the_routes_may_say_how_much():
    assert bound("").profile.terms.tariff == Prices(output=Decimal("0.001"))
    routes = (f'witness.{name}.money.price = "0.002"\n' for name in ("effect", "with-usage"))
    assert bound("".join(routes)).profile.terms.tariff == Prices(output=Decimal("0.002"))


@pytest.mark.parametrize(
    ("preset", "prices", "sizing", "budget"),
    [
        ("anthropic", 'output = "0.001"', "optional-ceiling limit", "1"),
        (
            "openai",
            'input = "3e-6", output = "15e-6"',
            "optional-ceiling limit priced-input",
            "0.06",
        ),
        ("openai-responses", 'call = "0.5"', "one-size", "2"),
        (
            "openai-embeddings",
            'input = "1e-6", output = "1"',
            "sized-by-input priced-input",
            "0.004",
        ),
    ],
)
def test_prices_decide_how_jobs_are_sized_and_what_accounts_get(preset, prices, sizing, budget):
    terms = bound(f"prices = {{ {prices} }}\n{FUND}", preset).profile.terms
    assert (terms.capabilities & SIZINGS, terms.budget) == (set(sizing.split()), Decimal(budget))
    assert terms.tariff.cached == terms.tariff.input


@pytest.mark.parametrize("text", ["", f"{FUND}terms.budget = 1"])
def test_a_budget_that_is_not_the_harnesss_to_choose_stands(text):
    assert bound(f'prices.output = "1e-6"\n{text}').profile.terms.budget == 1


def test_a_pool_may_follow_a_pattern():
    pool = bound('accounts.pool = { pattern = "sk-{n}", count = 3 }').loaded.file.accounts.pool
    assert pool == ["sk-0", "sk-1", "sk-2"]


@pytest.mark.parametrize(
    ("text", "gained"),
    [
        ('terms.period = "30d"', set()),
        ('terms.period = "5s"', {"period", "time"}),
        ('terms.period = "30d"\noperations.clock.request = "POST /"', {"period", "time", "window"}),
        (f"terms.cumulative = false\n{FUND}", {"top-up"}),
        # The caller's credentials name the account, unless an operator sends the top-up.
        (f"terms.cumulative = false\n{FUND.replace('{order}', 'x')}", {"top-up"}),
        (f"terms.cumulative = false\n{BY_ADMIN}", set()),
    ],
)
def test_periods_and_top_ups_need_their_means(text, gained):
    known = {"period", "time", "window", "top-up", "keyed-top-up"}
    assert bound(text).profile.terms.capabilities & known == gained


@pytest.mark.parametrize(
    ("preset", "text", "said"),
    [
        ("openai", "prices.input = 0", "nothing has a price"),
        ("openai", "prices = { input = 3, output = 15 }", "A price is for one token"),
        ("openai", 'prices.ouptut = "1"', "output"),
        ("openai", 'accounts.pool = { pattern = "sk", count = 3 }', "needs {n}"),
        ("openai", 'accounts.pool = { pattern = "{n}", count = 10001 }', "accounts.pool.count"),
        ("openai", 'terms.period = "0s"', "terms.period"),
        ("openai", 'prices.input = "1e-6"\noperations.act.json.n = "{amount}"', "put {ref} in"),
        ("openai-embeddings", "", r"give \[prices\]"),
        ("openai-embeddings", 'prices.output = "0.1"', "Price its `input`"),
        ("haltseal", 'prices.input = "0.1"\nwitness.effect.request = "POST /"', "counts no input"),
        ("stripe", 'prices.call = "1"', "has no budget"),
    ],
)
def test_a_mistake_is_named(preset, text, said):
    if preset == "haltseal":
        text += "\n[operations]\nfund = false\nalias = false"
    with pytest.raises(SetupError, match=said):
        bound(text, preset)


def test_a_refusals_wording_leaves_out_what_changes():
    def said(kind, message):
        return wording(
            f'{{"error": {{"type": "{kind}", "message": "{message}", "id": "r-{len(message)}"}}}}'
        )

    spent = said("limit", "Budget of acct-1 exceeded: 1.2 >= 1")
    assert spent == said("limit", "Budget of acct-22 exceeded: 0.95 >= 0.9")
    assert spent != said("limit", "Too many requests from acct-1")
