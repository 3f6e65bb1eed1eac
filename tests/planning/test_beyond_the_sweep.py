"""Exploration earns its place: some defects pass the whole sweep, and a default run finds them.

To be quick, this explores with one seed. It sweeps one server for each contract, which has all such
defects at once, with only the faults that decline a job or leave it in doubt.
`python -m tasks.matrix --explored --seeds 1-10` sweeps each alone and in full, and tries ten seeds.
"""

import tomllib
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

import msgspec
import pytest

from chargeproof.engine import phases
from chargeproof.model.choices import StepChoices
from chargeproof.planning.machine import explore
from chargeproof_fixtures import catalog

DEFECTS = [
    (contract, variant)
    for contract in catalog.PACKAGES
    for variant in catalog.variants(contract).values()
    if variant.needs_exploring
]
# To end early, a run takes the plans that hold this word most often first.
LIKELY = {
    "evicts-old-attempts": b"cost",
    "roll-up-counts-twice": b"cost",
    "sweeper-frees-overtaken": b"provisional",
    "recovery-queue-overflows": b"provisional",
    "top-up-from-stale-total": b"fund",
    "archive-rounds-up": b"amount",
    "recovery-remembers-one-bill": b"recover",
    "remembers-refused-content": b"change",
    "hot-keys-span-tenants": b"stranger",
}
WITH_ALL_DEFECTS = {
    "budget": """
from chargeproof_fixtures.budget.app import build
from chargeproof_fixtures.budget.defects.histories import DEFECTS
parts = {}
for defect in DEFECTS:
    for override in defect.build.args:
        parts.setdefault(override.__base__, []).append(override)
app = build(*(type("All", tuple(overrides), {}) for overrides in parts.values()))
""",
    "idempotent": """
from chargeproof_fixtures.charges.defects.histories import DEFECTS
app = type("All", tuple(defect.build.__self__ for defect in DEFECTS), {}).build()
""",
}
SERVE = """
import os, aiohttp.web
aiohttp.web.run_app(app, host="127.0.0.1", port=int(os.environ["PORT"]), backlog=512)
"""


def use(bench, contract, variant):
    """Checking replies against the document is costly, and bears on no defect here."""
    bench.file = tomllib.loads(catalog.write_target(contract, variant, Path()).read_text())
    del bench.file["openapi"]
    return bench.file["target"]


def test_there_are_at_least_eight():
    assert len(DEFECTS) >= 8
    assert {contract for contract, _ in DEFECTS} == WITH_ALL_DEFECTS.keys()


@pytest.mark.parametrize("contract", WITH_ALL_DEFECTS)
def test_the_sweep_misses_them(bench, contract):
    Path("all.py").write_text(WITH_ALL_DEFECTS[contract] + SERVE)
    use(bench, contract, "none")["start"] = ["{python}", "all.py"]
    ran = bench.sweep(faults="provider-decline,provider-reply-lost")
    assert ran.broken == [], ran.output
    held = {variant.breaks for each, variant in DEFECTS if each == contract}
    assert {ran.statuses[rule] for rule in held} == {"passed"}


@cache
def drawn(choices, seed, count):
    plans = []
    explore(msgspec.json.decode(choices, type=StepChoices), seed, count, plans.append)
    return plans


@pytest.mark.usefixtures("unshrunk")
@pytest.mark.parametrize(("contract", "variant"), DEFECTS, ids=[each.name for _, each in DEFECTS])
def test_a_default_exploration_finds_each(bench, monkeypatch, contract, variant):
    @asynccontextmanager
    async def likeliest_first(choices, seed, count):
        async def in_order():
            plans, word = drawn(msgspec.json.encode(choices), seed, count), LIKELY[variant.name]
            for plan in sorted(plans, key=lambda each: -msgspec.json.encode(each).count(word)):
                yield plan

        yield in_order()

    monkeypatch.setattr(phases, "exploring", likeliest_first)
    use(bench, contract, variant.name)["concurrency"] = 2
    bench.write()
    ran = bench.reporting("run", "--phases", "explore", "--seed", "1", "--fail-fast")
    assert ran.statuses[variant.breaks] == "failed", ran.output
