"""Ports for processes that bind them later, and again after each crash."""

import os
import socket
from collections import deque
from contextlib import suppress
from random import SystemRandom
from typing import Final

from .errors import SetupError

# Below the ports that the system hands out, which any socket could take in the meantime.
PORTS: Final = range(20_000, 30_000)
TRIES: Final = 200
MOST_CLAIMS: Final = 64

_claims: deque[int] = deque()


def free_port() -> int:
    """A UDP socket on the next number tells other runs that the port is taken."""
    for port in SystemRandom().sample(PORTS, min(TRIES, len(PORTS))):
        with (
            suppress(OSError),
            socket.socket(type=socket.SOCK_DGRAM) as claim,
            socket.socket() as probe,
        ):
            claim.bind(("127.0.0.1", port + 1))
            probe.bind(("127.0.0.1", port))
            _claims.append(claim.detach())
            if len(_claims) > MOST_CLAIMS:
                os.close(_claims.popleft())
            return port
    raise SetupError(f"No port from {PORTS[0]} to {PORTS[-1]} is free on 127.0.0.1.")
