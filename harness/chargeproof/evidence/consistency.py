"""Whether a bundle's reports agree with each other, and with what its history records.

Rules and wording change between releases. Nothing here depends on either, so a problem found here
means that the bundle was altered, whichever release wrote it.
"""

import re
from collections.abc import Iterator
from html import unescape
from pathlib import Path
from typing import Final
from xml.etree.ElementTree import ParseError, fromstring

from ..history.store import History
from ..printable import printable
from ..report.folder import JUNIT, PAGE, REPORT, SUMMARY
from ..report.model import Finding, Report, Verdict
from ..report.reported import status_of
from .manifest import Manifest, read_bytes

BEST_FIRST: Final[tuple[Verdict, ...]] = ("pass", "inconclusive", "fail")
OPENING_FACTS: Final = (
    *("version", "started", "target", "subjects"),
    *("seed", "injector", "partial", "shard", "baseline"),
)


def problems(folder: Path, manifest: Manifest, stored: Report, history: History) -> Iterator[str]:
    yield from _fact_problems(stored, history)
    yield from _verdict_problems(stored, history)
    for finding in stored.findings:
        for problem in _finding_problems(finding, manifest, stored, history):
            yield f"{REPORT} has a finding of {finding.rule} {problem}."
    yield from _format_problems(folder, stored)


def _fact_problems(stored: Report, history: History) -> Iterator[str]:
    facts = {name: getattr(history.opened, name) for name in OPENING_FACTS}
    terms = history.terms
    facts |= {"contract": terms.contract, "truth": terms.truth, "events": history.events}
    for name, recorded in facts.items():
        if getattr(stored, name) != recorded:
            yield f"{REPORT} and the history differ in `{name}`."


def _verdict_problems(stored: Report, history: History) -> Iterator[str]:
    failed = "failed" in {*map(status_of, stored.findings), *statuses_of(stored).values()}
    expired = any(each.expires < stored.started.date() for each in history.terms.waivers)
    at_best: tuple[tuple[object, Verdict, str], ...] = (
        (failed, "fail", "it has a rule that failed"),
        (expired, "fail", "the history has a waiver that had expired"),
        (stored.reasons, "inconclusive", "it gives reasons against that"),
        (history.doubts, "inconclusive", "the history records a doubt"),
        (not history.closed, "inconclusive", "the history was cut off"),
    )
    for holds, verdict, why in at_best:
        if holds and BEST_FIRST.index(stored.verdict) < BEST_FIRST.index(verdict):
            yield f"{REPORT} says {stored.verdict}, and {why}."
    if stored.verdict != "pass" and not (failed or stored.reasons):
        yield f"{REPORT} says {stored.verdict}, and gives no finding or reason."


def _finding_problems(
    finding: Finding, manifest: Manifest, stored: Report, history: History
) -> Iterator[str]:
    if missing := {finding.plan, finding.first_plan}.difference(history.plans):
        yield f"in plan {min(missing)}, which the history lacks"
    elif all(event.seq != finding.event for event in history.story(finding.plan).events):
        yield f"at event {finding.event}, which plan {finding.plan} lacks"
    if finding.replay not in manifest.files:
        yield "whose stored plan is not in the bundle"
    if finding.waiver and finding.waiver not in history.terms.waivers:
        yield "under a waiver that the run did not have"
    if statuses_of(stored).get(printable(finding.rule), "passed") == "passed":
        yield "and does not show that rule as broken"


def _format_problems(folder: Path, stored: Report) -> Iterator[str]:
    """These few marks keep their shape in every release that writes this manifest format."""
    verdict, statuses = stored.verdict.upper(), statuses_of(stored)
    page = read_bytes(folder / PAGE).decode(errors="replace")
    verdicts = re.findall(r'(?:<title>|<h1 id="verdict">)([^\s<]*)', page)
    rows = re.findall(r'<tr data-rule="([^"]*)" class="([^"]*)"', page)
    if verdicts != [verdict] * 2 or {unescape(rule): status for rule, status in rows} != statuses:
        yield f"{PAGE} does not give the results of {REPORT}."
    summary = read_bytes(folder / SUMMARY).decode(errors="replace")
    if summary.partition("\n")[0] != f"## chargeproof: {verdict}":
        yield f"{SUMMARY} does not give the verdict of {REPORT}."
    if not _junit_agrees(read_bytes(folder / JUNIT), stored):
        yield f"{JUNIT} does not give the results of {REPORT}."


def _junit_agrees(content: bytes, stored: Report) -> bool:
    try:
        root = fromstring(content)
    except (ParseError, ValueError, LookupError):
        return False
    verdicts = [each.get("value") for each in root.iterfind(".//property[@name='verdict']")]
    red = [*root.iterfind(".//testcase[failure]"), *root.iterfind(".//testcase[error]")]
    names, statuses = {case.get("name") for case in red}, statuses_of(stored).items()
    return (
        verdicts == [stored.verdict]
        and all(rule in names for rule, status in statuses if status == "failed")
        and not any(rule in names for rule, status in statuses if status == "passed")
        and bool(red) == (stored.verdict != "pass")
    )


def statuses_of(report: Report) -> dict[str, str]:
    return {printable(rule.id): rule.status for rule in report.rules}
