"""Joining the shards of one run into one history, and one bundle."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..errors import SetupError
from ..history.events import FORMAT, Began, Closed, Doubted, Event, Learnt, Noted, shard_in_words
from ..history.store import FILE as HISTORY
from ..history.store import History
from ..report.conclusion import conclude
from ..report.folder import DEMO, INPUTS, NewFiles, claim
from ..report.model import Report
from ..report.reported import Reported
from .bundle import TARGET_FILE, seal, signer_of
from .manifest import read_bytes
from .verify import Verified, stored_log, verify


def merge(
    folders: Sequence[Path], output: Path, key: Path | None = None, sign: Path | None = None
) -> Reported:
    signer = signer_of(sign)
    shards = _whole_set([verify(folder, key) for folder in folders])
    if any(output.resolve().is_relative_to(folder.resolve()) for folder in folders):
        raise SetupError(f"{output} is inside a shard, and would alter it. Choose another folder.")
    source, manifest = _folder(shards[0]), shards[0].manifest
    target = Path(manifest.target) if manifest.target else None
    copied = {
        name: read_bytes(source / name)
        for name in manifest.files
        if name.startswith((f"{INPUTS}/", f"{DEMO}/"))
    }
    if target and f"{DEMO}/{target.name}" in copied:
        target = output / DEMO / target.name
    with NewFiles(claim(output)) as new:
        with new.open(HISTORY) as file:
            encoder = msgspec.json.Encoder(order="deterministic")
            for seq, event in enumerate(_events([shard.history for shard in shards]), 1):
                event.seq = seq
                file.write(encoder.encode(event) + b"\n")
        history = History.read(output / HISTORY)
        report = conclude(history)
        _require_failures_kept(shards, report)
        reported = Reported(report, history, output, target, "".join(_logs(shards)))
        seal(new, reported, copied, signer)
    return reported


def _whole_set(shards: list[Verified]) -> list[Verified]:
    by_number: dict[int, Verified] = {}
    expected = _shared(shards[0])
    for shard in shards:
        folder, opened = _folder(shard), shard.history.opened
        if not opened.shard:
            raise SetupError(f"{folder} is not a shard. Make each with --shard I/N.")
        if shard.trusted_rules:
            raise SetupError(
                f"{folder} used rules whose code is not here to judge the whole by:"
                f" {', '.join(shard.trusted_rules)}. Run those without shards."
            )
        for what, value in _shared(shard).items():
            if value != expected[what]:
                raise SetupError(
                    f"{_folder(shards[0])} and {folder} differ in their {what},"
                    " so they are not shards of one run."
                )
        if other := by_number.get(number := opened.shard[0]):
            raise SetupError(f"{_folder(other)} and {folder} are both shard {number}. Keep one.")
        by_number[number], total = shard, opened.shard[1]
    # With one missing, the first gap is within this range however large the total is.
    if missing := [n for n in range(1, min(total, len(shards) + 10) + 1) if n not in by_number]:
        raise SetupError(f"Missing: shard {', '.join(map(str, missing))} of {total}.")
    return [shard for _, shard in sorted(by_number.items())]


def _shared(shard: Verified) -> dict[str, object]:
    opened, files = shard.history.opened, shard.manifest.files
    return {
        "subjects": (opened.subjects, opened.asked_subjects),
        "seeds": opened.seed,
        "number of shards": opened.shard and opened.shard[1],
        "release of chargeproof": opened.version,
        "target files": files.get(TARGET_FILE),
        "OpenAPI documents": {n: d for n, d in files.items() if n.startswith(f"{INPUTS}/")},
        "options": (_left_out(shard.history), opened.explores, opened.injector, opened.terms),
        "opening checks": (shard.history.terms.capabilities, shard.history.terms.promises),
    }


def _left_out(history: History) -> tuple[str, ...]:
    own = history.opened.shard and shard_in_words(history.opened.shard)
    return tuple(each for each in history.opened.partial if each != own)


def _events(histories: list[History]) -> Iterator[Event]:
    first = histories[0]
    # The latest start, so that a waiver which had expired for one shard has for the whole.
    started = max(history.opened.started for history in histories)
    yield replace(
        first.opened, format=FORMAT, shard=None, partial=_left_out(first), started=started
    )
    before, after = first.opened.terms.capabilities, first.terms.capabilities
    yield Learnt(
        gained=after - before,
        lost=before - after,
        documented=first.documented,
        promises=first.terms.promises,
        drafts=first.terms.drafts,
        provider_timeout=first.terms.provider_timeout,
        job_within=first.terms.job_within,
    )
    yield from (Noted(note=n) for n in dict.fromkeys(n for each in histories for n in each.notes))
    # The judge keeps only a few untried breaches of a kind. One that a shard followed up must not
    # be crowded out by another shard's before its trials are read, so those plans come first.
    numbers: dict[tuple[int, int], int] = {}
    orders = [_followed_up_first(history) for history in histories]
    for part in (0, 1):
        for index, history in enumerate(histories):
            for story in history.stories(orders[index][part]):
                number = numbers[index, story.began.plan] = len(numbers) + 1
                for event in story.events:
                    event.plan = number
                    if isinstance(event, Began):
                        event.origin = numbers.get((index, event.origin), 0)
                    yield event
    seconds = max(history.seconds for history in histories)
    for number, history in enumerate(histories, 1):
        cut_off = [] if history.closed else ["It was cut off before its end."]
        for reason in history.doubts or cut_off:
            yield Doubted(reason=f"Shard {number}: {reason}", at=seconds)
    yield Closed(at=seconds)


def _followed_up_first(history: History) -> tuple[list[int], list[int]]:
    """Each plan that has trials, with those straight after it; and all the other plans."""
    trials: dict[int, list[int]] = defaultdict(list)
    for story in history.stories():
        trials[story.began.origin].append(story.began.plan)
    pending, followed = [plan for plan in reversed(trials[0]) if plan in trials], []
    while pending:
        followed.append(plan := pending.pop())
        pending += reversed(trials.get(plan, ()))
    placed = set(followed)
    return followed, [plan for plan in history.plans if plan not in placed]


def _require_failures_kept(shards: list[Verified], merged: Report) -> None:
    for shard in shards:
        if shard.verdict == "fail" != merged.verdict:
            raise SetupError(f"{_folder(shard)} failed, and the whole would not. Its fail stands.")


def _logs(shards: list[Verified]) -> Iterator[str]:
    for number, shard in enumerate(shards, 1):
        if log := stored_log(_folder(shard), shard.manifest):
            # However many shards there are, the whole stays within what `verify` reads.
            yield f"── shard {number} ──\n{log[-8_000_000 // len(shards) :].rstrip()}\n"


def _folder(shard: Verified) -> Path:
    return shard.history.path.parent
