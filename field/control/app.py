"""Reference target: a durable, per-tenant, fingerprinted claim, made before the provider is called.

The provider is called at most once per key. Any failure after the request may have left (a 500
included) is stored as a final 502; only a refused connection frees the key. One process per
SQLite file, which lives in $STATE_DIR, else the temp dir.
"""

import hashlib
import http.client
import json
import os
import sqlite3
import tempfile
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT, PROVIDER_URL = int(os.environ["PORT"]), os.environ["PROVIDER_URL"]
FAILED = json.dumps({"error": "provider"})
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
lock = threading.Lock()
db = sqlite3.connect(
    Path(os.environ.get("STATE_DIR", tempfile.gettempdir()), f"control-{PORT}.db"),
    check_same_thread=False,
    isolation_level=None,
)
db.execute(
    "create table if not exists claims"
    " (tenant, key, fingerprint, status, body, primary key (tenant, key))"
)
# Orphans of a crash.
db.execute("update claims set status = 502, body = ? where status is null", (FAILED,))


def charge(tenant, key, body):
    fingerprint = hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
    with lock:
        row = db.execute(
            "select fingerprint, status, body from claims where tenant = ? and key = ?",
            (tenant, key),
        ).fetchone()
        if row is None:
            db.execute(
                "insert into claims values (?, ?, ?, null, null)", (tenant, key, fingerprint)
            )
    if row:
        if row[0] != fingerprint:
            return 422, '{"error": "mismatch"}'
        return (409, '{"error": "in_progress"}') if row[1] is None else row[1:]
    effect = {"reference": body["reference"], "amount": body["amount"]}
    request = urllib.request.Request(
        PROVIDER_URL + "/effects", json.dumps(effect).encode(), {"Content-Type": "application/json"}
    )
    try:
        with opener.open(request, timeout=2) as r:
            result = 201, json.dumps({"id": json.load(r)["id"], **effect, "status": "succeeded"})
    except (OSError, http.client.HTTPException, ValueError, KeyError, TypeError) as e:
        result = 502, FAILED
        if isinstance(e, urllib.error.URLError) and isinstance(e.reason, ConnectionRefusedError):
            with lock:
                db.execute("delete from claims where tenant = ? and key = ?", (tenant, key))
            return result
    with lock:
        db.execute(
            "update claims set status = ?, body = ? where tenant = ? and key = ?",
            (*result, tenant, key),
        )
    return result


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, text):
        try:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())
        except OSError:
            pass  # the client left; the result is stored

    def do_GET(self):
        self.reply(200 if self.path == "/healthz" else 404, "{}")

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        auth, key = self.headers.get("Authorization", ""), self.headers.get("Idempotency-Key")
        if self.path != "/charges":
            return self.reply(404, "{}")
        if not auth.startswith("Bearer "):
            return self.reply(401, '{"error": "auth"}')
        try:
            body = json.loads(raw)
            valid = [type(body[k]) for k in ("amount", "currency", "reference")] == [int, str, str]
        except (ValueError, KeyError, TypeError):
            valid = False
        return self.reply(
            *(charge(auth[7:], key, body) if key and valid else (400, '{"error": "request"}'))
        )

    def log_message(self, *_):
        pass


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
