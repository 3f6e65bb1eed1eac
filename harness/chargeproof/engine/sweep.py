"""The sweep: run each workflow, fault the points of its trace, and follow what is new."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Final

import msgspec

from ..history.story import Story
from ..model import faults
from ..model.plan import Aim, Plan, Point, Step
from ..planning import trace
from ..planning.faulting import armed_sooner, made_to_last, outage_at, plans_at
from ..planning.workflows import Workflow
from ..runner.plan_run import PlanRun, shared_faults
from ..runner.scheduler import Scheduler

# How many plans may be run with up to two faults, and with three.
MOST_PLANS: Final = 6000
MOST_WITH_THREE: Final = 150
TRIES_TO_REACH: Final = 2
TRIES_AT_A_KNOWN_POINT: Final = 5
MOST_TRACED_ALONE: Final = 12
MAY_NOT_FIRE: Final = faults.at("webhook")  # not every object has a webhook


@dataclass(frozen=True)
class Node:
    plan: Plan
    base: int  # the step whose work is followed
    depth: int  # how many faults it has
    found: trace.Found | None = None  # the point of its last fault, in its parent's trace
    alone: bool = False
    tries: int = 1
    is_traced: bool = True  # whether its points give rise to further plans


class Sweep:
    def __init__(self, scheduler: Scheduler) -> None:
        self._session = scheduler.session
        self.queue = scheduler.queue()
        self.planned = 0
        self._certain: set[Point] = set()  # the points of the opening check
        self._third: list[Node] = []
        self._again: list[Node] = []
        self._shapes: set[Hashable] = set()
        self._plans: set[bytes] = set()
        self._left = [0, 0]  # with up to two faults, and with three
        self._owed: dict[tuple[str, Point], bool] = {}  # whether each fault at one has fired
        self._unreached: set[Point] = set()
        self._located: set[Point] = set()
        self._traced_alone = 0
        self._derailed = 0  # how many plans were so on each of their tries
        self._outages: dict[Hashable, Plan | None] = {}  # None once it is queued

    def begin(self, workflows: Iterable[Workflow], check: Story) -> None:
        self._certain = {f.point for f in trace.points(check, 0) if f.point.meets == "new"}
        for each in sorted(workflows, key=lambda each: not each.is_root):
            depth = sum(bool(aim.fault) for aim in each.plan.aims())
            self._queue(Node(each.plan, len(each.plan.steps) - 1, depth, is_traced=each.is_root))

    def try_missed_again(self) -> bool:
        waiting, self._again = self._again, []
        for node in waiting:
            self._queue(node)
        return bool(waiting)

    def go_deeper(self) -> None:
        """Plans with three faults come last, since they find least."""
        waiting, self._third = self._third, []
        self._left[1] += max(0, len(waiting) - MOST_WITH_THREE)
        for node in waiting[:MOST_WITH_THREE]:
            self._queue(node)

    def begin_outages(self) -> None:
        """They come at the end, since each may tie up one of the target's workers for a lease."""
        plans = [plan for plan in self._outages.values() if plan]
        self._outages = dict.fromkeys(self._outages)
        self.planned += len(plans)
        self.queue.add(PlanRun(plan, "sweep", watched=True) for plan in plans)

    def conclude(self) -> None:
        session = self._session
        if self._left[0]:
            session.doubt(
                f"The sweep stopped at {MOST_PLANS:,} plans, with {self._left[0]:,} more to try."
                " Split it with --shard, or test fewer operations in one file."
            )
        if left := self._left[1] + len(self._third):
            session.note(f"The sweep left out {left:,} plans with three faults.")
        if self._derailed:
            session.note(
                f"Errors that no fault caused twice kept {self._derailed:,} of the sweep's plans"
                " from some of their steps."
            )
        for (fault, point), fired in self._owed.items():
            if not fired:
                session.doubt(f"The fault {fault} was aimed at {point}, and never fired.")
        self._unreached |= {node.found.point for node in self._again if node.found}
        if places := "; ".join(sorted(map(str, self._unreached))[:10]):
            session.note(
                f"Some plans did not come again to the point that they aimed at: {places}."
            )

    def _queue(self, node: Node) -> None:
        self.planned += 1
        lead, seconds = (node.found.lead, node.found.seconds) if node.found else (0, None)
        audited, ended = partial(self._audited, node), partial(self._ended, node)
        run = PlanRun(node.plan, "sweep", alone=node.alone, lead=lead, reaches_in=seconds)
        self.queue.add([replace(run, audited=audited, ended=ended if node.is_traced else None)])

    def _audited(self, node: Node, story: Story) -> None:
        if not node.found and trace.was_derailed(story):
            if node.tries < TRIES_TO_REACH:
                self._again.append(replace(node, tries=node.tries + 1))
            else:
                self._derailed += 1
        if not node.is_traced:
            return
        if node.plan.never_heals:  # it leads nowhere, but is tried again if its doubt missed
            self._has_fired(node, node.plan.aims()[-2], story)
            return
        last = node.plan.aims()[-1] if node.found else None
        if last and node.found and (node.found.watched or not self._has_fired(node, last, story)):
            return
        if last and (last.lasting or last.fault in (None, "client-abort", "stop", "redirect")):
            return  # these lead nowhere that a single fault or a crash does not
        if (
            node.depth < 3
            and trace.came_back(story)
            and (plan := made_to_last(node.plan, node.depth))
        ):
            self._derive(replace(node, plan=plan, tries=1))
        self._expand(node, story, watched=False)

    def _ended(self, node: Node, story: Story) -> None:
        from_the_watch = node.found and node.found.watched
        is_last = from_the_watch or shared_faults(node.plan) or node.plan.never_heals
        if story.watched and node.depth < 2 and not is_last:
            self._expand(node, story, watched=True)

    def _has_fired(self, node: Node, aim: Aim, story: Story) -> bool:
        fired, tries = not trace.has_missed(story), TRIES_TO_REACH
        if aim.fault is None or aim.at is None or aim.fault in MAY_NOT_FIRE:
            return fired
        reached = any(visit.arrived.point == aim.at for visit in story.visits)
        fired |= reached and aim.fault == "client-abort"  # not every caller is still waiting
        if node.depth == 1 and aim.at in self._certain and len(node.plan.steps) == 1:
            ever = self._owed[aim.fault, aim.at] = fired or bool(
                self._owed.get((aim.fault, aim.at))
            )
            tries = tries if ever and aim.is_shared else TRIES_AT_A_KNOWN_POINT
        if not fired and trace.came_early(story, aim.at) and (plan := armed_sooner(node.plan)):
            self._derive(replace(node, plan=plan, tries=1))
            return False
        # What the provider could not do there, such as decline a repeat, it will not do next time.
        if not fired and (aim.is_shared or not reached or node.depth == 1):
            if node.tries < tries:
                self._again.append(replace(node, tries=node.tries + 1))
            else:
                self._unreached.add(aim.at)
        return fired

    def _expand(self, node: Node, story: Story, watched: bool) -> None:
        intent = node.plan.intent(node.plan.steps[node.base].intent)
        goes_to_three = not shared_faults(node.plan) and intent.billing == "final"
        if node.depth >= (3 if goes_to_three else 2):
            return
        profile, stores = self._session.profile, self._session.stores
        for found in trace.points(story, node.base):
            if found.watched != watched or found.shape in self._shapes:
                continue
            if found.point.link and node.depth and found.kind == "read":
                continue
            self._shapes.add(found.shape)
            self._located.add(found.point)
            alone = found.unnamed or any(aim.at in stores.unnamed for aim in node.plan.aims())
            for plan in plans_at(profile, node.plan, found, node.depth + 1):
                apart = alone or _is_the_plainest_crash(plan, found)
                self._derive(Node(plan, node.base, node.depth + 1, found, apart))
            outage = outage_at(profile, node.plan, found) if node.depth < 2 else None
            if outage and not profile.lacks(outage):
                self._outages.setdefault((found.cause.kind, found.point, node.depth), outage)
        # A command that names no intent shows in a trace only while its plan runs alone.
        unlocated = stores.unplaced - self._located and self._traced_alone < MOST_TRACED_ALONE
        if unlocated and not (node.alone or watched or shared_faults(node.plan)) and node.depth < 2:
            self._trace_alone(node, story)

    def _trace_alone(self, node: Node, story: Story) -> None:
        answers = tuple(visit.answer and visit.answer.sign for visit in story.visits)
        if (path := (node.plan.steps[node.base].do, answers)) not in self._shapes:
            self._shapes.add(path)
            self._traced_alone += 1
            self._queue(replace(node, alone=True))

    def _derive(self, node: Node) -> None:
        key = msgspec.json.encode(node.plan)
        if key in self._plans or self._session.profile.lacks(node.plan):
            return
        self._plans.add(key)
        if node.depth >= 3:
            self._third.append(node)
        elif self.planned >= MOST_PLANS:
            self._left[0] += 1
        else:
            self._queue(node)


def _is_the_plainest_crash(plan: Plan, found: trace.Found) -> bool:
    """It runs alone, since in a wave another plan's write could flush a claim that is buffered."""
    crash = Aim(fault="crash", park="after-commit", at=found.point)
    return found.is_first and plan == Plan(steps=(Step(faults=(crash,)),))
