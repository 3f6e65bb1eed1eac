"""Which hosts a run may call: loopback, and those that the user names."""

from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit

from .errors import SetupError


def is_loopback(host: str) -> bool:
    """By spelling alone: a name that resolves to loopback today may not tomorrow."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Hosts:
    def __init__(self, allowed: Iterable[str] = ()) -> None:
        self._allowed = {
            urlsplit(name if "://" in name else f"//{name}").hostname
            for name in map(str.strip, allowed)
        }

    def allows(self, host: str) -> bool:
        return is_loopback(host) or host.lower() in self._allowed

    def require(self, host: str, what: str) -> None:
        if not self.allows(host):
            raise SetupError(
                f"{what} is on `{host}`, which is not loopback. chargeproof causes real effects,"
                f" so pass --allow-host {host} only if that is a test system."
            )
