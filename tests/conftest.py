import signal
from contextlib import ExitStack
from copy import deepcopy

import pytest
from hypothesis.internal.conjecture import providers

from chargeproof.engine import triage
from support.bench import Bench
from support.gateway import GATEWAY_FILE, Gateway
from support.shop import Server, Shop

# Hypothesis draws on the constants of every module that is loaded, and those depend on which tests
# a worker has run. With them, a seed would give other examples from one run to the next.
providers._get_local_constants = providers.Constants
# A shell's background job ignores SIGINT, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Bench(capsys)


@pytest.fixture
def serve():
    """Runs servers in threads until the test ends."""
    with ExitStack() as stack:
        yield lambda server=None: stack.enter_context(server or Server())


@pytest.fixture
def shop(bench, serve):
    """A target that is already running, with the bench's file pointed at it."""
    return bench.aim_at(serve(Shop()))


@pytest.fixture
def gateway(bench, serve):
    """Likewise, for the `budget` contract."""
    bench.file |= deepcopy(GATEWAY_FILE)
    bench.act = bench.file["operations"]["act"]
    return bench.aim_at(serve(Gateway()))


@pytest.fixture
def unshrunk(monkeypatch):
    """Findings are confirmed and replayed once, and not shrunk, which is most of their cost."""
    monkeypatch.setattr(triage, "SECONDS", 0)
    monkeypatch.setattr(triage, "REPLAYS_IN_TURN", 1)
