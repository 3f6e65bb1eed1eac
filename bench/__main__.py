"""python -m bench --help: print the tables of docs/measurements.md and docs/peers.md."""

import os
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from .support import HERE

ROUNDS = int(os.environ.get("ROUNDS", "3"))
# In this order, since a command's peak memory counts all that its parent has imported.
PARTS = ("throughput", "commands", "extremes", "peers", "finding")
GROUPS = ("idempotent", "budget", "wallet", "prepay", "platform", "field")
PEERS = ("schemathesis", "handwritten")


@click.command()
@click.argument("words", nargs=-1, metavar="[PART|GROUP]...", type=click.Choice(PARTS + GROUPS))
@click.option("--seed", default=1, show_default=True, help="For `peers`, the first seed.")
@click.option("--seeds", type=click.IntRange(1), default=1, help="How many seeds `peers` runs.")
@click.option("--peer", "peers", type=click.Choice(PEERS), multiple=True, default=PEERS)
@click.option("--sample", type=click.IntRange(1), default=20, help="How many defects to time.")
@click.option(
    "--results",
    type=click.Path(dir_okay=False, resolve_path=True, path_type=Path),
    default=HERE.parent / "reports" / "bench" / "peers.json",
    help="Where `peers` lists what was found, and `finding` reads it.",
)
def main(
    words: tuple[str, ...], seed: int, seeds: int, peers: list[str], sample: int, results: Path
) -> None:
    """Run throughput, commands, extremes, peers and finding, or those named.

    A GROUP, which is a contract or `field`, narrows `peers`.
    """
    groups = [group for group in GROUPS if group in words]
    for part in PARTS:
        if words and part not in words and not (groups and part == "peers"):
            continue
        click.echo(f"\n## {part}\n")
        with TemporaryDirectory(prefix="chargeproof-bench-") as folder:
            arguments = {
                "peers": (groups or GROUPS, peers, range(seed, seed + seeds), results),
                "extremes": (Path(folder), sample, seed),
                "finding": (Path(folder), results, sample, seed),
            }.get(part, (Path(folder), ROUNDS))
            lines: Iterator[str] = import_module(f"bench.{part}").measure(*arguments)
            for line in lines:
                click.echo(line)


if __name__ == "__main__":
    main()
