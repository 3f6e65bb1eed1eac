"""What a metered call uses and costs, and the text that is counted as so many tokens."""

import re
from decimal import Decimal
from itertools import cycle, islice
from typing import Final

from msgspec import Struct

from .money import ZERO

# With its space each is four bytes, and one token to the common tokenizers. So a gateway that
# tokenizes, one that counts words and one that divides the length by four all agree with the bill.
WORDS: Final = (" the", " sun", " was", " low", " and", " red")
WORD_BYTES: Final = 4
TOKEN: Final = re.compile(r"\w{1,16}|[^\w\s]", re.ASCII)

CACHE_WRITE: Final = 2  # the most that one costs, in input tokens
# What an estimate may add to the request's own bytes, for a system prompt and the like.
SPARE_TOKENS: Final = 256
# The Responses API takes no smaller limit.
LEAST_LIMIT: Final = 16
# A stream of the Responses API holds its text five times, and a reply may have 1 MB.
MOST_OUTPUT: Final = 40_000
# A model's context may be as small as this, so a longer request may always be refused.
USUAL_INPUT: Final = 8_000
LONGEST_REQUEST: Final = 1_000_000  # bytes


class Usage(Struct, frozen=True, omit_defaults=True):
    input: int = 0
    cached: int = 0  # a part of the input
    output: int = 0


class Prices(Struct, frozen=True, omit_defaults=True):
    """For a token of each kind, and for the call."""

    input: Decimal = ZERO
    cached: Decimal = ZERO
    output: Decimal = ZERO
    call: Decimal = ZERO
    # What one token of a limit stands for, where [prices] makes `{amount}` a count of tokens.
    limit_unit: Decimal | None = None
    spare_tokens: int = SPARE_TOKENS

    def bill(self, usage: Usage) -> Decimal:
        fresh = (usage.input - usage.cached) * self.input
        return self.call + fresh + usage.cached * self.cached + usage.output * self.output

    @property
    def dearest_input(self) -> Decimal:
        """A vendor that sells cached input for less may charge more for writing to its cache."""
        return self.input * CACHE_WRITE if self.cached < self.input else self.cached

    def estimate(self, size: int) -> Decimal:
        """The most that a gateway may expect a request of so many bytes to cost, output aside."""
        return self.call + (size + self.spare_tokens) * self.dearest_input


def words(count: int) -> list[str]:
    return list(islice(cycle(WORDS), count))


def tokens_in(text: str) -> int:
    """Few enough that no honest estimate falls short, and never more than one a byte."""
    return len(TOKEN.findall(text))
