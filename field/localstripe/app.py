"""localstripe's own application (Stripe's API: POST /v1/charges; it calls no provider).

Its stock launcher listens on every interface and writes its store to a fixed file, so this one
binds loopback, keeps the store in memory, and adds /healthz. Nothing else is changed.
"""

import os

from aiohttp import web
from localstripe.resources import Store
from localstripe.server import app

Store.dump_to_disk = lambda self: None


@web.middleware
async def healthz(request, handler):
    return web.json_response({}) if request.path == "/healthz" else await handler(request)


app.middlewares.insert(0, healthz)
web.run_app(app, host="127.0.0.1", port=int(os.environ["PORT"]), print=None)
