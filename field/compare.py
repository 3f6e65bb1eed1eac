"""Where a report departs from the expected verdicts."""

from collections.abc import Iterator, Sequence

from chargeproof.report.model import Finding, Report

from .expected import NO_FAULT, Column, Target

# Remarks on the shared OpenAPI document, about which the expected verdicts say nothing.
UNJUDGED = frozenset({"undocumented-status", "lax-validation"})


def missing(target: Target, columns: Sequence[Column], report: Report) -> Iterator[str]:
    for column in dict.fromkeys((NO_FAULT, *columns)):
        for rule in target.breaks.get(column, ()):
            if not any(each.rule == rule and _under(column, each) for each in report.findings):
                yield f"no {rule} was found under {column.name}"
        if column.faults and not any(report.faults.get(fault) for fault in column.faults):
            yield f"no fault of {column.name} fired"
    if report.verdict == "inconclusive":
        yield f"inconclusive: {' '.join(report.reasons)}"


def unsupported(target: Target, report: Report) -> Iterator[str]:
    known = [*target.breaks.items(), *target.may_break.items()]
    for finding in report.findings:
        supported = any(
            finding.rule in rules and _under(column, finding) for column, rules in known
        )
        if not supported and finding.rule not in UNJUDGED:
            yield f"unexpected {described(finding)}: {finding.message}"


def unexercised(target: Target, report: Report) -> Iterator[str]:
    exercised = {rule.id for rule in report.rules if rule.exercised}
    return (f"{rule} was not exercised" for rule in target.exercises if rule not in exercised)


def described(finding: Finding) -> str:
    return f"{finding.rule} ({', '.join(finding.faults)})" if finding.faults else finding.rule


def _under(column: Column, finding: Finding) -> bool:
    """What is broken with no fault is broken under any."""
    needed = [fault for faults in finding.triggers for fault in faults]
    return column is NO_FAULT or not {*column.faults, *column.akin}.isdisjoint(needed)
