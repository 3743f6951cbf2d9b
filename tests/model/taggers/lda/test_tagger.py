import pytest
from support import QUICK_SETTINGS, train_test_model

from qtag.model.analysis.comparison import measure_model
from qtag.model.preparation.builder import prepare_in_memory


def test_fit_on_partitions_matches_single_process(site, tmp_path, monkeypatch):
    monkeypatch.setattr("qtag.model.preparation.builder.SHARD_ROWS", 300)
    dataset = prepare_in_memory(site.questions, site.catalogue, QUICK_SETTINGS, str(tmp_path / "dataset"))
    single = train_test_model(dataset, tmp_path / "single", "l-lda", lda__questions_per_worker=10**6)
    partitioned = train_test_model(dataset, tmp_path / "partitioned", "l-lda", lda__questions_per_worker=300)
    assert len(list((tmp_path / "partitioned" / "lda").glob("*-5.safetensors"))) == 4
    questions = site.get_split("test")
    expected_f_rank = measure_model(single, questions)["f_rank"]
    assert measure_model(partitioned, questions)["f_rank"] == pytest.approx(expected_f_rank, abs=0.03)
    assert "camera" in partitioned.tagger.get_top_words()["t1"]
