"""The client and its transport, against servers that speak raw bytes."""

import asyncio
import gzip
import ssl
import tracemalloc
import zlib
from contextlib import asynccontextmanager, suppress

import pytest
import trustme
import uvloop

from chargeproof.hosts import Hosts
from chargeproof.targetfile.schema import Limits
from chargeproof.transport import bodies
from chargeproof.transport.caps import Caps
from chargeproof.transport.client import Client
from chargeproof.transport.outgoing import Outgoing

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
CLOSE, WAIT = object(), object()


class Peer:
    """Answers each request with the next script: pieces to write, CLOSE or WAIT."""

    def __init__(self, scripts):
        self.scripts, self.heads, self.connections = iter(scripts), [], 0
        self.asked, self.ended = asyncio.Event(), asyncio.Event()

    async def __call__(self, reader, writer):
        self.connections += 1
        with suppress(OSError, RuntimeError, asyncio.IncompleteReadError):
            await self._converse(reader, writer)
        writer.close()
        self.ended.set()

    async def _converse(self, reader, writer):
        while head := await reader.readuntil(b"\r\n\r\n"):
            self.heads.append(head)
            self.asked.set()
            for piece in next(self.scripts):
                if piece is CLOSE or (piece is WAIT and not await reader.read()):
                    return
                writer.write(piece)
                await writer.drain()
                await asyncio.sleep(0)


@asynccontextmanager
async def talking(*scripts, tls=None, ca=None):
    peer, client = Peer(scripts), Client(Hosts(), Caps(Limits()), 60, ca)
    server = await asyncio.start_server(peer, "127.0.0.1", 0, ssl=tls)
    peer.url = f"http{'s' if tls else ''}://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
    try:
        async with asyncio.timeout(120):
            yield peer, client
    finally:
        await client.close()
        server.close()


def exchange(*scripts, method="GET", headers=None, **settings):
    async def run():
        async with talking(*scripts, **settings) as (peer, client):
            request = Outgoing(method, peer.url, headers or {})
            return peer, [await client.call(request) for _ in scripts]

    return uvloop.run(run())


def packed(coding, content):
    return (
        OK
        + b"Content-Encoding: %s\r\nContent-Length: %d\r\n\r\n" % (coding, len(content))
        + content
    )


@pytest.mark.parametrize(
    ("script", "connections"),
    [
        ([HELLO], 1),
        ([HELLO[n : n + 1] for n in range(len(HELLO))], 1),
        ([CHUNKED, b"2;x=y\r\nhe\r\n", b"3\r\nllo\r\n0\r\nTrailer: 1\r\n\r\n"], 1),
        ([b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: <a>\r\n\r\n", HELLO], 1),
        ([packed(b"gzip", gzip.compress(b"hello"))], 1),
        ([packed(b"Deflate", zlib.compress(b"hello"))], 1),
        ([OK + b"\r\nhel", b"lo", CLOSE], 2),
        ([HELLO.replace(b"1.1", b"1.0"), WAIT], 2),
        ([HELLO.replace(OK, OK + b"Connection: close\r\n"), WAIT], 2),
        ([HELLO + HELLO.replace(b"hello", b"again"), WAIT], 2),
        ([HELLO + b"rubbish", WAIT], 2),
    ],
)
def test_every_framing_is_read_and_only_a_sound_connection_is_used_again(script, connections):
    peer, replies = exchange(script, script)
    assert [(each.status, each.body) for each in replies] == [(200, b"hello")] * 2
    assert not {"link", "trailer"} & replies[0].headers.keys()
    assert peer.connections == connections


def test_many_small_chunks_are_read_whole():
    _, [reply] = exchange([CHUNKED, *[b"1\r\nx\r\n" * 100] * 50, b"0\r\n\r\n"])
    assert reply.body == b"x" * 5000


@pytest.mark.parametrize(
    ("method", "head"),
    [("HEAD", OK + b"Content-Length: 5\r\n\r\n"), ("GET", b"HTTP/1.1 204 No Content\r\n\r\n")],
)
def test_a_reply_with_no_body_is_not_waited_for(method, head):
    _, replies = exchange([head], [head], method=method)
    assert [(each.error, each.body) for each in replies] == [(None, b"")] * 2


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ([CLOSE], "was closed"),
        ([OK, CLOSE], "was closed"),
        ([HELLO[:-1], CLOSE], "was closed"),
        ([CHUNKED, b"5\r\nhello\r\n", CLOSE], "was closed"),
        ([CHUNKED, b"zz\r\n"], "not HTTP"),
        ([b"-ERR unknown command\r\n"], "not HTTP"),
        ([OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"], "not HTTP"),
        ([b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n"], "not HTTP"),
        ([OK + b"X: ", *[b"x" * 65536] * 40], "headers are over"),
        ([b"HTTP/1.1 100 Continue\r\n\r\n" * 2000] * 40, "headers are over"),
        ([CHUNKED + b"0\r\nX: ", *[b"x" * 65536] * 40], "headers are over"),
        ([OK + b"\r\n", *[b"x" * 65536] * 40], "over 1,048,576 bytes"),
        ([packed(b"gzip", b"hello")], "compression is damaged"),
    ],
)
def test_a_broken_reply_is_an_unknown_outcome_and_is_not_sent_again(script, error):
    peer, [broken, following] = exchange(script, [HELLO])
    assert (broken.status, broken.reached) == (None, True)
    assert error in broken.error
    assert (following.body, len(peer.heads)) == (b"hello", 2)


def test_a_bomb_is_never_unpacked():
    bomb = packed(b"gzip", gzip.compress(bytes(40_000_000), 1))
    tracemalloc.start()
    _, [reply] = exchange([bomb])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "over 1,048,576 bytes" in reply.error
    assert peak < 10 * bodies.MAX_BYTES


@pytest.mark.parametrize("headers", [{"X": "a\r\nY: b"}, {"X": "a\n"}, {"X Y": "a"}, {"X: a": "b"}])
def test_a_header_cannot_add_another(headers):
    peer, [reply] = exchange([HELLO], headers=headers)
    assert (reply.reached, peer.connections) == (False, 0)


@pytest.mark.parametrize("last", [CLOSE, b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n"])
def test_a_connection_that_went_stale_while_idle_is_replaced(last):
    async def run():
        async with talking([HELLO, last], [HELLO]) as (peer, client):
            await client.call(Outgoing("POST", peer.url))
            await peer.ended.wait()
            await asyncio.sleep(0.05)
            return await client.call(Outgoing("POST", peer.url))

    assert uvloop.run(run()).body == b"hello"


@pytest.mark.parametrize("so_far", [b"", HELLO[:-2]])
@pytest.mark.parametrize("how", ["cancelled", "timed out"])
def test_a_call_that_is_given_up_hangs_up_and_leaves_no_half_reply(so_far, how):
    async def run():
        async with talking([so_far, WAIT], [HELLO]) as (peer, client):
            request = Outgoing("GET", peer.url)
            sending = asyncio.create_task(client.send(request, timeout=how == "timed out" and 1))
            await peer.asked.wait()
            if how == "cancelled":
                await asyncio.sleep(0.02)
                sending.cancel()
            else:
                assert (await sending).error == "no reply within 1 s"
            await peer.ended.wait()
            return await client.call(request)

    assert uvloop.run(run()).body == b"hello"


@pytest.mark.parametrize(
    ("name", "trusted", "body"),
    [("127.0.0.1", True, b"hello"), ("127.0.0.1", False, b""), ("other.example", True, b"")],
)
def test_tls_checks_the_signer_and_the_name(tmp_path, name, trusted, body):
    ca, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert(name).configure_cert(context)
    (ca if trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    _, replies = exchange([HELLO], [OK + b"\r\nhello", CLOSE], tls=context, ca=tmp_path / "ca.pem")
    assert [(each.body, each.reached) for each in replies] == [(body, bool(body))] * 2
