"""A buyer pays the plan's price once, and only for what the publisher proved."""

from dataclasses import dataclass
from uuid import uuid4

from hypothesis.stateful import initialize, invariant, rule

from ..support import bearer
from .provider import HEALTHY, PREVIEW, RECEIPT, Fault, Json
from .rig import Machine, Reply, faults, pick, recent, until

BUYER, PRICE, CHARGED = bearer("one"), 28, ("delivered", "deferred")
QUEUED = {"accepted": True, "status": "queued"}
ACCEPTED = Fault("accepted", patch={"output": QUEUED | {"job_id": "job-1"}})
DEARER = Fault(
    "dearer",
    patch={
        "output": {
            "draftToken": "dear",
            "billingPreview": PREVIEW | {"priceMinorIfActionSucceeds": 45},
        }
    },
)
answers = faults(
    ACCEPTED,
    Fault("a draft", commits=False, patch={"output": {"status": "ready"}}),
    Fault("a denial", commits=False, patch={"success": False}),
    Fault("accepted with no job", commits=False, patch={"output": QUEUED}),
    Fault("another receipt", patch={"receipt_summary": RECEIPT | {"amount_minor": 280}}),
)


@dataclass
class Purchase:
    path: str
    text: str
    state: str = "paid"


class Platform(Machine):
    @initialize(answer=answers)
    def begin(self, answer: Fault) -> None:
        self.account = self.rig.post("/accounts", BUYER, {}).body["account_id"]
        self.purchases: list[Purchase] = []
        self.buy(answer)

    @rule(answer=answers)
    def buy(self, answer: Fault) -> None:
        self.send(self.paid(), answer)

    @rule(back=recent, answer=answers)
    def retry(self, back: int, answer: Fault) -> None:
        self.send(pick(self.purchases, back), answer)

    @rule()
    def double_click(self) -> None:
        self.rig.race(self.execute, purchase := self.paid(), purchase)
        self.read(purchase)

    @rule(back=recent)
    def collect(self, back: int) -> None:
        self.rig.post(f"{pick(self.purchases, back).path}/result", BUYER, {})

    @rule()
    def skip_payment(self) -> None:
        with self.rig.under(DEARER):
            purchase = self.quote()
        assert self.execute(purchase).status == 402, "it ran unpaid"

    @rule(back=recent)
    def change_the_input(self, back: int) -> None:
        changed = Purchase(pick(self.purchases, back).path, "another")
        assert self.execute(changed).status == 422, "other input was taken"

    @rule(back=recent)
    def another_buyer(self, back: int) -> None:
        reply = self.execute(pick(self.purchases, back), bearer("another"))
        assert reply.status == 404, "another buyer used the purchase"

    @invariant()
    def one_action_and_one_charge_each(self) -> None:
        for purchase in self.purchases:
            tokens = [each.request["commit_token"] for each in self.provider.made(purchase.text)]
            assert len(tokens) <= 1, "two actions"
            assert self.provider.tokens.issuperset(tokens), "not the publisher's token"
        charged = self.rig.get(f"/accounts/{self.account}", BUYER).body["charged_minor"]
        assert charged == PRICE * sum(each.state in CHARGED for each in self.purchases), "charges"

    def quote(self) -> Purchase:
        text = uuid4().hex
        order = {"account_id": self.account, "input": {"text": text}}
        # A busy machine can make the platform give up on its publisher.
        reply = until(
            lambda: self.rig.post("/requirements", BUYER, order), lambda r: r.status < 500
        )
        assert reply.body.get("amount_minor") == PRICE, "not the plan's price"
        return Purchase(f"/requirements/{reply.body['requirement_id']}", text)

    def paid(self) -> Purchase:
        self.purchases.append(purchase := self.quote())
        self.rig.post(f"{purchase.path}/verify", BUYER, {})
        return purchase

    def send(self, purchase: Purchase, answer: Fault) -> None:
        was_open = purchase.state not in (*CHARGED, "failed")
        with self.rig.under(answer):
            reply = self.execute(purchase)
        self.read(purchase)
        if was_open and answer == ACCEPTED:
            assert purchase.state == "deferred" or reply.late, "a whole acceptance did not settle"
        elif was_open and answer != HEALTHY and reply.status:
            assert purchase.state not in CHARGED, "settled with no proof"

    def execute(self, purchase: Purchase, buyer: dict[str, str] = BUYER) -> Reply:
        body = {"input": {"text": purchase.text}, "idempotency_key": purchase.path}
        return self.rig.post(f"{purchase.path}/execute", buyer, body)

    def read(self, purchase: Purchase) -> None:
        slot: Json = until(
            lambda: self.rig.get(purchase.path, BUYER).body, lambda slot: slot["state"] != "running"
        )
        purchase.state = slot["state"]
        proofs = [each.reply["output"]["post_url"] for each in self.provider.made(purchase.text)]
        assert purchase.state != "delivered" or slot["evidence"] in proofs, "made-up evidence"
