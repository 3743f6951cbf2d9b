"""Converts staged text to typed question or feedback rows, and gives each invalid row a reject reason."""

from collections import Counter
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from qtag.jobs.ingestion import dates
from qtag.jobs.ingestion.labels import detect_separator, find_null_cells, split_labels
from qtag.jobs.ingestion.readers.columns import ReadOptions
from qtag.jobs.ingestion.readers.spark_sources import Reader
from qtag.jobs.ingestion.staging import DATE_COLUMNS, clear_null_texts, trim_whitespace
from qtag.jobs.ingestion.validation import (
    FALSE_TEXTS,
    LONG_FIELD_REASON,
    MAX_REJECTED_ROW_CHARS,
    NO_ID_REASON,
    NULL_TEXTS,
    ROUNDED_ID_PATTERN,
    ROUNDED_ID_REASON,
    TRUE_TEXTS,
)
from qtag.schemas.column_names import find_column
from qtag.schemas.errors import QtagError
from qtag.schemas.tables import MAX_FIELD_CHARS, MAX_TAGS_PER_QUESTION, SPLITS, VERDICTS

MAX_DISTINCT_LABELS = 1_000_000

_SPLIT_ALIASES = {"val": "validation", "valid": "validation", "dev": "validation", "training": "train", "": None}
_SEPARATOR_SAMPLE_SIZE, _MAX_SAMPLED_CELL_CHARS = 20_000, 10_000
_SINGLE_LABEL_NAMES = "tag tagid tagname label topic topicid"
_MIN_ROWS_PER_QUESTION = 1.25  # of an input that is taken to have one row for each label
_MAX_REJECTED_ROW_LABELS = 50
_CONTENT_ID_CHARS = 20


class ParsedRows(NamedTuple):
    # The question columns, where null keeps the stored value, and `source`, `reject_reason`, `raw_row`, `row_order`.
    rows: DataFrame
    label_separator: str
    has_label_text: bool  # as opposed to lists, or no labels


class RowCounts(NamedTuple):
    valid_count: int
    reject_counts: Counter[str]
    label_counts: Counter[str]
    has_multiple_labels: bool  # in any one row


class _InputProfile(NamedTuple):
    has_label_text: bool
    has_lowercase_nulls: bool
    non_native_date_columns: list[str]
    date_order_statistics: list[dates.OrderStatistics]


def _profile_input(staged: DataFrame) -> _InputProfile:
    """Compute, in one pass, the statistics that determine how the whole input is parsed."""
    aggregates = [F.count(F.nullif("tag_ids", F.lit(""))).alias("label_text_count")]
    aggregates.append(F.count_if(F.col("description") == "null").alias("lowercase_null_count"))
    for name in DATE_COLUMNS:
        text = dates.select_non_native(F.col(name))
        aggregates.append(F.count(text).alias(f"{name}_count"))
        aggregates.append(dates.aggregate_order_statistics(text).alias(f"{name}_order"))
    [row] = staged.agg(*aggregates).collect()
    return _InputProfile(
        row.label_text_count > 0,
        row.lowercase_null_count > 0,
        [name for name in DATE_COLUMNS if row[f"{name}_count"]],
        [row[f"{name}_order"] for name in DATE_COLUMNS],
    )


def _sample_label_cells(staged: DataFrame) -> list[str]:
    """Return a deterministic sample of the distinct cells, preferring those that contain a separator."""
    cells = staged.select("tag_ids").where(F.length("tag_ids") <= _MAX_SAMPLED_CELL_CHARS).distinct()
    ordered_cells = cells.orderBy(~F.col("tag_ids").rlike("[|;,｜；，、]"), F.xxhash64("tag_ids"))
    return [row.tag_ids for row in ordered_cells.limit(_SEPARATOR_SAMPLE_SIZE).collect()]


def _has_row_for_each_label(staged: DataFrame, reader: Reader) -> bool:
    if reader.kind == "labels":
        return True
    if "question_id" not in reader.mapping or not find_column([reader.mapping.get("tag_ids")], _SINGLE_LABEL_NAMES):
        return False
    [(row_count, id_count)] = staged.agg(F.count("question_id"), F.count_distinct("question_id")).collect()
    return bool(row_count >= _MIN_ROWS_PER_QUESTION * id_count)


def _parse_labels(separator: str, null_cells: set[str]) -> Column:
    """Return each row's distinct labels, or null if it has no label cell or one that cannot be parsed."""

    def split_cell(cell: str) -> list[str] | None:
        try:
            return split_labels(cell, separator)
        except QtagError:
            return None

    @F.arrow_udf("array<string>")  # type: ignore[call-overload]
    def split_batch(cells: pa.Array) -> pa.Array:
        encoded = cells.dictionary_encode()
        label_lists = list(map(split_cell, encoded.dictionary.to_pylist()))
        return pa.array(label_lists, pa.list_(pa.string())).take(encoded.indices)

    text = F.when(F.col("tag_ids").isin("", *sorted(null_cells)), "").otherwise(F.col("tag_ids"))
    labels_from_text = F.when(text.isNotNull(), F.array(text)) if separator == "none" else split_batch(text)
    labels = F.transform(F.coalesce("label_list", labels_from_text), lambda label: trim_whitespace(label))
    return F.array_distinct(F.array_remove(F.array_compact(labels), ""))


def _parse_timestamp(name: str, profile: _InputProfile, day_first: bool) -> Column:
    text = F.col(name)
    if name not in profile.non_native_date_columns:  # avoids a Python UDF
        return dates.parse_native(text)
    return F.coalesce(dates.parse_native(text), dates.parse_in_python(dates.select_non_native(text), day_first))


def _parse_split() -> Column:
    split = F.when(F.col("split").isin(*SPLITS), F.col("split"))
    for alias, canonical_name in _SPLIT_ALIASES.items():
        split = split.when(F.col("split") == alias, canonical_name)
    return split


def _fill_null(name: str) -> Column:
    return F.coalesce(name, F.lit(""))


def _compute_content_id() -> Column:
    content = F.concat_ws("\n", _fill_null("title"), _fill_null("description"))
    return F.substring(F.sha2(content, 256), 1, _CONTENT_ID_CHARS)


def _find_first_failure(failure_conditions: dict[str, Column]) -> Column:
    return F.coalesce(*(F.when(failed, reason) for reason, failed in failure_conditions.items()))


def check_question_id() -> Column:
    """Return the reject reason for a staged row's id, or null."""
    return _find_first_failure(
        {
            NO_ID_REASON: _fill_null("question_id") == "",
            ROUNDED_ID_REASON: F.col("question_id").rlike(ROUNDED_ID_PATTERN),
        }
    )


def _compute_reject_reason(has_ids: bool) -> Column:
    """Return the reader's reason, else that of the first failed check, else null."""
    title, description = _fill_null("title"), _fill_null("description")
    has_no_text = (title == "") & (description == "")
    if has_ids:
        is_partial_update = F.col("title").isNull() & (F.col("labels").isNotNull() | F.col("split").isNotNull())
        has_no_text &= ~is_partial_update
    fields = title, description, F.col("question_id"), F.col("tag_ids"), F.array_join("label_list", "")
    failure_conditions = {
        LONG_FIELD_REASON: F.greatest(*map(F.length, fields)) > MAX_FIELD_CHARS,
        "unparsable labels": F.col("labels").isNull() & F.col("tag_ids").isNotNull(),
        f"over {MAX_TAGS_PER_QUESTION:,} tags": F.size("labels") > MAX_TAGS_PER_QUESTION,
        "unparsable deleted": ~F.col("deleted").isin(*TRUE_TEXTS, *FALSE_TEXTS),
        "unknown split": ~F.col("split").isin(*SPLITS, *_SPLIT_ALIASES),
        **{
            f"unparsable {name}": F.col(f"parsed_{name}").isNull() & ~dates.is_blank(F.col(name))
            for name in DATE_COLUMNS
        },
        "no text": has_no_text & ~F.col("is_deleted"),
    }
    id_reason = check_question_id() if has_ids else F.lit(None)
    return F.coalesce("reject_reason", id_reason, _find_first_failure(failure_conditions))


def _serialize_staged_row() -> Column:
    names = ("question_id", "title", "description", "tag_ids", *DATE_COLUMNS, "deleted", "split", "tag_id", "verdict")
    fields = [F.substring(name, 1, MAX_REJECTED_ROW_CHARS).alias(name) for name in names]
    labels = F.transform(
        F.slice("label_list", 1, _MAX_REJECTED_ROW_LABELS), lambda label: label.substr(1, MAX_REJECTED_ROW_CHARS)
    )
    return F.to_json(F.struct(*fields, labels.alias("labels")))


def parse_staged_rows(
    staged: DataFrame, readers: list[Reader], options: ReadOptions, known_labels: set[str]
) -> ParsedRows:
    """Parse one input. `staged` must be persisted, because the label separator and date order are inferred first."""
    source, profile = readers[0].name, _profile_input(staged)
    has_ids = any("question_id" in reader.mapping for reader in readers)
    separator, null_cells = "none", set(NULL_TEXTS)
    if profile.has_label_text:
        cells = _sample_label_cells(staged)
        separator = options.label_separator or detect_separator(
            cells, known_labels, source, _has_row_for_each_label(staged, readers[0])
        )
        null_cells = find_null_cells(cells, separator, known_labels, profile.has_lowercase_nulls)
    day_first = dates.is_day_first(profile.date_order_statistics, options.date_order, source)
    parsed_columns = {
        **{f"parsed_{name}": _parse_timestamp(name, profile, day_first) for name in DATE_COLUMNS},
        **{name: clear_null_texts(name, F.col(name)) for name in ("title", "description")},
        "question_id": F.col("question_id") if has_ids else _compute_content_id(),
        "labels": _parse_labels(separator, null_cells),
        "is_deleted": F.coalesce(F.col("deleted").isin(*TRUE_TEXTS), F.lit(False)),
    }
    rows = staged.withColumns(parsed_columns).withColumn("reject_reason", _compute_reject_reason(has_ids))
    rows = rows.select(
        "question_id",
        "title",
        "description",
        F.col("labels").alias("tag_ids"),
        *(F.col(f"parsed_{name}").alias(name) for name in DATE_COLUMNS),
        F.col("is_deleted").alias("deleted"),
        _parse_split().alias("split"),
        "source",
        "reject_reason",
        F.when(F.col("reject_reason").isNotNull(), _serialize_staged_row()).alias("raw_row"),
        "row_order",
    )
    return ParsedRows(rows, separator if profile.has_label_text else "list", profile.has_label_text)


def parse_staged_feedback(staged: DataFrame, options: ReadOptions, source: str) -> DataFrame:
    """Parse one persisted feedback input. Its label is in `given_label`, and is the only item of `tag_ids`."""
    profile = _profile_input(staged)
    day_first = dates.is_day_first(profile.date_order_statistics, options.date_order, source)
    verdict = F.regexp_replace("verdict", "ed$", "")
    failure_conditions = {
        "no tag": _fill_null("tag_id") == "",
        ROUNDED_ID_REASON: F.col("tag_id").rlike(ROUNDED_ID_PATTERN),
        LONG_FIELD_REASON: F.greatest(F.length("question_id"), F.length("tag_id")) > MAX_FIELD_CHARS,
        "unknown verdict": verdict.isNull() | ~verdict.isin(*VERDICTS),
        "unparsable updated_at": F.col("parsed_updated_at").isNull() & ~dates.is_blank(F.col("updated_at")),
    }
    rows = staged.withColumn("parsed_updated_at", _parse_timestamp("updated_at", profile, day_first)).withColumn(
        "reject_reason", F.coalesce("reject_reason", check_question_id(), _find_first_failure(failure_conditions))
    )
    return rows.select(
        "question_id",
        F.col("tag_id").alias("given_label"),
        F.array("tag_id").alias("tag_ids"),
        verdict.alias("verdict"),
        F.col("parsed_updated_at").alias("updated_at"),
        "source",
        "reject_reason",
        F.when(F.col("reject_reason").isNotNull(), _serialize_staged_row()).alias("raw_row"),
    )


def count_rows(rows: DataFrame, labels: Column, source: str) -> RowCounts:
    """Count the valid parsed rows, the reject reasons and the valid rows' `labels` in one pass."""
    valid_labels = F.when(F.col("reject_reason").isNull(), labels)
    exploded = rows.select("reject_reason", F.posexplode_outer(valid_labels).alias("label_index", "label"))
    is_first_of_row = F.coalesce("label_index", F.lit(0)) == 0
    grouped = exploded.groupBy("reject_reason", "label").agg(
        F.count("*").alias("label_count"),
        F.count_if(is_first_of_row).alias("row_count"),
    )
    groups = grouped.limit(MAX_DISTINCT_LABELS + 1).collect()
    if len(groups) > MAX_DISTINCT_LABELS:
        raise QtagError(f"{source} has over {MAX_DISTINCT_LABELS:,} distinct labels. Check --label-separator.")
    return RowCounts(
        sum(group.row_count for group in groups if not group.reject_reason),
        Counter({group.reject_reason: group.row_count for group in groups if group.reject_reason}),
        Counter({group.label: group.label_count for group in groups if group.label is not None}),
        any(group.label_count > group.row_count for group in groups),
    )


def select_rejects(rows: DataFrame) -> DataFrame:
    """Return the `source`, `reason` and `row` of the invalid parsed rows."""
    reason = F.col("reject_reason")
    return rows.where(reason.isNotNull()).select("source", reason.alias("reason"), F.col("raw_row").alias("row"))
