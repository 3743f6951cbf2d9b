"""Times `qtag tag`, including the export, against the same job with a peer or the padded network as its UDF."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import padded_network
import pandas as pd
import peer_process
import pyarrow as pa
from common import PEER_COMMAND, TOP_K, Site, create_parser, log_progress, measure_seconds
from pyspark.sql import functions as F
from stores import deploy_model, get_site_inputs, open_synthetic_store
from synthetic import PAPER_LAYER_SIZES, SHORT_TRAINING, TAG_COUNT, TRAINING_QUESTION_COUNT, generate_training_site

from qtag.jobs.ingest import ingest
from qtag.jobs.runtime.context import JobContext
from qtag.jobs.spark.internals import to_spark_schema
from qtag.jobs.tag import tag
from qtag.model.runtime.formatting import format_table
from qtag.schemas.tables import SCORED

# Not fastText's default, so it is reported in addition to the fastest peer.
HIERARCHICAL_FASTTEXT = "fastText with hierarchical softmax"
# PECOS and Omikuji use their default trees, which are faster than their most accurate ones.
PEER_CONFIGS: dict[str, tuple[str, dict[str, Any]]] = {
    "PECOS": ("PECOS", {"c": 0.25, "max_leaf_size": 100}),
    "Omikuji": ("Omikuji", {"c": 1, "tree_count": 3, "bonsai": False}),
    "fastText": ("fastText", {"loss": "softmax", "epoch": 1, "lr": 1}),  # its speed does not depend on epochs
    HIERARCHICAL_FASTTEXT: ("fastText", {"loss": "hs", "epoch": 50, "lr": 0.5}),
}
PADDED_QUESTION_COUNT = 20_000

# Maps titles and descriptions to each question's top tag indices.
PredictFunction = Callable[[pa.Array, pa.Array], list[list[int]]]
# (tagger name, seconds), with qtag first.
Timings = Iterator[tuple[str, float]]


def time_tag_job(job: JobContext) -> float:
    return measure_seconds(lambda: tag(job, rescore_all=True))


def time_tag_job_with(job: JobContext, predict: PredictFunction, tag_ids: list[str]) -> float:
    """Time the job with its UDF replaced by a pandas UDF that calls `predict`."""

    @F.pandas_udf(to_spark_schema(SCORED))  # type: ignore[call-overload]
    def score_batch(titles: pd.Series, descriptions: pd.Series, label_ids: pd.Series) -> pd.DataFrame:
        rows = predict(pa.array(titles), pa.array(descriptions))
        columns = {
            "predicted_ids": [[tag_ids[index] for index in row] for row in rows],
            "scores": [[0.5] * len(row) for row in rows],
        }
        return pd.DataFrame(columns).assign(
            skip_reason=None, words=0, unknown_words=0, label_ids=label_ids, label_scores=None
        )

    scored_column = score_batch("title", "description", "tag_ids")
    with patch("qtag.jobs.publishing.scoring.score_questions", return_value=scored_column):
        return time_tag_job(job)


def time_job_without_model(job: JobContext, tag_ids: list[str]) -> float:
    """Time the job with a UDF that returns random tags."""

    def predict_random_tags(titles: pa.Array, descriptions: pa.Array) -> list[list[int]]:
        return np.random.default_rng(0).integers(min(1000, len(tag_ids)), size=(len(titles), TOP_K)).tolist()

    return time_tag_job_with(job, predict_random_tags, tag_ids)


def compare_with_peers(site: Site, job: JobContext, tokenizer_names: list[str]) -> Timings:
    """Time the fastest peer with each tokenizer, and hierarchical fastText with the standard one."""
    runs = {name: site.train_peer(peer_name, [settings])[0] for name, (peer_name, settings) in PEER_CONFIGS.items()}
    latencies = {name: run["validation_seconds"] / len(run["validation"]) for name, run in runs.items()}
    log_progress(
        site.name, "µs per tokenized question:", {name: round(value * 1e6) for name, value in latencies.items()}
    )
    fastest_peer = min(latencies.keys() - {HIERARCHICAL_FASTTEXT}, key=latencies.__getitem__)
    deploy_model(job, site.train_model("blend", SHORT_TRAINING))
    job.spark.sparkContext.addPyFile(peer_process.__file__)
    overhead_seconds = time_job_without_model(job, site.catalogue.ids)  # runs first, so it warms up the JVM
    yield "qtag", time_tag_job(job)
    yield "no model", overhead_seconds
    variants = [*((fastest_peer, name) for name in tokenizer_names), (HIERARCHICAL_FASTTEXT, "standard")]
    for name, tokenizer_name in variants:
        peer_name, _ = PEER_CONFIGS[name]
        command = (*PEER_COMMAND, "serve", peer_name, runs[name]["model_directory"], tokenizer_name)
        seconds = time_tag_job_with(job, partial(peer_process.predict_tags, command), site.catalogue.ids)
        yield f"{name}, {tokenizer_name} tokenizer", seconds


def compare_with_padded_network(site: Site, job: JobContext, sample_job: JobContext) -> Timings:
    """Run the padded network on the smaller `sample_job`, and extrapolate the time that it adds once it is loaded."""
    overrides, tag_ids = SHORT_TRAINING | PAPER_LAYER_SIZES | {"train.max_steps": 2}, site.catalogue.ids
    profit_directory = site.train_model("profit", overrides)
    predict = partial(padded_network.predict_tags, site.train_model("profit-paper", overrides), TOP_K)
    deploy_model(job, profit_directory)
    deploy_model(sample_job, profit_directory)
    job.spark.sparkContext.addPyFile(padded_network.__file__)
    overhead_seconds = time_job_without_model(job, tag_ids)
    yield "qtag", time_tag_job(job)
    # Loads the model in each worker, by scoring one question per batch.
    time_tag_job_with(
        sample_job, lambda titles, descriptions: predict(titles[:1], descriptions[:1]) * len(titles), tag_ids
    )
    network_seconds = time_tag_job_with(sample_job, predict, tag_ids) - time_job_without_model(sample_job, tag_ids)
    size_ratio = job.tables.read_questions().rows.count() / sample_job.tables.read_questions().rows.count()
    yield "the padded network, extrapolated", overhead_seconds + network_seconds * size_ratio


def run_case(case: str, arguments: argparse.Namespace) -> Timings:
    if case == "yso":
        directory, job = arguments.data / "yso-finna-titles", JobContext(str(arguments.work / "store-yso"))
        ingest(job, get_site_inputs(directory))
        return compare_with_peers(Site.from_directory(directory, arguments.work), job, ["standard"])
    language = "en" if case == "en" else "zh"
    site = generate_training_site(arguments.work, language, arguments.training_questions, arguments.tags)
    job = open_synthetic_store(arguments.work, language, arguments.questions, arguments.tags)
    if case == "padded":
        sample_size = min(PADDED_QUESTION_COUNT, arguments.questions)
        return compare_with_padded_network(
            site, job, open_synthetic_store(arguments.work, "zh", sample_size, arguments.tags)
        )
    return compare_with_peers(site, job, ["standard", "qtag"] if case == "zh" else ["standard"])


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--cases", nargs="+", default=["zh", "en", "padded"], choices=["zh", "en", "padded", "yso"])
    parser.add_argument("--questions", type=int, default=1_000_000, help="synthetic questions to tag")
    parser.add_argument(
        "--training-questions", type=int, default=TRAINING_QUESTION_COUNT, help="1,000 of them are for validation"
    )
    parser.add_argument("--tags", type=int, default=TAG_COUNT)
    arguments, rows = parser.parse_args(), []
    for case in arguments.cases:
        qtag_seconds = 0.0
        for name, seconds in run_case(case, arguments):
            qtag_seconds = qtag_seconds or seconds
            rows.append({"case": case, "tagger": name, "seconds": seconds, "ratio to qtag": seconds / qtag_seconds})
            log_progress(rows[-1])
    print(format_table(rows))


if __name__ == "__main__":
    main()
