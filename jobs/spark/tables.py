"""The store's Delta tables, read at a fixed version and written through their schemas."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pyarrow as pa
from delta.tables import DeltaTable
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from qtag.jobs.spark.conversion import cast_to_schema, to_spark_uri
from qtag.jobs.storage.delta_log import NO_VERSION, list_required_log_files, read_table_version, remove_log_files
from qtag.jobs.storage.integrity import check_intact, read_inventory, write_inventory
from qtag.jobs.storage.store import Store
from qtag.model.runtime import files
from qtag.model.taxonomy.catalogue import Catalogue
from qtag.schemas import tables

_PROPERTIES = {
    "delta.dataSkippingNumIndexedCols": "1",  # statistics on the other columns would copy text into the log
    "delta.enableExpiredLogCleanup": "false",  # `purge_history` does it, and updates the inventory
}
_CHECKPOINT_INTERVAL = 10


class TableSnapshot(NamedTuple):
    rows: DataFrame
    version: int


class StoreTable:
    """A table of an older format reads with nulls in the columns that it lacks, and gains them on its next write."""

    def __init__(self, spark: SparkSession, store: Store, name: str, schema: pa.Schema, recovery: str) -> None:
        self._spark, self._schema, self._directory = spark, schema, store.tables / name
        self.name, self.uri = name, to_spark_uri(self._directory)
        self._remedy = f"Restore it from a backup, or remove the directory {self._directory}{recovery}."

    def read_version(self) -> int:
        """Raise DamagedFileError if a file that the table needs is missing or truncated."""
        check_intact(self._directory, self._remedy)
        return read_table_version(self._directory)

    def exists(self) -> bool:
        return self.read_version() != NO_VERSION

    def _load_version(self, version: int) -> DataFrame:
        return self._spark.read.format("delta").option("versionAsOf", version).load(self.uri)

    def read_snapshot(self, version: int | None = None) -> TableSnapshot:
        """Read `version`, or the latest. A table that was never written is empty."""
        version = self.read_version() if version is None else version
        rows = self._spark.range(0).limit(0) if version == NO_VERSION else self._load_version(version)
        return TableSnapshot(cast_to_schema(rows, self._schema), version)

    def update_inventory(self) -> None:
        """Record the files of the latest version, if the inventory describes another."""
        version, inventory = read_table_version(self._directory), read_inventory(self._directory)
        if version != NO_VERSION and not (inventory and inventory["version"] == version):
            data_files = {uri.rpartition("/")[2] for uri in self._load_version(version).inputFiles()}
            write_inventory(self._directory, data_files | list_required_log_files(self._directory), version)

    def _alter_table(self, clause: str) -> None:
        self._spark.sql(f"ALTER TABLE delta.`{self.uri.replace('`', '``')}` {clause}")

    def _set_properties(self, properties: dict[str, str]) -> None:
        self._alter_table(
            f"SET TBLPROPERTIES ({', '.join(f'{key!r} = {value!r}' for key, value in properties.items())})"
        )

    @contextmanager
    def _modify_table(self) -> Iterator[None]:
        if self.exists() and not read_inventory(self._directory):  # format 1
            self._set_properties(_PROPERTIES)
            self._write_rows(self.read_snapshot().rows.limit(0), "append")
        yield
        self.update_inventory()

    def _write_rows(self, rows: DataFrame, mode: str) -> None:
        writer = cast_to_schema(rows, self._schema).write.format("delta").mode(mode)
        writer.options(mergeSchema=True, **_PROPERTIES).save(self.uri)

    def overwrite_rows(self, rows: DataFrame) -> None:
        with self._modify_table():
            self._write_rows(rows, "overwrite")

    def append_rows(self, rows: DataFrame) -> None:
        with self._modify_table():
            self._write_rows(rows, "append")

    def upsert_rows(self, rows: DataFrame, delete_condition: str = "false") -> None:
        """Merge by question id in one commit. `delete_condition` is SQL over the incoming row, aliased `new`."""
        if not self.exists():
            self.overwrite_rows(rows)
            return
        with self._modify_table():
            (
                DeltaTable.forPath(self._spark, self.uri)
                .alias("old")
                .merge(cast_to_schema(rows, self._schema).alias("new"), "old.question_id = new.question_id")
                .whenMatchedDelete(delete_condition)
                .whenMatchedUpdateAll()
                .whenNotMatchedInsertAll(f"not ({delete_condition})")
                .execute()
            )

    def delete_rows(self, condition: Column) -> None:
        if self.exists():
            with self._modify_table():
                DeltaTable.forPath(self._spark, self.uri).delete(condition)

    def delete_questions(self, question_ids: DataFrame) -> None:
        """Delete the rows whose `question_id` is among these distinct ones."""
        if self.exists():
            self.upsert_rows(question_ids, delete_condition="true")

    def drop_table(self) -> None:
        files.remove_path(self._directory)

    def compact_files(self) -> None:
        with self._modify_table():
            DeltaTable.forPath(self._spark, self.uri).optimize().executeCompaction()

    def purge_history(self, retention: timedelta) -> None:
        """Remove the data and log files that only versions older than `retention` need.

        With a retention of 0, the caller must hold the lease of every job that reads this table.
        """
        # Delta's minimum is a week, and VACUUM takes its retention from the table property alone.
        self._spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
        duration = {"delta.deletedFileRetentionDuration": f"interval {retention.total_seconds():.0f} seconds"}
        with self._modify_table():
            self._set_properties(duration | {"delta.checkpointInterval": "1"})
            self._set_properties({"delta.checkpointInterval": str(_CHECKPOINT_INTERVAL)})
            self.update_inventory()  # so that it lists nothing that is about to be removed
            DeltaTable.forPath(self._spark, self.uri).vacuum()
            remove_log_files(self._directory, datetime.now(UTC) - retention)


class DeltaTables:
    def __init__(self, spark: SparkSession, store: Store) -> None:
        def declare_table(name: str, schema: pa.Schema, recovery: str) -> StoreTable:
            return StoreTable(spark, store, name, schema, recovery)

        self._spark, ingest_again = spark, " and ingest the site's files again"
        self.questions = declare_table("questions", tables.QUESTIONS, ingest_again)
        self.tags = declare_table("tags", tables.TAGS, ingest_again)
        self.feedback = declare_table("feedback", tables.FEEDBACK, " and ingest the feedback files again")
        self.rejects = declare_table("rejects", tables.REJECTS, ", which only lists rejected input rows")
        self.undo = declare_table("undo", tables.UNDO, ", which only `ingest --undo` reads")
        self.predictions = declare_table("predictions", tables.PREDICTIONS, " and run `qtag tag`")
        self.arrivals = declare_table("arrivals", tables.ARRIVALS, ", which only the nightly figures read")
        self.pushed_tags = declare_table("pushed_tags", tables.PUSHED_TAGS, " and run `qtag tag`")
        self._catalogue_by_version: dict[int, Catalogue] = {}

    def read_questions(self) -> TableSnapshot:
        """Return the questions without the tombstones."""
        rows, version = self.questions.read_snapshot()
        return TableSnapshot(rows.where(~F.col("deleted")), version)

    def read_catalogue(self, version: int | None = None) -> Catalogue:
        """Return the tags, sorted by id, at `version` or the latest."""
        version = self.tags.read_version() if version is None else version
        if version not in self._catalogue_by_version:
            rows = (
                tables.TAGS.empty_table() if version == NO_VERSION else self.tags.read_snapshot(version).rows.toArrow()
            )
            self._catalogue_by_version[version] = Catalogue.from_table(rows.sort_by("tag_id"))
        return self._catalogue_by_version[version]

    def write_catalogue(self, catalogue: Catalogue) -> None:
        self.tags.overwrite_rows(self._spark.createDataFrame(catalogue.to_table()).coalesce(1))
