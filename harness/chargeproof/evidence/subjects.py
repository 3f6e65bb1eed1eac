"""Subjects: the builds that a run is about, each a name and a digest."""

import re
from collections.abc import Iterable
from typing import Final

from ..errors import SetupError

# In-toto's names, with their lengths in hex digits. A bare digest takes the first that fits.
ALGORITHMS: Final = {
    "sha256": (64,),
    "gitCommit": (40, 64),
    "sha384": (96,),
    "sha512": (128,),
    "sha1": (40,),
}
SHORTEST_COMMIT: Final = 7


def normalised(subjects: Iterable[tuple[str, str]]) -> dict[str, str]:
    """By name, each digest as ALGORITHM:HEX."""
    found: dict[str, str] = {}
    for given_name, given in subjects:
        name, digest = given_name.strip(), _digest(given_name, given)
        if not name or not name.isprintable() or len(name) > 200:
            raise SetupError(f"The subject {given} needs a name of 1 to 200 printable characters.")
        if found.setdefault(name, digest) != digest:
            raise SetupError(f"The subject `{name}` is given two digests. Keep one.")
    return dict(sorted(found.items()))


def is_shown_by(digest: str, shown: str) -> bool:
    """Whether a target that reports `shown` runs that build. Commits are often cut short."""
    algorithm, _, expected = digest.partition(":")
    digits = shown.strip().lower().rpartition(":")[2]
    if algorithm == "gitCommit" and len(digits) >= SHORTEST_COMMIT:
        return expected.startswith(digits)
    return digits == expected


def _digest(name: str, given: str) -> str:
    # As Docker prints it, a digest follows its image's name and an @.
    prefix, _, digits = given.strip().lower().rpartition("@")[2].rpartition(":")
    for algorithm, lengths in ALGORITHMS.items() if re.fullmatch("[0-9a-f]+", digits) else ():
        if prefix in ("", algorithm.lower()) and len(digits) in lengths:
            return f"{algorithm}:{digits}"
    raise SetupError(
        f"The subject `{name}` has no valid digest: `{given}`. Give sha256: and 64 hex digits,"
        " or the 40 digits of a Git commit."
    )
