import socket
import subprocess
import sys

import pytest

from chargeproof import ports
from chargeproof.errors import SetupError


def test_a_port_that_was_handed_out_can_be_bound_but_no_other_run_gets_it():
    port = ports.free_port()
    other_run = f"from chargeproof import ports; ports.PORTS = [{port}]; print(ports.free_port())"
    done = subprocess.run([sys.executable, "-c", other_run], capture_output=True, text=True)
    assert f"No port from {port} to {port} is free" in done.stderr
    with socket.socket() as server:
        server.bind(("127.0.0.1", port))


def test_a_port_in_use_is_not_handed_out(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setattr(ports, "PORTS", [server.getsockname()[1]])
        with pytest.raises(SetupError, match="No port"):
            ports.free_port()
