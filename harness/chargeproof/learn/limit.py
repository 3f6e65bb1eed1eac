"""Spending one account to its end, for its budget and for the look of a refusal."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Final

from ..model.money import ZERO
from ..targetfile.expression import Message
from ..targetfile.template import names
from .lab import Lab
from .shapes import Shape, seen_in
from .trial import Script, standing, state_fields

MOST_CALLS: Final = 60
NO_ROOM: Final = re.compile("budget|quota|credit|insufficient|balance|fund", re.IGNORECASE)


@dataclass(frozen=True)
class Limit:
    """Its amounts are in the act's major unit."""

    refusal: Message
    least: Decimal  # the budget is above this
    most: Decimal
    spent: Decimal

    def likeliest(self, unit: Decimal = Decimal(1)) -> Decimal:
        """The roundest figure in its range, in a unit of which `unit` make the act's."""
        least, most = self.least * unit, self.most * unit
        for exponent in range(most.adjusted(), most.adjusted() - 6, -1):
            for step in (Decimal(each).scaleb(exponent) for each in (5, 1)):
                if (figure := most // step * step) > least:
                    return figure / unit
        return self.most

    def outcome(self) -> dict[str, Any] | None:
        """None if the defaults read it rightly."""
        reply = self.refusal
        if standing(reply) == "refused" and reply.status not in (408, 409, 429):
            return None
        given: dict[str, Any] = {"is": "refused", "status": reply.status}
        texts = [each for each in seen_in(reply, "body") if NO_ROOM.search(each.text)]
        if (reply.status or 0) < 300 and (states := state_fields(reply)):
            given["is"] = "held" if re.search("held|hold", states[0].text.lower()) else "refused"
            return given | {"when": {states[0].expression("response"): states[0].text}}
        if code := next((each for each in texts if " " not in each.text), None):
            return given | {"when": {code.expression("response"): code.text}}
        if texts and (word := NO_ROOM.search(texts[0].text)) and len(texts[0].place) > 1:
            return given | {
                "has": f"$response.body#$..[?search(@['{texts[0].place[-1]}'], '{word[0]}')]"
            }
        return given


async def exhaust(lab: Lab, act: Shape, account: dict[str, Any], is_metered: bool) -> Limit | None:
    """Each call is billed its whole ceiling. Ceilings grow until one is refused, then shrink."""
    money, unit = lab.money, lab.money.unit()
    spent, before_last, step = ZERO, ZERO, lab.amount
    if is_flat := "amount" not in names(act):
        step = unit = Decimal(1)
    limit: Limit | None = None
    for _ in range(MOST_CALLS):
        written = money.write(step)
        script = Script(usage=(0, 0, int(written)) if is_metered else None)
        trial = await lab.attempt(act, script, **account, amount=written)
        if trial.writes:
            before_last, spent = spent, spent + step
            step = step if limit or is_flat else max(step, money.round_down(spent / 4))
            continue
        if (
            not trial.last.status
            or (trial.last.status >= 500 and trial.last.status != 503)
            or not spent
        ):
            return None
        # A gateway that reserves nothing let the last call through if any room was left.
        limit = Limit(trial.last, before_last, spent + step - unit, spent)
        if step <= max(unit, spent / 50):
            break
        step = max(unit, money.round_down(step / 8))
    return limit
