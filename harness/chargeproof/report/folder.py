"""The folder that a run leaves its evidence in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from pathlib import Path

import msgspec

from ..errors import SetupError
from ..history import store
from ..history.store import History
from ..planning.scenarios import FORMAT, StoredPlan
from .model import Report


@dataclass(frozen=True)
class Attachments:
    """What a run keeps beside its history, with secrets already removed."""

    target_path: Path | None = None  # for the replay command
    target_text: str = ""
    target_log: str = ""
    documents: Mapping[str, bytes] = field(default_factory=dict)  # by file name


def claim(folder: Path | None) -> Path:
    """A new folder under reports/, or the given one if it holds no evidence."""
    try:
        if folder is None:
            return _new_folder()
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(
            f"Cannot create {error.filename}: {error.strerror}. Set --report-dir."
        ) from None
    if any((folder / name).exists() for name in (store.FILE, "report.json")):
        raise SetupError(f"{folder} already holds evidence. Choose another --report-dir.")
    return folder


def write(folder: Path, report: Report, history: History, attachments: Attachments) -> None:
    files = {"report.json": _pretty(report)}
    for finding in report.findings:
        plan = history.story(finding.plan).began.spec
        stored = StoredPlan(format=FORMAT, contract=report.contract, rule=finding.rule, plan=plan)
        files[finding.replay] = _pretty(stored)
    if attachments.target_log:
        files["target.log"] = attachments.target_log.encode()
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


def _new_folder() -> Path:
    stamp = datetime.now().strftime("%Y%m%d-%H%M%S")
    for attempt in count(1):
        folder = Path("reports", stamp if attempt == 1 else f"{stamp}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder


def _pretty(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"
