"""Hosts and caps, with a stand-in transport that opens no socket."""

import asyncio
import time
from decimal import Decimal
from email.utils import formatdate

import httpx
import pytest

from chargeproof.errors import RunStopped, SetupError
from chargeproof.hosts import Hosts
from chargeproof.targetfile.schema import Limits
from chargeproof.transport import caps
from chargeproof.transport.caps import Caps
from chargeproof.transport.client import Client
from chargeproof.transport.outgoing import Outgoing

FAR = Outgoing("POST", "https://api.example.invalid/charges")


def stand_in(*allowed, **limits):
    def answer(request):
        asked.append(str(request.url))
        headers = {"Location": "http://other.example.invalid/"}
        return httpx.Response(307, headers=headers, stream=httpx.ByteStream(b""))

    asked, capped = [], Caps(Limits(**limits))
    return Client(
        Hosts(allowed), capped, 60, transport=lambda _: httpx.MockTransport(answer)
    ), asked


@pytest.fixture
def sleeps(monkeypatch):
    """Time stands still, except for the sleeps, which are listed."""
    slept = []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr(caps, "asyncio", type("", (), {"sleep": sleep}))
    monkeypatch.setattr(
        caps, "time", type("", (), {"monotonic": lambda: sum(slept), "time": time.time})
    )
    return slept


@pytest.mark.parametrize(
    "host",
    ["localhost.example.invalid", "127.0.0.1.example.invalid", "192.0.2.1", "[2001:db8::1]",
     "127.0.0.1@other.example.invalid", "sub.api.example.invalid"],
)  # fmt: skip
def test_only_loopback_and_named_hosts_are_called(host):
    client, asked = stand_in("api.example.invalid")
    for way in (client.call, client.send):
        with pytest.raises(SetupError):
            asyncio.run(way(Outgoing("GET", f"http://{host}/")))
    assert asked == []


@pytest.mark.parametrize(
    ("given", "host"),
    [
        (" API.example.invalid ", "api.example.invalid"),
        ("api.example.invalid:8443", "api.example.invalid"),
        ("https://api.example.invalid/v1", "api.example.invalid"),
        ("2001:db8::1", "2001:db8::1"),
        ("[2001:db8::1]:80", "2001:db8::1"),
    ],
)
def test_a_host_is_allowed_however_it_is_typed(given, host):
    assert Hosts([given]).allows(host)


def test_a_redirect_is_not_followed():
    client, asked = stand_in("api.example.invalid", "other.example.invalid")
    assert asyncio.run(client.call(FAR)).status == 307
    assert asked == [FAR.url]


def test_the_total_amount_is_capped_beyond_loopback_only():
    client, _ = stand_in("api.example.invalid", amount=100, rate=1e6)
    asyncio.run(client.admit(Outgoing("POST", "http://localhost/"), Decimal(1000)))
    asyncio.run(client.admit(FAR, Decimal(100)))
    with pytest.raises(RunStopped, match="cap on amount, 100"):
        asyncio.run(client.admit(FAR, Decimal("0.01")))


def test_requests_beyond_loopback_keep_to_the_rate(sleeps):
    client, _ = stand_in("api.example.invalid", rate=4)
    for _ in range(3):
        asyncio.run(client.admit(FAR))
    assert sleeps == [0, 0.25, 0.25]


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), (" 1.5 ", 1.5), ("soon", 0), ("-3", 0), (formatdate(0), 0)]
)
def test_retry_after_pauses_the_next_request(sleeps, header, seconds):
    capped = Caps(Limits())
    capped.retry_after(header)
    asyncio.run(capped.admit(remote=False, amount=None))
    assert sum(sleeps) == seconds


@pytest.mark.parametrize(
    "headers", [["121"], ["9" * 400], ["Fri, 01 Jan 2100 00:00:00 GMT"], ["110"] * 6]
)
def test_pauses_are_limited_singly_and_in_all(sleeps, headers):
    capped = Caps(Limits())
    with pytest.raises(RunStopped, match="Lift its rate limit"):
        for header in headers:
            capped.retry_after(header)
            asyncio.run(capped.admit(remote=False, amount=None))
