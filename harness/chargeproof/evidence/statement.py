"""statement.json: the result as an in-toto attestation.

`verify` builds it again and compares bytes, so a stored bundle must give the same bytes in every
release. Anything new here must depend on a later format of the report or the manifest.
"""

import json

from ..history.store import FILE as HISTORY
from ..report.folder import MANIFEST
from ..report.model import Report
from .manifest import Manifest

FACTS = ("verdict", "truth", "partial")


def statement(report: Report, manifest: Manifest, manifest_digest: str) -> bytes:
    # A statement must have a subject. With no build named, it speaks only of its own history.
    subjects = report.subjects or {HISTORY: f"sha256:{manifest.files[HISTORY]}"}
    facts: dict[str, object] = {name: getattr(report, name) for name in FACTS}
    facts |= {"baseline": report.baseline} if report.baseline else {}
    configuration = {"name": MANIFEST, "digest": {"sha256": manifest_digest}, "annotations": facts}
    return canonical(
        {
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [
                {"name": name, "digest": {digest.partition(":")[0]: digest.partition(":")[2]}}
                for name, digest in sorted(subjects.items())
            ],
            "predicateType": "https://in-toto.io/attestation/test-result/v0.1",
            "predicate": {
                "result": _result(report),
                "configuration": [configuration],
                "passedTests": _rules(report, "passed"),
                "warnedTests": _rules(report, "warned", "waived"),
                "failedTests": _rules(report, "failed"),
            },
        }
    )


def canonical(value: object) -> bytes:
    return json.dumps(value, indent=2, sort_keys=True).encode() + b"\n"


def _result(report: Report) -> str:
    """In-toto has no word for inconclusive, and a gate must not take it for a pass."""
    if report.verdict != "pass":
        return "FAILED"
    return "WARNED" if report.findings or report.partial or report.baseline else "PASSED"


def _rules(report: Report, *statuses: str) -> list[str]:
    return [rule.id for rule in report.rules if rule.status in statuses]
