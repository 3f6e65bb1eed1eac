"""A target may give up on a lookup only after it has failed for longer than any other fault."""

import threading
from contextlib import suppress
from itertools import count

import pytest

from chargeproof.witness.arming import LASTS_FOR_CALLS
from support.shop import PROVIDER_ERRORS, ask


@pytest.mark.parametrize("gives_up", [True, False])
def test_a_search_that_keeps_failing_is_no_reason_to_send_again(bench, shop, gives_up):
    orders = {}

    def send(order):
        with suppress(*PROVIDER_ERRORS):
            order["id"] = shop.effect(order["charge"])

    def look_up(order):
        with suppress(*PROVIDER_ERRORS):
            order["id"] = ask(f"{shop.provider}/effects?q={order['charge']['reference']}")["id"]

    def follow(order):
        for tries in count():
            if "id" in order or tries == 400 or shop.closing.wait(0.02):
                return
            look_up(order)
            if gives_up and tries == LASTS_FOR_CALLS + 2 and "id" not in order:
                send(order)

    def charge(request):
        new = {"charge": request.json}
        key = request.headers.get("authorization"), request.headers["idempotency-key"]
        if (order := orders.setdefault(key, new)) is new:
            send(order)
            if "id" not in order:
                look_up(order)
            threading.Thread(target=follow, args=(order,), daemon=True).start()
        if order["charge"] != request.json:
            return 422, {}
        return (201, {"id": order["id"]}) if "id" in order else (502, {})

    shop.routes["POST /charges"] = charge
    del bench.act["read"]["amount"]
    bench.target |= {"watch": "3s", "settle-within": "2s"}
    bench.file["witness"]["lookup"] = {
        "request": "GET /effects",
        "read": {"key": "$request.query.q"},
        "reply": {"id": "{id}"},
        "may-lie": False,
    }
    ran = bench.sweep(faults="provider-reply-lost,provider-lookup")
    assert ran.broken == ["double-effect"] * gives_up, ran.output
    assert any(each.get("note") == "outage" for each in ran.events("fired"))
