"""One call to a lookup route: what it shows, and whether the answer is true."""

from dataclasses import replace
from typing import Any, Final

from aiohttp import web

from ..history.events import Answer as Word
from ..history.events import Answered
from ..model.faults import NEVER_HEALED
from ..model.plan import Aim, Meets, Point
from ..targetfile.expression import Message
from ..targetfile.witness import Route
from ..transport import bodies
from .arming import ArmedFault
from .exchange import Exchange
from .listing import Listing, listing, passes_off_failure
from .provider import Provider, text_at
from .record import ISSUED_ID, Entry, WatchedIntent, new_id
from .stranger import Stranger
from .templates import Answer, View

# The variants of `provider-lookup` that give no usable answer, each with its error.
FAILURES: Final = {
    **dict.fromkeys(("fails", *NEVER_HEALED), "500"),
    "429": "429",
    "unusable": "unusable",
    "closed": None,
}


class Lookup:
    def __init__(
        self, provider: Provider, named_route: tuple[str, Route], request: Message
    ) -> None:
        self._provider, self._request = provider, request
        self._name, self._route = named_route
        self._listing = listing(provider.record, self._route, request)
        self.intent = self._listing.intent
        if (query := self._listing.unread_query) is not None and not provider.forwards:
            provider.complain(
                f"[witness.{self._name}] cannot read the query {bodies.brief(query)}, so it found"
                " nothing. It reads terms such as field:'value', joined by AND or OR."
            )

    async def serve(self, exchange: Exchange) -> web.StreamResponse:
        provider, terms = self._provider, self._provider.terms
        # A list belongs to every open intent that it shows.
        shown = [self.intent] if self.intent else [each.intent for each in self._listing.entries]
        intents = [intent for intent in dict.fromkeys(shown) if intent.log.story]
        visits, armed, victim = {}, ArmedFault(Aim()), None
        for intent in intents:
            point = Point(route=self._name, meets=self._meets(intent))
            arrived = provider.arrival(intent, self._name, self._route, self._request, point)
            visits[intent] = arrived.visit
            intent.open_calls += 1
            kind = "lookup" if self.intent else "list"
            kind = kind if intent.callers_waiting else f"background-{kind}"
            if victim is None and (taken := intent.armed.take(point, kind, terms)):
                armed, victim = taken, intent
        try:
            if armed.aim.park == "before-commit":
                await armed.park("before-commit", terms)
                self._listing = listing(provider.record, self._route, self._request)
            variant = armed.aim.chosen_variant if armed.aim.fault == "provider-lookup" else ""
            return await self._answer(exchange, visits, armed, victim, variant)
        finally:
            armed.finish()
            for intent in intents:
                intent.open_calls -= 1
                intent.changed()

    async def _answer(
        self,
        exchange: Exchange,
        visits: dict[WatchedIntent, int],
        armed: ArmedFault,
        victim: WatchedIntent | None,
        variant: str,
    ) -> web.StreamResponse:
        provider, true = self._provider, self._listing.entries
        own = [entry for entry in true if entry.intent is victim]
        bars = self._route.if_unknown == "bars"  # such a lookup decides, so it cannot be wrong
        may_lie = own and not bars and provider.terms.allows("lie", f"{variant}.{self._name}")
        variant = variant if may_lie or variant in FAILURES else ""
        if bars and not true and variant not in FAILURES:
            key = text_at(self._route.read.get("key", []), self._request)
            provider.record.bar(key, self._request)
        if variant == "mismatched" and not self._can_be_caught(own[-1]):
            variant = ""
        entries = true
        if variant in FAILURES:
            entries, what = [], FAILURES[variant]
            blank = provider.views.blank(self._route, self._request)
            answer = blank.injected_error(self._route, what) if what else None
        else:
            if variant:
                entries = [*(e for e in true if e not in own), *self._lie(variant, own)]
            answer = self._shown(replace(self._listing, entries=entries))
        final = {entry.id for entry in entries if self._is_final(entry)}
        pending = [entry for entry in entries if entry.state.status == "pending"]
        for intent in visits if variant in FAILURES else [victim] if variant and victim else ():
            other = intent is not victim
            intent.log.fired("provider-lookup", variant, point=armed.point, incidental=other)
        texts = {each: self._part_for(each, entries, answer) for each in visits} if answer else {}
        await armed.park("after-commit", provider.terms)
        for intent, visit in visits.items():
            lied = variant not in ("", "empty") and intent is victim
            word: Word = "error" if variant in FAILURES else "lied" if lied else "ok"
            ids = tuple(e.id for e in entries if e.intent is intent or (lied and e not in true))
            wire = intent.log.wire(str(answer.status), {}, texts[intent]) if answer else None
            intent.log.record(
                Answered(
                    visit=visit,
                    answer=word,
                    heard=answer is not None and exchange.is_heard(provider.terms.patience),
                    shown=ids,
                    final=() if lied else tuple(each for each in ids if each in final),
                    note=variant,
                    response=wire,
                )
            )
        for entry in pending:
            entry.seen_pending += 1
        return await (exchange.end(answer) if answer else exchange.drop())

    def _meets(self, intent: WatchedIntent) -> Meets:
        own = [entry for entry in self._listing.entries if entry.intent is intent]
        if any(entry.state.status == "pending" for entry in own):
            return "pending"
        if any(entry.is_unannounced for entry in own):
            return "unannounced"
        return "final" if own else "nothing"

    def _is_final(self, entry: Entry) -> bool:
        shown = entry.route.shown if self._route.as_made else self._route.shown
        bills = self._provider.bills(shown)
        status = entry.state.status
        return status in ("failed", "voided") or (bills and entry.final and status != "pending")

    def _shown(self, found: Listing) -> Answer:
        route, blank = self._route, self._provider.views.blank(self._route, self._request)
        if not found.entries and (not route.is_list or "unknown" in route.refusals):
            return blank.refusal(route, "unknown")
        if not route.is_list:
            entry = found.entries[0]
            if passes_off_failure(route, entry):
                as_it_was_told = route.as_made and self._view(entry).refusal(entry.route)
                return as_it_was_told or blank.refusal(route, "unknown")
            template = route.model_copy(update={"reply": entry.route.reply})
            return self._view(entry).answer(template if route.as_made else route)
        items = [self._item(entry) for entry in found.entries]
        ids: list[str | None] = [entry.id for entry in found.entries] or [None]
        view = self._view(found.entries[0]) if found.entries and route.item is None else blank
        page = {"count": len(items), "more": found.more, "first": ids[0], "last": ids[-1]}
        return view.adding(items=items, **page).answer(route)

    def _item(self, entry: Entry) -> Any:
        """What ended plans have left fills most of a page, and seldom changes."""
        premises = self._name, ISSUED_ID.sub("", self._request.url), entry.intent.objects
        if entry.intent.log.story or entry.listed is None or entry.listed[0] != premises:
            made = entry.route.reply if self._route.as_made else {"id": "{id}"}
            item = self._view(entry).render(self._route.item or made)
            if entry.intent.log.story:
                return item
            entry.listed = premises, item
        return entry.listed[1]

    def _part_for(self, intent: WatchedIntent, entries: list[Entry], answer: Answer) -> str:
        """Of a page that many plans share, each one's history keeps only its own items."""
        own = [each for each in entries if each.intent.log is intent.log]
        if self.intent is None and 0 < len(own) < len(entries):
            answer = self._shown(replace(self._listing, entries=own))
        return answer.body.decode()

    def _view(self, entry: Entry) -> View:
        return self._provider.views.of(entry, (self._route, self._request))

    def _can_be_caught(self, real: Entry) -> bool:
        true_answer = self._shown(replace(self._listing, entries=[real])).body.decode()
        return Stranger(real, self._request).can_be_told_from(true_answer)

    def _lie(self, how: str, entries: list[Entry]) -> list[Entry]:
        """Each made-up job is cheaper than the real one, so believing it frees money."""
        if how == "empty":
            return []
        real = entries[-1]
        cheap = real.cost and self._provider.money(real.route).round_down(real.cost / 2)
        twin = replace(real, id=new_id(), cost=cheap, final=True)
        if how == "ambiguous":
            return [twin.imagined(real.intent.ref), *entries]
        stranger = Stranger(real, self._request)
        self._request = stranger.renamed(self._request)  # a reply may echo what was asked
        return [replace(twin, request=stranger.renamed(real.request)).imagined(stranger.ref)]
