"""Logs trained models to MLflow, an optional extra."""

from importlib.util import find_spec

lazy import mlflow

from qtag.model.runtime.progress import log
from qtag.schemas.errors import QtagError
from qtag.schemas.manifest import ModelManifest


def check_mlflow_installed() -> None:
    if not find_spec("mlflow"):
        raise QtagError('mlflow_uri is set, but MLflow is not installed. Run `pip install ".[mlflow]"`.')


def log_to_mlflow(tracking_uri: str, manifest: ModelManifest) -> None:
    """Log a saved model. A failure is only a warning, because a retry of the job would train again."""
    try:
        mlflow.set_tracking_uri(tracking_uri)
        mlflow.set_experiment("qtag")
        with mlflow.start_run(run_name=manifest.version):
            mlflow.log_params({"model": manifest.model, "dataset_version": manifest.dataset, **manifest.settings})
            mlflow.log_metrics({f"validation_{name}": value for name, value in manifest.validation.items()})
    except Exception as error:
        log.warning("MLflow logging failed (%s); the model is saved", type(error).__name__)
