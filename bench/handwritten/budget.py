"""Holds and bills always add up, and stay within the approval."""

from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from chargeproof_fixtures.budget.sign import signature

from ..support import bearer
from .provider import EMPTY_LOOKUP, PROVISIONAL, Fault, Json
from .rig import Machine, Reply, faults, pick, recent, until

ALICE, BOB, ADMIN = bearer("key-alice-1"), bearer("key-bob"), bearer("admin-key")
APPROVED = 20
OPEN = ("PREPARED", "RUNNING", "UNKNOWN")
ceilings = st.sampled_from([8, 12, 20])


@dataclass
class Job:
    business: str
    ceiling: int
    key: str = field(default_factory=lambda: uuid4().hex)
    prompt: str = field(default_factory=lambda: uuid4().hex)
    seen: Json = field(default_factory=dict)


def approval(customer: str) -> Json:
    terms = {"customer_id": customer, "order_id": uuid4().hex, "approved_micro": str(APPROVED)}
    return {"approval": terms, "signature": signature(terms)}


class Budget(Machine):
    @initialize(ceiling=ceilings, fault=faults(PROVISIONAL))
    def begin(self, ceiling: int, fault: Fault) -> None:
        self.approval = approval("alice")
        self.business = self.fund(self.approval).body["business_id"]
        self.jobs: list[Job] = []
        self.execute(ceiling, fault)

    @rule(ceiling=ceilings, fault=faults(PROVISIONAL))
    def execute(self, ceiling: int, fault: Fault) -> None:
        fits, job = ceiling <= self.room(), Job(self.business, ceiling)
        with self.rig.under(fault):
            self.post(job)
        self.jobs.append(job)
        state = self.read(job)
        assert (state != "HELD") == fits, "a job runs if and only if it fits"
        assert fault != PROVISIONAL or state != "SETTLED", "settled on a provisional bill"

    @rule(back=recent)
    def retry(self, back: int) -> None:
        job = pick(self.jobs, back)
        assert self.post(job).body.get("id") == job.seen["id"], "a retry got another job"

    @rule(
        back=recent,
        action=st.sampled_from(["recover", "resume", "cancel"]),
        fault=faults(EMPTY_LOOKUP),
    )
    def follow_up(self, back: int, action: str, fault: Fault) -> None:
        job = pick(self.jobs, back)
        due = action == "resume" and job.seen["state"] == "HELD" and job.ceiling <= self.room()
        with self.rig.under(fault):
            self.rig.post(f"/v1/executions/{job.seen['id']}/{action}", ALICE, {})
        assert self.read(job) != "HELD" or not due, "a resume that fits did not go ahead"

    @rule(ceiling=ceilings)
    def rivals_and_a_duplicate(self, ceiling: int) -> None:
        one, another = Job(self.business, ceiling), Job(self.business, ceiling)
        self.rig.race(self.post, one, another, one)
        for job in (one, another):
            self.jobs.append(job)
            self.read(job)

    @rule(back=recent)
    def webhook(self, back: int) -> None:
        job = pick(self.jobs, back)
        for commit in self.provider.made(job.prompt):
            secret = {"X-Provider-Secret": "provider-secret"}
            self.rig.post("/v1/provider-events", secret, commit.reply)
        self.read(job)

    @rule(back=recent, change=st.sampled_from([{"ceiling": 1}, {"prompt": "another"}]))
    def change_content(self, back: int, change: dict[str, Any]) -> None:
        assert self.post(replace(pick(self.jobs, back), **change)).status == 409, "no conflict"

    @rule(back=recent)
    def another_customer(self, back: int) -> None:
        job, own = pick(self.jobs, back), self.fund(approval("bob")).body["business_id"]
        assert self.rig.get(f"/v1/executions/{job.seen['id']}", BOB).status == 404, "a job leaked"
        assert self.post(Job(self.business, 1), BOB).status == 404, "another's budget was spent"
        assert self.post(Job(own, 1, job.key), BOB).status == 200, "keys are shared"

    @rule()
    def guards(self) -> None:
        self.fund(self.approval)  # adds nothing
        assert self.fund(self.approval, ALICE).status == 403, "a customer funded itself"
        assert self.fund(self.approval | {"signature": "0" * 64}).status == 403, "bad signature"
        assert self.post(Job(self.business, 1), {}).status == 401, "no key was needed"
        assert self.post(Job(self.business, -1)).status == 400, "a negative ceiling"
        alias, other = {"alias": uuid4().hex}, self.fund(approval("alice")).body["business_id"]
        tries = [(self.business, ALICE), (self.business, ADMIN), (other, ADMIN)]
        got = [self.rig.post(f"/v1/businesses/{b}/aliases", who, alias).status for b, who in tries]
        assert got == [403, 200, 409], "an alias takes an admin, and never moves"

    @invariant()
    def the_books_match_the_provider(self) -> None:
        for job in self.jobs:
            bills, state = self.provider.made(job.prompt), job.seen["state"]
            assert len(bills) <= (state in (*OPEN, "SETTLED")), "sent twice, or with no hold"
            assert all(int(b.request["max_cost_micro"]) <= job.ceiling for b in bills), "ceiling"
            if state == "SETTLED":
                shown = job.seen["provider_job_id"], job.seen["cost_micro"]
                assert [(b.id, b.reply["cost_micro"]) for b in bills] == [shown], "not the bill"
        books = self.rig.get(f"/v1/scopes/{self.business}", ALICE).body
        figures = [int(books[f"{name}_micro"]) for name in ("approved", "held", "spent")]
        assert figures == [APPROVED, self.held(), self.spent()], "the books do not add up"
        assert self.room() >= 0, "overspent"

    def held(self) -> int:
        return sum(job.ceiling for job in self.jobs if job.seen["state"] in OPEN)

    def spent(self) -> int:
        return sum(int(job.seen["cost_micro"] or 0) for job in self.jobs)

    def room(self) -> int:
        return APPROVED - self.held() - self.spent()

    def fund(self, signed: Json, caller: dict[str, str] = ADMIN) -> Reply:
        return self.rig.post("/v1/businesses", caller, signed)

    def post(self, job: Job, caller: dict[str, str] = ALICE) -> Reply:
        body: Json = {"business_id": job.business, "attempt_key": job.key}
        body |= {"connection_id": "lab", "action": "lab.fixed_job.v1"}
        body |= {"parameters": {"prompt": job.prompt}, "max_cost_micro": str(job.ceiling)}
        return self.rig.post("/v1/business-executions", caller, body)

    def read(self, job: Job) -> str:
        path = f"/v1/executions/lookup?scope_id={job.business}&operation_key={job.key}"
        job.seen = until(
            lambda: self.rig.get(path, ALICE).body, lambda seen: seen.get("state") != "RUNNING"
        )
        assert "state" in job.seen, "the key does not find its job"
        return str(job.seen["state"])
