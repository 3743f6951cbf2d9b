import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from qtag.model.numeric.ranking import select_top_k


@given(arrays(np.float32, st.tuples(st.integers(1, 3), st.integers(5, 200)), elements=st.integers(-9, 9)))
def test_select_top_k_equals_a_stable_sort(scores):
    assert (select_top_k(scores, 5).tags == np.argsort(-scores, axis=1, kind="stable")[:, :5]).all()
