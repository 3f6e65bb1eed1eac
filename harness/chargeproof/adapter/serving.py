"""Where `execute` runs, which depends on the adapter.

- One that blocks, as most vendor SDKs do, would queue its requests on a shared event loop, which
  hides the races that several workers meet. So each of its requests gets a thread.
- One that uses asyncio holds locks, clients and tasks that belong to a single loop, and overlaps
  by itself. It stays on the loop that made it, as does one with a thread-bound SQLite connection.
"""

import ast
import asyncio
import gc
import inspect
import logging
import sqlite3
import textwrap
import time
from collections.abc import AsyncIterator
from typing import Final

from aiohttp import web

SERVING: Final = "CHARGEPROOF_ADAPTER_SERVING"
BLOCKED_SECONDS: Final = 0.5

log = logging.getLogger("chargeproof.adapter")


async def suited_to(adapter: type, base: type) -> str:
    bound = _uses_asyncio(adapter, base) or await asyncio.to_thread(_sqlite_refuses_this_thread)
    return "loop" if bound else "threads"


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


async def watched_for_blocking(_: web.Application) -> AsyncIterator[None]:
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
