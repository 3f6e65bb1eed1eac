"""`rules` and `init`: the commands that call no target."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..errors import SetupError, suggestion
from .console import say
from .options import PATH, allow_host, stacked


@click.command()
@click.argument("name", metavar="[RULE]", required=False)
def rules(name: str | None) -> int:
    """List the rules, or explain one."""
    from ..contracts import CONTRACTS

    served = [each for each in CONTRACTS.values() if "command" not in each.capabilities]
    # A rule that clients share with APIs is explained in the words that it has for an API.
    known = {r.id: r for contract in (*CONTRACTS.values(), *served) for r in contract.rules}
    if name is None:
        for rule in known.values():
            warning = " (warning)" if rule.severity == "warning" else ""
            say([(f"{rule.id:<21} {rule.broken_when}{warning}", "")])
        return 0
    if (name := name.strip().lower()) not in known:
        raise SetupError(f"`{name}` is not a rule. {suggestion(name, known)}")
    rule = known[name]
    users = [each.name for each in CONTRACTS.values() if any(r.id == name for r in each.rules)]
    say([(f"{name} ({rule.severity})", "bold")])
    say([(f"Broken when: {rule.broken_when}.", ""), (f"To fix: {rule.hint}", "")])
    say([(f"Contracts: {', '.join(users)}", "")])
    if rule.liveness:
        say([("It waits out `settle-within`, and is confirmed with its plan running alone.", "")])
    return 0


output_options: Callable[[Any], Any] = stacked(
    click.option(
        "-o",
        "--output",
        type=PATH,
        default="chargeproof.toml",
        metavar="FILE",
        help="Where to write.",
    ),
    click.option("--force", is_flag=True, help="Overwrite FILE if it exists."),
)


def refuse_to_overwrite(output: Path, force: bool) -> None:
    if output.exists() and not force:
        raise SetupError(f"{output} exists. Name another file with -o, or pass --force.")


def write_file(output: Path, text: str, force: bool) -> None:
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("w" if force else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise SetupError(f"Cannot write {output}: {error.strerror}.") from None


@click.command()
@click.argument("openapi")
@click.option("--operation", metavar="ID", help='An operationId, or "POST /path".')
@output_options
@allow_host
def init(
    openapi: str, output: Path, operation: str | None, force: bool, allow_hosts: tuple[str, ...]
) -> int:
    """Draft a target file from an OPENAPI document, a file or a URL."""
    import os

    from ..hosts import Hosts
    from ..openapi.document import load
    from ..openapi.draft import draft

    refuse_to_overwrite(output, force)
    document = load(openapi, Path(), Hosts(allow_hosts))
    setting = openapi if "://" in openapi else os.path.relpath(openapi, output.resolve().parent)
    drafted = draft(document, openapi if Path(openapi).is_absolute() else setting, operation)
    write_file(output, drafted.text, force)
    say([(f"Wrote {output}, for {drafted.chosen}", "bold")])
    if others := [each for each in drafted.ranked if each != drafted.chosen][:5]:
        say([("Others, for --operation:", ""), *((f"  {each}", "dim") for each in others)])
    if not drafted.chosen.key:
        say(
            [
                (
                    "It shows no idempotency key, and `check` refuses it as it is.",
                    "bold",
                )
            ]
        )
    first = "Settle each `to do` and look" if "# to do:" in drafted.text else "Look"
    say([(f"{first} over its guesses, then run: chargeproof check {output}", "")])
    return 0
