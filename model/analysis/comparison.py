"""The experiments of `qtag compare`: their settings, their measurement, and the papers' tables built from them."""

import time
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from qtag.model.data.feature_context import FeatureContext
from qtag.model.evaluation.acceptance import AcceptancePolicy
from qtag.model.evaluation.metrics import EVALUATION_DEPTH, RANK_CUTOFF, MetricAccumulator
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import NO_TAG, Ranking, select_top_k
from qtag.model.predictor import Predictor
from qtag.model.runtime.arrays import Array
from qtag.model.taggers import get_tagger_class
from qtag.model.trained_model import TrainedModel
from qtag.schemas.errors import QtagError
from qtag.schemas.settings import ScoringSettings, parse_assignment

Result = dict[str, Any]  # the measurements of one run, or a row of a table
CASES_TITLE = "Cases (PROFIT's Table 7)"
MOST_FREQUENT = "most frequent tags"
_CASE_COUNT = 5

# Variant name -> setting overrides.
VARIANTS: dict[str, dict[str, Any]] = {
    "no-description": {"network.description": False},
    "no-dag": {"network.graph": "none"},
    "down-top": {"network.graph": "down-top"},
    "both": {"network.graph": "both"},
    "gcn": {"network.graph": "gcn"},
}
_TABLE_3_MODELS = [
    "matching",
    "naive-bayes",
    "l2r",
    "fasttext",
    "text-rnn",
    "text-cnn",
    "region-emb",
    "pbam",
    "dgcnn",
    "profit",
]
_MODELS_BY_TABLE = {
    "Components (PROFIT's Table 4)": ["profit:no-description", "profit:no-dag", "profit"],
    "DAG encodings (PROFIT's Table 5)": ["profit:down-top", "profit", "profit:both", "profit:gcn"],
    "Macro F1 (Q-LDA's Table 1)": ["linear", "l-lda", "q-lda"],
}
_PAPER_MODELS = list(
    dict.fromkeys([*_TABLE_3_MODELS, *(name for names in _MODELS_BY_TABLE.values() for name in names)])
)
_METRIC_HEADERS = {
    "precision_rank": "Precision_rank",
    "recall": "Recall",
    "f_rank": "F_rank",
    "p_at_5": "P@5",
    "p_at_10": "P@10",
    "macro_f1": "Macro F1",
}


class ExperimentConfig(NamedTuple):
    name: str
    settings: dict[str, Any]  # overrides, by dotted key


class LabelledQuestions(NamedTuple):
    titles: list[str | None]
    descriptions: list[str | None]
    labels: Ragged


def _parse_experiment(name: str) -> ExperimentConfig:
    model, _, variant = name.partition(":")
    get_tagger_class(model)  # raises QtagError for an unknown model
    if variant and variant not in VARIANTS:
        raise QtagError(f"Unknown variant {variant!r} in {name!r}. Choose one of: {', '.join(VARIANTS)}.")
    return ExperimentConfig(name, {"train.model": model, **VARIANTS.get(variant, {})})


def _parse_sweep(sweep: str) -> tuple[str, list[Any]]:
    """Parse `key=a,b,c`. The values are TOML if they all parse, and strings otherwise."""
    key, values = parse_assignment(sweep.replace("=", "=[", 1) + "]")
    if key.startswith(("text.", "dataset.", "vectors.")):
        raise QtagError(
            f"--sweep cannot vary {key}, which `qtag prepare` applies. Prepare and compare once for each value."
        )
    return key, values if isinstance(values, list) else sweep.partition("=")[2].split(",")


def build_experiments(names: Sequence[str], sweeps: Sequence[str]) -> list[ExperimentConfig]:
    """Return an experiment for each name (`model`, `model:variant` or `paper`) and each value of each sweep."""
    expanded_names = [model for name in names for model in (_PAPER_MODELS if name == "paper" else [name])]
    experiments = [_parse_experiment(name) for name in dict.fromkeys(expanded_names)]
    sweep_experiments = [
        ExperimentConfig(f"{experiment.name} {key}={value}", experiment.settings | {key: value})
        for experiment, (key, values) in product(experiments, map(_parse_sweep, sweeps))
        for value in values
    ]
    return sweep_experiments or experiments


def _evaluate_ranking(
    ranking: Ranking, questions: LabelledQuestions, accepted: Array, context: FeatureContext
) -> Result:
    tags = context.catalogue.tags
    metrics = MetricAccumulator.from_ranking(ranking, questions.labels, accepted, len(tags)).compute_metrics()
    case_rows = ranking.tags[:_CASE_COUNT, :RANK_CUTOFF].tolist()
    return metrics | {"cases": [[tags[tag].name for tag in row if tag != NO_TAG] for row in case_rows]}


def measure_model(model: TrainedModel, questions: LabelledQuestions) -> Result:
    """Return the metrics, training time and throughput of `model` on `questions`."""
    predictor = Predictor(model, ScoringSettings(top_k=EVALUATION_DEPTH))
    predictor.suggest(questions.titles[0], questions.descriptions[0])  # warm-up: compiles kernels and fills caches
    start_time = time.perf_counter()
    ranking = predictor.predict(questions.titles, questions.descriptions).ranking
    throughput = len(questions.titles) / (time.perf_counter() - start_time)
    timings = {"training_seconds": model.manifest.training_seconds, "questions_per_second": throughput}
    accepted = AcceptancePolicy.from_settings(ScoringSettings(), predictor.catalogue, predictor.threshold).accept(
        ranking
    )
    return _evaluate_ranking(ranking, questions, accepted, predictor.context) | timings


def measure_frequency_baseline(context: FeatureContext, questions: LabelledQuestions) -> Result:
    """Return the metrics of predicting the most frequent training tags for every question."""
    top_tags = select_top_k(context.label_counts[None], EVALUATION_DEPTH).tags
    tags = np.repeat(top_tags, questions.labels.row_count, axis=0)
    ranking = Ranking(tags, np.zeros(tags.shape, np.float32))
    accepted = np.zeros(tags.shape, bool)
    return _evaluate_ranking(ranking, questions, accepted, context) | {"training_seconds": 0, "questions_per_second": 0}


def _summarize_runs(name: str, runs: list[Result]) -> Result:
    def compute_mean(key: str) -> float:
        return float(np.mean([run[key] for run in runs]))

    return {
        "Model": name,
        **{header: compute_mean(key) for key, header in _METRIC_HEADERS.items()},
        "F_rank s.d.": float(np.std([run["f_rank"] for run in runs], ddof=1)) if len(runs) > 1 else None,
        "Training s": round(compute_mean("training_seconds")),
        "Questions/s": round(compute_mean("questions_per_second")),
    }


def build_tables(
    runs: dict[str, list[Result]], questions: LabelledQuestions, context: FeatureContext
) -> dict[str, list[Result]]:
    """Return the rows of each comparison table, by title. `runs` has each experiment's result for each seed."""
    rows = {name: _summarize_runs(name, results) for name, results in runs.items()}
    tables = {"Models": list(rows.values())}
    for title, names in _MODELS_BY_TABLE.items():
        table_rows = [rows[name] for name in names if name in rows]
        if len(table_rows) > 1:
            tables[title] = table_rows
    for name, row in rows.items():
        if "=" in name:  # a sweep experiment is named `model key=value`
            swept_key = name.partition(" ")[2].partition("=")[0]
            tables.setdefault(f"Sweep of {swept_key}", []).append(row)
    best_names = sorted(set(rows) - {MOST_FREQUENT}, key=lambda name: (-rows[name]["F_rank"], name))[:4]
    tables[CASES_TITLE] = [
        {
            "Question": (questions.titles[case] or questions.descriptions[case] or "")[:80],
            "Users' tags": [context.catalogue.tags[tag].name for tag in questions.labels.get_row(case)],
            **{name: runs[name][0]["cases"][case] for name in best_names},
        }
        for case in range(min(_CASE_COUNT, questions.labels.row_count))
    ]
    return tables
