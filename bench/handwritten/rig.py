"""What every machine shares: a client, and Toxiproxy on the links to the target and from it."""

import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Any, TypeVar

import httpx
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine
from toxiproxy import Toxiproxy

from chargeproof.ports import free_port
from chargeproof.processes import Child

from ..support import wait_for
from ..targets import Target, running
from .provider import FAULTS, HEALTHY, SLOW, Fault, Json, Provider, providing

T = TypeVar("T")

TIMEOUT = 0.2
PROVIDER_TIMEOUT = 0.15  # so that the target gives up before its caller does
PATIENCE = 10  # where no reply is being dropped, so that a busy machine fails no test

recent = st.integers(0, 3)


def faults(*more: Fault) -> st.SearchStrategy[Fault]:
    return st.just(HEALTHY) | st.sampled_from([*FAULTS, *more])


def pick(items: Sequence[T], back: int) -> T:
    return items[-1 - back % len(items)]


def until(read: Callable[[], T], done: Callable[[T], bool], seconds: float = PATIENCE) -> T:
    deadline = time.monotonic() + seconds
    while not done(value := read()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return value


@dataclass(frozen=True)
class Reply:
    status: int  # 0 if it was lost
    body: Json
    late: bool  # on a busy machine, the target may have given up on a healthy provider


class Rig:
    def __init__(
        self, target: Target, provider: Provider, client: httpx.Client, links: dict[str, list[Any]]
    ) -> None:
        self.target, self.provider, self.client, self.links = target, provider, client, links
        self.replicas = cycle(f"http://{link.listen}" for link in links["caller"])

    def get(self, path: str, headers: Mapping[str, str]) -> Reply:
        return self._call("GET", path, headers, None)

    def post(self, path: str, headers: Mapping[str, str], body: Mapping[str, Any]) -> Reply:
        return self._call("POST", path, headers, body)

    def _call(self, method: str, path: str, headers: Mapping[str, str], body: object) -> Reply:
        dropping, url = self.provider.fault.link, next(self.replicas) + path
        try:
            reply = self.client.request(
                method, url, headers=headers, json=body, timeout=TIMEOUT if dropping else PATIENCE
            )
        except httpx.TransportError:
            if dropping:
                return Reply(0, {}, late=True)
            raise
        late = reply.elapsed.total_seconds() >= PROVIDER_TIMEOUT
        return Reply(reply.status_code, reply.json() if reply.text.startswith("{") else {}, late)

    @contextmanager
    def under(self, fault: Fault) -> Iterator[None]:
        with ExitStack() as stack:
            for link in self.links.get(fault.link, ()):
                link.add_toxic(name="lost", type=fault.toxic)  # either one's default passes nothing
                stack.callback(link.destroy_toxic, "lost")
            self.provider.fault = fault
            stack.callback(setattr, self.provider, "fault", HEALTHY)
            yield

    def race(self, call: Callable[[T], Reply], *items: T) -> list[Reply]:
        with self.under(SLOW), ThreadPoolExecutor(len(items)) as threads:
            return list(threads.map(call, items))


class Machine(RuleBasedStateMachine):
    def __init__(self, rig: Rig) -> None:
        super().__init__()
        self.rig, self.provider = rig, rig.provider
        self.provider.commits.clear()


@contextmanager
def rigged(target: Target) -> Iterator[Rig]:
    with ExitStack() as stack:
        provider, control, toxiproxy = stack.enter_context(providing()), free_port(), Toxiproxy()
        stack.callback(Child(["toxiproxy-server", "-port", str(control)], subprocess.DEVNULL).kill)
        wait_for(control)
        toxiproxy.update_api_consumer("127.0.0.1", control)

        def link(port: int) -> Any:
            return toxiproxy.create(name=str(port), upstream=f"127.0.0.1:{port}")

        out = link(provider.server_port)
        ports = stack.enter_context(running(target, f"http://{out.listen}", PROVIDER_TIMEOUT))
        # Removing a toxic closes connections, so none is kept.
        client = httpx.Client(limits=httpx.Limits(max_keepalive_connections=0), trust_env=False)
        links = {"provider": [out], "caller": [link(port) for port in ports]}
        yield Rig(target, provider, stack.enter_context(client), links)
