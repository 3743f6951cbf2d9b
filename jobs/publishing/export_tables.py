"""Builds the export's tables that have a row for each question, or more."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.spark.labels import SOURCES, add_label_sources
from qtag.jobs.spark.splits import assign_split, compute_key
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import NO_TAG, Ranking
from qtag.model.predictor import Predictor
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.schemas.settings import DatasetSettings
from qtag.schemas.tables import SPLITS

_PAIR = ["question_id", "tag_id"]


def build_predictions(predictions: DataFrame, verdicts: DataFrame, predictor: Predictor) -> DataFrame:
    """A tag is accepted if the predictor's policy accepts it and no moderator has rejected it."""
    catalogue, policy, width = predictor.catalogue, predictor.acceptance, predictor.scoring.top_k

    @F.arrow_udf("array<boolean>")  # type: ignore[call-overload]
    def accept_batch(tag_ids: pa.Array, scores: pa.Array) -> pa.Array:
        tags, offsets = catalogue.get_indices(tag_ids)
        padded_tags = Ragged(tags - NO_TAG, offsets).to_padded(width) + NO_TAG  # the zero padding becomes NO_TAG
        accepted = policy.accept(Ranking(padded_tags, Ragged(scores.flatten().to_numpy(), offsets).to_padded(width)))
        return pa.FixedSizeListArray.from_arrays(pa.array(accepted.ravel()), width).cast(pa.list_(pa.bool_()))

    names = predictions.sparkSession.createDataFrame(catalogue.to_table().select(["tag_id", "name"]))
    rows = predictions.withColumn("passes", accept_batch("predicted_ids", "scores")).join(
        verdicts, "question_id", "left"
    )
    ranked = rows.select("*", F.posexplode("predicted_ids").alias("index", "tag_id"))
    is_rejected = F.coalesce(F.array_contains("rejected_ids", F.col("tag_id")), F.lit(False))
    return ranked.join(F.broadcast(names), "tag_id", "inner").withColumns(
        {
            "rank": F.col("index") + 1,
            "tag_name": F.col("name"),
            "score": F.col("scores")[F.col("index")],
            "accepted": F.col("passes")[F.col("index")] & ~is_rejected,
        }
    )


def build_questions(
    questions: DataFrame, predictions: DataFrame, seen_keys: DataFrame | None, settings: DatasetSettings
) -> DataFrame:
    """`split` is the one that the model used, by its `seen_keys` and its dataset's `settings`."""
    untagged = predictions.where(F.size("predicted_ids") == 0).select(
        "question_id", F.coalesce("skip_reason", F.lit("no tag passed")).alias("status")
    )
    rows = questions.join(untagged, "question_id", "left").fillna("tagged", "status")
    if seen_keys is None:
        return rows.drop("split")
    # A warm-started model has several datasets. Training in any one of them takes precedence.
    precedence = F.array_position(F.lit(list(SPLITS)), F.col("split"))
    seen = seen_keys.groupBy("key").agg(F.min_by("split", precedence).alias("seen_split"), F.count("*").alias("seen"))
    rows = rows.withColumn("key", compute_key()).join(seen, "key", "left")
    # Format 1 recorded the keys without their splits.
    return rows.withColumn("split", F.when(F.col("seen") > 0, F.coalesce("seen_split", assign_split(settings))))


def build_question_tags(questions: DataFrame, verdicts: DataFrame, catalogue: Catalogue) -> DataFrame:
    rows = add_label_sources(questions.select("question_id", "tag_ids", "model_tag_ids"), verdicts, catalogue)
    ids_by_source = F.create_map(*(*(F.lit(source), F.col(f"{source}_ids")) for source in SOURCES))
    by_source = rows.select("question_id", F.explode(ids_by_source).alias("source", "ids"))
    return by_source.select("question_id", "source", F.explode("ids").alias("tag_id"))


def select_accepted(predictions: DataFrame) -> DataFrame:
    """Return the accepted (question_id, tag_id) pairs of an export's `predictions`."""
    return predictions.where("accepted").select(_PAIR)


def build_changes(accepted: DataFrame, previously_accepted: DataFrame) -> DataFrame:
    joined = accepted.withColumn("is_current", F.lit(True)).join(
        previously_accepted.withColumn("is_previous", F.lit(True)), _PAIR, "full"
    )
    action = F.when(F.col("is_previous").isNull(), "add").when(F.col("is_current").isNull(), "remove")
    return joined.withColumn("action", action).where(F.col("action").isNotNull())
