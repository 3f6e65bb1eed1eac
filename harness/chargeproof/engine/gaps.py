"""What a run set out to do and did not: faults that never fired, and requests never sent."""

from typing import Final

from ..environment.session import Session
from ..history.story import Story
from ..judge.findings import Findings
from ..model import faults
from ..model.plan import Plan

SUCCESSES: Final = frozenset({"succeeded", "authorized"})


class Gaps:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._planned: set[str] = set()
        self.sent: set[str] = set()  # the operations
        self.called: set[str] = set()  # the witness's routes
        self._skipped: dict[str, str] = {}  # by operation, the placeholder that had no value
        self._answers_early = False  # a busy target may defer what the opening check saw it finish

    def note(self, story: Story) -> None:
        began = story.began
        self._planned |= began.spec.planned_faults() if began.purpose == "sweep" else set()
        self.sent |= {call.sent.operation for call in story.calls}
        self.called |= {visit.arrived.route for visit in story.visits}
        self._skipped |= {event.operation: event.placeholder for event in story.skipped}
        if "client-abort" in began.spec.planned_faults():
            self._answers_early |= any(call.outcome == "accepted" for call in story.calls)
        if began.purpose in ("scenario", "replay") and not began.origin:
            self._require_every_step(story)

    def conclude(self, book: Findings, whole: bool) -> None:
        session, asked = self._session, set(self._session.options.faults or ())
        for operation, name in self._skipped.items():
            unsent = f"[operations.{operation}] was never sent, since {{{name}}} had no value."
            if operation in self.sent:
                continue
            if any(name in each.read for each in session.file.operations.values()):
                session.note(unsent)
            else:
                session.doubt(f"{unsent} Read it from an earlier reply, or take it out.")
        witness = session.witness
        if witness and witness.webhooks.last_refusal and not witness.webhooks.accepted:
            session.doubt(
                f"The target accepted no webhook: {witness.webhooks.last_refusal}."
                " Check the path, the body and the signature in [witness.callback]."
            )
        if not whole or (session.options.shard or (1, 1))[1] > 1:
            return
        due = (self._planned | asked) & session.terms.faults
        # A caller who is answered before the provider is called has no call to hang up on.
        due -= {"client-abort"} if session.terms.has("deferred") or self._answers_early else set()
        # A lookup may be made only after a fault that this run does not fire.
        due -= {"provider-lookup"} - asked
        # What can be pending may be only a refund, which this target never asks for.
        if not any(r.can_be_pending for n, r in session.profile.routes.items() if n in self.called):
            due -= {"provider-slow"} - asked
        # These faults hit the webhook of a success, which some providers never send.
        callbacks = session.file.witness.webhooks if session.file.witness else []
        if all(each.on and SUCCESSES.isdisjoint(each.on) for each in callbacks):
            due -= faults.at("webhook") - asked
        for fault in sorted(due - {*+book.fired}):
            session.doubt(
                f"The fault {fault} never fired, so it tested nothing. See that the target uses"
                " what it is aimed at, or leave it out with --faults."
            )

    def note_untried(self) -> None:
        """A check makes few calls, and a mistake in any other table would show only in a run."""
        file, is_own = self._session.file, self._session.binding.loaded.is_own
        routes = file.witness.routes if file.witness else {}
        untried = {
            "operations": [name for name in file.operations if name not in self.sent],
            "witness": [n for n, r in routes.items() if n not in self.called and r.kind != "stub"],
        }
        if tables := [f"[{t}.{name}]" for t in untried for name in untried[t] if is_own(t, name)]:
            self._session.note(f"This check did not reach {', '.join(tables)}.")

    def conclude_replay(self, book: Findings, plan: Plan) -> None:
        self.conclude(book, whole=False)
        if not book.findings() and (unfired := plan.planned_faults() - {*+book.fired}):
            self._session.doubt(
                f"The fault {min(unfired)} did not fire, so the plan proves nothing."
            )

    def _require_every_step(self, story: Story) -> None:
        """With no fault to lose a reply, a step that could not be sent is a mistake in the plan."""
        plan, made = story.began.spec, {call.sent.operation for call in story.calls}
        for event in story.skipped if not story.fired else ():
            named = any(step.do == event.operation for step in plan.steps)
            if named and event.operation not in made:
                self._session.doubt(
                    f"The step `{event.operation}` of `{plan.name or 'the plan'}` was not sent,"
                    f" since no earlier reply gave {{{event.placeholder}}}."
                )
