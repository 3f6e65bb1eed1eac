"""What the built-in link and the tap share."""

import asyncio
import socket
from contextlib import suppress

import psutil
import pytest

from chargeproof.links.protocol import Address
from chargeproof.links.tap import Tap

FLOOD = 256 << 20


async def open_link(wire):
    return await (await wire.injector("built-in")).link(wire.address)


async def open_tap(wire):
    return wire.closing(await Tap.open(Address("127.0.0.1", 0), await open_link(wire)))


async def flood(end):
    """How much could be sent before the sender was made to wait."""
    sent, block, refusals = 0, bytes(1 << 20), 0
    while sent < FLOOD and refusals < 20:
        refusals += 1
        with suppress(BlockingIOError):
            sent += end.raw.send(block)
            refusals = 0
        await asyncio.sleep(0.002)
    return sent


async def test_a_client_that_half_closes_still_gets_its_reply(wire):
    client, server = await wire.connect(await open_tap(wire))
    await client.send(b"request")
    client.raw.shutdown(socket.SHUT_WR)
    assert await server.rest() == (b"request", "closed")
    await server.send(b"reply")
    server.close()
    assert await client.rest() == (b"reply", "closed")


@pytest.mark.parametrize(("leave", "end"), [("close", "closed"), ("reset", "reset")])
@pytest.mark.parametrize("last_words", [b"", b"bye"])
@pytest.mark.parametrize("order", [1, -1])
async def test_closes_and_resets_pass_through_as_they_are(wire, leave, end, last_words, order):
    ends = await wire.connect(await open_tap(wire))
    await wire.exchange(*ends)
    leaver, other = ends[::order]
    await leaver.send(last_words)
    getattr(leaver, leave)()
    assert await other.rest() == (last_words, end)


@pytest.mark.parametrize("held", [False, True])
async def test_a_sender_waits_while_its_bytes_cannot_be_passed_on(wire, held):
    link = await open_link(wire)
    client, server = await wire.connect(link)
    if held:
        await link.impair("hold-request")
    sent = await flood(client)
    assert sent < FLOOD / 4
    client.close()
    await link.heal()
    assert len(await server.read(FLOOD)) == sent


async def test_a_link_closes_even_if_its_client_has_stopped_reading(wire):
    link = await open_link(wire)
    _, server = await wire.connect(link)
    await flood(server)
    await link.close()
    await asyncio.sleep(0.01)
    assert link.connections == set()


async def test_finished_connections_leave_no_socket_open(wire):
    tap = await open_tap(wire)
    before = psutil.Process().num_fds()
    for leave in ["close", "reset"] * 20:
        client, server = await wire.connect(tap)
        await wire.exchange(client, server)
        getattr(client, leave)()
        await server.rest()
        server.close()
    for _ in range(500):
        if psutil.Process().num_fds() <= before:
            break
        await asyncio.sleep(0.01)
    assert psutil.Process().num_fds() <= before
    assert tap.connections == set()
