"""report.html: one file, with no script and no request."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Final

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from ..printable import printable
from . import reported as wording
from .lanes import lanes
from .model import Finding, Report
from .reported import Reported
from .text import MARKS

# Together these keep a page under 5 MB, whatever the target sent.
MAX_FINDINGS: Final = 200
MAX_POINTS: Final = 200
MAX_TIMELINES: Final = 30
MAX_MESSAGE_BYTES: Final = 1_200_000
MAX_LOG_CHARACTERS: Final = 60_000


class _Allowance:
    """Room for requests and replies, counted as they will be written."""

    def __init__(self) -> None:
        self._left = MAX_MESSAGE_BYTES

    def __call__(self, text: str) -> str:
        size = len(escape(printable(text)).encode())
        if size > self._left:
            return "Too long for this page. See history.jsonl."
        self._left -= size
        return text


def page(reported: Reported) -> bytes:
    report, history = reported.report, reported.history
    style = files(__package__).joinpath("templates", "report.css").read_text(encoding="utf-8")
    drawn = [lanes(history.story(f.plan), f.event) for f in report.findings[:MAX_TIMELINES]]
    text = _template().render(
        report=report,
        style=Markup(style),
        style_hash=b64encode(sha256(style.encode()).digest()).decode(),
        headline=wording.headline(report),
        builds=list(wording.builds(history)),
        truth=wording.TRUTH[report.truth],
        gaps=list(wording.gaps(report)),
        untested=wording.untested(report),
        findings=report.findings[:MAX_FINDINGS],
        timelines=drawn,
        obligations={rule.id: rule.broken_when for rule in report.rules},
        command=reported.command,
        columns=_columns(report),
        points=report.points[:MAX_POINTS],
        aimed=[name for name in report.faults if any(name in p.faults for p in report.points)],
        broken={(f.rule, fault): f for f in reversed(report.findings) for fault in _needs(f)},
        allowed=_Allowance(),
        log=reported.log[-MAX_LOG_CHARACTERS:],
        log_is_cut=len(reported.log) > MAX_LOG_CHARACTERS,
    )
    return text.encode()


def _needs(finding: Finding) -> tuple[str, ...]:
    return tuple(name for each in finding.triggers for name in each or ("none",))


def _columns(report: Report) -> list[str]:
    met = {fault for rule in report.rules for fault in rule.under_fault}
    return list(dict.fromkeys(("none", *report.faults, *sorted(met))))


def _as_text(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "clipped": wording.clipped,
        "counted": wording.counted,
        "status": wording.status_of,
        "mark": lambda status: MARKS[status][0],
        "grouped": "{:,}".format,
    }
    return environment.get_template("report.html")
