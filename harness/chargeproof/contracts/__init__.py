"""The contracts, and the binding of a target file to one."""

from typing import Final

from . import budget, client, idempotent, payment, platform, prepay, wallet
from .contract import Contract

CONTRACTS: Final[dict[str, Contract]] = {
    module.CONTRACT.name: module.CONTRACT
    for module in (idempotent, payment, budget, wallet, prepay, platform, client)
}
