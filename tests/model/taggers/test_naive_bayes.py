import numpy as np
from scipy import sparse
from sklearn.naive_bayes import MultinomialNB
from support import train_test_model

from qtag.model.data.term_statistics import list_example_sources, read_examples
from qtag.model.numeric.sparse import to_csr
from qtag.model.taggers.naive_bayes import SMOOTHING


def test_naive_bayes_matches_scikit_learn(dataset, tmp_path):
    tagger = train_test_model(dataset, tmp_path, "naive-bayes").tagger

    def vectorize_batch(batch):
        return to_csr(tagger.vectorizer.transform(batch), len(tagger.vectorizer))

    shards = [read_examples(dataset, shard) for shard in list_example_sources(dataset)]
    features = sparse.vstack([vectorize_batch(shard.batch)[shard.labels.row_indices] for shard in shards])
    targets = np.concatenate([shard.labels.values for shard in shards])
    priors = dataset.context.label_counts + 1
    reference = MultinomialNB(alpha=SMOOTHING, class_prior=priors / priors.sum()).fit(features, targets)
    batch = dataset.read_validation().batch
    np.testing.assert_allclose(tagger.scores(batch), reference.predict_log_proba(vectorize_batch(batch)), atol=2e-3)
