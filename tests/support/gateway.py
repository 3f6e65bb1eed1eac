"""A small, correct gateway for the `budget` contract, which tests bend as they do the shop."""

import threading
from collections import Counter
from dataclasses import dataclass

from support.shop import PROVIDER_ERRORS, Server, ask

ADMIN = "Bearer the-admin"
GATEWAY_FILE = {
    "contract": "budget",
    "callers": [
        {"headers": {"Authorization": "Bearer first-tenant"}},
        {"headers": {"Authorization": ADMIN}, "role": "admin"},
    ],
    "operations": {
        "fund": {
            "request": "POST /approvals",
            "role": "admin",
            "json": {"account": "{account}", "total": "{amount}"},
        },
        "balance": {
            "request": "GET /books",
            "query": {"account": "{account}"},
            "read": {name: f"$response.body#/{name}" for name in ("approved", "held", "spent")},
        },
        "act": {
            "request": "POST /jobs",
            "headers": {"Idempotency-Key": "{key}"},
            "json": {"account": "{account}", "ceiling": "{amount}", "reference": "{ref}"},
            "read": {"evidence": "$response.body#/id"},
        },
    },
    "witness": {
        "effect": {
            "request": "POST /effects",
            "read": {"amount": "$request.body#/ceiling"},
            "reply": {"id": "{id}", "cost": "{cost}"},
        }
    },
}


@dataclass
class Job:
    order: dict
    hold: int
    cost: int = 0
    reply: tuple = (409, {"error": "in progress"})


class Gateway(Server):
    def __init__(self):
        super().__init__()
        self.provider, self.approved, self.spent, self.jobs = "", Counter(), Counter(), {}
        self.routes = {
            "POST /approvals": self.approve,
            "GET /books": self.books,
            "POST /jobs": self.run,
        }
        self.lock = threading.RLock()

    def approve(self, request):
        if request.headers.get("authorization") != ADMIN:
            return 403, {}
        with self.lock:
            account = request.json["account"]
            self.approved[account] = max(self.approved[account], request.json["total"])
        return 200, {}

    def books(self, request):
        account = request.query["account"]
        with self.lock:
            figures = {"approved": self.approved[account], "spent": self.spent[account]}
            return 200, figures | {"held": sum(job.hold for job in self.jobs_of(account))}

    def run(self, request):
        if "authorization" not in request.headers:
            return 401, {}
        order, key = request.json, request.headers["idempotency-key"]
        with self.lock:
            if known := self.jobs.get(key):
                return known.reply if known.order == order else (422, {"error": "other content"})
            if not self.fits(order, self.jobs_of(order["account"])):
                return 402, {"error": "no room"}
            job = self.jobs[key] = Job(order, order["ceiling"])
        try:
            made = ask(self.provider + "/effects", order)
            self.hear(job, made)
            job.reply = 201, {"id": made["id"]}
        except PROVIDER_ERRORS:
            job.reply = 502, {}
        return job.reply

    def hear(self, job, made):
        """A job is settled by the first word of its cost."""
        with self.lock:
            if "cost" in made and job.hold:
                job.hold, job.cost = 0, made["cost"]
                self.book(job.order["account"], made["cost"])

    def book(self, account, cost):
        self.spent[account] += cost

    def fits(self, order, others):
        left = self.approved[order["account"]] - self.spent[order["account"]]
        return order["ceiling"] + sum(job.hold for job in others) <= left

    def jobs_of(self, account):
        return [job for job in self.jobs.values() if job.order["account"] == account]
