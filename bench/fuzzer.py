"""Schemathesis with every check and phase, two tenants, and records that exist."""

import io
import json
from collections.abc import Callable
from contextlib import chdir, redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import tomli_w
from schemathesis.cli import schemathesis

from chargeproof_fixtures.budget.sign import signature

from .handwritten.provider import providing
from .support import bearer
from .targets import Target, running

# For each operation. The APIs with many operations get fewer, to keep a run to a few seconds.
EXAMPLES = {
    "idempotent": 50,
    "charges": 50,
    "prepay": 50,
    "budget": 20,
    "wallet": 20,
    "platform": 20,
}
KNOWN_SHARE = 0.8  # of the values drawn for a parameter that has known ones
# Its default list, with the documented refusals of a valid request: no funds, and a used key.
FAIR_ANSWERS = ["2xx", "3xx", "401", "402", "403", "404", "409", "422", "429", "5xx"]


@dataclass(frozen=True)
class Given:
    """What its user tells it, so that it gets past 401 and 404."""

    users: dict[str, dict[str, str]]  # headers by name; "one" and "another" are the tenants
    known: dict[str, str] = field(default_factory=dict)  # a value that exists, by parameter
    any_token: bool = False  # the API takes every token for a tenant, so none is a wrong one


def charges(_: httpx.Client) -> Given:
    return Given({"one": bearer("one"), "another": bearer("another")}, any_token=True)


def budget(client: httpx.Client) -> Given:
    """The names are those in the document's examples, so that these succeed too."""
    alice, admin = bearer("key-alice-1"), bearer("admin-key")
    approval = {"customer_id": "alice", "order_id": "order-7", "approved_micro": str(10**14)}
    signed = {"approval": approval, "signature": signature(approval)}
    business = client.post("/v1/businesses", json=signed, headers=admin).json()["business_id"]
    client.post(f"/v1/businesses/{business}/aliases", json={"alias": "poster-job"}, headers=admin)
    job: dict[str, Any] = {"business_id": business, "attempt_key": "seed", "max_cost_micro": "10"}
    job |= {"connection_id": "lab", "action": "lab.fixed_job.v1", "parameters": {"prompt": "Hi"}}
    execution = client.post("/v1/business-executions", json=job, headers=alice).json()["id"]
    known = dict.fromkeys(["path.business_id", "body.business_id", "scope_id"], business)
    known |= dict.fromkeys(["path.execution_id", "body.reference"], execution)
    users = {"one": alice, "another": bearer("key-bob"), "admin": admin}
    return Given(
        users | {"provider": {"X-Provider-Secret": "provider-secret"}},
        known | {"query.operation_key": "seed"},
    )


def wallet(client: httpx.Client) -> Given:
    admin, funds = bearer("admin-key"), {"wallet_usd": "1000", "starter_usd": "1000"}
    one, another = (client.post("/admin/accounts", json=funds, headers=admin).json() for _ in "12")
    users = {"one": bearer(one["token"]), "another": bearer(another["token"]), "admin": admin}
    message = "7f3a1c52-9d04-4b6e-8a17-2c5e0f9b3d61"  # as in the document's examples
    saved = {"message_id": message, "text": "Plan a picnic.", "reply": "none"}
    client.post(f"/rooms/{one['room_id']}/messages", json=saved, headers=users["one"])
    known = dict.fromkeys(["body.message_id", "body.turn_id", "path.turn_id"], message)
    return Given(users, known | {"path.room_id": one["room_id"]})


def prepay(client: httpx.Client) -> Given:
    secret, buyer = {"X-Siglume-Auth": "publisher-secret"}, "X-Siglume-Platform-User-Id"

    def invoke(**body: object) -> Any:
        reply = client.post("/invoke", json=body, headers=secret | {buyer: "buyer-a"}).json()
        return reply.get("output", reply)

    token = invoke(text="Hello", dry_run=True)["draftToken"]
    done = invoke(text="Hello", dry_run=False, commit_token=token, idempotency_key="seed")
    known = {f"header.{buyer}": "buyer-a", "body.text": "Hello", "body.commit_token": token}
    return Given({"one": secret}, known | {"job_id": done.get("job_id", "job_1")})


def platform(client: httpx.Client) -> Given:
    given = charges(client)
    client.headers.update(given.users["one"])
    account = client.post("/accounts", json={}).json()["account_id"]
    order = {"account_id": account, "input": {"text": "Hello"}}
    requirement = client.post("/requirements", json=order).json()["requirement_id"]
    client.post(f"/requirements/{requirement}/verify", json={})
    known = {"body.account_id": account, "path.id": requirement, "body.input.text": "Hello"}
    return Given(given.users, known, any_token=True)


BINDINGS: dict[str, Callable[[httpx.Client], Given]] = {
    "idempotent": charges,
    **{each.__name__: each for each in (charges, budget, wallet, prepay, platform)},
}


def configure(given: Given) -> None:
    """It moves on to the next user wherever an operation answers 401 or 403."""
    users = [
        {"name": name, "fixedHeaders": [{"name": k, "value": v} for k, v in headers.items()]}
        for name, headers in given.users.items()
    ]
    Path("users.json").write_text(json.dumps({"auth": users}))
    peers = {"peers": ["one", "another"]} if "another" in given.users else {}
    settings = {
        "auth": {"wfc": {"path": "users.json", **peers}},
        "dictionaries": {f"d{n}": {"values": [v]} for n, v in enumerate(given.known.values())},
        "parameters": {
            name: {"dictionary": f"d{n}", "probability": KNOWN_SHARE}
            for n, name in enumerate(given.known)
        },
        "checks": {
            "enabled": True,
            "ignored_auth": {"enabled": not given.any_token},
            "positive_data_acceptance": {"expected-statuses": FAIR_ANSWERS},
        },
    }
    Path("schemathesis.toml").write_text(tomli_w.dumps(settings))


def report(target: Target, seed: int) -> Any:
    with (
        providing() as provider,
        running(target, f"http://127.0.0.1:{provider.server_port}", timeout=5) as ports,
        httpx.Client(base_url=f"http://127.0.0.1:{ports[0]}", trust_env=False) as client,
        TemporaryDirectory(prefix="chargeproof-peer-") as folder,
        chdir(folder),
    ):
        configure(BINDINGS[target.api](client))
        words = ["--config-file", "schemathesis.toml", "run", str(target.openapi)]
        words += ["--url", str(client.base_url), "--mode", "all"]
        words += ["--max-examples", str(EXAMPLES[target.api]), "--seed", str(seed)]
        words += ["--no-shrink", "--generation-database", "none", "--suppress-health-check", "all"]
        words += [
            "--continue-on-failure",
            "--max-redirects",
            "0",
            "--report-json-path",
            "report.json",
        ]
        with redirect_stdout(io.StringIO()), suppress(SystemExit):
            schemathesis.main(words, standalone_mode=False)
        return json.loads(Path("report.json").read_text())


def failures(target: Target, seed: int) -> set[str]:
    """Each kind of failure that it reports, with the operation."""
    result = report(target, seed)
    if result["stop_reason"] != "completed":
        raise RuntimeError(f"Schemathesis stopped: {result['stop_reason']}, {result['errors']}")
    return {f"{each['type']} {op}" for each in result["failures"] for op in each["operations"]}
