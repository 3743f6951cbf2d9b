import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer as ReferenceVectorizer

from qtag.model.numeric.sparse import to_csr
from qtag.model.text.batch import Batch
from qtag.model.text.tfidf import TfidfVectorizer, hash_terms


def compute_reference_similarities(texts, max_ngram_length):
    vectorizer = ReferenceVectorizer(token_pattern=r"\w", ngram_range=(1, max_ngram_length), sublinear_tf=True)
    vectors = vectorizer.fit_transform(texts)
    return (vectors @ vectors.T).toarray()


def test_vectorizer_equals_scikit_learn():
    titles, descriptions = ["a b a", "b c", "c d e"], ["d d a", "", "a b"]
    texts = [f"{title} {description}" for title, description in zip(titles, descriptions, strict=True)]
    batch = Batch(titles, descriptions)
    vectorizer = TfidfVectorizer.from_counts(*np.unique(hash_terms(batch).columns, return_counts=True), 3)
    vectors = to_csr(vectorizer.transform(batch), len(vectorizer))
    expected = compute_reference_similarities(titles, 2) + compute_reference_similarities(texts, 1)
    np.testing.assert_allclose((vectors @ vectors.T).toarray(), expected, atol=1e-5)
