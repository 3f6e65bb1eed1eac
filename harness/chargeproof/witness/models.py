"""The witness as a language model: it counts the input, and writes as many tokens as it bills."""

from collections.abc import Iterator
from decimal import Decimal
from math import ceil
from typing import Any, Final, TypeVar

from msgspec.structs import replace

from ..model.prices import MOST_OUTPUT, Usage, tokens_in, words
from ..model.terms import Terms
from ..targetfile import expression
from ..targetfile.expression import Message
from ..targetfile.leaves import leaves
from ..targetfile.witness import Route
from .record import Entry

# The last words of a text's two halves, which show how much of a stream has reached the caller.
HALFWAY: Final = "hue"
LAST_WORD: Final = "sky"
MOST_CHUNKS: Final = 256
# The second half comes in so many parts, when it has to come slowly.
LATER_PARTS: Final = 5
# With no limit, a greedy model writes for so many budgets.
UNLIMITED: Final = Decimal("1.5")
# These fields say what a part of the prompt is, and are not part of it.
LABELS: Final = ("/role", "/type")
# No placeholder can be spelt so, which keeps the chunks out of templates.
DELTAS: Final = "the deltas"

S = TypeVar("S", str, list[str])


def input_of(route: Route, request: Message) -> int:
    parts = [expression.find([where], request) for where in route.prompt]
    # Input may come as the numbers of its tokens.
    counted = (
        tokens_in(leaf) if isinstance(leaf, str) else 1
        for pointer, leaf in leaves(parts)
        if not pointer.endswith(LABELS)
    )
    return max(sum(counted), 1) if parts else 0


def inputs_in(route: Route, request: Message) -> int:
    """How many texts there are to embed."""
    given = expression.first(route.prompt, request)
    return len(given) if isinstance(given, list) and given and not isinstance(given[0], int) else 1


def choices_in(route: Route, request: Message) -> int:
    """A limit holds for each choice, and all of them are billed."""
    given = expression.first(route.read.get("choices", []), request)
    return max(given, 1) if isinstance(given, int) else 1


def meter(entry: Entry, unit: Decimal, terms: Terms) -> None:
    """Settle what the entry uses and costs. `unit` is what one token of its limit stands for."""
    prices, spec = terms.tariff, entry.intent.spec
    if not entry.route.prompt:
        if prices:
            entry.cost = prices.call + (entry.cost or 0 if prices.output else 0)
        return
    limit = MOST_OUTPUT if entry.amount is None else max(int(entry.amount / unit), 0)
    output = min(_wanted(entry, unit, terms), limit, MOST_OUTPUT) if entry.route.writes else 0
    counted = input_of(entry.route, entry.request)
    cached = counted * 3 // 4 if spec.cached and "cached_tokens" in entry.route.shown else 0
    entry.usage, entry.truncated = Usage(counted, cached, output), output == limit
    entry.cost = prices.bill(entry.usage) if prices else output * unit


def _wanted(entry: Entry, unit: Decimal, terms: Terms) -> int:
    intent = entry.intent
    if intent.cost is None or intent.ceiling is None:
        return len(_naming(entry))
    if intent.billing != "greedy":
        return max(int(intent.cost / unit), 1)
    if entry.amount is not None:
        return MOST_OUTPUT
    if intent.spec.ceiling:  # the limit was lost on its way
        return ceil(intent.ceiling * UNLIMITED / unit)
    # A soft budget lets one call past it, so that call is no larger than the plans' largest.
    most = terms.budget * UNLIMITED if terms.reserves or not terms.allowance else intent.ceiling
    return ceil(min(most, terms.max_ceiling or most) / unit)


def cut_short(entry: Entry, had_half: bool, terms: Terms) -> Usage | None:
    if entry.usage is None or terms.tariff is None:
        return None
    entry.usage = replace(entry.usage, output=_half(entry.usage.output) if had_half else 0)
    entry.cost = entry.cost if entry.route.free else terms.tariff.bill(entry.usage)
    return entry.usage


def placeholders(entry: Entry) -> dict[str, Any]:
    if (usage := entry.usage) is None:
        return {}
    half = _half(usage.output)
    if entry.intent.cost is None:
        text = _naming(entry)[: usage.output]
    else:
        text = words(usage.output)
        if text:
            text[half - 1], text[-1] = f" {HALFWAY}", f" {LAST_WORD}"
    first, second = (
        ["".join(chunk) for chunk in _split(part, MOST_CHUNKS // 2)]
        for part in (text[:half], text[half:])
    )
    return {
        "input_tokens": usage.input,
        "cached_tokens": usage.cached,
        "uncached_tokens": usage.input - usage.cached,
        "output_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "text": "".join(text),
        "truncated": entry.truncated,
        "sliced": entry.intent.spec.sliced,
        DELTAS: [first, *_split(second, LATER_PARTS)],
    }


def _naming(entry: Entry) -> list[str]:
    """Where no budget counts tokens, the text is short and holds the id, to serve as evidence."""
    return ["Reply", " ", *_split(entry.id, 6)]


def _half(tokens: int) -> int:
    return ceil(tokens / 2)


def _split(items: S, most: int) -> Iterator[S]:
    """Into at most so many runs, of about one length."""
    size = max(ceil(len(items) / most), 1)
    return (items[start : start + size] for start in range(0, len(items), size))
