"""A stub of each contract's provider. It succeeds at once, unless it is given a fault."""

import json
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

Json = dict[str, Any]

RECEIPT = {"operation": "post_text", "amount_minor": 28, "currency": "JPY"}
PREVIEW = {"operation": "post_text", "priceMinorIfActionSucceeds": 28, "currency": "JPY"}


@dataclass(frozen=True)
class Fault:
    name: str
    link: str = ""  # whose replies Toxiproxy drops, with which toxic
    toxic: str = "timeout"
    status: int = 200
    commits: bool = True  # if not, lookups are empty too
    delay: float = 0
    patch: Mapping[str, Any] = field(default_factory=dict)  # laid over the reply

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(self.name)


HEALTHY = Fault("healthy")
SLOW = Fault("slow", delay=0.05)
DECLINED = Fault("declined", status=402, commits=False)
EMPTY_LOOKUP = Fault("empty lookup", commits=False)
PROVISIONAL = Fault("provisional bill", patch={"final": False})
FAULTS = (
    DECLINED,
    Fault("500 after the commit", status=500),
    Fault("provider hangs up", link="provider", toxic="limit_data"),
    Fault("provider's reply lost", link="provider"),
    Fault("caller's reply lost", link="caller"),
)


@dataclass(frozen=True)
class Commit:
    id: str
    request: Json
    reply: Json


def reply_to(path: str, body: Json, id: str) -> Json:
    """Metered work costs half of what the call allows."""
    match path:
        case "/jobs":
            cost = str(int(body["max_cost_micro"]) // 2)
            return {"job_id": id, "reference": body["reference"], "final": True, "cost_micro": cost}
        case "/generate":
            bill = {"cost_usd": f"{Decimal(body['max_cost_usd']) / 2:.6f}", "final": True}
            return body | bill | {"id": id, "continue": False}
        case "/2/tweets":
            return {"data": {"id": id}}
        case "/invoke":
            output = {"posted": True, "post_url": f"https://posts.example/{id}"}
            return {"success": True, "output": output, "receipt_summary": RECEIPT}
        case "/v1/chat/completions":
            used = body["max_tokens"]
            choice = {"index": 0, "message": {"role": "assistant", "content": "Hello"}}
            usage = {"prompt_tokens": 0, "completion_tokens": used, "total_tokens": used}
            return {"id": id, "model": "fake", "choices": [choice], "usage": usage}
    return {"id": id}


class Provider(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.fault = HEALTHY
        self.commits: list[Commit] = []
        self.by_key: dict[str, Commit] = {}
        self.tokens: set[str] = set()

    def made(self, marker: str) -> list[Commit]:
        """The commits whose request has this value."""
        return [each for each in self.commits if marker in each.request.values()]

    def post(self, path: str, body: Json, key: str | None, fault: Fault) -> Json:
        id = uuid4().hex
        if body.get("dry_run"):
            self.tokens.add(id)
            quote = {"status": "ready", "draftToken": id, "billingPreview": PREVIEW}
            return {"success": True, "output": quote, **fault.patch}
        if "job_id" in body:
            return {"success": True, "output": {"job_id": body["job_id"], "status": "running"}}
        commit = fresh = Commit(id, body, reply_to(path, body, id))
        if fault.commits:
            commit = self.by_key.setdefault(key or body.get("commit_token") or id, fresh)
            if commit is fresh:
                self.commits.append(commit)
        return commit.reply | dict(fault.patch)

    def get(self, path: str, marker: str, fault: Fault) -> Json:
        found = self.made(marker) if fault.commits else []
        listed = [each.request | {"id": each.id} | each.reply for each in found]
        return {"jobs" if path == "/jobs" else "data": listed}


class Handler(BaseHTTPRequestHandler):
    server: Provider

    def do_POST(self) -> None:
        fault, key = self.server.fault, self.headers["Idempotency-Key"]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep(fault.delay)
        self.answer(fault.status, self.server.post(self.path, body, key, fault))

    def do_GET(self) -> None:
        fault, url = self.server.fault, urlsplit(self.path)
        marker = next((value for _, value in parse_qsl(url.query)), "")
        self.answer(fault.status, self.server.get(url.path, marker, fault))

    def answer(self, status: int, body: Json) -> None:
        content = json.dumps(body if status == 200 else {"error": "internal detail"}).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def providing() -> Iterator[Provider]:
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield provider
        finally:
            provider.shutdown()
