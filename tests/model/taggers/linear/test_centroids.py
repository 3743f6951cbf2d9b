import numpy as np
from scipy import sparse

from qtag.model.numeric.sparse import to_csr
from qtag.model.taggers.linear.centroids import build_centroid_postings, decode_centroids


def test_decode_centroids_returns_unit_norm_row_for_each_tag():
    vector_sums = sparse.csr_array(np.array([[3, 0, 4, 0], [0, 2, 0, 0], [0, 0, 0, 0]], np.float32))
    centroids = to_csr(decode_centroids(build_centroid_postings(vector_sums)), 4)
    np.testing.assert_allclose(centroids.toarray(), [[0.6, 0, 0.8, 0], [0, 1, 0, 0], [0, 0, 0, 0]], atol=1e-6)
