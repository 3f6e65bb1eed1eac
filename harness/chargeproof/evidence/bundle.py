"""Writing a bundle: the reports and inputs beside a history, and the seals over them all."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Final

from ..history.store import History
from ..report import folder as names
from ..report.folder import Attachments, NewFiles, holds_demo
from ..report.formats import pretty, rendered
from ..report.model import Report
from ..report.reported import Reported
from .manifest import FORMAT, Manifest, digest, file_digest, spelt, this_writer
from .statement import statement

if TYPE_CHECKING:
    from .signing import Signer

# Not chargeproof.toml: a target file names commands, and `run` looks for that name.
TARGET_FILE: Final = f"{names.INPUTS}/target-file.txt"


def signer_of(key: Path | None) -> "Signer | None":
    if key is None:
        return None
    from .signing import Signer

    return Signer(key)


def write(
    report: Report, history: History, attachments: Attachments, signer: "Signer | None" = None
) -> None:
    """Complete the folder that holds the history. If that fails, the history is left alone."""
    inputs = {TARGET_FILE: attachments.target_text.encode()}
    for name, content in attachments.documents.items():
        suffix = re.search(r"\.(json|ya?ml)$", name.lower())
        inputs[f"{names.INPUTS}/openapi{suffix[0] if suffix else '.txt'}"] = content
    folder, target = history.path.parent, attachments.target_path
    reported = Reported(report, history, folder, target, attachments.target_log)
    with NewFiles(folder) as new:
        seal(new, reported, inputs, signer)


def seal(
    new: NewFiles, reported: Reported, inputs: Mapping[str, bytes], signer: "Signer | None"
) -> None:
    folder, log = new.folder, reported.log.encode(errors="replace")
    target = reported.target and _as_named(reported.target)
    shown = Reported(reported.report, reported.history, _as_named(folder), target, log.decode())
    contents = {**rendered(shown), **inputs, **({names.LOG: log} if log else {})}
    for name, content in contents.items():
        new.write(name, content)
    present = [reported.history.path]
    if holds_demo(folder, reported.target):
        present += [path for path in (folder / names.DEMO).rglob("*") if path.is_file()]
    files = {path.relative_to(folder).as_posix(): file_digest(path) for path in present}
    files |= {name: digest(content) for name, content in contents.items()}
    ours = {name.partition("/")[0] for name in files}
    manifest = Manifest(
        format=FORMAT,
        writer=this_writer(),
        folder=str(shown.folder),
        target=str(target) if target else None,
        signer=signer.public.text if signer else None,
        files=dict(sorted(files.items())),
        beside=tuple(sorted({spelt(path.name) for path in folder.iterdir()} - ours)),
    )
    listing = pretty(manifest)
    new.write(names.STATEMENT, stated := statement(reported.report, manifest, digest(listing)))
    if signer:
        new.write(names.ENVELOPE, signer.seal(stated))
    new.write(names.MANIFEST, listing)  # last, so that its presence marks a whole bundle


def _as_named(path: Path) -> Path:
    """From the working folder where possible, since a bundle travels."""
    here = Path.cwd()
    return Path(spelt(str(path.relative_to(here) if path.is_relative_to(here) else path)))
