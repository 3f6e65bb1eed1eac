"""Placeholders: `{name}` is filled by the harness, `${NAME}` from the environment."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Final

from .graphql import selections

# `{{name}}` stands for the text `{name}`.
PLACEHOLDER: Final = re.compile(r"\{(\{ *[\w.-]+ *\})\}|(\$?)\{ *([A-Za-z_][\w.-]*) *\}")


class Unbound(LookupError):
    """A placeholder names a result that the plan does not have."""


def _name(match: re.Match[str]) -> str:
    if match[2]:
        return f"${match[3]}"
    return match[3] if match[3].startswith("env.") else match[3].lower()


def strings(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield template
    elif isinstance(template, Mapping | list | tuple):
        for value in template.values() if isinstance(template, Mapping) else template:
            yield from strings(value)


def names(template: Any) -> Iterator[str]:
    """The placeholders in a template. Those for secrets keep their dollar sign."""
    for text in strings(template):
        for match in PLACEHOLDER.finditer(text):
            if match[3] and match.start() not in selections(text):
                yield _name(match)


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """A value that is only a placeholder keeps its type, and its key is left out if it is None."""
    if isinstance(template, str):
        whole = PLACEHOLDER.fullmatch(template)
        return _value(whole, values) if whole and whole[3] else fill_text(template, values)
    if isinstance(template, dict):
        filled = ((key, value, fill(value, values)) for key, value in template.items())
        return {key: new for key, old, new in filled if new is not None or old is None}
    if isinstance(template, list):
        return [fill(value, values) for value in template]
    return template


def fill_text(template: str, values: Mapping[str, Any], escape: Callable[[str], str] = str) -> str:
    """One pass, so that a filled value is never read as a template itself."""
    if "{" not in template:
        return template

    def filled(match: re.Match[str]) -> str:
        if match.start() in selections(template):
            return match[0]
        return match[1] or escape(as_text(_value(match, values)))

    return PLACEHOLDER.sub(filled, template)


def as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def is_one_of(value: Any, choices: Iterable[Any]) -> bool:
    """Compared as text, whatever the case, so that forms and JSON read alike."""
    return value is not None and as_text(value).lower() in {as_text(c).lower() for c in choices}


def _value(match: re.Match[str], values: Mapping[str, Any]) -> Any:
    try:
        return values[_name(match)]
    except KeyError:
        raise Unbound(_name(match)) from None
