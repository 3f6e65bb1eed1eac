"""history.jsonl: written as the run goes, and read back one story at a time."""

import time
from array import array
from collections.abc import Iterator, MutableSequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, TypeVar

import msgspec

from ..errors import SetupError
from ..model.terms import Terms
from .events import FORMAT, Answered, AnyEvent, Closed, Doubted, Event, Learnt, Noted, Opened
from .story import Story

FILE: Final = "history.jsonl"
MAX_LINE_BYTES: Final = 4_000_000

E = TypeVar("E", bound=Event)
T = TypeVar("T")


class Recorder:
    """Numbers events and appends them to the history."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.failure: OSError | None = None
        self.late: set[int] = set()  # the plans for which the provider committed after their end
        self._file = path.open("xb")
        self._encoder = msgspec.json.Encoder(order="deterministic")
        self._seq = 0
        self._start = time.monotonic()

    def now(self) -> float:
        return time.monotonic() - self._start

    def record(self, event: E) -> E:
        self._seq += 1
        event.seq, event.at = self._seq, round(self.now(), 4)
        if self.failure is None:
            try:
                self._file.write(self._encoder.encode(event) + b"\n")
            except OSError as error:
                self.failure = error
        return event

    def flush(self) -> None:
        try:
            if self.failure is None:
                self._file.flush()
        except OSError as error:
            self.failure = error
        if self.failure:
            raise SetupError(
                f"Cannot write {self.path}: {self.failure.strerror}."
                " Free some space, or choose another --report-dir."
            )

    def close(self) -> None:
        try:
            self._file.close()
        except OSError as error:
            self.failure = error


class _Head(msgspec.Struct):
    event: str
    plan: int = 0
    format: int = FORMAT


@dataclass
class History:
    """A stored run. Only the places of its lines are held, so memory stays small."""

    path: Path
    opened: Opened
    terms: Terms
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    documented: dict[str, tuple[str, ...]] = field(default_factory=dict)
    closed: bool = False
    seconds: float = 0.0
    events: int = 0
    _offsets: dict[int, MutableSequence[int]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "History":
        history, line = None, b""
        for offset, line in _lines(path):
            head = _decode(_HEADS, line, path, offset)
            if history is None:
                history = cls._open(path, head, line)
            elif head.plan:
                history._offsets.setdefault(head.plan, array("Q")).append(offset)
            else:
                history._note(_decode(_EVENTS, line, path, offset))
            history.events += 1
        if history is None:
            raise SetupError(f"{path} holds no events.")
        history.seconds = _decode(_EVENTS, line, path, offset).at
        return history

    @property
    def plans(self) -> list[int]:
        return list(self._offsets)

    def story(self, plan: int) -> Story:
        return next(self.stories([plan]))

    def stories(self, plans: list[int] | None = None) -> Iterator[Story]:
        with self.path.open("rb") as file:
            for plan in self.plans if plans is None else plans:
                story = Story(self.terms)
                try:
                    for offset in self._offsets[plan]:
                        file.seek(offset)
                        event = _decode(_EVENTS, file.readline(), self.path, offset)
                        story.add(_upgraded(event) if self.opened.format == 1 else event)
                    story.began  # noqa: B018
                except (KeyError, AttributeError):
                    raise SetupError(f"{self.path}: events of plan {plan} are missing.") from None
                yield story

    @classmethod
    def _open(cls, path: Path, head: _Head, line: bytes) -> "History":
        if not 1 <= head.format <= FORMAT:
            raise SetupError(f"{path} has format {head.format}. Upgrade chargeproof to read it.")
        opened = _decode(_EVENTS, line, path, 0)
        if not isinstance(opened, Opened):
            raise SetupError(f"{path} is not a history: its first event is not `opened`.")
        # Format 1 took the amount in any poll's reply for the poll's own price.
        implied = Learnt(gained=frozenset({"priced-poll"} if opened.format == 1 else ()))
        return cls(path, opened, learn(opened.terms, implied))

    def _note(self, event: Event) -> None:
        event = _upgraded(event) if self.opened.format == 1 else event
        if isinstance(event, Learnt):
            self.terms = learn(self.terms, event)
            self.documented |= event.documented
        elif isinstance(event, Noted):
            self.notes.append(event.note)
        elif isinstance(event, Doubted):
            self.doubts.append(event.reason)
        self.closed |= isinstance(event, Closed)


def learn(terms: Terms, event: Learnt) -> Terms:
    return msgspec.structs.replace(
        terms,
        capabilities=(terms.capabilities | event.gained) - event.lost,
        promises=terms.promises | event.promises,
        drafts=terms.drafts | event.drafts,
        provider_timeout=event.provider_timeout or terms.provider_timeout,
        job_within=event.job_within or terms.job_within,
        max_ceiling=event.max_ceiling or terms.max_ceiling,
    )


_HEADS: Final = msgspec.json.Decoder(_Head)
_EVENTS: Final[msgspec.json.Decoder[Event]] = msgspec.json.Decoder(AnyEvent)


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    try:
        with path.open("rb") as file:
            offset = 0
            while line := file.readline(MAX_LINE_BYTES):
                if len(line) == MAX_LINE_BYTES:
                    raise SetupError(f"{path} has a line of over {MAX_LINE_BYTES:,} bytes.")
                # A run that was killed may have written half of its last line.
                if line.endswith(b"\n"):
                    yield offset, line
                offset += len(line)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None


def _upgraded(event: Event) -> Event:
    """Format 1 told of a cut stream in a note, and named a reply's receipt like the operation."""
    if isinstance(event, Learnt) and "receipt" in event.gained:
        event.gained = event.gained - {"receipt"} | {"stated-amount"}
    if isinstance(event, Answered) and event.note == "in mid-stream":
        event.cut, event.note = True, ""
    return event


def _decode(decoder: msgspec.json.Decoder[T], line: bytes, path: Path, offset: int) -> T:
    try:
        return decoder.decode(line)
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} is damaged at byte {offset}: {error}.") from None
