"""The folder that a run leaves its evidence in. Nothing that is already there is overwritten."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO, Final, Self

from ..errors import SetupError
from ..history.store import FILE as HISTORY

REPORT: Final = "report.json"
PAGE: Final = "report.html"
JUNIT: Final = "junit.xml"
SUMMARY: Final = "summary.md"
LOG: Final = "target.log"
MANIFEST: Final = "manifest.json"
STATEMENT: Final = "statement.json"
ENVELOPE: Final = "statement.dsse.json"
INPUTS: Final = "inputs"
DEMO: Final = "demo"

REPORTS: Final = (REPORT, PAGE, JUNIT, SUMMARY)
SEALS: Final = (MANIFEST, STATEMENT, ENVELOPE)
RESERVED: Final = (HISTORY, *REPORTS, *SEALS, LOG, INPUTS, "findings")


@dataclass(frozen=True)
class Attachments:
    """What a run keeps beside its history, with secrets already removed."""

    target_path: Path | None = None  # for the replay command
    target_text: str = ""
    target_log: str = ""
    documents: Mapping[str, bytes] = field(default_factory=dict)  # by file name


def claim(folder: Path | None, target: Path | None = None) -> Path:
    """A new folder under reports/, or the given one if nothing in it is in the way.

    A run of `target` writes no demo/ folder. Without one, that name must be free too.
    """
    try:
        if folder is None:
            return _new_folder()
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(
            f"Cannot create {error.filename}: {error.strerror}. Choose another folder."
        ) from None
    wanted = RESERVED if target else (*RESERVED, DEMO)
    if taken := [name for name in wanted if os.path.lexists(folder / name)]:
        what = "evidence" if HISTORY in taken else f"{taken[0]}, a name that the evidence needs"
        raise SetupError(f"{folder} already holds {what}. Choose another folder.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise SetupError(f"Cannot write in {folder}. Choose another folder.")
    return folder


def holds_demo(folder: Path, target: Path | None) -> bool:
    return target is not None and target.resolve().parent == folder.resolve() / DEMO


class NewFiles:
    """Files that are all written, or all taken back."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._made: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        for path in reversed(self._made) if failure else ():
            with suppress(OSError):
                path.rmdir() if path.is_dir() else path.unlink()

    def write(self, name: str, content: bytes) -> None:
        with self.open(name) as file:
            file.write(content)

    @contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        path = self.folder / name
        try:
            for parent in reversed(Path(name).parents[:-1]):
                if (made := self.folder / parent) not in self._made:
                    made.mkdir()
                    self._made.append(made)
            with path.open("xb") as file:
                self._made.append(path)
                yield file
        except OSError as error:
            raise SetupError(
                f"Cannot write {path}: {error.strerror}. Free some space, or choose another"
                " folder. What the folder held before is untouched."
            ) from None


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
