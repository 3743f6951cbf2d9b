import numpy as np

from qtag.model.evaluation.calibration import calibrate_ranking, fit_calibration
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import select_top_k, sigmoid


def test_calibration_recovers_probabilities():
    random = np.random.default_rng(0)
    logits = random.normal(-1, 2, (4000, 10))
    labels = Ragged.from_rows([np.flatnonzero(row) for row in random.random(logits.shape) < sigmoid(logits)])
    raw_ranking = select_top_k(logits / 5 + 3, 10)
    calibration = fit_calibration(raw_ranking, labels)
    ranking = calibrate_ranking(raw_ranking, calibration)
    np.testing.assert_allclose(ranking.scores, sigmoid(select_top_k(logits, 10).scores), atol=0.02)
