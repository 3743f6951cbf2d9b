import time
from itertools import count, islice

import pytest

from qtag.model.taggers.neural.prefetching import map_in_threads


def test_map_in_threads_preserves_order():
    def sleep_and_negate(value):
        time.sleep(0.01 * (value % 3 == 0))
        return -value

    assert list(map_in_threads(sleep_and_negate, range(20), 3)) == [-value for value in range(20)]


def test_map_in_threads_reads_a_bounded_number_of_items_ahead():
    items = count()
    results = map_in_threads(str, items, 2)
    assert list(islice(results, 3)) == ["0", "1", "2"]
    results.close()
    assert next(items) == 3 + 2 * 2


def test_map_in_threads_raises_errors_of_the_function_and_of_the_iterator():
    with pytest.raises(ValueError, match="'x'"):
        list(map_in_threads(int, "1x", 2))
    with pytest.raises(ValueError, match="'y'"):
        list(map_in_threads(str, map(int, "1y"), 2))
