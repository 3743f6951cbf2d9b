"""The rules by which incoming rows change the stored questions."""

from datetime import datetime, timedelta

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from qtag.schemas.tables import QUESTIONS

_STORED_COLUMNS = [name for name in QUESTIONS.names if name != "question_id"]
# The columns that an input can set.
VALUE_COLUMNS = [name for name in _STORED_COLUMNS if name not in ("text_hash", "model_tag_ids", "erased")]
# The outcomes that need a write. An `unlisted` question is deleted because a snapshot omits it, and a `redated` one
# differs only in the `updated_at` that --date gives it.
WRITE_OUTCOMES = ("new", "updated", "deleted", "unlisted", "redated")

_TEXT_COLUMNS = ("title", "description")
_MAX_DATE_SHIFT_SECONDS = 2 * 86_400  # more than any difference between time zones


def deduplicate_questions(rows: DataFrame) -> DataFrame:
    """Keep each id's row with the latest `updated_at`, then `row_order`. Fill its nulls from the id's other rows."""
    is_undated_deletion = F.col("deleted") & F.col("updated_at").isNull()
    latest_first = Window.partitionBy("question_id").orderBy(
        is_undated_deletion.desc(), F.col("updated_at").desc_nulls_last(), F.col("row_order").desc()
    )
    all_rows = latest_first.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
    filled_columns = [
        F.first(name, ignorenulls=True).over(all_rows).alias(name) for name in VALUE_COLUMNS if name != "updated_at"
    ]
    ranked = rows.select("question_id", "updated_at", *filled_columns, F.row_number().over(latest_first).alias("rank"))
    return ranked.where(F.col("rank") == 1).select("question_id", *VALUE_COLUMNS)


def _merge_column(name: str, is_deleted: Column, default_time: datetime | None) -> Column:
    new, old = F.col(f"new.{name}"), F.col(f"old.{name}")
    value = F.coalesce(new, old)
    if name == "deleted":
        return is_deleted
    if name == "updated_at" and default_time:
        return F.coalesce(new, F.greatest(old, F.lit(default_time)))
    if name == "updated_at":  # a tombstone always has a timestamp, to compare later rows with
        return F.when(is_deleted & new.isNull(), F.greatest(old, F.current_timestamp())).otherwise(value)
    if name in _TEXT_COLUMNS:
        return F.when(~is_deleted & (value != ""), value)
    if name == "tag_ids":
        return F.when(~is_deleted & (F.size(value) > 0), value)
    return value


def merge_questions(
    incoming: DataFrame, stored: DataFrame, snapshot: bool, default_time: datetime | None = None
) -> DataFrame:
    """Return the rows as they would be stored, with `outcome`, `created_at_changed` and the `replaced` values.

    `default_time` is the start of the input's day. An undated row is older only than a stored row of a later day.
    """
    joined = incoming.alias("new").join(
        stored.alias("old"), F.col("new.question_id") == F.col("old.question_id"), "full" if snapshot else "left"
    )
    is_unlisted, is_new = F.col("new.question_id").isNull(), F.col("old.question_id").isNull()
    was_deleted, is_deleted = F.col("old.deleted"), is_unlisted | F.col("new.deleted")
    new_time, old_time = F.col("new.updated_at"), F.col("old.updated_at")
    is_newer = F.coalesce(F.coalesce(new_time, F.lit(default_time)) > old_time, F.lit(False))
    is_backfill = old_time >= F.lit(default_time + timedelta(days=1)) if default_time else F.lit(False)
    is_older = F.coalesce(new_time < old_time, is_backfill)
    merged = {name: _merge_column(name, is_deleted, default_time) for name in VALUE_COLUMNS}

    def is_unchanged(*names: str) -> Column:
        return F.struct(*(merged[name] for name in names)).eqNullSafe(F.struct(*(f"old.{name}" for name in names)))

    has_same_content = is_unchanged(*(name for name in VALUE_COLUMNS if name != "updated_at"))
    outcome = (
        F.when(is_unlisted, F.when(~was_deleted & ~F.coalesce(is_older, F.lit(False)), "unlisted").otherwise("ignored"))
        .when(F.col("old.erased"), "superseded")
        .when(was_deleted & is_deleted & ~is_newer, "unchanged")
        .when(was_deleted & ~is_newer & (F.lit(not snapshot) | is_backfill), "superseded")
        .when(~was_deleted & is_older, "superseded")
        .when(has_same_content & is_unchanged("updated_at"), "unchanged")
        .when(has_same_content & new_time.isNull(), "redated")
        .when(is_deleted, "deleted")
        .when(is_new, "new")
        .otherwise("updated")
    )
    kept_marks = F.array_intersect("old.model_tag_ids", merged["tag_ids"])
    date_shift = F.abs(F.unix_seconds(F.col("new.created_at")) - F.unix_seconds(F.col("old.created_at")))
    return joined.select(
        F.coalesce("new.question_id", "old.question_id").alias("question_id"),
        *(value.alias(name) for name, value in merged.items()),
        F.xxhash64(*(F.coalesce(merged[name], F.lit("")) for name in _TEXT_COLUMNS)).alias("text_hash"),
        F.when(F.size(kept_marks) > 0, kept_marks).alias("model_tag_ids"),
        F.struct(*(f"old.{name}" for name in _STORED_COLUMNS)).alias("replaced"),
        outcome.alias("outcome"),
        (date_shift > _MAX_DATE_SHIFT_SECONDS).alias("created_at_changed"),  # null unless both rows have a date
    )
