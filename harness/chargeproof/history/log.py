"""Where one running plan writes its events."""

from collections.abc import Mapping
from typing import Any, Final

from .events import Began, Committed, Fired, Wire
from .secrets import Secrets
from .store import E, Recorder
from .story import Story

KEPT_CHARACTERS: Final = 8000


class PlanLog:
    """It outlives its story, so that a provider call that comes late is still on record."""

    def __init__(
        self, plan: int, recorder: Recorder, story: Story, secrets: Secrets, began: Began
    ) -> None:
        self.plan = plan
        self.story: Story | None = story
        self.secrets = secrets
        self._recorder = recorder
        self._numbers = 0
        # Whether its requests may hold anything at all.
        self.fuzzed = any(step.patch or step.invalid for step in began.spec.steps)
        self.record(began)

    def record(self, event: E) -> E:
        event.plan = self.plan
        self._recorder.record(event)
        if self.story and self.story.can_place(event):
            self.story.add(event)
        elif isinstance(event, Committed):
            self._recorder.late.add(self.plan)
        return event

    def fired(self, fault: str, note: str = "", **rest: Any) -> None:
        self.record(Fired(fault=fault, note=note, **rest))

    def number(self) -> int:
        """For a call or a visit."""
        self._numbers += 1
        return self._numbers

    def wire(self, line: str, headers: Mapping[str, str], body: str) -> Wire:
        # Cut after scrubbing, or half a secret could be left at the end.
        scrub = self.secrets.scrub
        text = scrub(body)
        if len(text) > KEPT_CHARACTERS:
            text = f"{text[:KEPT_CHARACTERS]}… ({len(text):,} characters)"
        return Wire(line=scrub(line), headers=self.secrets.scrub_headers(headers), body=text)
