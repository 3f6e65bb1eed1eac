"""Serves a siglume-api-sdk AppAdapter over HTTP: python -m chargeproof.adapter module:Class

One instance serves every request, because a quote kept in memory must be there for its action.
Where `execute` runs depends on the adapter:

- One that blocks, as most vendor SDKs do, would queue its requests on a shared event loop, which
  hides the races that several workers meet. So each of its requests gets a thread.
- One that uses asyncio holds locks, clients and tasks that belong to a single loop, and overlaps
  by itself. It stays on the loop that made it, as does one with a thread-bound SQLite connection.
"""

import ast
import asyncio
import dataclasses
import errno
import gc
import importlib
import inspect
import json
import logging
import sqlite3
import sys
import textwrap
import threading
import time
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import Future
from pathlib import Path
from types import ModuleType
from typing import Any, Final

import click
from aiohttp import web

from .errors import SetupError

SERVING: Final = "CHARGEPROOF_ADAPTER_SERVING"
BLOCKED_SECONDS: Final = 0.5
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


def _import(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name == "siglume_api_sdk":
            fix = "Install it with: pip install 'chargeproof[siglume]'"
        elif f"{module}.".startswith(f"{error.name}."):
            fix = f"Check the name, and that it is in {Path.cwd()}."
        else:
            fix = f"`{module}` needs it, so install it for {sys.executable}."
        raise SetupError(f"There is no module `{error.name}`. {fix}") from None


def _adapter_class(name: str, base: type) -> type:
    module_name, _, class_name = (part.strip() for part in name.partition(":"))
    module_name = module_name.removesuffix(".py")
    if not (class_name and all(map(str.isidentifier, module_name.split(".")))):
        raise SetupError(f'{name!r} names no adapter. Write it as "module:Class".')
    sys.path.insert(0, str(Path.cwd()))
    adapters = {
        key: value
        for key, value in vars(_import(module_name)).items()
        if isinstance(value, type) and issubclass(value, base) and value is not base
    }
    if class_name not in adapters:
        has = ", ".join(adapters) or "none"
        raise SetupError(f"`{module_name}` has no AppAdapter `{class_name}`. It has: {has}.")
    try:
        inspect.signature(adapters[class_name]).bind()
    except TypeError:
        raise SetupError(f"`{name}` needs arguments. Name a subclass that supplies them.") from None
    return adapters[class_name]


def _uses_asyncio(adapter: type, base: type) -> bool:
    """Whether the class names asyncio, or awaits anything but its own methods."""
    classes = [cls for cls in adapter.__mro__ if cls not in base.__mro__]
    try:
        trees = [ast.parse(textwrap.dedent(inspect.getsource(cls))) for cls in classes]
    except (OSError, TypeError, SyntaxError):
        return True  # the loop is slower at worst
    nodes = [node for tree in trees for node in ast.walk(tree)]
    methods = {node.name for node in nodes if isinstance(node, ast.AsyncFunctionDef)}
    for node in nodes:
        match node:
            case ast.Await(
                ast.Call(ast.Attribute(ast.Name("self") | ast.Call(ast.Name("super")), method))
            ) if method in methods:
                continue
            case ast.Await() | ast.AsyncWith() | ast.AsyncFor() | ast.Name("asyncio"):
                return True
    return False


def _sqlite_refuses_this_thread() -> bool:
    for thing in gc.get_objects():
        if issubclass(type(thing), sqlite3.Connection):
            try:
                thing.cursor().close()
            except sqlite3.ProgrammingError as error:
                if "thread" in str(error):
                    return True
    return False


async def _watched_for_blocking(_: web.Application) -> AsyncIterator[None]:
    async def watch() -> None:
        lag = 0.0
        while lag < BLOCKED_SECONDS:
            began = time.monotonic()
            await asyncio.sleep(BLOCKED_SECONDS / 10)
            lag = time.monotonic() - began
        log.warning(
            "The event loop was blocked for %.1f s, so requests could not overlap. Wrap blocking"
            " calls in asyncio.to_thread, or set %s=threads.",
            lag,
            SERVING,
        )

    watcher = asyncio.create_task(watch())
    yield
    watcher.cancel()


async def application(name: str, serving: str | None) -> web.Application:
    """A coroutine, so that the adapter is made on the loop that serves it."""
    sdk = _import("siglume_api_sdk")
    adapter = _adapter_class(name, sdk.AppAdapter)()
    if serving is None:
        bound = _uses_asyncio(type(adapter), sdk.AppAdapter)
        bound = bound or await asyncio.to_thread(_sqlite_refuses_this_thread)
        serving = "loop" if bound else "threads"
    click.echo(f"Serving {name} with {SERVING}={serving}", err=True)
    service = Service(sdk, adapter, threaded=serving == "threads")
    app = web.Application()
    app.router.add_get("/healthz", service.health)
    app.router.add_get("/manifest", service.manifest)
    app.router.add_post("/{path:.*}", service.invoke)
    if serving == "loop":
        app.cleanup_ctx.append(_watched_for_blocking)
    return app


@click.command()
@click.argument("name", metavar="MODULE:CLASS")
@click.option(
    "--port", type=click.IntRange(1, 65535), envvar="PORT", show_envvar=True, required=True
)
@click.option(
    "--serving",
    type=click.Choice(["loop", "threads"], case_sensitive=False),
    envvar=SERVING,
    show_envvar=True,
    help="Where `execute` runs. By default, what suits the adapter.",
)
def main(name: str, port: int, serving: str | None) -> None:
    """Serve an AppAdapter from the current folder on 127.0.0.1."""
    try:
        app = application(name, serving)
        web.run_app(app, host="127.0.0.1", port=port, backlog=1024, print=None, access_log=None)
    except SetupError as error:
        click.echo(error, err=True)
        sys.exit(2)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        raise click.UsageError(f"Port {port} is in use. Set PORT to a free one.") from None


if __name__ == "__main__":
    main()
