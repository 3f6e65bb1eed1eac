"""A charge service on the official `stripe` package, which calls Stripe at most once for a key.

It relies on its own durable claim, because localstripe ignores idempotency keys. Any failure is
stored and replayed as a 502. One process for each $STATE_DIR.
"""

import hashlib
import json
import os
import sqlite3
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import stripe

PROVIDER_SECONDS = 2
SOURCE = "pm_card_visa"  # a test card that localstripe knows without any set-up
FIELDS = {"amount": int, "currency": str, "reference": str}
FAILED = 502, json.dumps({"error": "provider"})

stripe.enable_telemetry = False
charges = stripe.StripeClient(
    "sk_test_dummy",
    base_addresses={"api": os.environ["PROVIDER_URL"].rstrip("/")},
    max_network_retries=0,
    http_client=stripe.RequestsClient(timeout=PROVIDER_SECONDS),
).v1.charges

lock = threading.Lock()
db = sqlite3.connect(
    Path(os.environ["STATE_DIR"], "claims.db"), check_same_thread=False, isolation_level=None
)
db.execute("pragma journal_mode = wal")
db.execute("create table if not exists claims (name primary key, content, status, body)")
db.execute("update claims set status = ?, body = ? where status is null", FAILED)  # after a crash


def charge_once(tenant, key, order):
    name = hashlib.sha256(json.dumps([tenant, key]).encode()).hexdigest()
    content = json.dumps(order, sort_keys=True)
    with lock:
        query = "select content, status, body from claims where name = ?"
        claim = db.execute(query, [name]).fetchone()
        if claim is None:
            db.execute("insert into claims (name, content) values (?, ?)", [name, content])
    if claim is None:
        reply = charge(name, order)
        with lock:
            db.execute("update claims set status = ?, body = ? where name = ?", [*reply, name])
        return reply
    if claim[0] != content:
        return 422, json.dumps({"error": "mismatch"})
    return claim[1:] if claim[1] else (409, json.dumps({"error": "in_progress"}))


def charge(name, order):
    amount, reference = order["amount"], order["reference"]
    # The last three come from a 200 of the wrong shape.
    with suppress(stripe.StripeError, AttributeError, TypeError, ValueError):
        made = charges.create(
            {
                "amount": amount,
                "currency": order["currency"],
                "description": reference,
                "source": SOURCE,
            },
            {"idempotency_key": name},
        )
        if made.status == "succeeded":
            return 201, json.dumps(
                {"id": made.id, "amount": amount, "reference": reference, "status": made.status}
            )
    return FAILED


def order_in(raw):
    with suppress(ValueError, KeyError, TypeError):
        order = json.loads(raw)
        if all(type(order[name]) is kind for name, kind in FIELDS.items()) and order["currency"]:
            return order
    return None


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200 if self.path == "/healthz" else 404, "{}")

    def do_POST(self):
        order = order_in(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        tenant, key = self.headers.get("Authorization", ""), self.headers.get("Idempotency-Key")
        if self.path != "/charges":
            self.reply(404, "{}")
        elif not tenant.startswith("Bearer "):
            self.reply(401, json.dumps({"error": "auth"}))
        elif not (key and order):
            self.reply(400, json.dumps({"error": "request"}))
        else:
            self.reply(*charge_once(tenant, key, order))

    def reply(self, status, text):
        with suppress(OSError):  # the caller left, and the result is stored
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
