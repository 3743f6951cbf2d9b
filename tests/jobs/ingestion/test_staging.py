from pathlib import Path

import pytest
from pyspark.errors import SparkRuntimeException
from support import write_jsonl

from qtag.jobs.ingest import ingest
from qtag.jobs.ingestion.inputs import Inputs, open_inputs
from qtag.jobs.ingestion.staging import stage_input
from qtag.schemas.errors import QtagError


@pytest.mark.parametrize(
    ("last_line", "message"),
    [(b'9,"open\n', "the row at line 2002 has an unclosed quote"), (b"9,caf\xe9\n", "is not valid utf-8")],
    ids=["quote", "encoding"],
)
def test_reader_error_in_a_task_is_raised_on_the_driver_before_other_checks(job, tmp_path, last_line, message):
    path = tmp_path / "q.csv"
    # Over 1 MiB of rows, so that the driver does not read the last line. Having no id, they are also invalid.
    path.write_bytes(b"Id,Title\n" + (b"," + b"wok " * 150 + b"\n") * 2000 + last_line)
    ambiguous_dates = write_jsonl(tmp_path / "first.jsonl", [{"id": 1, "title": "t", "created_at": "01/02/2024"}])
    inputs = Inputs([ambiguous_dates, str(path)])
    open_inputs(inputs)
    with pytest.raises(QtagError, match=message) as error:
        ingest(job, inputs)
    assert str(error.value).startswith(str(path)) and "\n" not in str(error.value)
    assert [entry.name for entry in Path(job.store.uri).iterdir()] == ["leases"]


def test_reader_error_during_recomputation_fails_the_job(spark, tmp_path):
    path = tmp_path / "q.csv"
    path.write_text("Id,Title\n1,a\n2,b\n")
    [readers] = open_inputs(Inputs([str(path)])).questions
    staged = stage_input(spark, readers, persist=lambda frame: frame)
    assert staged.count() == 2
    path.write_text('Id,Title\n1,a\n2,"b\n')
    with pytest.raises(SparkRuntimeException, match="unclosed quote"):
        staged.count()
