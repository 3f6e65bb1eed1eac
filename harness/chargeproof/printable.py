"""Keeping text from a target as text."""

import re
from typing import Final

UNPRINTABLE: Final = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """With whatever could steer a terminal, or break XML, spelt out."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
