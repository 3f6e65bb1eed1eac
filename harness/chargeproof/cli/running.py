"""The commands that call a target: run, check and replay."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .console import progress, say
from .options import PATH, allow_host, run_options, target_options, target_words

if TYPE_CHECKING:
    from ..engine.launch import Outcome
    from ..targetfile.load import Loaded

DEFAULT_FILE = "chargeproof.toml"


@click.command()
@target_words
@run_options
def run(words: tuple[str, ...], client: str | None, **options: Any) -> int:
    """Test the target that FILE describes. Default: chargeproof.toml."""
    return run_target(_target(words, client), options).report.exit_status


def _target(words: tuple[str, ...], client: str | None) -> "Loaded":
    from ..targetfile.clients import of_client
    from ..targetfile.load import load

    if client is not None:
        return of_client(client, words)
    if words[1:]:
        raise click.UsageError(
            f"Name one target file, not {len(words)} words. To test a command, add --client."
        )
    return load(Path(words[0] if words else DEFAULT_FILE))


def run_target(loaded: "Loaded", options: dict[str, Any]) -> "Outcome":
    from ..engine import launch
    from ..environment.options import Options

    with progress() as listen:
        outcome = launch.run(loaded, Options(**options), listen)
    show(outcome)
    return outcome


def show(outcome: "Outcome") -> None:
    from ..report import text

    say([("", "")])
    for finding in outcome.report.findings:
        command = text.replay_command(finding, outcome.folder, outcome.target_path)
        say(text.finding_lines(finding, outcome.history.story(finding.plan), command))
    say(text.summary_lines(outcome.report))
    say([(f"Evidence: {outcome.folder}", "dim")])


@click.command()
@target_words
@allow_host
def check(words: tuple[str, ...], client: str | None, allow_hosts: tuple[str, ...]) -> int:
    """Make a few calls, and show both sides and what cannot be tested."""
    return check_target(words, client, allow_hosts)


def check_target(words: tuple[str, ...], client: str | None, allow_hosts: tuple[str, ...]) -> int:
    from tempfile import TemporaryDirectory

    from ..engine import launch
    from ..environment.options import Options
    from ..report.checked import check_lines, check_status

    with TemporaryDirectory(prefix="chargeproof-") as scratch:
        options = Options(allow_hosts=allow_hosts, report_dir=Path(scratch))
        outcome = launch.check(_target(words, client), options)
        named = ("--client", client, "--", *words) if client else words
        named = () if named == (DEFAULT_FILE,) else named
        say(check_lines(outcome.report, outcome.history, outcome.set_ups, named))
    return check_status(outcome.report, outcome.history)


@click.command()
@click.argument("plan", type=PATH)
@click.option(
    "--target", "file", type=PATH, default=DEFAULT_FILE, metavar="FILE", help="The target file."
)
@target_options
def replay(plan: Path, file: Path, **options: Any) -> int:
    """Run a finding's PLAN, or a scenario, again."""
    from ..engine import launch
    from ..environment.options import Options
    from ..planning import scenarios
    from ..targetfile.load import load

    loaded = load(file)
    steps = scenarios.read_for_replay(plan, loaded)
    with progress() as listen:
        outcome = launch.replay(steps, loaded, Options(**options), listen)
    show(outcome)
    return outcome.report.exit_status
