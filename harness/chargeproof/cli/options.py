"""The options that `run` and `demo` share, and how their values are read."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Final, TypeVar

import click

from ..errors import suggestion

F = TypeVar("F", bound=Callable[..., Any])

PATH: Final = click.Path(path_type=Path)


def _names(text: str, known: Iterable[str]) -> tuple[str, ...]:
    given = [name.strip().lower().replace("_", "-") for name in text.split(",") if name.strip()]
    for name in given or [""]:
        if name not in known:
            raise click.BadParameter(f"`{name}` is not known. {suggestion(name, known)}")
    return tuple(dict.fromkeys(given))


def _faults(_: click.Context, __: click.Parameter, text: str | None) -> tuple[str, ...] | None:
    from ..model.faults import ALL

    if text is None:
        return None
    return () if text.strip().lower() == "none" else _names(text, ALL)


def _phases(_: click.Context, __: click.Parameter, text: str) -> tuple[str, ...]:
    from ..model.terms import PHASES

    return _names(text, PHASES)


def _shard(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter("write I/N, with I from 1 to N, as in 2/4.")
    return int(match[1]), int(match[2])


def _subjects(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    from ..evidence.subjects import normalised

    if any("=" not in each for each in given):
        raise click.BadParameter("write NAME=DIGEST, as in gateway=$(git rev-parse HEAD).")
    return normalised(each.rpartition("=")[::2] for each in given)


def stacked(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


target_words: Callable[[Any], Any] = stacked(
    click.argument("words", nargs=-1, metavar="[FILE | -- COMMAND...]"),
    click.option(
        "--client",
        metavar="PROVIDER",
        help="With no file: test COMMAND as a client of this ready-made provider.",
    ),
)
allow_host = click.option(
    "--allow-host",
    "allow_hosts",
    metavar="HOST",
    multiple=True,
    help="Allow a host beyond loopback.",
)
subject = click.option(
    "--subject",
    "subjects",
    metavar="NAME=DIGEST",
    multiple=True,
    callback=_subjects,
    help="The build that the evidence is about: sha256:HEX, or a Git commit.",
)
sign = click.option(
    "--sign", type=PATH, metavar="KEY.pem", help="Sign the evidence with this private key."
)
target_options: Callable[[Any], Any] = stacked(
    click.option(
        "--report-dir", type=PATH, metavar="DIR", help="Default: a new folder under reports/."
    ),
    click.option(
        "--toxiproxy", is_flag=True, help="Inject faults with toxiproxy-server, from PATH."
    ),
    click.option("--toxiproxy-url", metavar="URL", help="Use a Toxiproxy that is already running."),
    allow_host,
    subject,
    sign,
)
run_options: Callable[[Any], Any] = stacked(
    click.option(
        "--seed", type=int, metavar="N", help="Seeds exploration and fuzzing. Default: random."
    ),
    click.option(
        "--plans",
        type=click.IntRange(0, 1_000_000),
        metavar="N",
        help="How many plans to explore, after the sweep. Default: 60, or 5 for a client.",
    ),
    click.option(
        "--max-time",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        help="Stop after this long.",
    ),
    click.option(
        "--phases",
        default="sweep,explore,fuzz",
        callback=_phases,
        metavar="A,B",
        help="Of sweep, explore and fuzz.",
    ),
    click.option("--fail-fast", is_flag=True, help="Stop at the first error, once it is shrunk."),
    click.option(
        "--baseline", type=PATH, metavar="DIR", help="Fail only on findings that DIR lacks."
    ),
    click.option("--faults", callback=_faults, metavar="A,B|none", help="Fire only these faults."),
    click.option(
        "--skip-faults", callback=_faults, metavar="A,B", help="Fire all faults but these."
    ),
    click.option(
        "--shard", callback=_shard, metavar="I/N", help="Run one share of the plans; needs --seed."
    ),
    target_options,
)
