import asyncio
import json
import os
import shutil
import socket
import ssl
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
import uvloop
from aiohttp import web

from chargeproof.errors import SetupError
from chargeproof.links.protocol import Address
from chargeproof.witness import intercept
from chargeproof.witness import proxied as connections
from chargeproof.witness.intercept import Interceptor

# Reserved names: a client that ignored the proxy would reach nothing.
HOSTS = [" API.vendor.invalid ", "*.cdn.invalid"]
LOOPBACK = Address("127.0.0.1", 0)


@pytest.fixture(params=[uvloop.run, asyncio.run], ids=["uvloop", "asyncio"])
def run(request, tmp_path):
    async def against_a_proxy(scenario):
        async with asyncio.timeout(30), proxied(tmp_path / "ca" / "run.pem") as rig:
            await scenario(rig)

    return lambda scenario: request.param(against_a_proxy(scenario))


@asynccontextmanager
async def proxied(ca_file):
    rig = SimpleNamespace(
        ca_file=ca_file, refused=[], served=[], parked=asyncio.Event(), left=asyncio.Event()
    )

    async def handle(request):
        rig.served.append(request.path)
        if request.path == "/abort":
            request.transport.abort()
        if request.path == "/close-twice":
            transport = request.transport
            transport.close()
            transport.close()
        if request.path == "/park":
            rig.parked.set()
            try:
                await asyncio.Future()
            finally:
                rig.left.set()
        size = len(await request.read())
        return web.Response(text=f"{request.scheme} {request.host} {request.path_qs} {size}")

    server = web.Server(handle, handler_cancellation=True)
    rig.proxy = await Interceptor.open(LOOPBACK, HOSTS, server, ca_file, rig.refused.append)
    try:
        yield rig
    finally:
        await rig.proxy.close()
        await server.shutdown(1)


async def exchange(rig, sent):
    reader, writer = await asyncio.open_connection(*rig.proxy.address)
    writer.write(sent)
    received = await reader.read()
    writer.close()
    return received


async def tunnel(rig, host="api.vendor.invalid", trusting=True):
    reader, writer = await asyncio.open_connection(*rig.proxy.address)
    writer.write(f"CONNECT {host}:443 HTTP/1.1\r\n\r\n".encode())
    assert await reader.readuntil(b"\r\n\r\n") == b"HTTP/1.1 200 OK\r\n\r\n"
    context = ssl.create_default_context(cafile=rig.ca_file if trusting else None)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    await writer.start_tls(context, server_hostname=host)
    return reader, writer


def get(target, headers=""):
    return f"GET {target} HTTP/1.1\r\nHost: api.vendor.invalid\r\n{headers}\r\n".encode()


@pytest.mark.parametrize("host", ["api.vendor.invalid", "Api.Vendor.INVALID", "a.b.cdn.invalid"])
def test_a_listed_host_is_served_over_verified_tls_on_a_reusable_connection(run, host):
    async def scenario(rig):
        reader, writer = await tunnel(rig, host)
        for path in "/one", "/two":
            writer.write(get(path))
            await reader.readuntil(f"https api.vendor.invalid {path} 0".encode())
        writer.close()
        assert (rig.served, rig.refused) == (["/one", "/two"], [])

    run(scenario)


@pytest.mark.parametrize("scheme", ["https", "http"])
@pytest.mark.parametrize(
    "client",
    [
        "import requests; print(requests.post(url, data=body).text)",
        "import httpx; print(httpx.post(url, content=body).text)",
        "from urllib.request import urlopen; print(urlopen(url, body).read().decode())",
        "import subprocess; subprocess.run(['curl', '-q', '--data-binary', '@-', url], input=body)",
    ],
    ids=["requests", "httpx", "urllib", "curl"],
)
def test_the_environment_alone_leads_a_client_to_the_witness(tmp_path, client, scheme):
    if "curl" in client and not shutil.which("curl"):
        pytest.skip("needs curl")

    async def scenario():
        async with asyncio.timeout(60), proxied(tmp_path / "ca.pem") as rig:
            given = f"url, body = '{scheme}://api.vendor.invalid/pay?a=1', bytes(500_000)"
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-c", f"{given}; {client}"),
                env={**os.environ, **rig.proxy.environment(f"http://{rig.proxy.address}")},
                stdout=asyncio.subprocess.PIPE,
            )
            return (await process.communicate())[0].decode().strip()

    assert uvloop.run(scenario()) == f"{scheme} api.vendor.invalid /pay?a=1 500000"


NODE_CLIENTS = """
const http = require("http"), https = require("https"), net = require("net"), tls = require("tls");
const looked = [];
// Whatever is not diverted leads to this script's own server.
const dns = require("dns"), lookup = dns.lookup;
dns.lookup = (host, ...rest) => {
  if (host !== "127.0.0.1") looked.push(host);
  lookup("127.0.0.1", ...rest);
};
const own = http.createServer((_, reply) => reply.end("own"));
const text = async (stream) => Buffer.concat(await stream.toArray()).toString();
const post = (url, options) => new Promise((done, failed) =>
  (url.startsWith("https") ? https : http).request(url, { method: "POST", ...options }, done)
    .on("error", failed).end("abc")).then(async (reply) => await text(reply) || reply.statusCode);
const fetched = (url) => fetch(url, { method: "POST", body: "abc" }).then((reply) => reply.text());
const raw = async (socket, host) => {
  socket.write(`GET / HTTP/1.0\\r\\nHost: ${host}\\r\\n\\r\\n`);
  return (await text(socket)).split("\\r\\n\\r\\n")[1];
};

own.listen(0, "127.0.0.1", async () => {
  const { port } = own.address(), vendor = "api.vendor.invalid", found = { title: process.title };
  for (const [name, call] of Object.entries({
    agent: () => post(`https://${vendor}/a`, { agent: new https.Agent({ keepAlive: true }) }),
    port: () => post(`https://${vendor}:8443/b`),
    plain: () => post(`http://${vendor}:8080/c`),
    fetch: () => fetched("https://x.cdn.invalid:8443/d"),
    "plain fetch": () => fetched(`http://${vendor}:8080/e`),
    socket: () => raw(tls.connect(443, vendor), vendor),
    unlisted: () => post("https://one.invalid:8443/"),
    "unlisted fetch": () => fetched("https://two.invalid:8443/"),
    "unlisted plain": () => post("http://three.invalid:8080/"),
    untrusting: () => post("https://y.cdn.invalid/", { ca: tls.rootCertificates[0] }),
    loopback: () => fetched(`http://127.0.0.1:${port}/`),
    exempt: () => post(`http://a.inner.invalid:${port}/`),
    datastore: () => raw(net.connect(port, "store.invalid"), "store"),
  })) found[name] = await call().catch(() => "failed");
  console.log(JSON.stringify({ ...found, looked }));
  process.exit();
});
"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_nodes_http_clients_reach_only_the_witness_and_its_other_sockets_are_left_alone(
    run, monkeypatch, tmp_path
):
    monkeypatch.setenv("NODE_OPTIONS", "--title=the-users-own")
    (folder := tmp_path / 'a "spaced" földer').mkdir()
    monkeypatch.setattr(intercept, "PRELOAD", shutil.copy(intercept.PRELOAD, folder))

    async def scenario(rig):
        variables = rig.proxy.environment(f"http://{rig.proxy.address}")
        variables |= {"NO_PROXY": "localhost, .inner.invalid", "NODE_USE_ENV_PROXY": "0"}
        process = await asyncio.create_subprocess_exec(
            "node", "-e", NODE_CLIENTS, env=os.environ | variables, stdout=asyncio.subprocess.PIPE
        )
        assert json.loads((await process.communicate())[0]) == {
            "title": "the-users-own",
            "agent": "https api.vendor.invalid /a 3",
            "port": "https api.vendor.invalid:8443 /b 3",
            "plain": "http api.vendor.invalid:8080 /c 3",
            "fetch": "https x.cdn.invalid:8443 /d 3",
            "plain fetch": "http api.vendor.invalid:8080 /e 3",
            "socket": "https api.vendor.invalid / 0",
            **dict.fromkeys(["unlisted", "unlisted fetch", "untrusting"], "failed"),
            "unlisted plain": 403,
            **dict.fromkeys(["loopback", "exempt", "datastore"], "own"),
            "looked": ["a.inner.invalid", "store.invalid"],
        }
        assert rig.refused == ["one.invalid", "two.invalid", "three.invalid"]
        assert rig.proxy.failed_handshakes == {"y.cdn.invalid"}

    run(scenario)


def test_diverted_tls_is_served_though_its_greeting_came_before_it_was_accepted(run):
    async def scenario(rig):
        addresses = json.loads(rig.proxy.environment("")["CHARGEPROOF_INTERCEPTOR"])
        client = ssl.create_default_context(cafile=rig.ca_file).wrap_socket(
            socket.create_connection(tuple(addresses["tls"])),
            server_hostname="api.vendor.invalid",
            do_handshake_on_connect=False,
        )
        with client:
            client.setblocking(False)
            with pytest.raises(ssl.SSLWantReadError):
                client.do_handshake()  # the loop has had no turn yet
            client.settimeout(20)
            await asyncio.to_thread(client.do_handshake)
            client.sendall(get("/early"))
            assert (await asyncio.to_thread(client.recv)).startswith(b"HTTP/1.1 200 ")

    run(scenario)


def test_the_proxy_closes_after_a_diverted_connection_was_closed_twice(run):
    async def scenario(rig):
        address = json.loads(rig.proxy.environment("")["CHARGEPROOF_INTERCEPTOR"])["tls"]
        context = ssl.create_default_context(cafile=rig.ca_file)
        reader, writer = await asyncio.open_connection(
            *address, ssl=context, server_hostname="api.vendor.invalid"
        )
        writer.write(get("/close-twice"))
        assert (await reader.read(), rig.served) == (b"", ["/close-twice"])
        writer.close()

    run(scenario)


def test_node_options_in_the_target_file_add_to_the_preloaded_module(bench):
    script = "import os; exit(os.environ['NODE_OPTIONS'])"
    bench.target |= {"start": ["{python}", "-c", script], "env": {"NODE_OPTIONS": "--title=own"}}
    bench.file["witness"]["intercept"] = ["api.vendor.invalid"]
    output = bench.check().output
    assert "preload.cjs" in output
    assert "--title=own" in output


def test_only_loopback_bypasses_the_proxy_and_only_the_certificate_is_written(run):
    async def scenario(rig):
        variables = rig.proxy.environment("http://proxy.invalid:1")
        assert variables["no_proxy"] == variables["NO_PROXY"] == "localhost,127.0.0.1,::1"
        assert list(rig.ca_file.parent.iterdir()) == [rig.ca_file]
        assert rig.ca_file.read_text().count("BEGIN") == 1
        assert rig.ca_file.read_text().startswith("-----BEGIN CERTIFICATE-----")

    run(scenario)


@pytest.mark.parametrize(
    "host", ["other.invalid", "cdn.invalid", "notcdn.invalid", "api.vendor.invalid.other.invalid"]
)
def test_any_other_host_is_refused_and_reported(run, host):
    async def scenario(rig):
        for sent in f"CONNECT {host}:443 HTTP/1.1\r\n\r\n".encode(), get(f"http://{host}/"):
            assert (await exchange(rig, sent)).startswith(b"HTTP/1.1 403 ")
        assert (rig.served, rig.refused) == ([], [host, host])

    run(scenario)


def test_a_refused_server_sees_no_connection(run):
    async def scenario(rig):
        with socket.create_server(LOOPBACK) as ours:
            ours.setblocking(False)
            await exchange(rig, get(f"http://{Address(*ours.getsockname())}/"))
            with pytest.raises(BlockingIOError):
                ours.accept()
        assert rig.refused == ["127.0.0.1"]

    run(scenario)


def test_a_plain_connection_cannot_be_reused_for_another_host(run):
    async def scenario(rig):
        listed = get("http://api.vendor.invalid/listed", "Connection: keep-alive\r\n")
        assert (await exchange(rig, listed)).endswith(b"/listed 0")
        await exchange(rig, listed + get("http://other.invalid/other"))
        assert "/other" not in rig.served

    run(scenario)


def test_a_tunnel_to_port_80_carries_plain_http(run):
    async def scenario(rig):
        sent = b"CONNECT api.vendor.invalid:80 HTTP/1.1\r\n\r\n" + get("/", "Connection: close\r\n")
        assert (await exchange(rig, sent)).endswith(b"http api.vendor.invalid / 0")

    run(scenario)


def test_the_witness_can_drop_a_tunnel_without_a_reply(run):
    async def scenario(rig):
        reader, writer = await tunnel(rig)
        writer.write(get("/abort"))
        assert await reader.read() == b""
        writer.close()

    run(scenario)


@pytest.mark.parametrize("ending", ["close", "abort", "proxy"])
def test_the_witness_notices_the_end_of_a_tunnel(run, ending):
    async def scenario(rig):
        _, writer = await tunnel(rig)
        writer.write(get("/park"))
        await rig.parked.wait()
        assert not rig.left.is_set()
        if ending == "proxy":
            await rig.proxy.close()
        else:
            getattr(writer.transport, ending)()
        await rig.left.wait()
        writer.close()

    run(scenario)


def test_a_client_that_does_not_trust_the_ca_is_noted(run):
    async def scenario(rig):
        with pytest.raises(ssl.SSLCertVerificationError):
            await tunnel(rig, trusting=False)
        while not rig.proxy.failed_handshakes:
            await asyncio.sleep(0.01)
        assert rig.proxy.failed_handshakes == {"api.vendor.invalid"}

    run(scenario)


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"GET /not-a-proxy-request HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n", 400),
        (b"CONNECT api.vendor.invalid:port HTTP/1.1\r\n\r\n", 400),
        (b"CONNECT \x1b[2J:443 HTTP/1.1\r\n\r\n", 400),
        (b"x" * (connections.HEAD_BYTES + 1), 431),
    ],
    ids=["origin-form", "port", "escape", "long"],
)
def test_a_bad_head_is_answered_and_closed(run, sent, status):
    async def scenario(rig):
        assert (await exchange(rig, sent)).startswith(b"HTTP/1.1 %d " % status)
        assert (rig.served, rig.refused) == ([], [])

    run(scenario)


def test_a_client_that_stalls_is_cut_off(run, monkeypatch):
    monkeypatch.setattr(connections, "HEAD_SECONDS", 0.3)

    async def scenario(rig):
        assert (await exchange(rig, b"CONNECT")).startswith(b"HTTP/1.1 408 ")
        no_handshake = await exchange(rig, b"CONNECT api.vendor.invalid:443 HTTP/1.1\r\n\r\n")
        assert no_handshake == b"HTTP/1.1 200 OK\r\n\r\n"

    run(scenario)


def test_a_bad_set_up_is_named(run):
    async def scenario(rig):
        for listen, hosts, ca_file, message in [
            (LOOPBACK, ["https://api.vendor.invalid"], rig.ca_file, "no scheme, port or path"),
            (LOOPBACK, ["*"], rig.ca_file, "not a host name"),
            (LOOPBACK, HOSTS, rig.ca_file.parent, "Cannot write the CA"),
            (rig.proxy.address, HOSTS, rig.ca_file, "cannot listen on .* already in use"),
        ]:
            with pytest.raises(SetupError, match=message):
                await Interceptor.open(listen, hosts, asyncio.Protocol, ca_file, print)

    run(scenario)
