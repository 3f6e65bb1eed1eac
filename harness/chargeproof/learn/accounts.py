"""How a gateway's plans each get an account: from a request, a fresh name, or a numbered pool."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Final

from ..history.credentials import SCHEME
from ..model.money import NUMBER
from ..runner.attempt import new_uuid
from ..targetfile.template import names
from .cast import TENANT, Cast, is_credential
from .lab import Lab, SetUp
from .planting import FIXED, Planting
from .shapes import BODIES, Field, Shape, content, fields, mapped

FUNDS: Final = re.compile(r"\b(quota|credits?|budget|amount|limit|balance|approved|funds|cap)\b")
NUMBERED: Final = re.compile(r"(.*[A-Za-z][_.-]?)([01])")
LARGEST_POOL: Final = 512
SMALLEST_POOL: Final = 4
PARTS: Final = (*BODIES, "query", "headers", "path")


@dataclass
class Fund:
    set_up: SetUp
    amount: Field


def _as_fund(set_up: SetUp) -> Fund | None:
    amounts = (e for e in content(set_up.shape) if FUNDS.search(e.name) or e.name == "cents")
    amount = next((each for each in amounts if NUMBER.fullmatch(each.text)), None)
    is_fund = amount and Decimal(amount.text) and set_up.per == "account"
    return Fund(set_up, amount) if amount and is_fund else None


class Accounts:
    def __init__(self, lab: Lab, cast: Cast) -> None:
        self._lab, self._cast = lab, cast
        self.fund: Fund | None = None
        self.are_many = False
        self.guess = ""
        self.prefix = ""
        self.pool: range | None = None
        self._unused: list[int] = []

    def find_in_set_ups(self) -> None:
        """`fund` is the first that says how much goes into an account, once one is opened."""
        lab, act = self._lab, self._cast.acts[0]
        if "account" in names([act.shape, [each.table() for each in lab.callers]]):
            self.are_many, self.guess = True, "any new name is a new account"
        for set_up in (each for each in lab.set_ups if each.per == "account"):
            # Only a later request can have in its path a name that this one's body gives.
            sent = {each.text for each in content(set_up.shape)}
            paths = (e for curl in self._cast.before for e in fields(curl.shape, "path"))
            naming = [each for each in paths if each.text in sent]
            used = " ".join(each.text for each in (*self._of_the_act(act.shape), *naming)).split()
            own = fields(set_up.shape, *BODIES, "query", "path")
            shared = next(
                (e for e in own if e.text in used and self._may_name(e, set_up.shape)), None
            )
            if shared and not set_up.read:
                self._rename(shared.text, "{account}")
            if shared or set_up.read or "account" in names(set_up.shape):
                later = lab.set_ups[lab.set_ups.index(set_up) :]
                self.fund = next(filter(None, map(_as_fund, later)), None)
                self.are_many, self.guess = True, ""
                return

    async def find_in_the_act(self, planting: Planting) -> None:
        """Only on a target that we started, since its state goes when we are done."""
        lab = self._lab
        sent = [e for e in self._of_the_act(planting.shape) if isinstance(e.value, str)]
        sent = [each for each in sent if not [*names(each.value)] and each.part != "path"]
        numbered = [each for each in sent if NUMBERED.fullmatch(each.text)]
        named = [each for each in sent if TENANT.search(each.name) and not is_credential(each)]
        for found in dict.fromkeys([*numbered, *named]):
            name = scheme[2] if (scheme := SCHEME.fullmatch(found.text)) else found.text
            before = [each.shape for each in self._cast.curls], dict(lab.callers[0].headers)
            numbering, shape = NUMBERED.fullmatch(name), planting.shape
            # A credential's fixed part stays where it is, to be kept out of the file.
            kept = numbering[1] if numbering and is_credential(found) else ""
            self._cast.acts[0].shape = shape
            self._rename(name, f"{kept}{{account}}")
            planting.shape = self._cast.acts[0].shape
            if found in named and await self._works(planting, new_uuid()):
                self.are_many, self.guess = True, f"any new name in {found.shown} is a new account"
            elif numbering:
                self.prefix = "" if kept else numbering[1]
                await self._count(planting, int(numbering[2]))
                self.guess = f"{found.shown} names the account, and this many were accepted"
            if self.are_many:
                return
            for curl, earlier in zip(self._cast.curls, before[0], strict=True):
                curl.shape = earlier
            planting.shape, lab.callers[0].headers = shape, before[1]

    async def fresh(self) -> dict[str, Any]:
        """The values of an account that nothing has been spent from, if there are such."""
        if self._unused:
            self._lab.values["account"] = f"{self.prefix}{self._unused.pop()}"
        return await self._lab.new_account()

    def pool_setting(self) -> Any:
        assert self.pool
        if self.pool.start == 0:
            return {"pattern": f"{self.prefix}{{n}}", "count": len(self.pool)}
        return [f"{self.prefix}{n}" for n in self.pool]

    async def _count(self, planting: Planting, first: int) -> None:
        low, high = first, first + LARGEST_POOL  # the one exists, and the other may not
        middle = first + SMALLEST_POOL
        while high - low > 1:
            if await self._works(planting, f"{self.prefix}{middle}"):
                low = middle
            elif low == first:
                return
            else:
                high = middle
            middle = (low + high) // 2
        # The last is spent here, and left out, in case its spending is remembered.
        self.are_many, self.pool = True, range(first, low)
        self._unused = [
            *range(first + 1, first + SMALLEST_POOL - 1),
            low,
            first + SMALLEST_POOL - 1,
        ]

    async def _works(self, planting: Planting, account: str) -> bool:
        return bool((await self._lab.attempt(planting.shape, account=account)).writes)

    def _of_the_act(self, shape: Shape) -> list[Field]:
        return [*fields(shape, *PARTS), *fields(self._lab.callers[0].table(), "headers", "query")]

    def _may_name(self, found: Field, shape: Shape) -> bool:
        if found.part == "path":
            return found.text not in self._cast.acts[0].shape["path"][:1] and bool(
                int(found.place[0])
                and TENANT.search(shape["path"][int(found.place[0]) - 1].removesuffix("s"))
            )
        is_text = isinstance(found.value, str) and not NUMBER.fullmatch(found.text)
        return is_text and not FIXED.search(found.name) and not [*names(found.value)]

    def _rename(self, name: str, placeholder: str) -> None:
        def renamed(found: Field) -> Any:
            *scheme, last = found.text.split(" ")
            return (
                " ".join([*scheme, placeholder])
                if last == name and len(scheme) < 2
                else found.value
            )

        for curl in self._cast.curls:
            curl.shape = mapped(curl.shape, renamed)
        for set_up in self._lab.set_ups:
            set_up.shape = mapped(set_up.shape, renamed)
        owner = self._lab.callers[0]
        owner.headers = mapped(owner.headers, renamed, "/headers")
        owner.query = mapped(owner.query, renamed, "/query")
