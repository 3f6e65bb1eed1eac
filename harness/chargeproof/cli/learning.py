"""`learn`: from a working request to a target file."""

import os
from pathlib import Path
from typing import Any

import click

from .console import say, say_stage
from .options import allow_host
from .reference import output_options, refuse_to_overwrite, write_file
from .running import check_target


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--curl",
    "curls",
    multiple=True,
    required=True,
    metavar="COMMAND|@FILE",
    help="A request that works. Repeat it for another caller or operation.",
)
@click.option(
    "--env",
    multiple=True,
    metavar="NAME=VALUE",
    help="For the target. It may hold {port}, {witness} and {scratch}.",
)
@click.option("--provider", metavar="URL", help="Your mock or sandbox, whose replies are copied.")
@click.option(
    "--provider-reply",
    "provider_replies",
    multiple=True,
    metavar="JSON|@FILE",
    help="With no mock: a sample of its success, for each route in turn.",
)
@click.option("--openapi", metavar="FILE|URL", help="The API's OpenAPI document.")
@click.option(
    "--listen", metavar="HOST:PORT", help="The provider's address, as a running target has it."
)
@output_options
@allow_host
@click.argument("start", nargs=-1, metavar="-- START...")
def learn(output: Path, force: bool, **options: Any) -> int:
    """Write a target file from a curl command, by starting the target and watching both sides.

    \b
    chargeproof learn --curl 'curl localhost:8000/charges -d amount=1200 ...' \\
      --env 'PORT={port}' --env 'PROVIDER_URL={witness}' -- python app.py
    """
    from ..learn import course
    from ..report.text import wrapped

    refuse_to_overwrite(output, force)
    draft = course.learn(course.Given(folder=output.parent, **options), say_stage)
    write_file(output, draft.text(), force)
    say([(f"Wrote {output}. Each guess in it has a comment.", "bold")])
    for each in draft.to_dos:
        say(wrapped(f"To do: {each}", "yellow"))
    secrets = draft.credentials.to_export
    if secrets:
        say([("It holds no credentials. Before any other command, export them:", "bold yellow")])
        say((f"  export {name}=...   # {whence}", "") for name, (_, whence) in secrets.items())
    say([("", "")])
    os.environ.update({name: value for name, (value, _) in secrets.items()})
    return check_target((str(output),), None, options["allow_hosts"])
