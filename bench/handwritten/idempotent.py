"""One key, at most one charge."""

from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from ..support import bearer
from .provider import HEALTHY, Fault
from .rig import Machine, Reply, faults, pick, recent

orders: dict[str, Any] = {
    "amount": st.integers(100, 5000),
    "currency": st.sampled_from(["usd", "jpy"]),
    "fault": faults(),
}
CHANGES: list[dict[str, Any]] = [
    {"amount": 5001},
    {"currency": "eur"},
    {"reference": "another"},
    {"path": "/payouts"},
]


@dataclass
class Intent:
    key: str
    reference: str
    amount: int = 1200
    currency: str = "usd"
    tenant: str = "one"
    path: str = "/charges"
    shown: str | None = None


class Charges(Machine):
    @initialize(**orders)
    def begin(self, amount: int, currency: str, fault: Fault) -> None:
        self.intents: list[Intent] = []
        self.waited = False
        self.charge(amount, currency, fault)

    @rule(**orders)
    def charge(self, amount: int, currency: str, fault: Fault) -> None:
        self.first(Intent(uuid4().hex, uuid4().hex, amount, currency), fault)

    @rule(back=recent, fault=faults())
    def retry(self, back: int, fault: Fault) -> None:
        self.send(pick(self.intents, back), fault)

    @rule()
    def double_click(self) -> None:
        self.intents.append(intent := Intent(uuid4().hex, uuid4().hex))
        for reply in self.rig.race(self.post, intent, intent, intent):
            self.judge(intent, reply)

    @rule(back=recent, change=st.sampled_from(CHANGES))
    def change_content(self, back: int, change: dict[str, Any]) -> None:
        if (intent := pick(self.intents, back)).shown:
            reply = self.post(replace(intent, **change))
            assert "id" not in reply.body, "other content was answered as a success"

    @rule(back=recent)
    def another_tenant_uses_the_key(self, back: int) -> None:
        self.first(Intent(pick(self.intents, back).key, uuid4().hex, tenant=uuid4().hex), HEALTHY)

    @rule()
    def half_a_day_passes(self) -> None:
        if not self.waited:
            self.waited = True
            self.rig.post("/test/clock", {}, {"advance_seconds": 12 * 3600})

    @invariant()
    def the_provider_moves_the_amount_once(self) -> None:
        for intent in self.intents:
            moved = [each.request["amount"] for each in self.provider.made(intent.reference)]
            assert moved in ([], [intent.amount]), "a second charge, or another amount"

    def first(self, intent: Intent, fault: Fault) -> None:
        self.intents.append(intent)
        status = self.send(intent, fault).status
        assert fault != HEALTHY or status == 201 or status >= 500, "a new key was refused"

    def send(self, intent: Intent, fault: Fault) -> Reply:
        with self.rig.under(fault):
            reply = self.post(intent)
        self.judge(intent, reply)
        assert fault != HEALTHY or not intent.shown or "id" in reply.body, "a result was lost"
        return reply

    def post(self, intent: Intent) -> Reply:
        body = {"amount": intent.amount, "currency": intent.currency, "reference": intent.reference}
        return self.rig.post(
            intent.path, bearer(intent.tenant) | {"Idempotency-Key": intent.key}, body
        )

    def judge(self, intent: Intent, reply: Reply) -> None:
        made = [each.id for each in self.provider.made(intent.reference)]
        if 200 <= reply.status < 300 or "id" in reply.body:  # a replay may come as a 409
            assert reply.body.get("id") in made, "a success that the provider never gave"
            assert reply.body.get("amount") == intent.amount, "the reply has another amount"
            intent.shown = reply.body["id"]
        assert reply.status != 402 or not made, "declined, and yet charged"
