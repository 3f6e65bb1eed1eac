"""Runs that pytest starts: their options, their folders, and sharing one among workers."""

import fcntl
import pickle
import re
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any, Final, Unpack

import pytest

from .. import api
from ..api.options import RunOptions, StrPath
from ..api.result import Result
from ..errors import SetupError
from ..printable import printable
from ..report.text import verdict_words
from .settings import OPTIONS, SHARED_FOLDER, SUMMARY

RESULTS: Final = pytest.StashKey[dict[Path, Result | str]]()
CUT_OFF: Final = "The run broke off before its verdict. It causes effects, so it is not repeated."


def run_for(item: pytest.Item, file: StrPath, **own: Unpack[RunOptions]) -> Result:
    """A test's own options come before those of the command line."""
    options: dict[str, Any] = {
        name: value
        for name in OPTIONS
        if (value := item.config.getoption(f"chargeproof_{name}")) is not None
    }
    is_test = isinstance(item, pytest.Function)
    if "report_dir" in options and "report_dir" not in own:
        name = item.name if is_test else item.path.stem
        options["report_dir"] = _new_folder(item, options["report_dir"], name)
    result = api.run(file, **{**options, **own})
    report, source = result.report, item.nodeid if is_test else item.nodeid.partition("::")[0]
    facts = (f"seed {report.seed}", *report.partial, f"evidence: {result.folder}")
    line = f"{verdict_words(report)}  {source}  {'; '.join(facts)}"
    item.user_properties.append((SUMMARY, printable(line)))
    return result


def result_of_file(item: pytest.Item) -> Result | str:
    """The one run of the item's target file, or why there is none."""
    results = item.config.stash.setdefault(RESULTS, {})
    if item.path not in results:
        results[item.path] = CUT_OFF
        shared = getattr(item.config, "workerinput", {}).get(SHARED_FOLDER)
        results[item.path] = _once_among_workers(item, Path(shared)) if shared else _attempt(item)
    return results[item.path]


def _attempt(item: pytest.Item) -> Result | str:
    try:
        return run_for(item, item.path)
    except SetupError as error:
        return printable(str(error))


def _once_among_workers(item: pytest.Item, shared: Path) -> Result | str:
    """The first worker to come runs the file, and the others wait at its lock."""
    if not shared.is_dir():
        return "This worker is on another machine. Use `chargeproof run --shard` across machines."
    stored = shared / sha256(bytes(item.path)).hexdigest()
    with stored.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stored.exists():
            stored.write_bytes(pickle.dumps(CUT_OFF))  # for those that follow a worker that dies
            stored.write_bytes(pickle.dumps(_attempt(item)))
        result: Result | str = pickle.loads(stored.read_bytes())
    return result


def _new_folder(item: pytest.Item, parent: str, name: str) -> Path:
    name = re.sub(r"[^\w-]+", "-", name).strip("-")[:100]
    for attempt in count(1):
        numbered = name if attempt == 1 else f"{name}-{attempt}"
        folder = item.config.invocation_params.dir / parent / numbered
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise SetupError(f"Cannot create {folder}: {error.strerror}.") from None
        break
    return folder
