import numpy as np
from support import QUICK_SETTINGS

from qtag.model.data.term_statistics import fit_vectorizer
from qtag.model.runtime.arrays import select_prefix
from qtag.model.runtime.runner import Runner
from qtag.model.taggers.base import FitContext
from qtag.model.taggers.blend.folds import fit_reranker, plan_folds
from qtag.model.taggers.linear.tagger import Linear


def test_fit_reranker_reuses_fold_model_when_fold_is_negligible(dataset, tmp_path):
    fit_context = FitContext(QUICK_SETTINGS.with_overrides({"blend.held_out_questions": 15}), str(tmp_path), None)
    [fold] = plan_folds(dataset.count_rows(), 15)
    expected = Linear.fit(dataset.exclude_fold(fold), Runner(), fit_context, fit_vectorizer(dataset, Runner()))
    np.testing.assert_equal(select_prefix("linear", fit_reranker(dataset, Runner(), fit_context)), expected.arrays)
