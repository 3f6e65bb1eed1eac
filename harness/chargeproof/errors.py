"""The errors that users see, and the help that goes with a misspelt name."""

from collections.abc import Iterable
from difflib import get_close_matches


class SetupError(Exception):
    """Bad usage, file or set-up. The message names the thing and the fix."""


class UsageError(SetupError):
    """A set-up error that no run can go on from, however far it has come."""


class RunStopped(Exception):
    """The run cannot go on, through no proven fault of the target. It ends inconclusive."""


def first_error(error: BaseException) -> BaseException:
    """Task groups wrap what their tasks raise, however deep they nest."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def suggestion(name: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    if close := get_close_matches(name.lower(), choices, n=1, cutoff=0.7):
        return f"Did you mean `{close[0]}`?"
    return f"Choose from: {', '.join(choices)}." if choices else "None is defined."
