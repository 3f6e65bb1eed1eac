"""The server that every side is timed on: a correct charge API that counts its requests.

It also serves /effects, to stand in as the provider for the sides that bring no witness.
"""

import asyncio
import os
import time
from typing import Any
from uuid import uuid4

import uvloop
from aiohttp import web
from aiohttp.typedefs import Handler

from chargeproof_fixtures.provider import Fate, Provider

LATENCY = float(os.environ.get("LATENCY", "0"))
UNCOUNTED = ("/healthz", "/stats", "/effects")

Reply = tuple[int, dict[str, Any]]

provider = Provider()
claims: dict[tuple[str, str], tuple[object, Reply]] = {}
charges: dict[tuple[str, str], dict[str, Any]] = {}
stats = {"requests": 0.0, "first": 0.0, "last": 0.0}


@web.middleware
async def counted(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.path in UNCOUNTED:
        return await handler(request)
    stats["first"] = stats["first"] or time.monotonic()
    await asyncio.sleep(LATENCY)
    stats["requests"] += 1
    stats["last"] = time.monotonic()
    if not request.headers.get("Authorization", "").startswith("Bearer "):
        return web.json_response({"error": "unauthorized"}, status=401)
    return await handler(request)


def is_valid(body: Any) -> bool:
    return (
        isinstance(body, dict)
        and body.keys() == {"amount", "reference"}
        and type(body["amount"]) is int
        and 1 <= body["amount"] <= 10**8
        and isinstance(body["reference"], str)
    )


async def create(request: web.Request) -> web.Response:
    tenant, key = request.headers["Authorization"], request.headers.get("Idempotency-Key")
    try:
        body = await request.json()
    except ValueError:
        body = None
    if key is None or not is_valid(body):
        return web.json_response({"error": "invalid"}, status=400)
    if (tenant, key) not in claims:
        claims[tenant, key] = body, (409, {"error": "in_progress"})
        claims[tenant, key] = body, await charge(tenant, body)
    content, (status, reply) = claims[tenant, key]
    if content != body:
        return web.json_response({"error": "changed"}, status=422)
    return web.json_response(reply, status=status)


async def charge(tenant: str, body: dict[str, Any]) -> Reply:
    answer = await provider.post("/effects", body)
    if answer.fate is not Fate.ANSWERED or "id" not in answer.body:
        return 502, {"error": "provider"}
    charges[tenant, answer.body["id"]] = made = {"id": answer.body["id"], **body}
    return 201, made


async def read(request: web.Request) -> web.Response:
    found = charges.get((request.headers["Authorization"], request.match_info["id"]))
    return web.json_response(found or {"error": "not_found"}, status=200 if found else 404)


async def effect(_: web.Request) -> web.Response:
    return web.json_response({"id": uuid4().hex})


async def report(_: web.Request) -> web.Response:
    return web.json_response(stats)


if __name__ == "__main__":
    app = web.Application(middlewares=[counted])
    app.cleanup_ctx.append(provider.connected)
    app.add_routes([web.post("/charges", create), web.get("/charges/{id}", read)])
    app.add_routes([web.post("/effects", effect), web.get("/stats", report)])
    port, loop = int(os.environ["PORT"]), uvloop.new_event_loop()
    web.run_app(app, host="127.0.0.1", port=port, print=None, access_log=None, loop=loop)
