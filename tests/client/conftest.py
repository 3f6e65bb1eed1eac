from pathlib import Path

import pytest

# `pay` sends the order, under a key, and returns the raw reply. A test adds the lines that call it.
PAYS = """
import json, os, socket, sys, time
def pay(**fields):
    body = json.dumps({"reference": os.environ["REF"], **fields})
    head = f"POST /pay HTTP/1.0\\r\\nIdempotency-Key: {os.environ['REF']}\\r\\n"
    head += f"Authorization: Bearer {os.environ['TOKEN']}\\r\\n"
    head += f"Content-Length: {len(body)}\\r\\n\\r\\n"
    with socket.create_connection(("127.0.0.1", int(os.environ["BASE_URL"].split(":")[2]))) as s:
        s.sendall((head + body).encode())
        return s.makefile().read()
"""


@pytest.fixture
def client(bench):
    """Makes the bench's target a command that runs these lines of Python."""

    def write(lines, **settings):
        Path("buy.py").write_text(PAYS + lines)
        env = {"BASE_URL": "{witness}", "REF": "{ref}", "TOKEN": "{credential}"}
        route = {"request": "POST /pay", "reply": {"id": "{id}"}, "deduplicates": True}
        bench.file = {
            "contract": "client",
            "target": {"run": ["{python}", "-S", "buy.py"], "env": env, **settings},
            "witness": {"effect": route},
        }
        return bench

    return write
