import asyncio
from functools import partial

import pytest

from chargeproof.errors import RunStopped, SetupError
from chargeproof.links.protocol import Address
from chargeproof.links.tap import Tap


async def tapped_link(wire, kind="built-in"):
    link = await (await wire.injector(kind)).link(wire.address)
    return wire.closing(await Tap.open(Address("127.0.0.1", 0), link)), link


async def test_traffic_counts_connections_and_client_chunks_even_when_they_are_lost(wire, kind):
    tap, link = await tapped_link(wire, kind)
    assert tap.traffic == 0
    client, server = await wire.connect(tap)
    assert tap.traffic == 1
    await wire.exchange(client, server)
    assert tap.traffic == 2
    await link.impair("close-request")
    await client.send(b"lost")
    assert await client.rest() == (b"", "closed")
    assert tap.traffic == 3


async def test_a_fault_hits_the_nth_exchange_after_arming_on_any_connection(wire, kind):
    tap, link = await tapped_link(wire, kind)
    first, (client, server) = await wire.connect(tap), await wire.connect(tap)
    await wire.exchange(*first)
    tap.at_exchange(3, partial(link.impair, "close-request"))
    await wire.exchange(*first)
    await client.send(b"one request in two writes")
    await server.read(25)
    await wire.exchange(client, server)
    await client.send(b"third")
    assert await server.rest() == (b"", "closed")


async def test_a_links_reset_reaches_the_taps_client(wire, kind):
    tap, link = await tapped_link(wire, kind)
    await link.impair("reset-reply")
    client, server = await wire.connect(tap)
    await server.send(b"done")
    assert await client.rest() == (b"", "reset")


async def test_the_exchange_waits_for_the_action_which_runs_once(wire):
    tap, _ = await tapped_link(wire)
    gate = asyncio.Semaphore(0)
    tap.at_exchange(1, gate.acquire)
    client, server = await wire.connect(tap)
    for part in (b"head ", b"body"):
        await client.send(part)
        assert await server.is_silent()
    gate.release()
    assert await server.read(9) == b"head body"
    for _ in range(2):
        await wire.exchange(client, server)


async def test_a_disarmed_tap_does_nothing(wire):
    tap, link = await tapped_link(wire)
    tap.at_exchange(1, partial(link.impair, "close-request"))
    tap.disarm()
    await wire.exchange(*await wire.connect(tap))


async def test_a_failed_action_spares_the_exchange_and_is_raised_on_disarming(wire):
    async def fail():
        raise RunStopped("the injector died")

    tap, _ = await tapped_link(wire)
    tap.at_exchange(1, fail)
    await wire.exchange(*await wire.connect(tap))
    with pytest.raises(RunStopped, match="the injector died"):
        tap.disarm()


async def test_closing_ends_a_waiting_action_and_leaves_the_link_open(wire):
    tap, link = await tapped_link(wire)
    tap.at_exchange(1, asyncio.Event().wait)
    client, server = await wire.connect(tap)
    await client.send(b"request")
    assert await server.is_silent()
    await tap.close()
    assert await server.rest() == (b"", "closed")
    await wire.exchange(*await wire.connect(link))


async def test_a_port_in_use_is_named(wire):
    _, link = await tapped_link(wire)
    with pytest.raises(SetupError, match=f"Cannot listen on {wire.address}"):
        await Tap.open(wire.address, link)
