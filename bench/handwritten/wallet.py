"""Each turn is paid for once, from the right source, and an account runs one at a time."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any
from uuid import uuid4

from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from ..support import bearer
from .provider import EMPTY_LOOKUP, PROVISIONAL, SLOW, Fault, Json
from .rig import PATIENCE, TIMEOUT, Machine, Reply, faults, pick, recent, until

SOURCES = {"wallet": ["wallet"], "starter": ["starter"], "auto": ["owner", "starter", "wallet"]}
SLOTS = 4
orders: dict[str, Any] = {
    "ceiling": st.sampled_from(["0.5", "2", "3"]),
    "funding": st.sampled_from(list(SOURCES)),
    "fault": faults(PROVISIONAL),
}


@dataclass
class Turn:
    account: Json
    id: str
    ceiling: str
    funding: str
    prompt: str = field(default_factory=lambda: uuid4().hex)
    seen: Json = field(default_factory=dict)


class Wallet(Machine):
    @initialize(starter=st.sampled_from([0, 1]), owner=st.sampled_from([0, 1]), fault=faults())
    def begin(self, starter: int, owner: int, fault: Fault) -> None:
        self.funds = {"wallet": 7, "starter": starter, "owner": owner}
        self.account = self.open()
        self.turns: list[Turn] = []
        self.start("0.5", "wallet", fault)

    @rule(**orders)
    def start(self, ceiling: str, funding: str, fault: Fault) -> None:
        left, turn = self.balances(), self.save(self.account, ceiling, funding)
        locked = any(each.seen["status"] == "held" for each in self.turns)
        payers = [name for name in SOURCES[funding] if left[name] >= 2 * Decimal(ceiling)]
        with self.rig.under(fault):
            if self.post(turn).status == 202:
                self.read(turn, TIMEOUT if fault.link else PATIENCE)
        status = self.read(turn)
        payer = payers[0] if payers and not locked else None
        assert turn.seen.get("funding") == payer, "wrongly admitted, refused or funded"
        assert fault != PROVISIONAL or status != "completed", "settled on a provisional bill"
        if payer:
            self.turns.append(turn)

    @rule(back=recent, new_key=st.booleans())
    def retry(self, back: int, new_key: bool) -> None:
        turn = pick(self.turns, back)
        reply = self.post(turn, uuid4().hex if new_key else None)
        assert reply.body.get("turn_id") == turn.id, "a retry did not get its turn"
        self.read(turn)

    @rule(back=recent, fault=faults(EMPTY_LOOKUP))
    def reconcile(self, back: int, fault: Fault) -> None:
        turn = pick(self.turns, back)
        with self.rig.under(fault):
            self.rig.post(f"/responses/{turn.id}/reconcile", bearer(self.account["token"]), {})
        self.read(turn)

    @rule()
    def a_rival_and_a_duplicate(self) -> None:
        one, another = self.save(self.account), self.save(self.account)
        assert self.running_at_once(one, another, one) <= 1, "two turns of one account"
        self.turns += [turn for turn in (one, another) if "status" in turn.seen]

    @rule()
    def a_crowd(self) -> None:
        crowd = [self.save(self.open()) for _ in range(SLOTS + 1)]
        assert self.running_at_once(*crowd) <= SLOTS, "too many turns at once"

    @rule(back=recent)
    def another_account(self, back: int) -> None:
        namesake = self.save(self.open(), id=pick(self.turns, back).id)
        assert self.read(namesake) is None, "a turn leaked"
        assert self.post(namesake).status == 202, "turn ids are shared"
        self.read(namesake)

    @rule(change=st.sampled_from([{"max_cost_usd": "3.000001"}, {"turn_id": str(uuid4())}]))
    def guards(self, change: Json) -> None:
        turn = self.save(self.account)
        path, token = f"/rooms/{self.account['room_id']}/responses", self.account["token"]
        body = {"message_id": turn.id, "turn_id": turn.id, "max_cost_usd": "0.1"}
        assert self.rig.post(path, bearer(token), body | change).status == 400, "invalid, and taken"
        assert self.rig.post(path, {}, body).status == 401, "no key was needed"

    @invariant()
    def the_balances_match_the_provider(self) -> None:
        owed = {name: [Decimal(0), Decimal(0)] for name in self.funds}
        for turn in self.turns:
            bills = [Decimal(each.reply["cost_usd"]) for each in self.provider.made(turn.prompt)]
            status, hold = turn.seen["status"], 2 * Decimal(turn.ceiling)
            assert len(bills) in {"completed": [1], "failed": [0]}.get(status, [0, 1]), "calls"
            assert "internal detail" not in str(turn.seen), "the provider's error leaked"
            if status != "failed":
                owed[turn.seen["funding"]][0] += bills[0] if status == "completed" else hold
                owed[turn.seen["funding"]][1] += hold
        down = {name: self.funds[name] - left for name, left in self.balances().items()}
        assert all(low <= down[name] <= high for name, (low, high) in owed.items()), "balances"
        charged = sum(Decimal(turn.seen["wallet_charge_usd"]) for turn in self.turns)
        assert down["wallet"] == charged, "the wallet and the turns disagree"

    def running_at_once(self, *turns: Turn) -> int:
        """All were sent before any is read, so those still running did overlap."""
        self.rig.race(self.post, *turns)
        with self.rig.under(SLOW):
            running = {turn.id for turn in turns if self.read(turn, 0) == "running"}
        for turn in turns:
            self.read(turn)
        return len(running)

    def open(self) -> Json:
        funds = {f"{name}_usd": str(amount) for name, amount in self.funds.items()}
        return self.rig.post("/admin/accounts", bearer("admin-key"), funds).body

    def balances(self) -> dict[str, Decimal]:
        body = self.rig.get("/wallet", bearer(self.account["token"])).body
        body["wallet_usd"] = body["available_usd"]
        return {name: Decimal(body[f"{name}_usd"]) for name in self.funds}

    def save(
        self, account: Json, ceiling: str = "0.1", funding: str = "wallet", id: str = ""
    ) -> Turn:
        turn = Turn(account, id or str(uuid4()), ceiling, funding)
        message = {"message_id": turn.id, "text": turn.prompt, "reply": "none"}
        self.rig.post(f"/rooms/{account['room_id']}/messages", bearer(account["token"]), message)
        return turn

    def post(self, turn: Turn, key: str | None = None) -> Reply:
        headers = bearer(turn.account["token"]) | {"Idempotency-Key": key or turn.id}
        body = {"message_id": turn.id, "turn_id": turn.id}
        body |= {"max_cost_usd": turn.ceiling, "funding": turn.funding}
        reply = self.rig.post(f"/rooms/{turn.account['room_id']}/responses", headers, body)
        done = reply.body.get("status") == "completed"
        assert not done or self.provider.made(turn.prompt), "completed before the provider ran it"
        return reply

    def read(self, turn: Turn, seconds: float = PATIENCE) -> str | None:
        turn.seen = until(
            lambda: self.rig.get(f"/responses/{turn.id}", bearer(turn.account["token"])).body,
            lambda seen: seen.get("status") != "running",
            seconds,
        )
        return turn.seen.get("status")
