"""Reading the manual's Markdown: its pages, sections, tables and examples."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def label(path):
    return str(path.relative_to(ROOT))


def blocks(text, language):
    return [code for tag, code in FENCE.findall(text) if tag == language]


def prose(text):
    return FENCE.sub("", text)


def sections(text):
    """Each heading's text, up to the next heading of any level."""
    parts = re.split(r"^#+ (.*)\n", prose(text), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def rows(text, column):
    """The rows, by column name, of every table that has this column."""
    found = []
    for table in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        head, _, *body = (
            [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
            for line in table.splitlines()
        )
        if column in head:
            found += [dict(zip(head, cells, strict=True)) for cells in body]
    return found


def ticked(text):
    return re.findall(r"`([^`]+)`", text)


def listed(text, column):
    """The code words in one column."""
    return {word for row in rows(text, column) for word in ticked(row[column])}
