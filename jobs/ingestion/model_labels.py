"""Recognizes the labels that qtag published and the site sent back, so that they are never ground truth."""

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from qtag.model.taxonomy.catalogue import Catalogue


def select_model_labels(
    catalogue: Catalogue, labels: pa.Array, model_labels: pa.Array, user_labels: pa.Array
) -> pa.Array:
    """Return each row's `labels` that resolve to the tag of one of its `model_labels`, and of none of its `user_labels`."""
    resolved = (catalogue.resolve_label_ids(lists).to_pylist() for lists in (labels, model_labels, user_labels))
    selected = []
    for row_labels, tag_ids, model_ids, user_ids in zip(labels.to_pylist(), *resolved, strict=True):
        marked_ids = set(model_ids).difference(user_ids)
        selected.append(
            [label for label, tag_id in zip(row_labels or (), tag_ids, strict=True) if tag_id in marked_ids]
        )
    return pa.array(selected, pa.list_(pa.string()))


def mark_model_labels(merged: DataFrame, pushed_tags: DataFrame, catalogue: Catalogue) -> DataFrame:
    """Recompute `model_tag_ids` in the rows of `merge_questions` whose labels change."""

    @F.arrow_udf("array<string>")  # type: ignore[call-overload]
    def select_batch(labels: pa.Array, model_labels: pa.Array, user_labels: pa.Array) -> pa.Array:
        return select_model_labels(catalogue, labels, model_labels, user_labels)

    def fill_null(name: str) -> Column:
        return F.coalesce(name, F.array().cast("array<string>"))

    pushed = pushed_tags.groupBy("question_id").agg(F.collect_set("tag_id").alias("pushed_ids"))
    is_relabeled = ~F.col("tag_ids").eqNullSafe(F.col("replaced.tag_ids"))
    stored_marks = fill_null("replaced.model_tag_ids")
    arguments = (
        F.col("tag_ids"),
        F.concat(stored_marks, fill_null("pushed_ids")),
        F.array_except("replaced.tag_ids", stored_marks),
    )
    marks = select_batch(*(F.when(is_relabeled, argument) for argument in arguments))
    rows = merged.join(pushed, "question_id", "left").withColumn("marks", marks)
    model_tag_ids = F.when(~is_relabeled, F.col("model_tag_ids")).when(F.size("marks") > 0, F.col("marks"))
    return rows.withColumn("model_tag_ids", model_tag_ids).drop("pushed_ids", "marks")
