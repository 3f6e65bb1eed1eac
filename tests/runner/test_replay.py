"""A stored finding that passes is taken for fixed, so one lucky pass must not be enough."""

from itertools import count
from uuid import uuid4

import pytest


@pytest.fixture
def stored(bench, shop):
    shop.forget_keys()
    path = bench.replay({}, {}).folder / "findings/1.json"
    del shop.key_of
    return str(path)


def replays(ran):
    return sum(event["purpose"] == "replay" for event in ran.events("began"))


def test_a_finding_that_passes_at_first_is_tried_until_it_recurs(bench, shop, stored):
    remembered, calls = shop.key_of, count()
    shop.key_of = lambda request: remembered(request) if next(calls) < 8 else uuid4()
    assert bench.reporting("replay", stored).broken == ["double-effect"]


def test_a_finding_that_is_fixed_passes_ten_times_and_a_scenario_once(bench, stored):
    fixed = bench.reporting("replay", stored)
    assert (fixed.status, replays(fixed)) == (0, 10)
    assert replays(bench.replay({}, {})) == 1
