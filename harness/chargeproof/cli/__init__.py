"""The command line. Commands import what they need as they run, so that --help is quick."""

import atexit
import gc
import os
import sys
import traceback
from typing import NoReturn

import click

from ..errors import SetupError
from ..gc_tuning import collecting_seldom
from ..printable import printable
from . import demo, evidence, learning, reference, running
from .console import say_error
from .streams import steady_streams


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="chargeproof")
def cli() -> None:
    """Find double charges and invented success in a gateway or publisher API.

    Exit status: 0 pass, 1 a rule failed, 2 bad usage, file or set-up, 3 inconclusive,
    4 a fault in the harness itself.
    """


for command in (
    learning.learn,
    running.run,
    running.check,
    running.replay,
    demo.demo,
    evidence.verify,
    evidence.diff,
    evidence.merge,
    reference.rules,
    reference.init,
):
    cli.add_command(command)


@collecting_seldom()
def main() -> NoReturn:
    if os.name == "nt":  # a wheel that was built elsewhere installs there all the same
        say_error("chargeproof does not run on Windows itself. Use it in WSL: wsl --install")
        sys.exit(2)
    steady_streams()
    try:
        status = cli.main(prog_name="chargeproof", standalone_mode=False)
    except click.ClickException as error:
        error.show(sys.stderr)
        status = 2
    except SetupError as error:
        say_error(str(error))
        status = 2
    except click.Abort:
        say_error("Interrupted.")
        status = 3
    except Exception:
        _show_traceback()
        say_error("That is a fault in chargeproof, not a verdict on the target. Please report it.")
        status = 4
    atexit.register(gc.freeze)  # or the interpreter walks every object once more as it exits
    sys.exit(status)


def _show_traceback() -> None:
    from ..environment.known_secrets import LATEST

    text, secrets = traceback.format_exc(), LATEST.get(None)
    click.echo(printable(secrets.scrub_everything(text) if secrets else text).rstrip(), sys.stderr)
