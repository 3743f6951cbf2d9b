import csv
import json

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest
from support import write_jsonl

from qtag.jobs.ingestion.inputs import Inputs
from qtag.jobs.ingestion.readers.columns import ReadOptions
from qtag.jobs.serving import question_reader
from qtag.jobs.serving.file_tagging import tag_files
from qtag.model import load
from qtag.model.predictor import Predictor
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.model.trained_model import TrainedModel
from qtag.schemas.errors import QtagError
from qtag.schemas.tables import EXPORTS

QUESTIONS = pd.DataFrame({"Id": [1.0, 2.0, 3.0], "Title": ["camera", "相机 lens", "?"], "Body": ["garden", None, None]})
WRITERS = {
    "csv": lambda path: QUESTIONS.to_csv(path, index=False, encoding="utf-8-sig"),
    "jsonl.gz": lambda path: QUESTIONS.to_json(path, orient="records", lines=True),
    "parquet": QUESTIONS.to_parquet,
    "xlsx": lambda path: QUESTIONS.to_excel(path, index=False),
}


@pytest.fixture(scope="module")
def predictor(blend_directory):
    return load(blend_directory)


def tag_file(predictor, path, output, **options):
    return tag_files(predictor, Inputs([str(path)], options=ReadOptions(**options)), str(output), 0.05)


@pytest.mark.parametrize("extension", WRITERS)
def test_each_input_format_gives_the_tags_of_suggest(predictor, tmp_path, extension, monkeypatch):
    monkeypatch.setattr(question_reader, "_BATCH_ROWS", 2)
    WRITERS[extension](path := tmp_path / f"questions [1].{extension}")
    result = tag_file(predictor, path, tmp_path / "new?" / "tags.parquet")
    assert (result.read, result.tagged, result.skipped, result.rejected) == (3, 2, 1, 0)
    table = pq.ParquetFile(result.output).read()
    assert table.schema == EXPORTS["predictions"]
    assert table.drop_columns(["model_version", "tagged_on"]).to_pylist() == [
        {"question_id": question_id, "rank": rank, **tag, "score": pytest.approx(tag["score"], abs=1e-5)}
        for question_id, tags in zip("123", predictor.suggest_many(QUESTIONS), strict=True)
        for rank, tag in enumerate(tags, 1)
    ]


def test_output_formats_agree_and_csv_stays_text(blend_directory, site, tmp_path):
    name = '=sourdough "starter",\n酸面团'
    tags = [*site.catalogue.tags, Tag("007", name, aliases=["sourdough starter"])]
    predictor = Predictor(TrainedModel.open(blend_directory, Catalogue(tags)))
    path = write_jsonl(tmp_path / "q.jsonl", [{"id": "@id", "headline": "a sourdough starter for my camera"}])
    for extension in ("csv", "jsonl", "parquet"):
        tag_file(predictor, path, tmp_path / f"tags.{extension}", columns={"title": "headline"})
    expected = pq.read_table(tmp_path / "tags.parquet").to_pylist()
    assert name in [row["tag_name"] for row in expected]
    assert [json.loads(line) for line in (tmp_path / "tags.jsonl").read_text().splitlines()] == [
        row | {"score": pytest.approx(row["score"]), "tagged_on": str(row["tagged_on"])} for row in expected
    ]
    with (tmp_path / "tags.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert ("'@id", "'007", f"'{name}") in [(row["question_id"], row["tag_id"], row["tag_name"]) for row in rows]
    assert duckdb.read_csv(tmp_path / "tags.csv").columns == EXPORTS["predictions"].names and len(rows) == len(expected)


def test_deleted_questions_answers_and_repeated_rows_get_no_tags(predictor, tmp_path):
    (path := tmp_path / "q.csv").write_text(
        "id,title,tag,deleted,PostTypeId\n1,camera,a,,1\n1,camera,b,,1\n2,camera,a,true,1\n3,camera,,,2\n"
    )
    result = tag_file(predictor, path, tmp_path / "tags.parquet")
    assert pq.read_table(result.output)["question_id"].to_pylist() == ["1"] * 5


def test_failure_keeps_the_previous_output_and_the_input(predictor, tmp_path):
    (path := tmp_path / "q.csv").write_text(text := "id,title\n1,camera\n,lens\n,garden\n")
    (output := tmp_path / "tags.csv").write_text("previous")
    (tmp_path / "directory.csv").mkdir()
    for target, message in (
        (output, "2 with no id"),
        (path, "one of the input files"),
        (tmp_path / "tags.xlsx", "unknown format"),
        (tmp_path / "directory.csv", "is a directory"),
    ):
        with pytest.raises(QtagError, match=message):
            tag_file(predictor, path, target)
    assert (output.read_text(), path.read_text(), len(list(tmp_path.iterdir()))) == ("previous", text, 3)
