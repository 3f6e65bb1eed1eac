from contextlib import ExitStack

import pytest

from chargeproof.ports import free_port
from support.bench import Bench
from support.shop import Server, Shop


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
    witness = f"127.0.0.1:{free_port()}"
    shop = serve(Shop(f"http://{witness}"))
    bench.target["url"], bench.file["witness"]["listen"] = shop.url, witness
    return shop
