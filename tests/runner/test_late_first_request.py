"""Another plan's restart may hold up a plan's first request, which is itself to come late."""

import asyncio

from chargeproof.runner.calls import Calls


def test_the_plan_goes_on_before_its_request_is_on_record(bench, shop, monkeypatch):
    send = Calls.send

    async def once_the_target_is_up(*arguments, **options):
        await asyncio.sleep(0.01)
        return await send(*arguments, **options)

    monkeypatch.setattr(Calls, "send", once_the_target_is_up)
    bench.replay({"fault": "request-late"}, {}).assert_passed()
