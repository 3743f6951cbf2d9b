from support import QUICK_SETTINGS, train_test_model

from qtag.jobs.train import train
from qtag.model import load
from qtag.model.preparation.builder import prepare_in_memory
from qtag.model.runtime.runner import Runner

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def test_encoder_matches_synonyms_and_is_saved_in_the_model(site, tmp_path, monkeypatch):
    settings = QUICK_SETTINGS.with_overrides({"vectors.encoder": ENCODER, "text.max_description_chars": 0})
    dataset = prepare_in_memory(site.questions.slice(0, 500), site.catalogue, settings, str(tmp_path / "dataset"))
    assert dataset.read_word_vectors().shape[1] == 32
    train_test_model(dataset, tmp_path, "encoder", encoder__name=ENCODER).save(str(tmp_path / "encoder"))
    blend = train_test_model(dataset, tmp_path, "blend", blend__members=[str(tmp_path / "encoder")])
    assert blend.manifest.validation["f_rank"] > 0.35
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "t7" in [tag["tag_id"] for tag in load(tmp_path / "encoder").suggest("dog")], "t7 is puppy"


def test_mlflow_logging(live_job, tmp_path, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    live_job.settings = QUICK_SETTINGS.with_overrides(
        {"train.model": "linear", "mlflow_uri": f"sqlite:///{tmp_path}/mlflow.db"}
    )
    result = train(live_job, Runner())
    (run,) = mlflow.search_runs(experiment_names=["qtag"], output_format="list")
    assert (run.info.run_name, run.data.metrics["validation_f_rank"]) == (
        result.model_version,
        result.validation["f_rank"],
    )
