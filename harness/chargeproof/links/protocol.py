"""What the runner asks of an injector."""

from typing import Literal, NamedTuple, Protocol

Impairment = Literal[
    "close-request",  # the connection closes as the request arrives, and nothing is passed on
    "reset-request",  # the same, with a TCP reset
    "swallow-request",  # nothing is passed on, and the sender is left to time out
    "close-reply",  # the request is passed on; the connection closes as the reply arrives
    "reset-reply",
    "swallow-reply",
    "hold-request",  # bytes wait until the link heals, then arrive even if the sender has left
    "lag",  # each reply is LAG_SECONDS late, give or take JITTER_SECONDS
    "slice",  # replies come a few bytes at a time
]

LAG_SECONDS = 0.05
# A race between two clients of one store needs one to be held up for longer than the other.
JITTER_SECONDS = 0.049


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Link(Protocol):
    """A proxy in front of one upstream. An impairment hits open connections and new ones."""

    @property
    def address(self) -> Address: ...

    async def impair(self, how: Impairment) -> None: ...

    async def heal(self) -> None:
        """Lift the impairment. Connections that lost bytes are closed, never resumed."""

    async def close(self) -> None: ...


class Injector(Protocol):
    """Raises RunStopped from any call if it has died or hangs."""

    @property
    def name(self) -> str: ...

    async def link(self, upstream: Address) -> Link:
        """A healthy link that listens on a free loopback port."""

    async def check(self) -> None:
        """Confirm that the injector still works."""

    async def close(self) -> None:
        """Close every link, and stop whatever was started."""
