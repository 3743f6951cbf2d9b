from pathlib import Path

import pandas as pd
import pytest
from pyspark.sql import functions as F

from qtag.jobs.ingest import ingest
from qtag.jobs.ingestion.inputs import Inputs
from qtag.jobs.ingestion.readers.columns import ReadOptions
from qtag.schemas.errors import QtagError


def test_parquet_from_pandas_delta_and_jdbc(job, spark, tmp_path):
    parquet_path, delta_path = str(tmp_path / "q.parquet"), str(tmp_path / "delta")
    created_at = pd.Timestamp("2024-01-02 03:04:05")
    columns = {"Id": [1.0], "Title": ["parquet"], "Tags": ["<a><b>"], "CreationDate": [created_at]}
    pd.DataFrame(columns).to_parquet(parquet_path)
    spark.sql("select 2 id, 'delta' title, array('a') tags").write.format("delta").save(delta_path)
    # Without this property, Derby writes its log to the working directory.
    call = ("java.lang.System", "setProperty", "derby.stream.error.file", str(tmp_path / "derby.log"))
    spark.range(1).select(F.java_method(*map(F.lit, call))).collect()
    jdbc_url = f"jdbc:derby:memory:{tmp_path.name};create=true;password=hunter2"
    spark.sql("select 3 id, 'jdbc' title").write.jdbc(jdbc_url, "posts")

    result = ingest(job, Inputs([parquet_path, delta_path, jdbc_url], options=ReadOptions(query="posts")))

    rows = {row["question_id"]: row for row in job.tables.read_questions().rows.toArrow().to_pylist()}
    assert {question_id: (row["title"], row["tag_ids"]) for question_id, row in rows.items()} == {
        "1": ("parquet", ["a", "b"]),
        "2": ("delta", ["a"]),
        "3": ("jdbc", None),
    }
    assert rows["1"]["created_at"].replace(tzinfo=None) == created_at
    assert "hunter2" not in str(result) + "".join(path.read_text() for path in Path(job.store.uri).rglob("*.json"))

    # This query has a valid schema, and fails only when a row is fetched.
    options = ReadOptions(query='select 1 / ("id" - 3) as id, "title" from posts')
    for inputs in (Inputs([jdbc_url], options=options), Inputs(tags=[jdbc_url], options=options)):
        with pytest.raises(QtagError, match=r"^Cannot read jdbc:derby as jdbc: java.sql.*divide by zero") as error:
            ingest(job, inputs)
        assert "hunter2" not in str(error.value) and "\n" not in str(error.value)
