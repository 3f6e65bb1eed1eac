"""Which hosts a run may call: loopback, and those that the user names."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from .errors import SetupError


@lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    """By spelling alone: a name that resolves to loopback today may not tomorrow."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _host_in(name: str) -> str:
    """People give a host, a host and port, or a whole URL."""
    with suppress(ValueError):
        return str(ip_address(name))
    with suppress(ValueError):
        if host := urlsplit(name if "://" in name else f"//{name}").hostname:
            return host
    raise SetupError(f"--allow-host `{name}` names no host. Write it like sandbox.example.com.")


class Hosts:
    def __init__(self, allowed: Iterable[str] = ()) -> None:
        self._allowed = {_host_in(name.strip().lower()) for name in allowed}

    def allows(self, host: str) -> bool:
        return is_loopback(host) or host.lower() in self._allowed

    def require(self, host: str, what: str) -> None:
        if not self.allows(host):
            raise SetupError(
                f"{what} is on `{host}`, which is not loopback. chargeproof causes real effects,"
                f" so pass --allow-host {host} only if that is a test system."
            )
