"""A batch whose text stays in Arrow buffers."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qtag.model.text.batch import Batch, Tokens, hash_utf8_lines


class ArrowBatch(Batch):
    """`titles` and `descriptions` are Arrow string arrays. Hashing them creates no Python strings, and releases the GIL."""

    def __init__(self, titles: pa.Array, descriptions: pa.Array) -> None:
        super().__init__(titles, descriptions)

    @cached_property
    def tokens(self) -> Tokens:
        lines = pc.binary_join_element_wise(self.titles, self.descriptions, "", "\n")
        return hash_utf8_lines(np.frombuffer(lines.buffers()[2], np.uint8), 2 * len(self))
