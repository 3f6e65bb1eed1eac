"""Truth by probe: listing afterwards the effects that really happened."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any, Final

from ..errors import RunStopped, SetupError
from ..history.events import Arrived, Committed
from ..history.log import PlanLog
from ..model.money import NotMoney
from ..processes import output_of
from ..targetfile import expression
from ..targetfile.expression import Message
from ..targetfile.requests import Request
from ..targetfile.template import as_text, fill_text, names
from ..transport import bodies
from ..transport.client import address_of
from ..transport.outgoing import absolute, filled
from ..witness.provider import Provider
from ..witness.record import Marker
from ..witness.routes import holds
from .callers import Callers

MAX_PAGES: Final = 1000


class Prober:
    def __init__(self, provider: Provider, callers: Callers, folder: Path) -> None:
        assert provider.file.probe
        self._provider, self._callers, self._folder = provider, callers, folder
        self._table = table = provider.file.probe
        self._by_marker = "ref" in names([table.request, table.command, table.query, table.json_])
        self._seen: set[str] = set()
        self._turn = asyncio.Lock()
        self._listings = 0

    async def baseline(self) -> None:
        """What is there before the run belongs to no intent."""
        if not self._by_marker:
            await self._list(None)

    async def look(self, log: PlanLog, markers: list[Marker]) -> None:
        """One listing serves every plan that was waiting when it began."""
        asked = self._listings
        visit = Arrived(visit=log.number(), kind="probe", route="probe")
        if self._by_marker:
            for marker in markers:
                await self._list(marker.ref)
        else:
            async with self._turn:
                if self._listings == asked:
                    self._listings += 1
                    await self._list(None)
        log.record(visit)

    async def _list(self, ref: str | None) -> None:
        table = self._table
        own_credentials = table.command or table.headers
        parts = ["owner"] if own_credentials else {"owner", "stranger"} & self._callers.parts.keys()
        for part in parts:
            values = await self._callers.values(part) | {"ref": ref}
            async for item in self._items(part, values):
                self._note(Message(item, bodies.to_json(item).decode()))

    async def _items(self, part: str, values: Mapping[str, Any]) -> AsyncIterator[Any]:
        table, following = self._table, None
        for _ in range(MAX_PAGES):
            page = await self._page(part, values, following)
            found = expression.find([table.items], page)
            items = found if "#$" in table.items else next(iter(found), None)
            if not isinstance(items, list):
                raise SetupError(
                    f"[probe] items finds no list at {table.items} in {page.text[:200]!r}."
                )
            for item in items:
                yield item
            previous, following = (
                following,
                expression.first([table.next] if table.next else [], page),
            )
            if not items or not following or following == previous:
                return
        raise RunStopped(f"The probe has over {MAX_PAGES} pages. Filter it by {{ref}}.")

    async def _page(self, part: str, values: Mapping[str, Any], following: Any) -> Message:
        table, base = self._table, self._provider.target_urls[0]
        if table.command:
            command = [fill_text(word, values) for word in table.command]
            text = (await output_of(command, self._folder)).decode("utf-8-sig", errors="replace")
            return Message(bodies.from_json(text), text)
        fields = {"request": table.request, "headers": table.headers, "query": table.query}
        request = filled(Request.model_construct(None, **fields, json_=table.json_), values)
        if following and table.cursor:
            request["query"][table.cursor] = following
        elif following:
            first = absolute(request["path"], base)
            origin = "/".join(first.split("/")[:3])
            request |= {"path": absolute(as_text(following), origin), "query": {}}
            if address_of(request["path"]) != address_of(first):
                raise RunStopped("The probe's next page is on another host, so it is not followed.")
        request = self._callers.with_credentials(request, part, values, base)
        response = await self._provider.client.call(self._callers.outgoing(request, part, base))
        if (
            response.status == 401
            and self._callers.expire(part, values)
            and not values.get("renewed")
        ):
            fresh = {**values, **await self._callers.values(part), "renewed": True}
            return await self._page(part, fresh, following)
        if not 200 <= (response.status or 0) < 300:
            raise RunStopped(
                f"The probe failed: {response.status or response.error}. Check [probe]."
            )
        message = response.message()
        if link := _next_link(response.headers.get("link", "")):
            message = replace(message, header={**message.header, "link": link})
        return message

    def _note(self, item: Message) -> None:
        table, record = self._table, self._provider.record
        if (found := expression.first(table.read["id"], item)) is None:
            raise SetupError(f"[probe] read.id finds nothing in the item {item.text[:200]}.")
        if (effect := as_text(found)) in self._seen or not holds(table.when, item):
            return
        self._seen.add(effect)
        marker = record.marked(item.text)
        record.unmarked += marker is None and record.sole is not None
        if marker := marker or record.sole:
            log, amount = marker.log, self._amount(item, marker)
            visit, wire = log.number(), log.wire("probe", {}, item.text)
            log.record(
                Arrived(visit=visit, route="probe", ref=marker.ref, amount=amount, request=wire)
            )
            log.record(Committed(visit=visit, effect=log.secrets.scrub(effect), probed=True))

    def _amount(self, item: Message, marker: Marker) -> Decimal | None:
        value = expression.first(self._table.read.get("amount", []), item)
        money = (self._table.money or self._provider.file.money).money()
        try:
            return None if value is None else money.read(value, marker.currency)
        except NotMoney as error:
            message = f"The probe read the amount {bodies.brief(value)}, but {error}."
            self._provider.complain(f"{message} Set `money` in [probe].")
            return None


def _next_link(header: str) -> str | None:
    """`$response.header.Link` stands for the link whose relation is next."""
    links = (link.partition(";") for link in header.split(","))
    return next((url.strip(" <>") for url, _, rest in links if "next" in rest), None)
