"""The commands that work on stored evidence: verify, diff and merge. None calls a target."""

from pathlib import Path

import click

from .console import say
from .options import PATH, sign, subject

key = click.option(
    "--key", type=PATH, metavar="PUB.pem", help="Require a signature by this public key."
)


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@key
@subject
def verify(folder: Path, key: Path | None, subjects: dict[str, str]) -> int:
    """Check a bundle offline, and judge its history again.

    Exits with its verdict, or with 2 if the evidence was altered.
    """
    from ..evidence.verify import verify
    from ..evidence.verify_output import verified_lines
    from ..report.model import EXIT_STATUS

    verified = verify(folder, key, subjects)
    say(verified_lines(verified))
    return EXIT_STATUS[verified.verdict]


@click.command()
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
def diff(old: Path, new: Path) -> int:
    """Show what is new, fixed and no longer tested.

    OLD and NEW are folders or report.json files. Exits with 1 if NEW has a new finding or covers
    less.
    """
    from ..evidence.diff import diff, difference_lines, read_report

    difference = diff(read_report(old), read_report(new))
    say(difference_lines(difference))
    return difference.exit_status


@click.command()
@click.argument("folders", metavar="DIR...", type=PATH, nargs=-1, required=True)
@click.option("-o", "--output", type=PATH, metavar="DIR", required=True, help="Where to write.")
@key
@sign
def merge(folders: tuple[Path, ...], output: Path, key: Path | None, sign: Path | None) -> int:
    """Verify the shards of one run, and join them into one bundle."""
    from ..evidence.merge import merge
    from ..report import text

    merged = merge(folders, output, key, sign)
    for finding in merged.report.findings:
        story = merged.history.story(finding.plan)
        say(text.finding_lines(finding, story, merged.command(finding)))
    say(text.summary_lines(merged.report))
    say([(f"Evidence: {output}", "dim")])
    return merged.report.exit_status
