"""What a verified bundle does and does not prove, in words."""

from collections.abc import Iterator

from ..report.reported import TRUTH, builds, counted, headline, untested
from ..report.text import VERDICT_STYLES, Line, baseline_note, wrapped
from .rejudging import failures_only_in, named
from .verify import Verified

LIMIT_OF_A_SIGNATURE = (
    "A signature proves who vouched for these files, and that they have not changed since. It does"
    " not prove that the run was honest, or that the target was the build that is named."
)


def verified_lines(verified: Verified) -> Iterator[Line]:
    report, files = verified.report, counted(len(verified.manifest.files), "file")
    yield f"✓ {files} match the manifest, and the manifest matches the statement", "green"
    events = counted(report.events, "event")
    if verified.word_for_word:
        yield f"✓ {events} judged again: the reports agree", "green"
    else:
        yield f"✓ the reports agree with each other, and with what {events} record", "green"
    if verified.signer_is_known:
        yield f"✓ signed by your key, {verified.signer}", "green"
    yield "", ""
    for name, digest, how in builds(verified.history):
        yield f"  Build: {name} {digest}", ""
        yield f"         {how}", "dim"
    yield from wrapped(f"Truth: {report.truth} ({TRUTH[report.truth]})", "")
    yield f"  Run:   {report.started:%Y-%m-%d %H:%M %Z}, {report.target}", ""
    if rules := untested(report):
        yield from wrapped(f"Not tested: {', '.join(rules)}.", "")
    yield "", ""
    for caveat in (*report.reasons, *_caveats(verified)):
        yield from wrapped(caveat, "yellow")
    yield from wrapped(LIMIT_OF_A_SIGNATURE, "dim")
    yield "", ""
    for finding in verified.violations:
        yield f"✗ {named(finding)}", "bold red"
        yield from wrapped(f"{finding.message} (plan {finding.plan}, event {finding.event})", "")
        yield "", ""
    told = headline(report)
    if broken := ", ".join(dict.fromkeys(finding.rule for finding in verified.violations)):
        told = f"Today's rules prove {broken} from the history. The run said {report.verdict}."
    yield f"{verified.verdict.upper()}  {told}", VERDICT_STYLES[verified.verdict]


def _caveats(verified: Verified) -> Iterator[str]:
    report = verified.report
    if not verified.signer:
        yield "Unsigned: anyone could have written a whole bundle like this one."
    elif not verified.signer_is_known:
        yield (
            f"Signed by a key that only the bundle itself names, {verified.signer}."
            " Until you check it with --key, treat the bundle as unsigned."
        )
    if not report.subjects:
        yield "No build is named, so this is not evidence about any one release."
    yield from baseline_note(report)
    if report.partial:
        yield f"The run was partial: {'; '.join(report.partial)}."
    for finding in report.findings:
        if waiver := finding.waiver:
            yield f"A finding of {finding.rule} was {waiver}"
    if verified.trusted_rules:
        yield (
            f"Not judged again: {', '.join(verified.trusted_rules)}. The code of a user's own"
            " rule is not in a bundle, so its result is taken on trust."
        )
    if not verified.word_for_word:
        yield from _changes_of_rules(verified)
    if verified.manifest.beside:
        yield f"Not evidence, and not checked: {', '.join(verified.manifest.beside)}."


def _changes_of_rules(verified: Verified) -> Iterator[str]:
    report, today = verified.report, verified.today
    yield (
        f"Another build of chargeproof ({report.version}) wrote this bundle, so its wording was not"
        " compared. Its verdict stands unless today's rules prove a violation from the history."
    )
    for finding in failures_only_in(report, today):
        if finding.rule not in verified.trusted_rules:
            yield f"Recorded, and not found by today's rules: {named(finding)}."
    if (verified.verdict, today.verdict) == ("pass", "inconclusive"):
        yield f"Today's rules would ask more of a new run: {' '.join(today.reasons[:3])}"
