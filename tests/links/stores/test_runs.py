"""Whole runs of the command line, on a small service that keeps its keys in a real store."""

import json
from contextlib import suppress

import psycopg
import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from chargeproof.ports import free_port
from support.shop import PROVIDER_ERRORS, Server, ask
from support.toxiproxy import require_toxiproxy

STORE_ERRORS = (redis.RedisError, psycopg.Error)
UNKNOWN = 502, {}


class RedisKeys:
    protocol = "redis"

    def __init__(self, port):
        self.client = redis.Redis("127.0.0.1", port, retry=Retry(NoBackoff(), 0), socket_timeout=10)

    def claim(self, key, content):
        if self.client.set(f"claim:{key}", content, nx=True):
            return None
        return self.client.mget(f"claim:{key}", f"result:{key}")

    def save(self, key, result):
        self.client.set(f"result:{key}", result)

    def free(self, key):
        self.client.delete(f"claim:{key}")


class PostgresKeys:
    protocol = "postgres"

    def __init__(self, port):
        self.address = f"host=127.0.0.1 port={port} user=postgres sslmode=disable"

    def claim(self, key, content):
        if self.sql("INSERT INTO keys VALUES (%s, %s) ON CONFLICT DO NOTHING", key, content):
            return None
        return self.sql("SELECT content, result FROM keys WHERE key = %s", key)

    def save(self, key, result):
        self.sql("UPDATE keys SET result = %s WHERE key = %s", result, key)

    def free(self, key):
        self.sql("DELETE FROM keys WHERE key = %s", key)

    def sql(self, query, *values):
        with psycopg.connect(self.address, autocommit=True) as connection:
            cursor = connection.execute(query, values)
            return cursor.fetchone() if cursor.description else cursor.rowcount


class Service(Server):
    """It charges only under a claim that the store confirmed, and shows only a saved result."""

    def __init__(self, keys):
        super().__init__()
        self.keys, self.routes = keys, {"POST /charges": self.charge}

    def charge(self, request):
        key = request.headers["idempotency-key"]
        try:
            earlier = self.claim(key, request.body)
            if earlier is None:
                result = request.json | ask(self.provider + "/effects", request.json)
                self.save(key, json.dumps(result).encode())
                return 201, result
        except (*STORE_ERRORS, *PROVIDER_ERRORS):
            return UNKNOWN
        content, result = earlier
        return (422, {}) if content != request.body else (201, result) if result else UNKNOWN

    def claim(self, key, content):
        return self.keys.claim(key, content)

    def save(self, key, result):
        self.keys.save(key, result)


class FailsOpen(Service):
    def claim(self, key, content):
        with suppress(*STORE_ERRORS):
            return super().claim(key, content)


class FreesUnsavedKey(Service):
    def save(self, key, result):
        try:
            super().save(key, result)
        except STORE_ERRORS:
            self.keys.free(key)
            raise


class OpensCarts(Service):
    def __init__(self, keys):
        super().__init__(keys)
        self.routes["POST /carts"] = lambda _: (201, {"cart": keys.client.incr("carts")})


@pytest.fixture
def linked(bench, serve, request):
    def aim(keys, service):
        upstream, port = request.getfixturevalue(f"{keys.protocol}_address"), free_port()
        if keys is PostgresKeys:
            table = "keys (key text PRIMARY KEY, content bytea, result bytea)"
            keys(upstream.port).sql(f"CREATE TABLE IF NOT EXISTS {table}")
        link = {"upstream": str(upstream), "listen": f"127.0.0.1:{port}", "protocol": keys.protocol}
        bench.file["links"] = {"keys": link}
        bench.aim_at(serve(service(keys(port))))
        return bench

    return aim


@pytest.fixture
def sweep(linked):
    def run(keys, service, faults, *options):
        return linked(keys, service).sweep(*options, faults=faults)

    return run


def fired_at(ran, verb):
    points = ran.report["points"]
    return {
        f for each in points if each["point"].startswith(f"keys: {verb}") for f in each["faults"]
    }


@pytest.mark.parametrize(
    ("keys", "writes"),
    [(RedisKeys, ("SET claim", "SET result")), (PostgresKeys, ("INSERT", "UPDATE"))],
)
def test_a_correct_service_passes_with_each_of_its_writes_faulted(sweep, keys, writes):
    faults = {"store-refuses", "store-read-only"}
    ran = sweep(keys, Service, ",".join(faults))
    ran.assert_passed()
    assert [fired_at(ran, verb) for verb in writes] == [faults, faults], ran.report["points"]


def test_a_write_of_a_set_up_is_no_point_of_the_plan_that_runs_alone(bench, linked):
    bench.file["setup"] = {"cart": {"per": "intent", "request": "POST /carts"}}
    ran = linked(RedisKeys, OpensCarts).replay({}, {"intent": "b"})
    ran.assert_passed()
    verbs = {each["point"]["command"].split()[0] for each in ran.events("touched")}
    assert verbs == {"SET", "MGET"}


@pytest.mark.parametrize(
    ("keys", "service", "fault"),
    [
        (RedisKeys, FreesUnsavedKey, "store-refuses"),
        (RedisKeys, FreesUnsavedKey, "link-reply-lost"),
        (PostgresKeys, FailsOpen, "store-read-only"),
        (PostgresKeys, FreesUnsavedKey, "store-refuses"),
    ],
)
@pytest.mark.usefixtures("unshrunk")
def test_a_mishandled_write_is_a_double_charge_that_replays(bench, sweep, keys, service, fault):
    ran = sweep(keys, service, fault, "--fail-fast")
    ran.assert_broke("double-effect")
    assert ran.report["findings"][0]["faults"] == [fault]
    bench.reporting("replay", str(ran.folder / "findings/1.json")).assert_broke("double-effect")


@pytest.mark.parametrize(("service", "broken"), [(Service, set()), (FailsOpen, {"double-effect"})])
@pytest.mark.usefixtures("unshrunk")
def test_toxiproxy_carries_the_link_to_the_same_verdicts(sweep, service, broken):
    require_toxiproxy()
    ran = sweep(RedisKeys, service, "store-refuses,link-down", "--toxiproxy", "--fail-fast")
    assert (ran.status, {*ran.broken}) == (len(broken), broken), ran.output
    assert ran.report["injector"] == "toxiproxy"
    assert "store-refuses" in fired_at(ran, "SET claim")
