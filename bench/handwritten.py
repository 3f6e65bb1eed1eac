"""The suite that a team would write by hand: a state machine, httpx, Toxiproxy, 200 ms timeouts.

python -m bench.handwritten DEFECT SEED exits 1 once it has a shrunk failure.
"""

import json
import subprocess
import sys
import threading
from collections import Counter
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from tempfile import TemporaryDirectory
from uuid import uuid4

import httpx
import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule
from toxiproxy import Toxiproxy

from chargeproof.processes import Child, free_port

from .support import serving, wait_for

TIMEOUT = 0.2
commits: dict[str, list[tuple[str, int]]] = {}
declines: set[str] = set()


class FakeProvider(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        declined, effect = body["reference"] in declines, uuid4().hex
        if not declined:
            commits.setdefault(body["reference"], []).append((effect, body["amount"]))
        self.answer(402 if declined else 200, {"id": effect})

    def do_GET(self):
        self.answer(200, {"data": []})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def machine(client, links):
    class Charges(RuleBasedStateMachine):
        intents = Bundle("intents")

        def __init__(self):
            super().__init__()
            self.shown = {}
            self.references = Counter()

        @rule(target=intents, amount=st.integers(100, 5000), declined=st.booleans())
        def new_intent(self, amount, declined):
            body = {"amount": amount, "currency": "usd", "reference": uuid4().hex}
            self.references[body["reference"]] = 1
            if declined:
                declines.add(body["reference"])
            return uuid4().hex, body

        @rule(intent=intents, lost=st.sampled_from([None, *links]))
        def send(self, intent, lost):
            key, body = intent
            if lost:
                links[lost].add_toxic(name="lost", type="timeout", attributes={"timeout": 0})
            try:
                with suppress(httpx.TransportError):
                    self.judge(key, body, self.post(key, body), faulted=bool(lost))
            finally:
                if lost:
                    links[lost].destroy_toxic("lost")

        @rule(intent=intents)
        def change_the_amount(self, intent):
            key, body = intent
            if key in self.shown:
                assert self.post(key, body | {"amount": body["amount"] + 1}).status_code != 201

        @rule(intent=intents)
        def another_tenant_uses_the_key(self, intent):
            body = intent[1] | {"reference": uuid4().hex}
            assert self.post(intent[0], body, uuid4().hex).status_code == 201

        @invariant()
        def at_most_one_commit(self):
            assert all(len(commits.get(each, ())) <= 1 for each in self.references)

        def post(self, key, body, tenant="one"):
            headers = {"Idempotency-Key": key, "Authorization": f"Bearer {tenant}"}
            return client.post("/charges", json=body, headers=headers)

        def judge(self, key, body, reply, faulted):
            if reply.status_code == 201:
                assert (reply.json()["id"], body["amount"]) in commits.get(body["reference"], ())
                self.shown[key] = reply.json()["id"]
            else:
                assert faulted or key not in self.shown

    return Charges


def main(defect, seed):
    with ExitStack() as stack:
        provider = ThreadingHTTPServer(("127.0.0.1", 0), FakeProvider)
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        control, toxiproxy = free_port(), Toxiproxy()
        stack.callback(Child(["toxiproxy-server", "-port", str(control)], subprocess.DEVNULL).kill)
        wait_for(control)
        toxiproxy.update_api_consumer("127.0.0.1", control)

        def link(name, port):
            return toxiproxy.create(name=name, upstream=f"127.0.0.1:{port}", listen="127.0.0.1:0")

        links = {"provider": link("provider", provider.server_port)}
        env = {"PROVIDER_URL": f"http://{links['provider'].listen}", "PROVIDER_TIMEOUT": "0.15"}
        env["STATE_DIR"] = stack.enter_context(TemporaryDirectory())
        port = stack.enter_context(serving(["chargeproof_fixtures", "idempotent", defect], **env))
        links["caller"] = link("caller", port)
        client = httpx.Client(
            base_url=f"http://{links['caller'].listen}",
            timeout=TIMEOUT,
            limits=httpx.Limits(max_keepalive_connections=0),
            trust_env=False,
        )
        settings = hypothesis.settings(
            max_examples=30, stateful_step_count=10, deadline=None, database=None
        )
        hypothesis.stateful.run_state_machine_as_test(
            hypothesis.seed(seed)(machine(client, links)), settings=settings
        )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
