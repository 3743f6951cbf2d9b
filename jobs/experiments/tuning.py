"""Searches a tagger's settings with Optuna. The study's journal is kept in the store, so a search resumes."""

import tempfile
import time
from collections.abc import Callable
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from qtag.model.runtime import files
from qtag.model.runtime.progress import log
from qtag.model.taggers.base import FloatRange, SearchSpace

_RANDOM_TRIAL_COUNT = 5


class TrialResult(NamedTuple):
    overrides: dict[str, Any]
    f_rank: float
    seconds: float


def _to_distribution(values: FloatRange | list[Any]) -> BaseDistribution:
    return FloatDistribution(*values) if isinstance(values, FloatRange) else CategoricalDistribution(values)


def _list_results(study: optuna.Study) -> list[TrialResult]:
    trials = study.get_trials(states=[TrialState.COMPLETE])
    return [TrialResult(trial.params, trial.values[0], trial.user_attrs["seconds"]) for trial in trials]


def run_search(
    run_trial: Callable[[dict[str, Any]], TrialResult],
    space: SearchSpace,
    journal_uri: str,
    seed: int,
    budget_seconds: float,
    max_trials: int | None,
) -> list[TrialResult]:
    """Return every finished trial, those of earlier runs included. The first has no overrides."""
    deadline, trial_limit = time.monotonic() + budget_seconds, (max_trials or inf) if space else 1
    distributions = {key: _to_distribution(values) for key, values in space.items()}
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with tempfile.TemporaryDirectory() as directory:
        journal = Path(directory, "journal")  # a local copy, because an object store cannot append
        journal.write_bytes(files.read_bytes(journal_uri) if files.exists(journal_uri) else b"")
        storage = JournalStorage(JournalFileBackend(str(journal)))
        study = optuna.create_study(storage=storage, study_name="qtag", direction="maximize", load_if_exists=True)
        results = _list_results(study)
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIAL_COUNT + 1, seed=seed + len(results))
        while not results or (len(results) < trial_limit and time.monotonic() + results[-1].seconds < deadline):
            trial = study.ask(distributions if results else None)
            results.append(run_trial(trial.params))
            trial.set_user_attr("seconds", results[-1].seconds)
            study.tell(trial, results[-1].f_rank)
            files.write_bytes(journal_uri, journal.read_bytes())
            log.info("Trial %d: validation F_rank %.4f", len(results), results[-1].f_rank)
    return results
