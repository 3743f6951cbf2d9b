import numpy as np
import pytest

from qtag.model.evaluation.acceptance import AcceptancePolicy
from qtag.model.evaluation.calibration import calibrate_ranking, count_validation_questions, fit_calibration
from qtag.model.evaluation.precision import PrecisionEstimator, estimate_precision
from qtag.model.evaluation.validation import ValidationRanking
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import NO_TAG, Ranking, select_top_k, sigmoid
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.schemas.manifest import Calibration
from qtag.schemas.settings import ScoringSettings

CATALOGUE = Catalogue(Tag(str(index), f"tag {index}") for index in range(10))


def generate_questions(question_count, seed):
    """Each question has a random effect, so that its tags are right or wrong together."""
    random = np.random.default_rng(seed)
    logits = random.normal(-1, 2.5, (question_count, 10))
    targets = random.random(logits.shape) < sigmoid(logits + random.normal(0, 1, (question_count, 1)))
    return select_top_k(logits, 10), Ragged.from_rows([np.flatnonzero(row) for row in targets])


def create_estimator(question_count, seed=0, is_format_1=False, **settings):
    raw_ranking, labels = generate_questions(question_count, seed)
    calibration = fit_calibration(raw_ranking, labels)
    validation = ValidationRanking(calibrate_ranking(raw_ranking, calibration), labels)
    if is_format_1:
        calibration, validation = calibration.model_copy(update={"questions": None}), None
    policy = AcceptancePolicy.from_settings(ScoringSettings(**settings), CATALOGUE, None)
    return PrecisionEstimator(calibration, validation, policy, CATALOGUE.successors), calibration


@pytest.mark.parametrize("is_format_1", [False, True])
def test_target_selected_on_244_questions_holds_on_later_ones(is_format_1):
    raw_ranking, labels = generate_questions(10_000, 1000)
    hits = labels.contains(raw_ranking.tags)[:, :5]
    for seed in range(20):
        estimator, calibration = create_estimator(244, seed, is_format_1)
        accepted = calibrate_ranking(raw_ranking, calibration).scores[:, :5] >= estimator.select_threshold(0.75)
        assert 0.75 <= hits[accepted].mean() < 0.9
        assert count_validation_questions(calibration) in (244, 122, 61)


def test_max_target_is_the_highest_that_has_a_threshold():
    estimator, _ = create_estimator(244)
    max_target = estimator.compute_max_target()
    assert estimator.estimate_at(estimator.select_threshold(max_target)).precision_interval[0] >= max_target
    assert estimator.select_threshold(max_target + 0.01) is None


def test_threshold_reflects_the_cap():
    thresholds = [create_estimator(1000, max_accepted=cap)[0].select_threshold(0.75) for cap in (1, None)]
    assert thresholds[0] == 0.01 and thresholds[1] > 0.4


def test_perfectly_correlated_tags_count_as_one_observation():
    hits = np.arange(100)[:, None] < 80
    single, repeated = (estimate_precision(0.5, np.ones((100, count), bool), hits.repeat(count, 1)) for count in (1, 5))
    assert repeated.precision_interval == pytest.approx(single.precision_interval)
    assert single.precision_interval == pytest.approx([0.682, 0.867], abs=0.001)


def test_uncalibrated_model_meets_no_target():
    policy = AcceptancePolicy.from_settings(ScoringSettings(), CATALOGUE, None)
    estimator = PrecisionEstimator(Calibration(), None, policy, CATALOGUE.successors)
    assert (estimator.select_threshold(0.1), estimator.estimate_at(0.3), estimator.compute_max_target()) == (
        None,
        None,
        0,
    )


def test_merge_turns_a_miss_into_a_hit_and_removes_the_duplicate():
    validation = ValidationRanking(Ranking(np.array([[0, 1, 2]]), np.array([[0.9, 0.8, 0.7]])), Ragged.from_rows([[1]]))
    ranking, labels = validation.apply_merges(np.array([1, 1, NO_TAG]))
    assert ranking.tags.tolist() == [[1, NO_TAG, NO_TAG]]
    assert labels.contains(ranking.tags).tolist() == [[True, False, False]]
