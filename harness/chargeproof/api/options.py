"""The keyword options of the Python API, and how they are read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Final, TypedDict

import click

from ..cli import running
from ..environment.network import parse_address
from ..environment.options import Options
from ..errors import SetupError, suggestion
from ..model.plan import Plan
from ..rules.rule import Rule
from ..targetfile.clients import of_client
from ..targetfile.load import Loaded, load
from . import user_rules

StrPath = str | PathLike[str]

# What the file says of processes is about the copy that it starts, not about another at `url`.
PROCESS_SETTINGS: Final = ("start", "adapter", "workers", "replicas", "crash", "stop", "restart")


class CheckOptions(TypedDict, total=False):
    url: str | None
    """A server that is already running, in place of the one that the file names or starts."""
    witness: str | None
    """Where the witness listens: the provider URL that the server was started with."""
    allow_hosts: Sequence[str]
    """Hosts beyond loopback that may be called."""
    client: str | None
    """With no file: a ready-made provider, of which `command` is tested as a client."""
    command: Sequence[StrPath]


class ReplayOptions(CheckOptions, total=False):
    report_dir: StrPath | None
    """Where the evidence goes. By default, a new folder under reports/."""
    toxiproxy: bool
    toxiproxy_url: str | None
    subjects: Mapping[str, str]
    """The build that the evidence is about: names, each with sha256:HEX or a Git commit."""
    sign: StrPath | None
    """A PEM private key to sign the evidence with."""
    rules: Sequence[Rule]
    """Judged beside the contract's own."""


class RunOptions(ReplayOptions, total=False):
    seed: int | None
    plans: int | None
    """How many plans to explore, after the sweep."""
    max_time: float | None
    phases: Sequence[str]
    """Of "sweep", "explore" and "fuzz"."""
    faults: Sequence[str] | None
    """Fire only these. Empty for none; None for all."""
    skip_faults: Sequence[str] | None
    fail_fast: bool
    baseline: StrPath | None
    """Earlier evidence. Only findings that it lacks fail the run."""
    shard: tuple[int, int] | None
    scenarios: Sequence[Plan]
    """Run in the sweep, beside the contract's own."""


def read_options(file: StrPath, given: Mapping[str, Any], known: type) -> tuple[Loaded, Options]:
    for name in given:
        if name not in known.__annotations__:
            raise SetupError(
                f"`{name}` is not an option. {suggestion(name, known.__annotations__)}"
            )
    left = {name: value for name, value in given.items() if value is not None}
    url, witness = left.pop("url", None), left.pop("witness", None)
    client, command = left.pop("client", None), left.pop("command", None)
    rules, plans = user_rules.checked_rules(left.pop("rules", ())), left.pop("scenarios", ())
    options = Options(**{name: _as_on_the_command_line(name, left[name]) for name in left})
    options = replace(options, rules=rules, scenarios=user_rules.checked_scenarios(plans, options))
    if client is None and command is None:
        return _loaded(Path(file), url, witness), options
    if url or witness or file != running.DEFAULT_FILE:
        raise SetupError("`client` and `command` take the place of a file, `url` and `witness`.")
    if client is None or not isinstance(command, list | tuple):
        raise SetupError('Give both, as in client="stripe", command=["python", "buy.py"].')
    return of_client(str(client), [str(word) for word in command]), options


def _as_on_the_command_line(name: str, value: Any) -> Any:
    """The command's own parameters do the checking, so both accept the same values."""
    parameter = next(each for each in running.run.params if each.name == name)
    if isinstance(value, Mapping):
        value = [f"{key}={each}" for key, each in value.items()]
    words = [str(each) for each in (value if isinstance(value, list | tuple | set) else [value])]
    typed = words if parameter.multiple else ("/" if name == "shard" else ",").join(words)
    try:
        return parameter.process_value(
            click.Context(running.run), "none" if name.endswith("faults") and not words else typed
        )
    except click.BadParameter as error:
        raise SetupError(f"{name}: {error.message}") from None


def _loaded(path: Path, url: str | None, witness: str | None) -> Loaded:
    loaded = load(
        path, None if url is None else dict.fromkeys(PROCESS_SETTINGS) | {"url": str(url)}
    )
    if witness is not None:
        loaded = _with_witness(loaded, str(witness))
    if url is not None:
        _require_fixed_addresses(loaded)
    return loaded


def _with_witness(loaded: Loaded, url: str) -> Loaded:
    if not loaded.file.witness:
        raise loaded.source.error([], "`witness` was given, and there is no [witness.effect].")
    listen = str(parse_address(url.strip().removeprefix("http://").rstrip("/"), "witness"))
    table = loaded.file.witness.model_copy(update={"listen": listen, "advertise": None})
    return replace(loaded, file=loaded.file.model_copy(update={"witness": table}))


def _require_fixed_addresses(loaded: Loaded) -> None:
    """A link that the server goes round would count faults that never touched it."""
    problem = "it listens on a random port, which the server at `url` cannot know."
    witness = loaded.file.witness
    if witness and not witness.intercept and witness.listen.endswith(":0"):
        fix = "Start the server with chargeproof.witness_url(), and pass that as `witness`."
        raise loaded.source.error(["witness"], f"{problem} {fix}")
    for name, link in loaded.file.links.items():
        if link.listen.endswith(":0"):
            fix = "Set `listen`, and point the server at it."
            raise loaded.source.error(["links", name], f"{problem} {fix}")
