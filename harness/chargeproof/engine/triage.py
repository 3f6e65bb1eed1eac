"""Following breaches up: confirming them alone, shrinking them, and measuring how they repeat."""

import asyncio
import time
from collections.abc import Iterator
from typing import Final

from ..judge.candidates import Candidate
from ..judge.findings import Findings
from ..model.plan import Plan
from ..planning.shrink import LATE, smaller, steadier
from ..runner.plan_run import PlanRun
from ..runner.scheduler import Scheduler

SECONDS: Final = 30.0
REPLAYS: Final = 10
REPLAYS_IN_TURN: Final = 3  # for plans that cannot run side by side
RACE_TRIES: Final = 3
FEWEST_IN_TURN: Final = 3  # smaller plans that are tried, however long each takes
# A plan that took longer has waited out a lease, so it gets one round, all side by side.
SLOW_SECONDS: Final = 10.0
# A longer plan has so many smaller ones that they would swamp a target which was only busy.
MOST_STEPS_UNCONFIRMED: Final = 3


class Triage:
    def __init__(self, book: Findings, scheduler: Scheduler, shrinks: bool = True) -> None:
        self._book, self._scheduler, self._shrinks = book, scheduler, shrinks
        self._spent = 0.0
        self._tried: dict[Candidate, list[Plan]] = {}

    async def pursue(self) -> None:
        """All cases go in step, so that their crashes and waits are shared."""
        cases: list[Candidate] = []
        replayed: list[Plan] = []
        while cases := [*cases, *self._new(cases)]:
            began, before = time.monotonic(), [_standing(case) for case in cases]
            in_time = self._spent < SECONDS
            orders = [order for case in cases for order in self._orders(case, in_time)]
            if not orders:
                return
            await asyncio.gather(*await self._scheduler.run(self._scheduler.queue(orders)))
            replayed += [order.plan for order in orders if order.purpose == "replay"]
            # Plans that run side by side share one long wait. Those that take turns do not.
            took, in_turn = (
                time.monotonic() - began,
                any(o.alone and o.purpose != "confirm" for o in orders),
            )
            self._spent += took if in_turn and len(orders) > 1 else min(took, SLOW_SECONDS)
            for case in cases:
                case.abandoned = not case.reruns
            suspects = self._book.suspects()
            cases = [
                case
                for case, earlier in zip(cases, before, strict=True)
                if case.confirmed and not (self._is_slow(case) and case in self._tried)
                if _standing(case) != earlier or case.best.spec not in replayed
                if case in suspects
            ]

    def _new(self, known: list[Candidate]) -> list[Candidate]:
        return [c for c in self._book.unexamined() if c not in known and not c.abandoned]

    def _orders(self, case: Candidate, in_time: bool) -> Iterator[PlanRun]:
        best, first, slow = case.best, case.first, self._is_slow(case)
        profile, takes_turns = self._scheduler.session.profile, self._scheduler.takes_turns
        if slow and best.rule.severity == "warning" and self._scheduler.session.commands:
            return  # that a command never gives up is not worth another minute's wait
        if not case.confirmed:
            for _ in range(RACE_TRIES if first.by_chance else _tries(best.spec)):
                yield PlanRun(best.spec, "confirm", first.plan, first.case, alone=True)
            if not slow or len(best.spec.steps) > MOST_STEPS_UNCONFIRMED:
                return
        tried = self._tried.setdefault(case, [])
        candidates = self._better(case) if self._shrinks and in_time else []
        candidates = [plan for plan in candidates if plan not in tried and not profile.lacks(plan)]
        if takes_turns(best.spec):  # or one round could take many times the whole allowance
            candidates = candidates[: max(FEWEST_IN_TURN, int(SECONDS / (best.seconds or 1)))]
        tried += (best.spec, *candidates)
        for plan in candidates:
            for _ in range(RACE_TRIES if slow and not takes_turns(plan) else _tries(plan)):
                yield PlanRun(plan, "shrink", first.plan, first.case, alone=self._alone(plan))
        # Most plans of the sweep are as small as they can be, so do not wait a round to replay.
        if slow or not candidates or len(best.spec.steps) == 1:
            is_cheap = in_time and not (self._alone(best.spec) and best.seconds > 1)
            wanted = replays_of(best.spec, self._scheduler) if is_cheap else REPLAYS_IN_TURN
            for _ in range(wanted - case.reproduced[1]):
                yield PlanRun(
                    best.spec, "replay", first.plan, first.case, alone=self._alone(best.spec)
                )

    def _better(self, case: Candidate) -> list[Plan]:
        best, waivers = case.best, self._book.terms.waivers
        # A steadier plan may have another fault, which must not bring the finding under a waiver.
        may_steady = all(waiver.rule != best.rule.id for waiver in waivers)
        if may_steady and case.was_lucky(best):
            return list(steadier(best.spec, recurred=case.reproduced[0] > 0))
        # A slow case gets only one round, so a timeout that load brought about is forced in it.
        was_late = LATE.fault in best.faults - best.spec.planned_faults()
        forced = steadier(best.spec, recurred=False) if may_steady and was_late else ()
        return [*forced, *smaller(best.spec, best.intent)]

    def _alone(self, plan: Plan) -> bool:
        unnamed = self._scheduler.session.stores.unnamed
        return loses_marker(plan) or any(aim.at in unnamed for aim in plan.aims())

    def _is_slow(self, case: Candidate) -> bool:
        return case.best.seconds > SLOW_SECONDS


def replays_of(plan: Plan, scheduler: Scheduler) -> int:
    is_dear = scheduler.takes_turns(plan) or scheduler.session.commands
    return REPLAYS_IN_TURN if is_dear else REPLAYS


def _standing(case: Candidate) -> object:
    return case.best, case.confirmed, case.was_lucky(case.best)


def _tries(plan: Plan) -> int:
    return RACE_TRIES if "burst" in plan.planned_faults() else 1


def loses_marker(plan: Plan) -> bool:
    return any(step.patch for step in plan.steps)
