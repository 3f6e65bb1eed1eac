"""junit.xml: a case for each rule."""

from typing import Final
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..printable import printable
from .model import RuleResult
from .reported import Reported, clipped, gaps, untested
from .text import broken_too

MAX_TOLD_FINDINGS: Final = 20  # for each rule


def junit(reported: Reported) -> bytes:
    report = reported.report
    root = Element("testsuites", name="chargeproof")
    suite = _add(root, "testsuite", name=f"chargeproof.{report.contract}")
    properties = _add(suite, "properties")
    facts = {"verdict": report.verdict, "truth": report.truth, "seed": str(report.seed)}
    facts |= {f"subject.{name}": digest for name, digest in sorted(report.subjects.items())}
    facts |= {"baseline": report.baseline} if report.baseline else {}
    for name, value in facts.items():
        _add(properties, "property", name=name, value=value)
    for rule in report.rules:
        _fill(_case(suite, rule.id), rule, reported)
    if report.reasons:
        # Without this case, a run that cannot pass for no one rule's sake would look green.
        kind = "failure" if report.verdict == "fail" else "error"
        text = "\n".join(report.reasons)
        _add(_case(suite, "the run"), kind, text, message=clipped(report.reasons[0]))
    _add(suite, "system-out", "\n".join(gaps(report)))
    counts = {"tests": "", "failures": "[failure]", "errors": "[error]", "skipped": "[skipped]"}
    for element in (root, suite):
        for name, having in counts.items():
            element.set(name, str(len(suite.findall(f"testcase{having}"))))
        element.set("time", f"{report.seconds:.2f}")
    del root.attrib["skipped"]  # Jenkins' junit-10.xsd allows it only on a suite
    suite.set("timestamp", report.started.strftime("%Y-%m-%dT%H:%M:%S"))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _fill(case: Element, rule: RuleResult, reported: Reported) -> None:
    report = reported.report
    own = [finding for finding in report.findings if finding.rule == rule.id]
    told = "\n\n".join(map(reported.told, own[:MAX_TOLD_FINDINGS]))
    if rule.status == "failed":
        message = next((finding.message for finding in own if not finding.waiver), "")
        _add(case, "failure", told, message=clipped(message), type=rule.id)
    elif rule.status == "waived":
        reasons = dict.fromkeys(finding.waiver.reason for finding in own if finding.waiver)
        _add(case, "skipped", told, message=f"waived: {'; '.join(reasons)}")
    elif rule.explained_by:
        _add(case, "skipped", message=broken_too(rule))
    elif why := untested(report).get(rule.id, rule.to_test):
        _add(case, "skipped", message=f"untested: {why}")
    else:
        _add(case, "system-out", told or f"Exercised {rule.exercised} times.")


def _case(suite: Element, name: str) -> Element:
    return _add(suite, "testcase", classname=suite.attrib["name"], name=name)


def _add(parent: Element, tag: str, text: str = "", /, **attributes: str) -> Element:
    element = SubElement(parent, tag, {key: printable(each) for key, each in attributes.items()})
    element.text = printable(text)
    return element
