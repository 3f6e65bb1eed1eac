"""Serves a siglume-api-sdk AppAdapter over HTTP: python -m chargeproof.adapter module:Class

One instance serves every request, because a quote kept in memory must be there for its action.
"""

import asyncio
import errno
import signal
import sys
from concurrent.futures import Future, ThreadPoolExecutor

import click
from aiohttp import web

from ..errors import SetupError
from ..interrupts import WAKE_SECONDS
from .loading import adapter_class, imported
from .service import Service
from .serving import SERVING, Serving


async def serve(name: str, port: int, chosen: str | None) -> None:
    """The adapter has this thread and its loop. The server has another, so it is never blocked."""
    serving, sdk = Serving(chosen), imported("siglume_api_sdk")
    service = Service(sdk, adapter_class(name, sdk.AppAdapter)(), serving)
    await serving.adapter_is_made()
    stopping: Future[None] = Future()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None if stopping.done() else stopping.set_result(None))
    warning = asyncio.create_task(serving.warn_if_blocked())
    with ThreadPoolExecutor(1) as thread:  # not the loop's own pool, which is the adapter's
        server = asyncio.wrap_future(thread.submit(asyncio.run, _listen(service, port, stopping)))
        while not server.done():
            await asyncio.wait([server], timeout=WAKE_SECONDS)
        server.result()
    warning.cancel()


async def _listen(service: Service, port: int, stopping: Future[None]) -> None:
    app = web.Application()
    app.router.add_get("/healthz", service.health)
    app.router.add_get("/manifest", service.manifest)
    app.router.add_post("/{path:.*}", service.invoke)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port, backlog=1024).start()
        await asyncio.wrap_future(stopping)
    finally:
        await runner.cleanup()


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
        asyncio.run(serve(name, port, serving))
    except SetupError as error:
        click.echo(error, err=True)
        sys.exit(2)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        raise click.UsageError(f"Port {port} is in use. Set PORT to a free one.") from None
