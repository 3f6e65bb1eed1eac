"""A target file as pytest items: one for each rule and one for the verdict, from one run."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import pytest

from ..api.result import FindingWarning
from ..contracts import CONTRACTS
from ..errors import SetupError
from ..printable import printable
from ..report.text import broken_too
from ..targetfile.load import load
from .runs import result_of_file


class TargetFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        """Only reads the file. Its secrets need not be set, and nothing is started."""
        try:
            contract = CONTRACTS.get(load(self.path).file.contract)
        except SetupError as error:
            raise self.CollectError(printable(str(error))) from None
        self.add_marker("chargeproof")
        for rule in contract.rules if contract else ():
            yield RuleItem.from_parent(self, name=rule.id)
        yield VerdictItem.from_parent(self, name="verdict")


class _Item(pytest.Item):
    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name}: {self.name}"


class VerdictItem(_Item):
    def runtest(self) -> None:
        result = result_of_file(self)
        if isinstance(result, str):
            _fail(result)
        for rule in result.report.unused_waivers:
            note = f"The waiver of {rule} is unused. Remove it."
            warnings.warn_explicit(note, FindingWarning, str(self.path), 1)
        if not result:
            _fail(f"chargeproof: {result.verdict}\n\n{result.summary}")


class RuleItem(_Item):
    def runtest(self) -> None:
        result = result_of_file(self)
        if isinstance(result, str):
            self._undecided("the run gave no verdict", result)
        rule = next(each for each in result.report.rules if each.id == self.name)
        if rule.status == "failed":
            _fail(result.explain(rule.id))
        if rule.status == "warned":
            warnings.warn_explicit(result.explain(rule.id), FindingWarning, str(self.path), 1)
        if rule.explained_by:
            pytest.xfail(broken_too(rule))
        if rule.status == "not-applicable":
            pytest.skip(printable(f"{rule.id} is untested: {rule.to_test}"))
        if result.verdict == "inconclusive":
            self._undecided("the run was inconclusive", result.summary)
        if rule.status == "not-exercised":
            if rule.severity == "warning":
                pytest.skip(f"{rule.id} was never exercised")
            self._undecided(f"{rule.id} was never exercised", result.summary)
        if rule.status == "waived":
            waiver = next(f.waiver for f in result.findings if f.rule == rule.id and f.waiver)
            pytest.xfail(printable(str(waiver)))

    def _undecided(self, reason: str, detail: str) -> NoReturn:
        """The verdict's item fails, once for all. Where it was deselected, this one must."""
        items = self.session.items
        if any(isinstance(item, VerdictItem) and item.path == self.path for item in items):
            pytest.skip(f"{reason}; see the verdict")
        _fail(f"{reason}\n\n{detail}")


def _fail(message: str) -> NoReturn:
    pytest.fail(message, pytrace=False)
