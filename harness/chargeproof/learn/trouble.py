"""Trials that go wrong, for the words and the provider routes that a success never shows."""

import asyncio
import time
from dataclasses import dataclass, field, replace
from typing import Final

from ..targetfile.expression import Message
from ..targetfile.template import names
from ..witness.record import new_marker
from .invented import DECLINES, DECLINING_WORDS, FORMS, in_the_case_of
from .lab import Lab
from .shapes import Shape
from .trial import Fault, ProviderCall, Script, Trial, state_fields

MOST_STEPS: Final = 3
TURNED_DOWN: Final = ("failed", "refused")
HOLD_SECONDS: Final = 0.4
# How long the target is watched for what it does about a fault.
WATCH_SECONDS: Final = 2.5
PENDING_WORDS: Final = ("pending", "processing", "queued", "running", "in_progress")
FAILED_WORDS: Final = ("failed", "error", "declined", "rejected", "errored")


@dataclass
class Seen:
    """All that one act showed."""

    success: Trial
    is_keyed: bool
    faulted: dict[Fault, Trial] = field(default_factory=dict)
    others: list[Trial] = field(default_factory=list)
    duplicate: Message | None = None  # the reply to one that came while the first was in flight
    conflict: Message | None = None  # the reply to other content under a used key
    ran_again: set[Trial] = field(default_factory=set)  # a repeat called the provider anew
    resolved: list[Trial] = field(default_factory=list)  # they got over a fault, by further routes
    pending: str | None = None  # the provider's words, if the target was seen to take them
    failed: str | None = None
    is_always_pending: bool = False

    @property
    def trials(self) -> list[Trial]:
        """Those whose provider replies are the best to copy come first."""
        every = (self.success, *self.resolved, *self.others, *self.faulted.values())
        return list(dict.fromkeys(every))


async def provoke(lab: Lab, shape: Shape, success: Trial, is_keyed: bool) -> Seen:
    """What succeeds goes first, in case the failures open a circuit breaker."""
    seen = Seen(success, is_keyed)
    if is_keyed:
        await _duplicate(lab, seen)
    if not all(call.provider for call in success.writes):
        await _pending(lab, seen)
    faults: tuple[Fault, ...] = ("drop", "decline", "error")
    steps = range(min(len(success.steps), MOST_STEPS))
    scripts = [*(Script(fault, step) for step in steps for fault in faults), Script("outage")]
    trials = await _watched(lab, seen, scripts)
    seen.faulted |= dict(zip(faults, trials, strict=False))
    seen.others += trials[len(faults) :]
    if (known := await _decline(lab, seen)) != Script("decline"):
        later = await _watched(lab, seen, [replace(known, step=step) for step in steps[1:]])
        seen.others += later
        trials += later
    await _recovery(lab, seen, trials)
    return seen


async def _watched(lab: Lab, seen: Seen, scripts: list[Script]) -> list[Trial]:
    trials = [await lab.begin(seen.success.shape, script) for script in scripts]
    await asyncio.gather(*(_watch(lab, seen, each) for each in trials))
    for trial in trials:
        trial.is_over = True
    return trials


async def _decline(lab: Lab, seen: Seen) -> Script:
    """A target that does not know our decline would take it for doubt, or retry it for ever."""
    usual = seen.faulted["decline"]
    if usual.standing in (*TURNED_DOWN, "committed") or any(call.provider for call in usual.writes):
        return usual.script
    scripts = [Script("decline", decline=form) for form in range(1, len(DECLINES))]
    if made := _word(seen.success.writes[0]):
        scripts += [Script("decline", declined=in_the_case_of(made, w)) for w in DECLINING_WORDS]
    known = [each for each in await _watched(lab, seen, scripts) if each.standing in TURNED_DOWN]
    seen.faulted["decline"] = known[0] if known else usual
    return seen.faulted["decline"].script


async def _duplicate(lab: Lab, seen: Seen) -> None:
    shape = seen.success.shape
    trial = seen.faulted["hold"] = await lab.begin(shape, Script("hold"))
    second = asyncio.create_task(lab.send(shape, trial.values))
    answered = await lab.until(second.done, HOLD_SECONDS)
    trial.holding = False
    reply = await second
    seen.duplicate = reply if answered else None
    await lab.follow(trial, lab.patience)
    await lab.resend(trial)
    other = {"ref": new_marker(), "amount": lab.money.write(lab.amount * 2)}
    if "key" in names(shape) and other.keys() & set(names(shape)):
        lab.standin.current = aside = Trial(shape, trial.values | other)
        lab.standin.trials.append(aside)
        seen.conflict = await lab.send(shape, aside.values)


async def _watch(lab: Lab, seen: Seen, trial: Trial) -> None:
    await lab.until(lambda: trial.replies, 3 * WATCH_SECONDS)
    await lab.follow(trial, trial.began + WATCH_SECONDS - time.monotonic())
    if trial.script.fault != "decline":
        left = trial.began + WATCH_SECONDS - time.monotonic()
        await lab.until(lambda: trial.succeeded, left)
    if seen.is_keyed and trial.replies:
        made = len(trial.writes)
        again = asyncio.create_task(lab.resend(trial))
        await lab.until(again.done, WATCH_SECONDS)
        again.cancel()
        await lab.follow(trial, HOLD_SECONDS)
        if len(trial.writes) > made:
            seen.ran_again.add(trial)


async def _pending(lab: Lab, seen: Seen) -> None:
    """An object may be pending only for a target that is seen to ask after it."""
    success = seen.success
    made, asked = _word(success.writes[0]), [_word(call) for call in success.lookups]
    if not made:
        return
    seen.is_always_pending = bool(asked and asked[-1] not in (None, made))
    usual = [in_the_case_of(made, each) for each in PENDING_WORDS[: None if asked else 2]]
    for word in [made] if seen.is_always_pending else usual:
        trial = await _asked_after(lab, success, Script(word=word, later=word))
        seen.others.append(trial)
        if trial.succeeded and trial.lookups:
            seen.pending = word
            break
        if not trial.lookups and trial.standing in ("committed", "accepted"):
            break
    for word in (in_the_case_of(made, each) for each in FAILED_WORDS if seen.pending):
        trial = await _asked_after(lab, success, Script(word=seen.pending, later=word))
        if len(trial.lookups) == 1 and trial.standing != "accepted":
            seen.failed = word
            seen.others.append(trial)
            break


async def _asked_after(lab: Lab, success: Trial, script: Script) -> Trial:
    trial = await lab.follow(await lab.begin(success.shape, script), WATCH_SECONDS)
    # A word that is new to us, and is not that of a success, may mean that the work goes on.
    while trial.is_short_of(success) and time.monotonic() < trial.began + WATCH_SECONDS:
        await asyncio.sleep(HOLD_SECONDS / 4)
        await lab.follow(trial, 0.01, despite=("committed",))
    return await lab.follow(trial, 2 * WATCH_SECONDS) if trial.lookups else trial


async def _recovery(lab: Lab, seen: Seen, trials: list[Trial]) -> None:
    """A guessed reply to a lookup or a reversal is trusted only if it settles the doubt."""
    telling = [each for each in trials if _recovering(each) and each.script.fault != "outage"]
    seen.resolved += [each for each in telling if lab.standin.mock or _is_resolved(each)]
    proved = {call.step for each in (seen.success, *seen.resolved) for call in each.calls}
    unproved = [t for t in telling if any(call.step not in proved for call in _recovering(t))]
    scripts = [replace(t.script, form=form) for t in unproved[:2] for form in range(1, FORMS)]
    seen.resolved += filter(_is_resolved, await _watched(lab, seen, scripts))


def _recovering(trial: Trial) -> list[ProviderCall]:
    return [call for call in trial.calls if call.kind in ("lookup", "void", "refund")]


def _is_resolved(trial: Trial) -> bool:
    reversals = [call for call in _recovering(trial) if call.kind != "lookup"]
    if reversals:
        return len(reversals) == 1 and trial.standing != "accepted"
    return trial.succeeded and len(trial.writes) == len(trial.steps)


def _word(call: ProviderCall) -> str | None:
    return next((each.text for each in state_fields(call.reply or Message())), None)
