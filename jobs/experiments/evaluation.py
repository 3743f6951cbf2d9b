"""Measures a model on held-out questions, through the same UDF that tags."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame

from qtag.jobs.experiments.held_out import convert_to_ranking, filter_labelled
from qtag.jobs.runtime.result import format_copies
from qtag.jobs.spark.runner import sum_over_batches
from qtag.model.analysis.breakdown import build_attention_table
from qtag.model.evaluation.acceptance import AcceptancePolicy
from qtag.model.evaluation.metrics import RANK_CUTOFF, MetricAccumulator
from qtag.model.runtime import files
from qtag.model.store_layout import EvaluationPaths
from qtag.model.taggers.base import Tagger
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.schemas.errors import NoTestQuestionsError
from qtag.schemas.tables import TOP_WORDS

_MAX_CASES = 3000


class Case(TypedDict):
    """A test question, as `cases.json` stores it. Its text stays in the questions table, where a deletion removes it."""

    key: int
    question_id: str
    labels: list[str]
    predicted: list[str]
    scores: list[float]


@dataclass(frozen=True)
class Measurement:
    given_labels: MetricAccumulator
    completed_labels: MetricAccumulator
    # The questions with the lowest keys: a sample, and the same one for every model.
    cases: list[Case]
    copy_count: int

    def __add__(self, other: Measurement) -> Measurement:
        return Measurement(
            self.given_labels + other.given_labels,
            self.completed_labels + other.completed_labels,
            sorted(self.cases + other.cases, key=lambda case: case["key"])[:_MAX_CASES],
            self.copy_count + other.copy_count,
        )


def measure_accuracy(
    questions: DataFrame, scored: Column, catalogue: Catalogue, policy: AcceptancePolicy, remedy: str
) -> Measurement:
    """Compare the `scored` column with the labels. Raise NoTestQuestionsError, with `remedy`, if there are none."""

    def measure_batch(batch: pa.RecordBatch) -> Measurement:
        copy_count = batch["is_copy"].true_count
        batch, labels = filter_labelled(batch.filter(pc.invert(batch["is_copy"])), catalogue)
        ranking = convert_to_ranking(batch["scored"], catalogue)
        case_indices = np.argsort(batch["key"].to_numpy())[:_MAX_CASES]
        cases = [
            Case(
                key=row["key"],
                question_id=row["question_id"],
                labels=[catalogue.ids[tag] for tag in labels.get_row(index)],
                predicted=row["scored"]["predicted_ids"][:RANK_CUTOFF],
                scores=[round(score, 3) for score in row["scored"]["scores"][:RANK_CUTOFF]],
            )
            for index, row in zip(case_indices, batch.take(case_indices).to_pylist(), strict=True)
        ]
        accepted = policy.accept(ranking)
        return Measurement(
            MetricAccumulator.from_ranking(ranking, labels, accepted, len(catalogue)),
            MetricAccumulator.from_ranking(ranking, catalogue.graph.complete_paths(labels), accepted, len(catalogue)),
            cases,
            copy_count,
        )

    rows = questions.withColumn("scored", scored).select("key", "question_id", "tag_ids", "is_copy", "scored")
    measurement = sum_over_batches(rows, measure_batch)
    if not measurement or not measurement.given_labels.question_count:
        raise NoTestQuestionsError(
            f"There is no labelled question to evaluate that the model was not fitted on. {remedy}"
            f"{format_copies(measurement.copy_count if measurement else 0, 'labelled')}"
        )
    return measurement


def write_evaluation_tables(paths: EvaluationPaths, tag_table: pa.Table, tagger: Tagger, cases: list[Case]) -> None:
    """Write everything but the metrics, which mark the evaluation as complete."""
    files.write_table(paths.tags, tag_table)
    files.write_table(paths.attention, build_attention_table(tagger))
    if top_words := tagger.get_top_words():
        files.write_table(paths.top_words, pa.table([list(top_words), list(top_words.values())], schema=TOP_WORDS))
    files.write_json(paths.cases, cases)
