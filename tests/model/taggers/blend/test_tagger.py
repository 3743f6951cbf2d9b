from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from support import QUICK_SETTINGS, train_test_model

from qtag.model.analysis.comparison import measure_model
from qtag.model.numeric.sparse import build_label_matrix
from qtag.model.predictor import Predictor
from qtag.model.preparation.builder import prepare_in_memory
from qtag.model.taggers.blend.tagger import Blend
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.model.trained_model import TrainedModel
from qtag.schemas.errors import QtagError


def suggest_tag_ids(model, title):
    return [suggestion["tag_id"] for suggestion in Predictor(model).suggest(title)]


def replace_column(table, name, values):
    return table.drop_columns(name).append_column(name, pa.array(values))


@pytest.fixture
def blend_model(blend_directory):
    return TrainedModel.open(blend_directory)


def test_scores_are_calibrated(blend_model, site):
    assert measure_model(blend_model, site.get_split("test"))["calibration_error"] < 0.04


def test_fit_without_validation_skips_members_and_calibration(site, tmp_path):
    questions = replace_column(site.questions.slice(0, 200), "split", ["train"] * 200)
    dataset = prepare_in_memory(questions, site.catalogue, QUICK_SETTINGS, str(tmp_path / "dataset"))
    model = train_test_model(dataset, tmp_path, "blend")
    assert "Left out profit" in model.manifest.notes[0]
    assert "calibration" in model.manifest.notes[1]
    assert "t1" in suggest_tag_ids(model, "What is the best camera?")[:2]


def test_fit_accepts_trained_member_only_from_same_dataset(dataset, site, tmp_path):
    member_directory = str(tmp_path / "lda")
    train_test_model(dataset, tmp_path, "l-lda").save(member_directory)
    tagger = train_test_model(dataset, tmp_path, "blend", blend__members=[member_directory, "naive-bayes"]).tagger
    assert [name for name, _ in tagger.get_members()] == ["l-lda", "naive-bayes"]
    assert np.abs(tagger.state.arrays["joiner/0"][3:]).min() > 0
    assert tagger.compute_review_logits(dataset.read_validation().batch) is None
    other_dataset = prepare_in_memory(
        site.questions.slice(500), site.catalogue, QUICK_SETTINGS, str(tmp_path / "other")
    )
    with pytest.raises(QtagError, match="another dataset"):
        train_test_model(other_dataset, tmp_path, "blend", blend__members=[member_directory])


@pytest.mark.parametrize("tag_ids", [["t1", "t2"], ["t1"]])
def test_fit_succeeds_on_twelve_questions(site, tmp_path, tag_ids):
    questions = replace_column(site.questions.slice(3, 12), "split", ["train"] * 12)
    questions = replace_column(questions, "tag_ids", [[tag_ids[row % len(tag_ids)]] for row in range(12)])
    catalogue = Catalogue(Tag(tag_id, tag_id) for tag_id in tag_ids)
    dataset = prepare_in_memory(questions, catalogue, QUICK_SETTINGS, str(tmp_path / "dataset"))
    model = train_test_model(dataset, tmp_path, "blend")
    assert set(suggest_tag_ids(model, "Why does my camera need a garden engine?")) == set(tag_ids)


def test_training_shards_exclude_dropped_labels(site, tmp_path):
    settings = QUICK_SETTINGS.with_overrides({"dataset.drop_labels": ["camera"], "vectors.tokens": 0})
    dataset = prepare_in_memory(site.questions, site.catalogue, settings, str(tmp_path))
    assert site.catalogue.index_by_id["t1"] not in dataset.read_shard(dataset.list_shards()[0]).labels.values
    assert dataset.manifest.settings["dataset"]["drop_labels"] == ["t1"]


def test_fit_reports_steps_shortened_by_time_budget(dataset, tmp_path):
    notes = train_test_model(dataset, tmp_path, "blend", train__time_budget_seconds=0.001).manifest.notes
    assert "after 1 steps" in notes[0]
    assert "1 of its 2 folds" in notes[1]


def test_compute_review_logits_reuses_member_scores_cached_on_batch(blend_model, dataset):
    batch, [(_, member)] = dataset.read_validation().batch, blend_model.tagger.get_members()
    with patch.object(member, "scores", wraps=member.scores) as scores:
        blend_model.tagger.scores(batch)
        review_logits = blend_model.tagger.compute_review_logits(batch)
    assert scores.call_count == 1
    np.testing.assert_array_equal(review_logits, member.scores(batch))


def test_prepare_for_bulk_scoring_forwards_to_members(blend_model):
    [(_, member)] = blend_model.tagger.get_members()
    with patch.object(member, "prepare_for_bulk_scoring") as prepare:
        blend_model.tagger.prepare_for_bulk_scoring()
    prepare.assert_called_once_with()


def test_get_cooccurrence_returns_smoothed_rates_of_training_labels(blend_model, dataset):
    [shard], tag = dataset.list_shards(), dataset.context.catalogue.index_by_id["t1"]
    labels = build_label_matrix(dataset.read_shard(shard).given_labels, dataset.context.trained_tag_count).toarray()
    counts = labels[:, tag] @ labels
    expected = {other: counts[other] / (counts[tag] + 2) for other in np.flatnonzero(counts).tolist() if other != tag}
    rates = blend_model.tagger.get_cooccurrence(tag)
    assert sorted(rates.values()) == pytest.approx(sorted(expected.values())[-24:])
    assert rates == pytest.approx({other: expected[other] for other in rates})


def test_get_cooccurrence_is_empty_for_tag_added_after_training(blend_directory, site):
    tagger = TrainedModel.open(blend_directory, Catalogue([*site.catalogue.tags, Tag("new", "new")])).tagger
    assert tagger.get_cooccurrence(tagger.context.catalogue.index_by_id["new"]) == {}


def test_get_training_histories_returns_member_histories(blend_model):
    histories = Blend.get_training_histories("blend", blend_model.manifest.tagger)
    assert {name: [record["epoch"] for record in history] for name, history in histories.items()} == {
        "profit": [1, 2, 3]
    }


def test_get_search_space_combines_linear_and_untrained_members():
    settings = QUICK_SETTINGS.with_overrides({"blend.members": ["l-lda", "models/v1", "blend", "naive-bayes"]})
    assert list(Blend.get_search_space(settings)) == ["linear.c", "linear.negatives", "lda.alpha", "lda.eta"]
