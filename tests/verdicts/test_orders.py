"""An order that may be tried under several keys, and is settled by webhook."""

import threading
from uuid import uuid4

import pytest


@pytest.mark.parametrize(("heeds_old_news", "broken"), [(False, []), (True, ["double-effect"])])
def test_old_news_of_a_failure_must_not_reopen_an_order(
    bench, shop, unshrunk, heeds_old_news, broken
):
    tries, busy, lock = {}, set(), threading.Lock()

    def pay(request):
        key, order = shop.key_of(request), request.json["order"]
        with lock:
            if key not in tries:
                if order in busy:
                    return 422, {"error": "it is paid, or being paid"}
                busy.add(order)
                tries[key] = shop.ask_provider("/effects", request.json) | request.json
            is_same = request.json.items() <= tries[key].items()
            return (200, tries[key]) if is_same else (422, {"error": "other content"})

    def hear(request):
        with lock:
            [known] = (each for each in tries.values() if each["id"] == request.json["id"])
            is_news, known["state"] = known["state"] == "pending", request.json["state"]
            if known["state"] == "failed" and (is_news or heeds_old_news):
                busy.discard(known["order"])
        return 200, {}

    bench.file["terms"] = {"job-within": "500ms"}
    shop.routes |= {"POST /charges": pay, "POST /hooks": hear}
    shop.routes["POST /orders"] = lambda _: (200, {"id": uuid4().hex})
    opens = {"per": "intent", "request": "POST /orders", "read": {"cart": "$response.body#/id"}}
    bench.file["setup"], bench.act["json"]["order"] = {"order": opens}, "{cart}"
    bench.act["read"] = {"evidence": "$response.body#/id", "state": "$response.body#/state"}
    bench.act["states"] = {"committed": "paid", "accepted": "pending", "failed": "failed"}
    shown = {"id": "{id}", "state": "{status}"}
    words = {"pending": "pending", "succeeded": "paid", "failed": "failed"}
    bench.file["witness"]["effect"] |= {"reply": shown, "statuses": words}
    bench.file["witness"]["callback"] = {"request": "POST /hooks", "json": shown}
    ran = bench.sweep(faults="provider-slow,provider-fails-later")
    assert ran.broken == broken, ran.output
