"""A question's current tags, from its stored labels and the moderators' verdicts."""

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from qtag.jobs.spark.tables import DeltaTables
from qtag.model.taxonomy.catalogue import Catalogue

SOURCES = ("user", "moderator", "model")


def _to_array(column: Column | str) -> Column:
    return F.coalesce(column, F.array().cast("array<string>"))


def resolve_label_ids(catalogue: Catalogue, labels: Column | str) -> Column:
    """Apply `Catalogue.resolve_label_ids` to an array column. A null array gives an empty one."""

    @F.arrow_udf("array<string>")  # type: ignore[call-overload]
    def resolve_batch(batch: pa.Array) -> pa.Array:
        return catalogue.resolve_label_ids(batch)

    return resolve_batch(labels)


def resolve_verdicts(feedback: DataFrame, catalogue: Catalogue) -> DataFrame:
    """Return `question_id`, `accepted_ids` and `rejected_ids`. The latest verdict wins, and then the later ingest."""
    tag_id = F.get(resolve_label_ids(catalogue, F.array("tag_id")), 0)
    order = F.struct("updated_at", "ingest_id", "verdict")  # within one file and time, "reject" sorts last
    latest = (
        feedback.withColumn("tag_id", tag_id)
        .groupBy("question_id", "tag_id")
        .agg(F.max(order).verdict.alias("verdict"))
    )
    return latest.groupBy("question_id").agg(
        F.collect_list(F.when(F.col("verdict") == "accept", F.col("tag_id"))).alias("accepted_ids"),
        F.collect_list(F.when(F.col("verdict") == "reject", F.col("tag_id"))).alias("rejected_ids"),
    )


def _select_user_labels() -> Column:
    return F.array_except(_to_array("tag_ids"), _to_array("model_tag_ids"))


def add_label_sources(questions: DataFrame, verdicts: DataFrame, catalogue: Catalogue) -> DataFrame:
    """Add `rejected_ids`, and `<source>_ids` for each of SOURCES. These are disjoint arrays of tag ids."""
    rows = questions.join(verdicts, "question_id", "left").withColumns(
        {
            "accepted_ids": _to_array("accepted_ids"),
            "rejected_ids": _to_array("rejected_ids"),
            "user_ids": resolve_label_ids(catalogue, _select_user_labels()),
            "model_ids": resolve_label_ids(catalogue, "model_tag_ids"),
        }
    )
    return rows.withColumns(
        {
            "user_ids": F.array_except("user_ids", "rejected_ids"),
            "moderator_ids": F.array_except("accepted_ids", "user_ids"),
            "model_ids": F.array_except("model_ids", F.concat("user_ids", "accepted_ids", "rejected_ids")),
        }
    ).drop("accepted_ids")


def apply_ground_truth(questions: DataFrame, tables: DeltaTables, catalogue: Catalogue) -> DataFrame:
    """Keep in `tag_ids` only what people chose, and add `rejected_ids`. Training and evaluation use these labels."""
    if not tables.feedback.exists():  # the Python stage that reads the labels resolves them, which saves a UDF here
        return questions.withColumns({"tag_ids": _select_user_labels(), "rejected_ids": _to_array(F.lit(None))})
    rows = add_label_sources(questions, resolve_verdicts(tables.feedback.read_snapshot().rows, catalogue), catalogue)
    return rows.withColumn("tag_ids", F.concat("user_ids", "moderator_ids")).select(*questions.columns, "rejected_ids")
