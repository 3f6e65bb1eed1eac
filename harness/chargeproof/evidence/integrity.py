"""Whether a folder holds exactly the files that its manifest lists.

A name from the manifest is never opened: the folder is walked, and the two lists are compared.
So a name such as ../x can only be missing.
"""

from collections.abc import Iterator
from pathlib import Path

from ..errors import SetupError
from ..history.store import FILE as HISTORY
from ..report.folder import ENVELOPE, MANIFEST, REPORTS, RESERVED, STATEMENT
from .manifest import FORMAT, Manifest, file_digest, read_json, spelt


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not folder.is_dir():
        raise SetupError(f"{folder} is not a folder. Name the one that holds {MANIFEST}.")
    if path.is_symlink() or not path.is_file():
        cut_off = " It was removed, or the run was killed." if (folder / HISTORY).exists() else ""
        raise SetupError(f"{folder} is not an evidence bundle: it has no {MANIFEST}.{cut_off}")
    return read_json(path, Manifest, FORMAT)


def problems(folder: Path, manifest: Manifest) -> Iterator[str]:
    expected = {*manifest.files, MANIFEST, STATEMENT, *([ENVELOPE] if manifest.signer else [])}
    for name in (HISTORY, *REPORTS):
        if name not in manifest.files:
            yield f"{MANIFEST} does not list {name}."
    ignored = set(manifest.beside) - {*RESERVED, *(name.partition("/")[0] for name in expected)}
    missing = set(expected)
    for name, path in _walk(folder, "", expected):
        missing.discard(name)
        if name in ignored:
            continue
        if name not in expected:
            yield f"{name} was added."
        elif path.is_symlink() or not path.is_file():
            yield f"{name} is a link, or not a plain file."
        elif name in manifest.files and file_digest(path) != manifest.files[name]:
            yield f"{name} was changed."
    yield from (f"{name} is missing." for name in sorted(missing))


def _walk(folder: Path, prefix: str, expected: set[str]) -> Iterator[tuple[str, Path]]:
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise SetupError(f"Cannot read {folder}: {error.strerror}.") from None
    for path in paths:
        name = prefix + spelt(path.name)
        real_folder = not path.is_symlink() and path.is_dir()
        if real_folder and any(each.startswith(f"{name}/") for each in expected):
            yield from _walk(path, f"{name}/", expected)
        else:
            yield name, path
