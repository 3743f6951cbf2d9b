"""The Unicode ranges of Han characters, their simplification, and the splitting of tokens into units."""

import re
from collections.abc import Callable, Iterable
from functools import partial

# Inclusive ranges of code points.
HAN_RANGES = ((0x3400, 0x9FFF), (0x20000, 0x3FFFF))
HAN_CHARACTERS = "".join(f"{chr(first)}-{chr(last)}" for first, last in HAN_RANGES)
HAN_RUN = re.compile(f"[{HAN_CHARACTERS}]+")
(BASIC_START, BASIC_END), (_EXTENDED_START, _EXTENDED_END) = ((chr(first), chr(last + 1)) for first, last in HAN_RANGES)


def is_han(word: str) -> bool:
    """Return whether `word` starts with a Han character."""
    return BASIC_START <= word < BASIC_END or _EXTENDED_START <= word < _EXTENDED_END


def create_simplifier(traditional: str, simplified: str) -> Callable[[str], str]:
    """Return a function that replaces each character of `traditional` with the one at its index in `simplified`."""
    if not traditional:
        return str
    replacements = dict(zip(traditional, simplified, strict=True))
    # Several times faster than `str.translate` on text that has few traditional characters.
    return partial(re.compile(f"[{traditional}]").sub, lambda match: replacements[match[0]])


def split_units(tokens: Iterable[str]) -> list[str]:
    """Split each Han token into its characters, and keep every other token as one unit."""
    return [unit for token in tokens for unit in (token if is_han(token) else [token])]
