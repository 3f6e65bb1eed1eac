"""The one place that calls toxiproxy-python: off the loop, with timeouts, on our own proxies."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any, Final, NamedTuple, TypeVar

from ..errors import RunStopped
from .protocol import Address

ANSWER_SECONDS: Final = 3.0
THREADS: Final = 8

T = TypeVar("T")


class Toxic(NamedTuple):
    type: str
    stream: str
    attributes: dict[str, int]


class Api:
    """After one failure the server's state is unknown, so every later call fails at once."""

    def __init__(self, server: Address) -> None:
        from toxiproxy import api, exceptions  # brings in requests, which most runs never need

        self.server = server
        # The library's Proxy and Toxiproxy classes share one global address and take no timeout.
        # Its APIConsumer reads the address from its class, and passes options on to requests.
        host = str(server).rpartition(":")[0]
        self._consumer = type("Consumer", (api.APIConsumer,), {"host": host, "port": server.port})
        self._not_found = exceptions.NotFound
        self._refusals = (exceptions.NotFound, exceptions.ProxyExists, exceptions.InvalidToxic)
        self._threads = ThreadPoolExecutor(THREADS, "toxiproxy")
        self._prefix = f"chargeproof-{secrets.token_hex(6)}-"
        self._numbers = count(1)
        self._owned: set[str] = set()  # every proxy that may exist, even if its reply never came
        self._failure: str | None = None

    async def answers(self) -> bool:
        try:
            await asyncio.to_thread(self._send, "get", "/version")
        except RunStopped:
            return False
        return True

    async def create(self, listen: Address, upstream: Address) -> tuple[str, int]:
        """The new proxy's name and port."""
        name = f"{self._prefix}{next(self._numbers)}"

        def create() -> int:
            self._owned.add(name)
            proxy = {"name": name, "listen": str(listen), "upstream": str(upstream)}
            return int(self._send("post", "/proxies", proxy)["listen"].rpartition(":")[2])

        return name, await self._call(create)

    async def swap_toxic(self, name: str, old: Toxic | None, new: Toxic | None) -> None:
        path = f"/proxies/{name}/toxics"
        wanted = {"name": "fault", "toxicity": 1, **new._asdict()} if new else None

        def swap() -> None:
            if old and old != new:
                self._send("delete", f"{path}/fault")
            if new and new != old:
                self._send("post", path, wanted)
            # The server ignores an attribute that it does not know, and the toxic does nothing.
            if self._send("get", path) != ([wanted] if wanted else []):
                raise self._stopped(f"does not hold the toxics that were set on {name}")

        await self._call(swap)

    async def require_enabled(self, names: set[str]) -> None:
        """`names` may change meanwhile: only those that it held throughout are required."""
        before = set(names)

        def require() -> None:
            proxies = self._send("get", "/proxies")
            for name in before & names:
                if name not in proxies or not proxies[name]["enabled"]:
                    raise self._stopped(f"has lost or disabled {name}")

        await self._call(require)

    async def remove(self, name: str) -> None:
        await self._call(lambda: self._remove(name))

    def disown(self) -> None:
        """The server is gone, and its proxies with it."""
        self.finish_calls()
        self._owned.clear()

    def finish_calls(self) -> None:
        self._failure = self._failure or f"Toxiproxy at {self.server} has been closed."
        self._threads.shutdown()

    def remove_all(self) -> None:
        """Blocks. It is tried even after a failure, since the server may have recovered."""
        self.finish_calls()
        try:
            for name in list(self._owned):
                self._remove(name)
        except RunStopped:
            logging.getLogger(__name__).warning(
                "Toxiproxy at %s may still hold proxies named %s*. Delete them, or restart it.",
                self.server,
                self._prefix,
            )

    def _remove(self, name: str) -> None:
        self._send("delete", f"/proxies/{name}", may_be_missing=True)
        self._owned.discard(name)

    async def _call(self, work: Callable[[], T]) -> T:
        def guarded() -> T:
            self._require_health()  # again: a call ahead in the queue may have failed
            try:
                return work()
            except RunStopped as error:
                self._failure = self._failure or str(error)
            except (LookupError, TypeError, ValueError, AttributeError):
                self._failure = str(self._stopped("gave an answer that is not Toxiproxy's"))
            raise RunStopped(self._failure)

        self._require_health()
        return await see_through(asyncio.wrap_future(self._threads.submit(guarded)))

    def _require_health(self) -> None:
        if self._failure:
            raise RunStopped(self._failure)

    def _send(self, verb: str, path: str, body: object = None, may_be_missing: bool = False) -> Any:
        from requests import JSONDecodeError, Timeout

        asked = f"{verb.upper()} {path}"
        try:
            reply = getattr(self._consumer, verb)(
                path,
                json=body,
                timeout=ANSWER_SECONDS,
                allow_redirects=False,
                proxies={"http": None, "all": None},  # overrides HTTP_PROXY and ALL_PROXY
                auth=lambda request: request,  # keeps ~/.netrc out of it
            )
            if reply.status_code not in (200, 201, 204):
                raise self._stopped(f"answered {asked} with {reply.status_code}")
            return reply.json() if reply.content else None
        except self._refusals as error:
            if may_be_missing and isinstance(error, self._not_found):
                return None
            raise self._stopped(f"refused {asked} ({type(error).__name__})") from None
        except Timeout:
            raise self._stopped(f"did not answer within {ANSWER_SECONDS:g} s") from None
        except JSONDecodeError:
            raise self._stopped(f"did not answer {asked} with JSON") from None
        except OSError:
            raise self._stopped("cannot be reached") from None

    def _stopped(self, what: str) -> RunStopped:
        return RunStopped(f"Toxiproxy at {self.server} {what}.")


async def see_through(work: asyncio.Future[T]) -> T:
    """A thread cannot be cancelled, so put cancellation off until nothing is left half done."""
    cancelled = None
    while not work.done():
        try:
            await asyncio.wait([work])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled from work.exception()
    return work.result()
