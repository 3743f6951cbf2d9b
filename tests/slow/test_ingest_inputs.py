"""The steps of reading that run in Spark. tests/jobs/ingestion/test_misread_inputs.py has the others."""

import hashlib
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ingest_support import MISREAD

from qtag.jobs.ingestion.inputs import Inputs, open_inputs
from qtag.jobs.ingestion.plan import plan_ingest
from qtag.jobs.ingestion.readers.columns import ReadOptions
from qtag.schemas.errors import QtagError


def plan_files(job, *paths, labels=(), **columns):
    """Return the plan, and the rows that it would store, by id."""
    inputs = Inputs(list(map(str, paths)), labels=list(map(str, labels)), options=ReadOptions(columns))
    with plan_ingest(job, inputs, open_inputs(inputs)) as plan:
        rows = plan.changed_questions.drop("replaced").toArrow().to_pylist()
    return plan, {row["question_id"]: row for row in rows}


def get_column(rows, name):
    return {question_id: row[name] for question_id, row in rows.items()}


def test_one_row_for_each_label(job, tmp_path):
    (tmp_path / "q.csv").write_text("id,title,tag\n3,c,cast iron\n3,c,rice\n4,old,wok\n4,edited,rice\n")
    plan, rows = plan_files(job, MISREAD / "single-files/long.csv", tmp_path / "q.csv")
    expected = {"1": ["iron", "wok"], "2": ["bread", "oven", "yeast"], "3": ["cast iron", "rice"], "4": ["rice"]}
    assert get_column(rows, "tag_ids") == expected
    assert plan.question_counts[:3] == (5, 4, 1)


def test_null_texts_and_generated_ids(job, tmp_path):
    (tmp_path / "q.csv").write_text("title,body,tags\nno id,NULL,NULL\n")
    plan, rows = plan_files(job, MISREAD / "single-files/null.csv", tmp_path / "q.csv")
    format_1_id = hashlib.sha256(b"no id\nNULL").hexdigest()[:20]
    assert get_column(rows, "tag_ids") == dict.fromkeys(["2", "3", "4", format_1_id]) | {"1": ["wok", "iron"]}
    assert (set(get_column(rows, "description").values()), plan.catalogue.ids) == ({None}, ["iron", "wok"])


def test_deletion_date(job):
    plan, rows = plan_files(job, MISREAD / "dump-deletion-date/Posts.xml")
    tombstones = {key: (row["title"], row["tag_ids"]) for key, row in rows.items() if row["deleted"]}
    assert (tombstones, plan.question_counts.deleted, len(rows)) == (dict.fromkeys("23", (None, None)), 2, 4)


def test_time_zones(job, tmp_path):
    zones = {"4": "PST", "5": "Asia/Shanghai", "6": "UTC", "7": "BST"}
    lines = (f"{key},t,2025-06-10 09:00:00 {zone}\n" for key, zone in zones.items())
    (tmp_path / "q.csv").write_text(f"id,title,updated_at\n{''.join(lines)}")
    plan, rows = plan_files(job, MISREAD / "time-zone-misread/first.csv", tmp_path / "q.csv")
    midnight = datetime(2025, 6, 10, tzinfo=UTC)
    hours = {key: (time - midnight).total_seconds() / 3600 for key, time in get_column(rows, "updated_at").items()}
    assert hours == {"1": 1, "2": 3.5, "3": 1, "4": 17, "5": 1, "6": 9}
    assert plan.reject_counts == {"unparsable updated_at": 1}


def test_nested_fields_in_parquet_and_delta_with_special_paths(job, spark, tmp_path):
    (directory := tmp_path / "site [2025] #1?").mkdir()
    node = {"id": 5, "title": "cast iron, enamelled"}
    posts = {"id": [12.0, 13.0], "title": [["a", "wok"], None], "type": ["Q", "A"], "post": [{"node": node}, None]}
    pq.write_table(pa.table(posts), directory / "q [1].parquet")
    delta_rows = spark.sql("select 14 id, 'b' title, named_struct('node', array('rice')) post")
    delta_rows.write.format("delta").save(str(tmp_path / "delta"))
    (tmp_path / "delta").rename(directory / "delta")
    plan, rows = plan_files(job, directory / "q [1].parquet", directory / "delta", tag_ids="post.node")
    assert (get_column(rows, "tag_ids"), rows["12"]["title"]) == ({"12": ["5"], "14": ["rice"]}, "a wok")
    assert plan.catalogue.tags[0].name == node["title"]


def test_label_limits(job, tmp_path):
    (tmp_path / "q.csv").write_text("id,title\n1,a\n")
    (tmp_path / "labels.csv").write_text("id,tag\n" + "".join(f"1,t{index}\n" for index in range(5000)))
    message = "question '1' has 5,000 labels, and the limit is 1,000"
    with pytest.raises(QtagError, match=message):
        plan_files(job, tmp_path / "q.csv", labels=[tmp_path / "labels.csv"])
    with pytest.raises(QtagError, match=message):
        plan_files(job, tmp_path / "labels.csv")
    pq.write_table(pa.table({"id": [1], "title": ["a"], "tags": [["x" * 2_000_000]]}), tmp_path / "q.parquet")
    with pytest.raises(QtagError, match="1 with field over 1,000,000 characters"):
        plan_files(job, tmp_path / "q.parquet")


def test_indicator_vectors_are_refused(job, tmp_path):
    (tmp_path / "q.csv").write_text('id,title,labels\n1,a,"[0, 1, 0]"\n2,b,"[1, 0, 1]"\n')
    with pytest.raises(QtagError, match="vectors of 0 and 1"):
        plan_files(job, tmp_path / "q.csv")
