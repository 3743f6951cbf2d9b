import tomllib

from job_support import override_settings

from qtag.jobs import tune as tune_module
from qtag.jobs.experiments.trials import fit_trial
from qtag.jobs.tune import tune
from qtag.model.runtime import files
from qtag.schemas.settings import Settings


def test_tune_resumes_and_prints_a_config(live_job, monkeypatch):
    trial_settings = []

    def record_trial(job, settings, runner):
        trial_settings.append(settings.linear)
        return fit_trial(job, settings, runner)

    monkeypatch.setattr(tune_module, "fit_trial", record_trial)
    override_settings(live_job, train__model="linear")
    files.write_bytes(killed_train_checkpoint := live_job.store.checkpoints / "key" / "last.safetensors", b"")
    assert tune(live_job, 600, max_trials=2, no_spark=True).trials == 2 and files.exists(killed_train_checkpoint)
    result = tune(live_job, 600, max_trials=4, no_spark=True)
    assert result.trials == len(trial_settings) == len(set(trial_settings)) == 4
    assert trial_settings[0] == live_job.settings.linear
    assert Settings.validate_tree(tomllib.loads(result.config), "tuned") == live_job.settings.with_overrides(
        result.values
    )
