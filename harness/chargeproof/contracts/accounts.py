"""A file that gives plans no way to have an account each."""

from dataclasses import replace

from ..model.operations import MAIN
from ..targetfile.load import Loaded
from ..targetfile.schema import TargetFile
from .capabilities import account_names, of_kind
from .contract import Contract


def settled(loaded: Loaded, contract: Contract) -> Loaded:
    """Plans that spent from one account side by side would take each other's charges for errors."""
    file = loaded.file
    if len(file.accounts.pool) == 1 or _tells_accounts_apart(file):
        return loaded
    if "ledger" in contract.capabilities:
        raise loaded.source.error(
            ["operations", MAIN],
            "it names no {account}, so all plans would spend one budget. Put {account}, or a name"
            " that `fund` reads, in the request or in the caller's credentials. If there is only"
            ' one account, write pool = ["its name"] in [accounts].',
        )
    if not of_kind(file, "balance"):
        return loaded
    shared = file.accounts.model_copy(update={"shared_balance": True})
    return replace(loaded, file=file.model_copy(update={"accounts": shared}))


def _tells_accounts_apart(file: TargetFile) -> bool:
    funds = of_kind(file, "fund").values()
    # A request that the caller itself sends to open an account may leave it in a cookie.
    if any(each.per == "account" for each in file.setup.values()) or any(not f.role for f in funds):
        return True
    return bool(account_names(file))
