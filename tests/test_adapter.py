import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import pytest

from chargeproof.ports import free_port

ADAPTERS = """
import asyncio, dataclasses, sqlite3, threading
from siglume_api_sdk import AppAdapter, AppManifest, ExecutionArtifact, ExecutionResult


class Echo(AppAdapter):
    def manifest(self):
        return AppManifest(
            "echo", currency="JPY", allow_free_trial=False, jurisdiction="JP", store_vertical="api"
        )

    def supported_task_types(self):
        return ["post"]

    async def execute(self, ctx):
        if "fail" in ctx.input_params:
            raise RuntimeError("a private detail")
        output, artifacts = dataclasses.asdict(ctx), [ExecutionArtifact("post", "7")]
        return ExecutionResult(True, output, ctx.execution_kind, artifacts=artifacts)


class Blocking(Echo):
    def __init__(self):
        self.everyone = threading.Barrier(4, timeout=10)

    async def execute(self, ctx):
        return ExecutionResult(True, {"place": await self.meet()})

    async def meet(self):
        return self.everyone.wait()


class Locking(Echo):
    def __init__(self):
        self.everyone, self.lock, self.count = asyncio.Barrier(4), asyncio.Lock(), 0

    async def execute(self, ctx):
        await self.everyone.wait()
        async with self.lock:
            place = self.count
            await asyncio.sleep(0.01)
            self.count = place + 1
        return ExecutionResult(True, {"place": place})


class Stored(Echo):
    def __init__(self):
        self.db = sqlite3.connect(":memory:")
        self.db.execute("create table calls (n)")

    async def execute(self, ctx):
        row = self.db.execute("insert into calls values (0)").lastrowid
        return ExecutionResult(True, {"place": row - 1})


class Needy(Echo):
    def __init__(self, client):
        self.client = client
"""
COMMAND = [sys.executable, "-m", "chargeproof.adapter"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("publisher")
    (folder / "apps.py").write_text(ADAPTERS)
    (folder / "incomplete.py").write_text("import absent_vendor_sdk")
    return folder


@contextmanager
def served(folder, name):
    port = free_port()
    with (
        (folder / f"{name}.log").open("w") as log,
        subprocess.Popen(
            [*COMMAND, f"apps:{name}"],
            cwd=folder,
            env={**os.environ, "PORT": str(port)},
            stderr=log,
        ) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=20) as client,
    ):
        try:
            for _ in range(600):
                with suppress(httpx.ConnectError):
                    client.get("/healthz").raise_for_status()
                    break
                assert process.poll() is None, (folder / f"{name}.log").read_text()
                time.sleep(0.05)
            yield client
        finally:
            process.kill()


@pytest.fixture(scope="module")
def echo(folder):
    with served(folder, "Echo") as client:
        yield client


def test_a_live_action_becomes_a_context_and_its_result_is_nested(echo):
    result = echo.post(
        "/any/path",
        json={"text": "hi", "dry_run": False, "commit_token": "t", "idempotency_key": "k"},
        headers={
            "X-Siglume-Platform-User-Id": "buyer",
            "X-Siglume-Agent-Id": "agent",
            "X-Siglume-Intent-Id": "intent",
        },
    ).json()
    expected = {
        "owner_user_id": "buyer",
        "agent_id": "agent",
        "task_type": "post",
        "environment": "live",
        "input_params": {"text": "hi", "commit_token": "t"},
        "idempotency_key": "k",
        "metadata": {"intent_id": "intent"},
    }
    assert {key: result["output"][key] for key in expected} == expected
    assert (result["success"], result["execution_kind"]) == (True, "action")
    assert result["artifacts"][0]["external_id"] == "7"


def test_a_dry_run_is_a_quote_and_no_buyer_is_invented(echo):
    context = echo.post("/", json={"dry_run": True}).json()["output"]
    assert (context["execution_kind"], context["owner_user_id"]) == ("quote", "")


def test_the_manifest_is_served(echo):
    manifest = echo.get("/manifest").json()
    assert (manifest["capability_key"], manifest["currency"]) == ("echo", "JPY")


def test_an_exception_is_logged_and_answered_with_500(echo, folder):
    reply = echo.post("/invoke", json={"fail": True})
    assert (reply.status_code, reply.json()["success"]) == (500, False)
    assert "a private detail" not in reply.text
    assert "RuntimeError: a private detail" in (folder / "Echo.log").read_text()


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b'{"dry_run": "true"}'])
def test_a_bad_body_is_refused_and_never_run_as_an_action(echo, body):
    assert echo.post("/invoke", content=body).status_code == 400


@pytest.mark.parametrize("name", ["Blocking", "Locking", "Stored"])
def test_requests_sent_together_share_one_working_instance(folder, name):
    with served(folder, name) as client, ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: client.post("/invoke", json={}), range(4)))
    assert sorted(reply.json()["output"]["place"] for reply in replies) == [0, 1, 2, 3]


def complaint(command, folder):
    environment = {**os.environ, "PORT": str(free_port())}
    ended = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=60
    )
    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1), ended.stderr
    return ended.stderr


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("apps", 'Write it as "module:Class"'),
        ("absent:Echo", "There is no module `absent`. Check the name"),
        ("incomplete:Echo", "There is no module `absent_vendor_sdk`. `incomplete` needs it"),
        ("apps:Ecko", "has no AppAdapter `Ecko`. It has: Echo, Blocking"),
        ("apps:Needy", "needs arguments"),
    ],
)
def test_a_wrong_name_gets_one_line_with_the_fix(folder, name, message):
    assert message in complaint([*COMMAND, name], folder)


def test_the_missing_extra_is_named(folder):
    script = (
        "import sys; sys.modules['siglume_api_sdk'] = None;"
        "from chargeproof.adapter import main; main(['apps:Echo'])"
    )
    assert "chargeproof[siglume]" in complaint([sys.executable, "-c", script], folder)
