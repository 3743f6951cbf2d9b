"""The Spark steps that turn the stored questions into a dataset."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from qtag.jobs.spark.conversion import to_spark_uri
from qtag.jobs.spark.internals import to_spark_schema
from qtag.jobs.spark.runner import sum_over_batches
from qtag.jobs.spark.seen_keys import select_validation_copies
from qtag.jobs.spark.splits import has_text
from qtag.model.data.dataset import REJECTIONS
from qtag.model.preparation.builder import FITTED_SPLITS, SHARD_ROWS, DatasetBuilder, compute_row_group_size
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.schemas.tables import EXAMPLES, SPLITS

_EXAMPLE_COLUMNS = ("key", "title", "description")
_COPIES = "copies"
# (statistic, value) -> count
type _Counts = Counter[tuple[str, object]]


@dataclass(frozen=True)
class LabelStatistics:
    """The PROFIT paper's figures on labels, over all splits. The field names are keys of the dataset's manifest."""

    labelled_questions: int
    with_description: int
    labels: int
    completed_labels: int
    splits: dict[str, int]
    copies: int  # validation questions that are in no split, because a training question has their text
    questions_by_tag_count: list[tuple[int, int]]
    tags_by_uses: list[tuple[int, int]]


def exclude_validation_copies(questions: DataFrame, seen_keys: DataFrame) -> DataFrame:
    """Remove from the validation split each question that has the text of a training question."""
    copies = select_validation_copies(seen_keys).withColumn("copy_split", F.lit(_COPIES))
    return questions.join(copies, "key", "left").withColumn("split", F.coalesce("copy_split", "split"))


def compute_label_statistics(questions: DataFrame, catalogue: Catalogue) -> LabelStatistics:
    """`questions` are the labelled ones, with their `split`."""

    def count_batch(batch: pa.RecordBatch) -> _Counts:
        labels = catalogue.resolve_labels(batch["tag_ids"])
        counts: _Counts = Counter()
        for statistic, values in (("size", labels.lengths), ("tag", labels.values), ("split", batch["usable_split"])):
            counts.update({(statistic, entry["values"]): entry["counts"] for entry in pc.value_counts(values).tolist()})
        counts["total", "completed"] = len(catalogue.graph.complete_paths(labels).values)
        counts["total", "described"] = batch["described"].true_count
        return counts

    rows = questions.select(
        "tag_ids",
        F.when(has_text(), F.col("split")).alias("usable_split"),
        F.col("description").isNotNull().alias("described"),
    )
    counts = sum_over_batches(rows, count_batch) or Counter()
    sizes = sorted(
        (size, count) for (statistic, size), count in counts.items() if statistic == "size" and isinstance(size, int)
    )
    tags_by_label_count = Counter(counts["tag", index] for index in range(len(catalogue)) if catalogue.active[index])
    return LabelStatistics(
        labelled_questions=sum(count for _, count in sizes),
        with_description=counts["total", "described"],
        labels=sum(size * count for size, count in sizes),
        completed_labels=counts["total", "completed"],
        splits={split: counts["split", split] for split in SPLITS},
        copies=counts["split", _COPIES],
        questions_by_tag_count=sizes,
        tags_by_uses=sorted(tags_by_label_count.items()),
    )


def write_examples(questions: DataFrame, builder: DatasetBuilder, directory: str, split_sizes: dict[str, int]) -> None:
    """Segment the training and validation questions, and write them as the dataset's shards."""
    for split in FITTED_SPLITS:
        rows = questions.where(F.col("split") == split).select(*_EXAMPLE_COLUMNS, "tag_ids", "rejected_ids")
        _write_shards(rows, split_sizes[split], builder, f"{directory}/split={split}", split_sizes["train"])


def select_rejections(questions: DataFrame) -> DataFrame:
    """Return the training questions, labelled or not, on which a moderator rejected a tag."""
    return questions.where((F.col("split") == "train") & (F.size("rejected_ids") > 0))


def write_rejections(rejections: DataFrame, builder: DatasetBuilder, directory: str) -> None:
    rows = rejections.select(*_EXAMPLE_COLUMNS, F.col("rejected_ids").alias("tag_ids"))
    row_count = rows.count()
    _write_shards(rows, row_count, builder, f"{directory}/split={REJECTIONS}", row_count)


def _write_shards(
    rows: DataFrame, row_count: int, builder: DatasetBuilder, directory: str, training_count: int
) -> None:
    def build_examples(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return map(builder.build_examples, batches)

    if row_count:
        (
            rows.where(has_text())
            # Hash order is random, and the same on any cluster.
            .repartition(2 * ceil(row_count / SHARD_ROWS / 2), "key")
            .sortWithinPartitions("key")
            .mapInArrow(build_examples, to_spark_schema(EXAMPLES))
            .write.option("parquet.block.row.count.limit", compute_row_group_size(training_count))
            .option("parquet.enable.dictionary", False)
            .parquet(to_spark_uri(directory))
        )
