"""Serves a siglume-api-sdk AppAdapter over HTTP: python -m chargeproof.adapter module:Class

One instance serves every request, because a quote kept in memory must be there for its action.
"""

import errno
import sys

import click
from aiohttp import web

from ..errors import SetupError
from .loading import adapter_class, imported
from .service import Service
from .serving import SERVING, suited_to, watched_for_blocking


async def application(name: str, serving: str | None) -> web.Application:
    """A coroutine, so that the adapter is made on the loop that serves it."""
    sdk = imported("siglume_api_sdk")
    adapter = adapter_class(name, sdk.AppAdapter)()
    serving = serving or await suited_to(type(adapter), sdk.AppAdapter)
    click.echo(f"Serving {name} with {SERVING}={serving}", err=True)
    service = Service(sdk, adapter, threaded=serving == "threads")
    app = web.Application()
    app.router.add_get("/healthz", service.health)
    app.router.add_get("/manifest", service.manifest)
    app.router.add_post("/{path:.*}", service.invoke)
    if serving == "loop":
        app.cleanup_ctx.append(watched_for_blocking)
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
