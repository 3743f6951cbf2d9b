"""Array type aliases, and the `prefix/name` keys under which nested components store their arrays."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]


def add_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays with `prefix/` prepended to their names."""
    return {f"{prefix}/{name}": value for name, value in arrays.items()}


def select_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays stored under `prefix`, with the prefix removed from their names."""
    start = f"{prefix}/"
    return {name.removeprefix(start): value for name, value in arrays.items() if name.startswith(start)}
