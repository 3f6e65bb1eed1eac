"""What both injectors must do alike."""

import asyncio
import random

import psutil
import pytest

from chargeproof.links import builtin, toxiproxy
from chargeproof.links.protocol import Address
from chargeproof.ports import free_port


async def open_link(wire, kind):
    return await (await wire.injector(kind)).link(wire.address)


async def test_a_healthy_link_carries_megabytes_intact_both_ways(wire, kind):
    injector = await wire.injector(kind)
    assert injector.name == kind
    client, server = await wire.connect(await injector.link(wire.address))
    up, down = random.randbytes(8 << 20), random.randbytes(8 << 20)
    *_, arrived, returned = await asyncio.gather(
        client.send(up), server.send(down), server.read(len(up)), client.read(len(down))
    )
    assert (arrived == up, returned == down) == (True, True)
    await injector.check()


@pytest.mark.parametrize(("how", "end"), [("close-request", "closed"), ("reset-request", "reset")])
async def test_a_cut_request_never_arrives(wire, kind, how, end):
    link = await open_link(wire, kind)
    await link.impair(how)
    client, server = await wire.connect(link)
    await client.send(b"charge")
    assert await client.rest() == (b"", end)
    assert (await server.rest())[0] == b""
    await link.heal()
    await wire.exchange(*await wire.connect(link))


@pytest.mark.parametrize(("how", "end"), [("close-reply", "closed"), ("reset-reply", "reset")])
async def test_a_cut_reply_follows_a_request_that_arrived(wire, kind, how, end):
    link = await open_link(wire, kind)
    await link.impair(how)
    client, server = await wire.connect(link)
    await client.send(b"charge")
    assert await server.read(6) == b"charge"
    assert await client.is_silent()
    await server.send(b"done")
    assert await client.rest() == (b"", end)
    await link.heal()
    await wire.exchange(*await wire.connect(link))


@pytest.mark.parametrize("how", ["close-request", "reset-request", "close-reply", "reset-reply"])
async def test_a_cut_hits_a_connection_that_was_already_open(wire, kind, how):
    link = await open_link(wire, kind)
    client, server = await wire.connect(link)
    await wire.exchange(client, server)
    await link.impair(how)
    sender, receiver = (client, server) if how.endswith("request") else (server, client)
    await sender.send(b"lost")
    end = "reset" if how.startswith("reset") and kind == "built-in" else "closed"
    assert await receiver.rest() == (b"", end)
    assert await sender.rest() == (b"", end)


@pytest.mark.parametrize("how", ["swallow-request", "swallow-reply"])
async def test_swallowed_bytes_leave_silence_and_healing_closes_the_connection(wire, kind, how):
    link = await open_link(wire, kind)
    client, server = await wire.connect(link)
    await wire.exchange(client, server)
    await link.impair(how)
    sender, receiver = (client, server) if how.endswith("request") else (server, client)
    await receiver.send(b"other way")
    assert await sender.read(9) == b"other way"
    await sender.send(b"lost")
    assert await receiver.is_silent()
    assert await sender.is_silent()
    await link.heal()
    assert [await client.rest(), await server.rest()] == [(b"", "closed")] * 2
    await wire.exchange(*await wire.connect(link))


async def test_a_held_request_arrives_on_healing_and_is_answered(wire, kind):
    link = await open_link(wire, kind)
    await link.impair("hold-request")
    client, server = await wire.connect(link)
    await client.send(b"charge")
    assert await server.is_silent()
    await link.impair("hold-request")
    assert await server.is_silent()
    await link.heal()
    assert await server.read(6) == b"charge"
    await wire.exchange(client, server)


@pytest.mark.parametrize("leave", ["close", "reset"])
async def test_a_held_request_arrives_whole_after_its_sender_has_left(wire, kind, leave):
    link = await open_link(wire, kind)
    await link.impair("hold-request")
    client, server = await wire.connect(link)
    for part in (b"head ", b"body"):
        await client.send(part)
        assert await server.is_silent()
    getattr(client, leave)()
    assert await server.is_silent()
    await link.heal()
    await link.close()
    assert (await server.rest())[0] == b"head body"


async def test_closing_a_link_drops_what_it_holds(wire, kind):
    link = await open_link(wire, kind)
    await link.impair("hold-request")
    client, server = await wire.connect(link)
    await client.send(b"charge")
    assert await server.is_silent()
    await link.close()
    assert await server.rest() == (b"", "closed")


async def test_a_lagging_reply_is_overtaken_by_a_later_request(wire, kind, monkeypatch):
    # A longer lag, so that the order of events shows it on a busy machine too.
    monkeypatch.setattr(builtin, "LAG_SECONDS", 1)
    monkeypatch.setitem(toxiproxy.TOXICS["lag"].attributes, "latency", 1000)
    link = await open_link(wire, kind)
    await link.impair("lag")
    client, server = await wire.connect(link)
    await server.send(b"reply")
    await server.send(b" and more")
    await client.send(b"request")
    assert await server.read(7) == b"request"
    server.close()
    assert await client.is_silent()
    assert await client.rest() == (b"reply and more", "closed")


async def test_a_sliced_reply_comes_in_pieces_and_healing_releases_the_rest(wire, kind):
    link = await open_link(wire, kind)
    await link.impair("slice")
    client, server = await wire.connect(link)
    reply = random.randbytes(30_000)
    await server.send(reply)
    pieces = [await client.chunk() for _ in range(20)]
    assert min(map(len, pieces)) <= 32
    await link.heal()
    start = b"".join(pieces)
    assert start + await client.read(len(reply) - len(start)) == reply


async def test_a_new_impairment_replaces_the_last(wire, kind):
    link = await open_link(wire, kind)
    await link.impair("close-request")
    await link.impair("lag")
    await wire.exchange(*await wire.connect(link))


async def test_an_upstream_that_is_down_closes_the_connection(wire, kind):
    link = await (await wire.injector(kind)).link(Address("127.0.0.1", free_port()))
    assert await (await wire.dial(link)).rest() == (b"", "closed")


async def test_fifty_links_fail_independently(wire, kind):
    injector = await wire.injector(kind)
    links = await asyncio.gather(*(injector.link(wire.address) for _ in range(50)))
    await asyncio.gather(*(link.impair("close-request") for link in links[::2]))
    arrived = []
    for link in links:
        client, server = await wire.connect(link)
        await client.send(b"x")
        arrived.append(await server.read(1))
    assert arrived == [b"", b"x"] * 25


async def test_closing_the_injector_leaves_no_port_connection_or_process(wire, kind):
    children = set(psutil.Process().children())
    injector = await wire.injector(kind)
    link = await injector.link(wire.address)
    client, server = await wire.connect(link)
    await wire.exchange(client, server)
    await injector.close()
    assert [await client.rest(), await server.rest()] == [(b"", "closed")] * 2
    with pytest.raises(ConnectionRefusedError):
        await wire.dial(link)
    assert set(psutil.Process().children()) <= children
    await link.close()
