"""From an HTTP request to the adapter's `execute`, and back."""

import asyncio
import dataclasses
import json
import logging
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from types import ModuleType
from typing import Any, Final

from aiohttp import web

METADATA_HEADERS: Final = {
    "intent_id": "X-Siglume-Intent-Id",
    "binding_id": "X-Siglume-Binding-Id",
    "listing_id": "X-Siglume-Listing-Id",
    "identity_token": "X-Siglume-Identity-Token",
}

log = logging.getLogger("chargeproof.adapter")


class Service:
    def __init__(self, sdk: ModuleType, adapter: Any, threaded: bool) -> None:
        self._sdk = sdk
        self._adapter = adapter
        self._threaded = threaded

    async def health(self, _: web.Request) -> web.Response:
        # Not the adapter's health_check, which may call the provider.
        return web.json_response({})

    async def manifest(self, _: web.Request) -> web.Response:
        return _as_json(self._adapter.manifest())

    async def invoke(self, request: web.Request) -> web.Response:
        try:
            body = json.loads(await request.read())
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            return _failure(400, "The body must be a JSON object.")
        if not isinstance(body.get("dry_run", False), bool):
            return _failure(400, "`dry_run` must be true or false.")
        try:
            context = self._context(body, request.headers)
            if self._threaded:
                return _as_json(await asyncio.wrap_future(self._in_a_thread(context)))
            return _as_json(await self._adapter.execute(context))
        except Exception:
            log.exception("The adapter failed.")
            return _failure(500, "The adapter failed. See its log.")

    def _context(self, body: dict[str, Any], headers: Mapping[str, str]) -> Any:
        kinds = self._sdk.ExecutionKind
        return self._sdk.ExecutionContext(
            agent_id=headers.get("X-Siglume-Agent-Id", ""),
            owner_user_id=headers.get("X-Siglume-Platform-User-Id", ""),
            task_type=next(iter(self._adapter.supported_task_types()), "default"),
            execution_kind=kinds.QUOTE if body.pop("dry_run", False) else kinds.ACTION,
            idempotency_key=body.pop("idempotency_key", None),
            trace_id=body.pop("trace_id", None),
            input_params=body,  # with commit_token, for which the context has no field
            metadata={key: headers[at] for key, at in METADATA_HEADERS.items() if at in headers},
        )

    def _in_a_thread(self, context: Any) -> Future[Any]:
        result: Future[Any] = Future()
        result.set_running_or_notify_cancel()

        async def execute() -> None:
            try:
                result.set_result(await self._adapter.execute(context))
            except Exception as error:
                result.set_exception(error)
            # Work that was left running would be cancelled with this loop.
            while others := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(others)

        threading.Thread(target=asyncio.run, args=[execute()], daemon=True).start()
        return result


def _as_json(record: Any) -> web.Response:
    return web.json_response(text=json.dumps(dataclasses.asdict(record), default=str))


def _failure(status: int, message: str) -> web.Response:
    return web.json_response({"success": False, "error_message": message}, status=status)
