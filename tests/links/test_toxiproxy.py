"""Toxiproxy as a process that can be shared, missing, dead or hung."""

import asyncio
import signal
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil
import pytest

from chargeproof.errors import RunStopped, SetupError
from chargeproof.hosts import Hosts
from chargeproof.links import toxiproxy, toxiproxy_api
from chargeproof.links.protocol import Address
from chargeproof.links.toxiproxy import Toxiproxy
from chargeproof.ports import free_port
from support.toxiproxy import require_toxiproxy


class Shared:
    """A running server on which someone else has an impaired proxy."""

    def __init__(self, process, api):
        self.process, self.api, self.url = process, api, str(api.base_url)
        for _ in range(500):
            with suppress(httpx.ConnectError):
                api.get("/version")
                break
            time.sleep(0.02)
        api.post("/proxies", json={"name": "theirs", "listen": "127.0.0.1:0", "upstream": ":1"})
        api.post("/proxies/theirs/toxics", json={"type": "latency", "attributes": {"latency": 7}})
        self.at_first = self.proxies()
        assert len(self.at_first["theirs"]["toxics"]) == 1

    def proxies(self):
        return self.api.get("/proxies").json()


@pytest.fixture
def shared():
    require_toxiproxy()
    port = free_port()
    command = ["toxiproxy-server", "-host", "127.0.0.1", "-port", str(port)]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as api,
    ):
        try:
            yield Shared(process, api)
        finally:
            process.kill()


async def test_two_runs_share_a_server_and_touch_only_their_own_proxies(wire, shared):
    one, other = [await wire.injector("toxiproxy", shared.url) for _ in range(2)]
    links = [await injector.link(wire.address) for injector in (one, one, other)]
    await links[0].impair("swallow-reply")
    await links[1].close()
    assert len(shared.proxies()) == 3
    await one.close()
    await wire.exchange(*await wire.connect(links[2]))
    await other.close()
    assert shared.proxies() == shared.at_first


async def test_cancellation_leaves_no_proxy_behind(wire, shared):
    injector = await wire.injector("toxiproxy", shared.url)
    opening = [asyncio.create_task(injector.link(wire.address)) for _ in range(50)]
    await opening[10]
    closing = asyncio.create_task(injector.close())
    for _ in range(3):
        await asyncio.sleep(0)
        for task in [*opening, closing]:
            task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await closing
    assert shared.proxies() == shared.at_first
    await asyncio.gather(*opening, return_exceptions=True)


async def test_a_cancelled_impairment_can_still_be_healed(wire, shared):
    link = await (await wire.injector("toxiproxy", shared.url)).link(wire.address)
    impairing = asyncio.create_task(link.impair("close-request"))
    await asyncio.sleep(0)
    impairing.cancel()
    await link.heal()
    await wire.exchange(*await wire.connect(link))


def test_a_program_that_exits_without_closing_leaves_no_proxy(shared):
    script = f"""if True:
        import sys, uvloop
        from chargeproof.links.toxiproxy import Address, Hosts, Toxiproxy
        assert not {{"toxiproxy", "requests"}} & set(sys.modules), "imported before it is used"
        async def main():
            injector = await Toxiproxy.start({shared.url!r}, Hosts())
            await injector.link(Address("127.0.0.1", 1))
        uvloop.run(main())
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
    assert shared.proxies() == shared.at_first


@pytest.mark.parametrize("own", [True, False])
@pytest.mark.parametrize(
    ("blow", "symptom"), [(signal.SIGKILL, "cannot be reached"), (signal.SIGSTOP, "did not answer")]
)
async def test_a_dead_or_hung_server_stops_the_run_and_closing_returns(
    wire, shared, monkeypatch, caplog, own, blow, symptom
):
    others = set(psutil.Process().children())
    injector = await wire.injector("toxiproxy", None if own else shared.url)
    link = await injector.link(wire.address)
    [server] = set(psutil.Process().children()) - others or [psutil.Process(shared.process.pid)]
    monkeypatch.setattr(toxiproxy_api, "ANSWER_SECONDS", 0.3)
    server.send_signal(blow)
    while server.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE):
        await asyncio.sleep(0.01)
    calls = [link.heal(), link.impair("lag"), injector.check()]
    calls += [injector.link(wire.address) for _ in range(50)]
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        assert isinstance(outcome, RunStopped)
        assert symptom in str(outcome)
    await link.close()
    await injector.close()
    assert server.is_running() != own
    assert ("may still hold proxies" in caplog.text) != own


async def test_a_proxy_that_someone_deleted_stops_the_run(wire, shared):
    injector = await wire.injector("toxiproxy", shared.url)
    await injector.link(wire.address)
    [ours] = shared.proxies().keys() - shared.at_first.keys()
    shared.api.delete(f"/proxies/{ours}")
    with pytest.raises(RunStopped, match=f"lost or disabled {ours}"):
        await injector.check()


async def test_a_toxic_that_did_not_take_stops_the_run(wire, shared, monkeypatch):
    monkeypatch.setitem(toxiproxy.TOXICS["lag"].attributes, "latancy", 50)
    injector = await wire.injector("toxiproxy", shared.url)
    with pytest.raises(RunStopped, match="does not hold the toxics"):
        await (await injector.link(wire.address)).impair("lag")
    await injector.close()
    assert shared.proxies() == shared.at_first


async def test_proxy_variables_are_ignored(wire, shared, monkeypatch):
    for name in ("http_proxy", "all_proxy", "no_proxy"):
        for spelling in (name, name.upper()):
            monkeypatch.setenv(spelling, "" if name == "no_proxy" else f"http://{wire.address}")
    await (await wire.injector("toxiproxy", f" {shared.url.upper()}/ ")).check()


async def test_a_server_whose_proxies_are_out_of_reach_is_a_set_up_error(wire, shared, monkeypatch):
    create = toxiproxy_api.Api.create

    async def create_elsewhere(*arguments):
        return (await create(*arguments))[0], free_port()

    monkeypatch.setattr(toxiproxy_api.Api, "create", create_elsewhere)
    with pytest.raises(SetupError, match="--network host"):
        await Toxiproxy.start(shared.url, Hosts())
    assert shared.proxies() == shared.at_first


async def test_a_missing_or_broken_program_says_what_to_do(wire, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match=r"not on PATH.*Shopify/toxiproxy/releases"):
        await Toxiproxy.start(None, Hosts())
    (tmp_path / "toxiproxy-server").write_text("#!/bin/sh\nexit 7\n")
    (tmp_path / "toxiproxy-server").chmod(0o755)
    with pytest.raises(SetupError, match="exited with 7"):
        await Toxiproxy.start(None, Hosts())


@pytest.mark.parametrize(
    "answer", ["200 OK\r\n\r\n<html>", "200 OK\r\n\r\n[]", "404 No\r\n\r\n", "500 No\r\n\r\n{}", ""]
)
async def test_a_listener_that_is_not_toxiproxy_is_a_set_up_error(wire, answer):
    async def reply(reader, writer):
        await reader.read(65536)
        writer.write(f"HTTP/1.0 {answer}".encode())
        writer.close()

    async with await asyncio.start_server(reply, "127.0.0.1", 0) as server:
        with pytest.raises(SetupError, match="Check --toxiproxy-url"):
            await Toxiproxy.start(str(Address(*server.sockets[0].getsockname())), Hosts())


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("http://toxiproxy.invalid:8474", "--allow-host toxiproxy.invalid"),
        *[(url, "plain host and port") for url in ("", "https://localhost", "localhost:port")],
        *[(url, "plain host and port") for url in ("http://me:pw@localhost", "localhost/api")],
    ],
)
async def test_a_bad_or_unlisted_url_is_refused_before_any_call(wire, monkeypatch, url, advice):
    monkeypatch.setattr(toxiproxy, "Api", lambda server: pytest.fail(f"would call {server}"))
    with pytest.raises(SetupError, match=advice):
        await Toxiproxy.start(url, Hosts())


async def test_a_remote_server_is_never_pointed_at_its_own_loopback(wire, monkeypatch):
    monkeypatch.setattr(toxiproxy_api.Api, "_send", lambda *_: {})
    injector = await Toxiproxy.start("toxiproxy.invalid", Hosts(["toxiproxy.invalid"]))
    with pytest.raises(SetupError, match="its own machine"):
        await wire.closing(injector).link(wire.address)
