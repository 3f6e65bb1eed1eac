"""The [witness] table itself: its ready-made providers, and the hosts that it answers for."""

from typing import Any

from ..model.money import PLACES
from .draft import Draft
from .lab import Lab
from .ready_made import ReadyMade
from .trial import ProviderCall


def providers_of(lab: Lab, calls: list[ProviderCall]) -> list[ReadyMade]:
    names = dict.fromkeys(call.provider for call in calls if call.changes)
    return [lab.standin.ready_made[name] for name in names if name]


def write_uses(draft: Draft, lab: Lab, calls: list[ProviderCall], listen: str | None) -> None:
    providers = providers_of(lab, calls)
    if listen:
        draft.set("witness", {"listen": listen})
    if used := [each.name for each in providers]:
        guess = f"its calls are those of {' and '.join(used)}"
        draft.set("witness", {"use": used[0] if len(used) == 1 else used}, guess)
    if hosts := sorted({call.host for call in calls if call.host}):
        guess = "the target called these hosts by name, and the witness answers for them"
        draft.set("witness", {"intercept": hosts}, guess)
    elif used:
        draft.set("witness", {"intercept": False})
    for index, ready in enumerate(providers):
        own = [call for call in calls if call.provider == ready.name and call.changes]
        for name, table in _changes(ready, own, lab.money.currency).items():
            draft.set(f"witness.{ready.name}-{name}" if index else f"witness.{name}", table)


def _changes(ready: ReadyMade, calls: list[ProviderCall], currency: str) -> dict[str, Any]:
    """Its routes may be under another path here, and their minor unit is a cent."""
    changed: dict[str, dict[str, Any]] = {}
    for call in calls:
        matched = ready.match(call)
        for name, route in ready.routes.items():
            if matched and route.request == matched[0].request:
                table = changed.setdefault(name, {})
                if matched[1].url != call.request.url:
                    table["request"] = f"POST /{'/'.join(call.path)}"
                if route.money and route.money.format == "minor" and currency in PLACES:
                    table["money"] = {"currency": currency}
    return changed
