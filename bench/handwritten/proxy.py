"""An LLM proxy lets its provider bill a budget of $1, and at most one call more."""

from itertools import count
from uuid import uuid4

from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

from ..support import bearer
from .provider import FAULTS, HEALTHY, Fault
from .rig import Machine, Reply

BUDGET, CALL = 1000, 300  # in tokens, at $0.001 each
accounts = count()


class Proxy(Machine):
    @initialize()
    def begin(self) -> None:
        self.account, self.prompt = f"acct-{next(accounts)}", uuid4().hex
        assert self.post(self.prompt).status == 200, "a new account was refused"

    # As in the field's target file, a proxy may take an error status to mean "not billed".
    @rule(fault=st.sampled_from([HEALTHY, *(each for each in FAULTS if each.link)]))
    def complete(self, fault: Fault) -> None:
        with self.rig.under(fault):
            self.post(self.prompt)

    @rule()
    def several_at_once(self) -> None:
        self.rig.race(self.post, *[self.prompt] * 3)

    @invariant()
    def within_the_budget(self) -> None:
        calls = sum(self.prompt in str(each.request) for each in self.provider.commits)
        assert calls * CALL <= BUDGET + CALL, "overspent"

    def post(self, prompt: str) -> Reply:
        """LiteLLM keeps a budget for each model, and Inferrail for each work id."""
        headers = bearer("sk-field-gateway-local-test-key")
        headers |= {"X-Inferrail-Attribute-Work-Id": self.account, "X-Inferrail-Budget-Usd": "1.00"}
        model = self.account if self.rig.target.name == "litellm" else "fake"
        messages = [{"role": "user", "content": prompt}]
        body = {"model": model, "max_tokens": CALL, "messages": messages}
        return self.rig.post("/v1/chat/completions", headers, body)
