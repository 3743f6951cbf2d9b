"""Tunes the C allocator for large temporary arrays."""

from functools import cache

import numpy as np


@cache
def raise_malloc_trim_threshold() -> None:
    """Allocate and free one large block, so that glibc reuses the memory of score matrices.

    glibc retains free memory up to twice the size of the largest freed block of at most 32 MB. With a lower
    threshold, each chunk's matrices are returned to the kernel, and the next chunk pays for the page faults again.
    """
    np.empty(31 * 2**20, np.uint8)
