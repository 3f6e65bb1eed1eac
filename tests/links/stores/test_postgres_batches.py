"""Pipelines, COPY, cursors and the rest of PostgreSQL's protocol, against the real server."""

import asyncio
from uuid import uuid4

import asyncpg
import psycopg
import pytest
from links.stores.clients import asyncpg_connect, psycopg_connect, until

from chargeproof.links.stores.command import Action
from chargeproof.links.stores.postgres_frames import message

pytestmark = pytest.mark.xdist_group("postgres")

INSERT = "INSERT INTO claims (n) VALUES (%s)"
READY = message("Z", b"I")


async def connect(wire, database, how=psycopg_connect):
    return wire.closing(await how(await database.open()))


async def log_in(wire, database):
    await database.open()
    client = await wire.dial(database.tap)
    await client.send(message("", bytes.fromhex("00030000"), b"user\0postgres\0\0"))
    await hear(client)
    return client


async def hear(client, end=READY):
    """The types of the messages up to `end`."""
    kinds, last = "", b""
    while last != end:
        header = await client.read(5)
        last = header + await client.read(int.from_bytes(header[1:]) - 4)
        kinds += chr(last[0])
    return kinds


def extended(sql):
    parse = message("P", b"\0", sql.encode(), bytes(3))
    return parse + message("B", bytes(8)) + message("E", bytes(5))


async def test_a_refusal_skips_the_rest_of_its_batch_and_no_more(wire, database):
    client = await log_in(wire, database)
    database.aim("INSERT holds", "refuse")
    first = map(extended, (INSERT % 1, "INSERT INTO holds VALUES (2)", INSERT % 3))
    database.aim("DELETE", "read-only")
    sync = message("S")
    batches = [b"".join(first), extended(INSERT % 4), extended("DELETE FROM claims")]
    await client.send(sync.join(batches) + sync)
    assert [await hear(client) for _ in batches] == ["12C12EZ", "12CZ", "12EZ"]
    assert (database.rows(), database.rows("holds")) == ([4], [])


async def test_a_refused_commit_looks_like_one_that_a_constraint_failed(wire, database):
    client = await log_in(wire, database)
    table = "CREATE TEMP TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)"
    await client.send(message("Q", table.encode(), b"\0"))
    await hear(client)

    async def commit(write):
        work = extended("BEGIN") + extended(write)
        await client.send(work + extended("COMMIT") + extended(INSERT % 9) + message("S"))
        in_a_batch = await hear(client)
        database.aim("COMMIT claims", "refuse")
        await client.send(work + message("Q", b"COMMIT\0"))
        return in_a_batch, await hear(client)

    real = await commit("INSERT INTO once VALUES (1), (1)")
    assert await commit(INSERT % 1) == real == ("12C12C12EZ", "12C12CEZ")
    assert database.rows() == []


async def test_a_reset_comes_after_the_replies_to_what_was_ahead_of_it(wire, database):
    client = await log_in(wire, database)
    database.aim("DELETE", "reset")
    batch = map(extended, ("BEGIN", INSERT % 1, "COMMIT", "DELETE FROM claims"))
    await client.send(b"".join(batch) + message("S"))
    heard, end = await client.rest()
    assert (heard.endswith(b"COMMIT\0"), end, database.rows()) == (True, "reset", [1])


async def test_a_reply_that_is_flushed_early_is_lost_only_once_its_batch_commits(wire, database):
    client = await log_in(wire, database)
    database.aim("INSERT", "close-reply")
    await client.send(extended(INSERT % 1) + message("H"))
    assert await hear(client, message("C", b"INSERT 0 1\0")) == "12C"
    assert database.rows() == []
    await client.send(message("S"))
    assert await client.rest() == (b"", "closed")
    assert database.rows() == [1]


async def test_a_psycopg_pipeline_recovers_from_a_refusal(wire, database):
    client = await connect(wire, database)
    database.tap.decide = lambda c: Action("refuse") if c.text.endswith(" 2") else None
    async with client.pipeline() as pipeline:
        with pytest.raises(psycopg.errors.DiskFull):
            for n in (1, 2, 3):
                cursor = await client.execute(INSERT + " RETURNING n", [n])
                assert await cursor.fetchall() == [(n,)]
        await pipeline.sync()
        await client.execute(INSERT, [4])
    assert database.rows() == [4]


async def test_a_batch_of_asyncpg_is_refused_whole_or_committed_whole(wire, database):
    client = await connect(wire, database, asyncpg_connect)
    rows = [(n,) for n in range(2000)]
    database.aim("INSERT", "refuse")
    with pytest.raises(asyncpg.DiskFullError):
        await client.executemany(INSERT % "$1", rows)
    assert database.rows() == []
    database.aim("INSERT", "close-reply")
    with pytest.raises(asyncpg.ConnectionDoesNotExistError):
        await client.executemany(INSERT % "$1", rows)
    assert len(database.rows()) == 2000


async def test_copy_passes_both_ways_and_takes_faults(wire, database):
    client = await connect(wire, database, asyncpg_connect)
    rows = [(n,) for n in range(5000)]
    database.aim("COPY", "read-only")
    with pytest.raises(asyncpg.ReadOnlySQLTransactionError, match="cannot execute COPY"):
        await client.copy_records_to_table("holds", records=rows)
    await client.copy_records_to_table("holds", records=rows)
    out = bytearray()

    async def collect(data):
        out.extend(data)

    await client.copy_from_table("holds", output=collect)
    assert out.split() == [b"%d" % row for row in rows]
    database.aim("COPY", "close-reply")
    with pytest.raises(asyncpg.ConnectionDoesNotExistError):
        await client.copy_records_to_table("holds", records=rows)
    assert len(database.rows("holds")) == 10_000
    copies = [command.writes for command in database.seen if command.shape.startswith("COPY holds")]
    assert copies == [True, True, False, True]


async def test_the_sync_that_a_copy_ignores_does_not_shift_later_replies(wire, database):
    client = await log_in(wire, database)
    for row, heard in ((b"1\n", "CZ"), (b"no number\n", "EZ")):
        await client.send(extended("COPY holds FROM STDIN") + message("S"))
        assert await hear(client, message("G", bytes.fromhex("0000010000"))) == "12G"
        await client.send(message("d", row) + message("c") + message("S"))
        assert await hear(client) == heard
        database.aim("INSERT", "refuse")
        await client.send(message("Q", (INSERT % 1).encode(), b"\0"))
        header = await client.read(5)
        assert b"C53100" in await client.read(int.from_bytes(header[1:]) - 4)
        assert await hear(client) == "Z"
    assert (database.rows(), database.rows("holds")) == ([], [1])


async def test_a_cursor_is_one_command_however_often_it_is_fetched(wire, database):
    client = await connect(wire, database, asyncpg_connect)
    database.direct.execute("INSERT INTO holds SELECT generate_series(1, 5)")
    async with client.transaction():
        rows = [row["n"] async for row in client.cursor("SELECT n FROM holds", prefetch=2)]
    assert rows == [1, 2, 3, 4, 5]
    assert [(c.shape[:12], c.writes) for c in database.seen] == [
        ("SELECT holds", False),
        ("COMMIT", False),
    ]


async def test_a_pool_and_its_type_lookups_are_chores_and_uuid_arrays_are_spelt(wire, database):
    host, port = await database.open()
    ids = [uuid4(), uuid4()]
    database.direct.execute("CREATE TYPE mood AS ENUM ('sad')")
    options = {"user": "postgres", "ssl": False, "min_size": 1, "max_size": 1}
    async with asyncpg.create_pool(host=host, port=port, **options) as pool:
        await pool.fetch("SELECT $2::mood[] FROM claims WHERE id = ANY($1)", ids, ["sad"])
    (command,) = database.seen
    assert f"{ids[0]} {ids[1]}" in command.text


async def test_notifications_and_cancellation_pass(wire, database):
    client = await connect(wire, database, asyncpg_connect)
    heard = []
    await client.add_listener("news", lambda *event: heard.append(event[-1]))
    database.direct.execute("NOTIFY news, 'hello'")
    assert await until(lambda: heard) == ["hello"]
    with pytest.raises(TimeoutError):
        await client.execute("SELECT pg_sleep(60)", timeout=0.05)
    database.aim("INSERT", "refuse")
    with pytest.raises(asyncpg.DiskFullError):
        await client.execute(INSERT % 1)
    assert database.tap.unreadable is None


@pytest.mark.parametrize("cursor", [psycopg.AsyncCursor, psycopg.AsyncClientCursor])
async def test_a_large_value_passes_or_is_refused_whole(wire, database, cursor):
    client = cursor(await connect(wire, database))
    insert, value = "INSERT INTO claims VALUES (1, %s) RETURNING ref", "cp01" + "x" * 5_000_000
    database.aim("INSERT", "refuse")
    with pytest.raises(psycopg.errors.DiskFull):
        await client.execute(insert, [value])
    database.aim("INSERT", after=lambda: asyncio.sleep(0))
    assert await (await client.execute(insert, [value])).fetchall() == [(value,)]
    assert database.rows() == [1]
    assert all("cp01" in command.text and len(command.text) < 20_000 for command in database.seen)
