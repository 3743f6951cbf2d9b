"""The tagging UDFs, over Arrow batches."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from qtag.jobs.spark.distribution import PredictorSpec, distribute_model, distribute_release, open_worker_predictor
from qtag.jobs.spark.internals import to_spark_schema, to_spark_type
from qtag.model.numeric.ragged import compute_offsets
from qtag.model.numeric.ranking import NO_TAG, Ranking
from qtag.model.predictor import NO_TEXT
from qtag.model.release import read_live_release
from qtag.model.runtime.arrays import Array
from qtag.model.store_layout import StoreLayout
from qtag.schemas.errors import QtagError
from qtag.schemas.settings import ScoringSettings
from qtag.schemas.tables import SCORED

_SUGGESTION = pa.struct({"tag_id": pa.string(), "tag_name": pa.string(), "score": pa.float32(), "accepted": pa.bool_()})


def _flatten_ranking(ranking: Ranking) -> tuple[pa.Array, Array, Array]:
    """Return list offsets, tag indices and scores, without the NO_TAG entries."""
    is_tag = ranking.tags != NO_TAG
    return pa.array(compute_offsets(is_tag.sum(1)), pa.int32()), ranking.tags[is_tag], ranking.scores[is_tag]


def score_questions(spec: PredictorSpec) -> Column:
    """Return a SCORED struct computed from the columns `title`, `description` and `tag_ids`."""

    @F.arrow_udf(to_spark_schema(SCORED))  # type: ignore[call-overload]
    def score_batches(batches: Iterator[tuple[pa.Array, pa.Array, pa.Array]]) -> Iterator[pa.Array]:
        predictor = open_worker_predictor(spec)
        tag_ids = predictor.catalogue.id_array
        for titles, descriptions, label_ids in batches:
            labels = predictor.catalogue.resolve_labels(label_ids)
            prediction = predictor.predict(titles.to_pylist(), descriptions.to_pylist(), labels)
            offsets, tags, scores = _flatten_ranking(prediction.ranking)
            label_offsets = pa.array(labels.offsets, pa.int32())
            columns = [
                pa.ListArray.from_arrays(offsets, tag_ids.take(tags)),
                pa.ListArray.from_arrays(offsets, scores),
                pc.if_else(prediction.is_scorable, None, NO_TEXT),
                pa.array(prediction.word_counts, pa.int32()),
                pa.array(prediction.unknown_word_counts, pa.int32()),
                pa.ListArray.from_arrays(label_offsets, tag_ids.take(labels.values)),
                pa.ListArray.from_arrays(label_offsets, pa.array(prediction.label_scores, from_pandas=True)),
            ]
            yield pa.StructArray.from_arrays(columns, fields=list(SCORED))

    return score_batches("title", "description", "tag_ids")


def add_suggestions(questions: DataFrame, path: str, title: str, description: str | None, output: str) -> DataFrame:
    """Implement `qtag.jobs.tag_questions`."""
    column_names = {name.lower() for name in questions.columns}
    for name in filter(None, (title, description)):
        if name.lower() not in column_names:
            raise QtagError(
                f"The DataFrame has no column {name!r}, only {questions.columns}. Pass title= or description=."
            )
    if output.lower() in column_names:
        raise QtagError(f"The DataFrame already has a column {output!r}. Pass output= with another name.")
    store = StoreLayout(path)
    if store.is_store():
        spec = distribute_release(questions.sparkSession, store, read_live_release(store))
    else:
        spec = distribute_model(questions.sparkSession, store.uri, ScoringSettings())

    @F.arrow_udf(to_spark_type(pa.list_(_SUGGESTION)))  # type: ignore[call-overload]
    def suggest_batches(batches: Iterator[tuple[pa.Array, pa.Array]]) -> Iterator[pa.Array]:
        predictor = open_worker_predictor(spec)
        tag_ids, names = predictor.catalogue.id_array, pa.array([tag.name for tag in predictor.catalogue.tags])
        for titles, descriptions in batches:
            prediction = predictor.predict(titles.to_pylist(), descriptions.to_pylist())
            offsets, tags, scores = _flatten_ranking(prediction.ranking)
            accepted = predictor.acceptance.accept(prediction.ranking)[prediction.ranking.tags != NO_TAG]
            fields = [tag_ids.take(tags), names.take(tags), pa.array(scores), pa.array(accepted)]
            yield pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(fields, fields=list(_SUGGESTION)))

    description = description or ("description" if "description" in column_names else None)
    texts = [F.col(f"`{name}`") if name else F.lit(None) for name in (title, description)]
    return questions.withColumn(output, suggest_batches(*(text.cast("string") for text in texts)))
