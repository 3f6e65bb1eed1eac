"""A result must still be there when its caller asks again much later."""

import time

import pytest


@pytest.mark.parametrize(("kept_for", "broken"), [(60, []), (0.7, ["double-effect"])])
def test_a_watch_ends_with_a_retry_of_what_succeeded(bench, shop, unshrunk, kept_for, broken):
    first_seen = {}

    def charge(request):
        if time.time() - first_seen.setdefault(shop.key_of(request), time.time()) > kept_for:
            shop.free_key(request)
        return shop.charge(request)

    shop.routes["POST /charges"] = charge
    assert bench.replay({}, watch=1).broken == broken
