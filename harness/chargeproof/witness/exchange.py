"""One request to the witness and its reply, as the wire sees them."""

import asyncio
import re
import time
from contextlib import suppress
from typing import Final

from aiohttp import web

from .templates import Answer

# Past this share of its timeout, a target may not take in a reply that it is still connected for.
GAVE_UP: Final = 0.9
# A stream's usage is in its first or last events, so only those lines are cut.
CUT_LINES: Final = 4


class Exchange:
    def __init__(self, connection: web.BaseRequest, raw: bytes, unread: float) -> None:
        """The target's timeout ran while its request lay `unread`, for up to so many seconds."""
        self._connection, self.raw, self._unread = connection, raw, unread
        self._began = time.monotonic()
        self._response: web.StreamResponse | None = None
        self._written = 0  # how many parts of a stream
        self.slice_pause = 0.0  # if set, a body is cut up, with so many seconds between the pieces

    @property
    def connected(self) -> bool:
        transport = self._connection.transport
        return transport is not None and not transport.is_closing()

    @property
    def waited(self) -> float:
        return time.monotonic() - self._began

    def is_heard(self, timeout: float) -> bool:
        return self.connected and self._unread + self.waited < timeout * GAVE_UP

    async def begin(self, answer: Answer) -> None:
        """Send the head, and the first half of the body."""
        response, first = await self._prepared(answer), answer.parts[0]
        self._written = 1
        with suppress(ConnectionError):
            first = first if len(answer.parts) > 1 else first[: len(first) // 2]
            await response.write(await self._last_piece(response, first))

    async def trickle(self, answer: Answer, seconds: float) -> None:
        """Send all but the last part, over so many seconds, unless the target leaves."""
        assert self._response
        for part in (middle := answer.parts[1:-1]):
            if not self.connected:
                return
            self._written += 1
            with suppress(ConnectionError):
                await self._response.write(part)
            await asyncio.sleep(seconds / len(middle))

    async def end(self, answer: Answer) -> web.StreamResponse:
        response = self._response or await self._prepared(answer)
        with suppress(ConnectionError):
            rest = b"".join(answer.parts[self._written :])
            await response.write_eof(await self._last_piece(response, rest))
        return response

    async def _last_piece(self, response: web.StreamResponse, data: bytes) -> bytes:
        """Sends the others, slowly enough that the target reads each by itself."""
        if not self.slice_pause:
            return data
        middles = [sum(line.span()) // 2 for line in re.finditer(rb"[^\n]+", data)]
        sent = 0
        for cut in sorted({*middles[:CUT_LINES], *middles[-CUT_LINES:]}):
            await response.write(data[sent:cut])
            await asyncio.sleep(self.slice_pause)
            sent = cut
        return data[sent:]

    async def drop(self) -> web.StreamResponse:
        if transport := self._connection.transport:
            transport.close()
        await asyncio.sleep(0)
        return self._response or web.Response()

    async def _prepared(self, answer: Answer) -> web.StreamResponse:
        self._response = web.StreamResponse(status=answer.status, headers=answer.headers)
        if len(answer.parts) == 1:
            self._response.content_length = len(answer.body)
        with suppress(ConnectionError):
            await self._response.prepare(self._connection)
        return self._response
