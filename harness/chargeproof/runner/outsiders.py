"""Taking the credentials that an operation holds off the request of one who lacks them."""

import re
from typing import Final

from ..history.credentials import SENSITIVE_NAME
from ..model.plan import Who
from ..targetfile.requests import Operation
from ..targetfile.schema import TargetFile
from ..targetfile.template import names
from ..transport.outgoing import Filled

OUTSIDERS: Final = ("anonymous", "intruder", "unprivileged")
# These name the work, though a header that holds one is often called a key or a token.
OF_THE_WORK: Final = frozenset({"key", "intent", "token", "nonce", "id", "job"})
OF_STAFF: Final = re.compile("admin|master|operator|staff", re.IGNORECASE)


def as_sent_by(who: Who, request: Filled, operation: Operation, file: TargetFile) -> Filled:
    """Another tenant keeps what all tenants may share, such as the key of their application."""
    if who not in OUTSIDERS:
        return request
    result, basic = dict(request), {"Authorization": ""} if operation.basic else {}
    for place in ("headers", "query"):
        of_callers = {name.lower() for each in file.callers for name in getattr(each, place)}
        of_callers |= {"authorization" for each in file.callers if each.basic}
        lacking = {
            name.lower()
            for name, value in (getattr(operation, place) | basic).items()
            if SENSITIVE_NAME.search(name) and OF_THE_WORK.isdisjoint(names(value))
            if who == "anonymous" or name.lower() in of_callers or OF_STAFF.search(name)
        }
        result[place] = {
            n: v for n, v in (request.get(place) or {}).items() if n.lower() not in lacking
        }
    return result
