"""summary.md: fit for a GitHub step summary."""

import re
from collections.abc import Iterable, Iterator
from typing import Final

from ..printable import printable
from .reported import TRUTH, Reported, builds, clipped, counted, gaps, headline, untested
from .text import MARKS

MAX_BYTES: Final = 1_000_000  # GitHub drops a summary of over 1 MiB
CUT: Final = b"The rest does not fit here. See report.html.\n"
# Markup, maths, mentions, emoji, and what would turn a bare address into a link.
MEANINGFUL: Final = re.compile(r"[\\`*_\[\]<>&|~#$@]|:(?=//|[\w+-]+:)|(?<=www)\.", re.IGNORECASE)


def summary(reported: Reported) -> bytes:
    written = bytearray()
    for block in _blocks(reported):
        encoded = f"{block}\n\n".encode()
        if len(written) + len(encoded) + len(CUT) > MAX_BYTES:
            return bytes(written) + CUT
        written += encoded
    return bytes(written[:-1])


def _blocks(reported: Reported) -> Iterator[str]:
    report = reported.report
    yield f"## chargeproof: {report.verdict.upper()}"
    yield _text(headline(report))
    build = [f"Build: {name} {digest} ({how})" for name, digest, how in builds(reported.history)]
    yield _listed(
        [
            *report.reasons,
            *(build or ["Build: not named"]),
            f"Target: {report.target}, under the contract {report.contract}",
            f"Truth: {report.truth} ({TRUTH[report.truth]})",
            f"Run: {counted(report.plans, 'plan')} and {counted(report.requests, 'request')}"
            f" in {report.seconds:.1f} s, seed {report.seed}",
        ]
    )
    if left := [*gaps(report), *(f"{rule}: {why}" for rule, why in untested(report).items())]:
        yield "### Not tested"
        yield _listed(left)
    if report.findings:
        yield "### Findings"
    yield from (_fenced(reported.told(finding)) for finding in report.findings)
    yield "### Rules"
    rows = (
        f"| {_text(rule.id)} | {MARKS[rule.status][0]} {rule.status} | {rule.exercised:,} |"
        for rule in report.rules
    )
    yield "\n".join(("| Rule | Status | Exercised |", "|---|---|--:|", *rows))


def _text(text: str) -> str:
    return MEANINGFUL.sub(r"\\\g<0>", " ".join(printable(clipped(text)).split()))


def _listed(items: Iterable[str]) -> str:
    return "\n".join(f"- {_text(item)}" for item in items)


def _fenced(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("``+", text)), default=2))
    return f"{fence}text\n{printable(text)}\n{fence}"
