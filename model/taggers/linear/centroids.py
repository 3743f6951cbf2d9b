"""The tags' TF-IDF centroids, stored as postings whose product with a question's vector is a cosine."""

__lazy_modules__ = ["scipy.sparse", "sklearn.preprocessing"]

import numpy as np
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

from qtag.model.numeric.postings import build_postings
from qtag.model.numeric.sparse import SparseRows, keep_top_k_per_row, to_csr
from qtag.model.runtime.arrays import Arrays

_VECTOR_NORM = 2**0.5  # a question's vector has two blocks of unit norm
_MAX_CENTROIDS_PER_TERM = 64
_FLOOR = 0.001


def build_centroid_postings(vector_sums: csr_array) -> Arrays:
    """Return postings for `vector_sums`, the [tags, terms] sums of each tag's question vectors."""
    by_term = keep_top_k_per_row((normalize(vector_sums) / _VECTOR_NORM).T.tocsr(), _MAX_CENTROIDS_PER_TERM)
    return build_postings(by_term, np.zeros(vector_sums.shape[0]), _FLOOR)


def decode_centroids(postings: Arrays) -> SparseRows:
    """Return a row for each tag: its unit-norm centroid, without the entries that `postings` pruned."""
    by_term = SparseRows(postings["tags"], postings["weights"], postings["offsets"])
    by_tag = to_csr(by_term, len(postings["bias"])).T.tocsr()
    return SparseRows(by_tag.indices, by_tag.data * _VECTOR_NORM, by_tag.indptr.astype(np.int64))
