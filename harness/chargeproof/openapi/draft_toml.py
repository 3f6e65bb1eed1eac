"""Writes a draft's TOML: one setting a line, with any text from the document kept as text."""

import re
from typing import Any, Final

import tomli_w

WIDTH: Final = 100


def whole_text(text: str) -> str:
    """With no lone surrogates: JSON allows them, and in an ASCII locale UTF-8 arrives as them."""
    try:
        return text.encode(errors="surrogateescape").decode()
    except UnicodeError:
        return text.encode(errors="replace").decode()


def comment(text: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return f"# {' '.join(printable.split())}"[: 2 * WIDTH]


def setting(key: str, value: Any) -> list[str]:
    """A long table is spread over dotted keys, since an inline one cannot break its line."""
    return _lines(_key(key), value)


def settings(table: dict[str, Any]) -> list[str]:
    return [line for key, value in table.items() for line in setting(key, value)]


def _lines(key: str, value: Any) -> list[str]:
    line = f"{key} = {_inline(value)}"
    if len(line) > WIDTH and isinstance(value, list) and value and isinstance(value[0], dict):
        return [f"{key} = [", *(f"  {_inline(item)}," for item in value), "]"]
    if len(line) <= WIDTH or not (value and isinstance(value, dict)):
        return [line]
    return [line for name, item in value.items() for line in _lines(f"{key}.{_key(name)}", item)]


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _inline(name)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{_key(name)} = {_inline(item)}" for name, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, str):
        value = whole_text(value)
    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")
