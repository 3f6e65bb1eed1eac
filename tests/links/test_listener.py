import asyncio
import socket
from contextlib import ExitStack

import uvloop

from chargeproof.links.listener import Listener
from chargeproof.links.protocol import Address

BURST = 60


def test_a_burst_is_accepted_in_a_few_turns_of_the_loop():
    accepted = []

    class Counted(asyncio.Protocol):
        def connection_made(self, transport):
            accepted.append(transport)
            transport.close()

    async def burst():
        listener = await Listener.open(Address("127.0.0.1", 0), Counted)
        with ExitStack() as stack:
            stack.callback(listener.close)
            for _ in range(BURST):
                stack.enter_context(socket.create_connection(listener.address))
            for _ in range(BURST // 4):
                await asyncio.sleep(0)

    uvloop.run(burst())
    assert len(accepted) == BURST
