"""Writing to the terminal. Text is never read as markup.

Each stream is named to click, which would otherwise write UTF-8 to one that takes only ASCII.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from ..printable import printable

if TYPE_CHECKING:
    from ..engine.phases import Progress

PLAIN_LINE_SECONDS = 10


def say(lines: Iterable[tuple[str, str]]) -> None:
    for text, style in lines:
        words = set() if os.environ.get("NO_COLOR") else set(style.split())
        colour = next(iter(words - {"bold", "dim"}), None)
        text = printable(text).rstrip()
        styled = click.style(
            text, fg=colour, bold="bold" in words or None, dim="dim" in words or None
        )
        click.echo(styled if words else text, sys.stdout)


def say_error(message: str) -> None:
    click.echo(f"error: {printable(message)}", sys.stderr)


def say_stage(stage: str) -> None:
    click.echo(f"· {stage}", sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[["Progress"], None]]:
    """One live line on a terminal; in CI, a plain line for each stage."""
    if not sys.stderr.isatty() or os.environ.get("CI"):
        yield _PlainLines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    columns = SpinnerColumn(), BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}")
    with Bar(*columns, console=Console(stderr=True), transient=True, refresh_per_second=8) as bar:
        task = bar.add_task("starting the target", total=None)
        yield lambda now: bar.update(
            task, description=_described(now), completed=now.done, total=now.planned + 1
        )


class _PlainLines:
    def __init__(self) -> None:
        self._stage, self._said = "", 0.0

    def __call__(self, now: "Progress") -> None:
        if now.stage != self._stage or time.monotonic() - self._said > PLAIN_LINE_SECONDS:
            self._stage, self._said = now.stage, time.monotonic()
            say_stage(_described(now))


def _described(now: "Progress") -> str:
    so_far = f" ({now.done} plans, {now.requests} requests so far)" if now.done > 3 else ""
    return now.stage + so_far + (f"; found {', '.join(now.broken)}" if now.broken else "")
