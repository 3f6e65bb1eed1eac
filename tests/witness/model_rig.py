"""A witness that plays all four models, under a budget with prices."""

from decimal import Decimal
from pathlib import Path

from witness.rig import Rig

from chargeproof.model.plan import Intent
from chargeproof.targetfile.source import Source

FILE = """preset = "openai"
target = {{ url = "{url}", provider-timeout = "60s" }}
callers = [{{ values.model = "m", headers.x-api-key = "{{account}}" }}]
prices = {{ input = "0.01", cached = "0.001", output = "0.1", call = "1" }}
terms.budget = 100
witness.use = ["openai", "openai-responses", "openai-embeddings", "anthropic"]
"""
PROMPT_WORDS = 7  # and the marker makes 8


class Models(Rig):
    def __init__(self, target, folder):
        super().__init__("", target, folder)
        self._source = Source(Path(folder) / "chargeproof.toml", FILE.format(url=target.url))

    def job(self, *aims, tokens=20, **spec):
        """One whose model would write so many tokens, if its limit lets it."""
        job = self.intent(*aims)
        watched = job.watched
        watched.spec, watched.cost, watched.ceiling = Intent(**spec), tokens / Decimal(10), 50
        watched.billing, job.prompt = watched.spec.billing, job.ref + " word" * PROMPT_WORDS
        return job

    def chat(self, job, **fields):
        body = {"model": "m", "messages": [{"role": "user", "content": job.prompt}], **fields}
        return self.http.build_request("POST", "/v1/chat/completions", json=body)
