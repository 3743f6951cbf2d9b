"""An open-addressing hash table from 64-bit hashes to array indices, for use in kernels."""

import numpy as np

from qtag.model.numeric.jit import kernel, prefetch
from qtag.model.runtime.arrays import Array

MISSING = -1
_PREFETCH_DISTANCE = 24


@kernel
def compute_slot(key: int, mask: int) -> int:
    """Return the first slot to probe for `key` in a table of `mask + 1` slots, a power of two."""
    return ((key * 0x2545F4914F6CDD1D) >> 32) & mask


@kernel
def build_index(keys: Array) -> Array:
    """Return a table that maps each key to its index in `keys`."""
    slot_count = 16
    while slot_count < 2 * len(keys):
        slot_count *= 2
    table = np.full(slot_count, MISSING, np.int64)
    for key_index, key in enumerate(keys):
        slot = compute_slot(key, slot_count - 1)
        while table[slot] != MISSING:
            slot = (slot + 1) & (slot_count - 1)
        # The key's upper 32 bits and its index share one entry, so that a lookup reads one cache line.
        table[slot] = ((key >> 32) << 32) | key_index
    return table


@kernel
def find_key(table: Array, key: int) -> int:
    """Return the index stored for `key`, or MISSING."""
    mask = len(table) - 1
    slot = compute_slot(key, mask)
    while table[slot] != MISSING:
        if table[slot] >> 32 == key >> 32:
            return table[slot] & 0xFFFFFFFF
        slot = (slot + 1) & mask
    return MISSING


@kernel
def find_keys(table: Array, keys: Array) -> Array:
    """Return the index stored for each key, or MISSING."""
    indices = np.empty(len(keys), np.int32)
    for position in range(len(keys)):
        upcoming_key = keys[min(position + _PREFETCH_DISTANCE, len(keys) - 1)]
        prefetch(table, compute_slot(upcoming_key, len(table) - 1))
        indices[position] = find_key(table, keys[position])
    return indices
