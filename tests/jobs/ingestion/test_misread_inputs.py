"""The inputs in tests/data/misread, and others of the same kinds. tests/slow/test_ingest_inputs.py has those that need Spark."""

import csv
import json
import shutil
import zipfile
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from ingest_support import MISREAD, parse_content, parse_files

from qtag.jobs.ingestion.dates import parse_date
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.schemas.errors import QtagError

ZH_LABELS = [["摄影", "相机"], ["烘焙", "面包"], ["编程", "学习"]]
ARCHIVE_IDS = ["101", "102", "103", "104", "105"]


def with_columns(**columns):
    return {"columns": columns}


# The questions file, the other arguments of `parse_files`, and the expected values of some columns.
QUESTION_CASES = [
    (
        "annif-tsv/documents.tsv",
        {"tags": [MISREAD / "annif-tsv/subjects.tsv"]},
        {"tags": [["owls"], ["owls", "nests"], ["nests"]], "question_id": [None] * 3},
    ),
    (
        "answers-stored-as-questions/qa_posts.csv",
        {},
        {"question_id": ["1", "4", "5"], "deleted": [None, None, "true"]},
    ),
    (
        "dump-control-character/Posts.xml",
        {},
        {
            "description": [
                f"<p>{text}.</p>" for text in ("Some detail", "I print [32m first", "It shows as  here", "Some detail")
            ]
        },
    ),
    ("dump-deletion-date/Posts.xml", {}, {"deleted": [None, "true", "true", None]}),
    ("dump-folder-posts-with-deleted/dump", {}, {"question_id": ["1", "2"], "tags": [["bulbs"], ["lawn", "moss"]]}),
    ("fasttext-comma-labels/train.txt", {}, {"tags": [["tents", "stoves"], ["tents"], ["maps", "tents"]]}),
    (
        "fasttext-label-last/train.txt",
        {},
        {
            "tags": [["tyres", "repair"], ["brakes"], ["chain"]],
            "title": ["how do i patch an inner tube", "why do my brakes squeal", "which chain oil for winter"],
        },
    ),
    (
        "headerless-row-taken-as-header/train.tsv",
        with_columns(title="1", tag_ids="2"),
        {"tags": [["bug"], ["feature"], ["question"], ["bug"]]},
    ),
    (
        "headerless-tsv/train.txt",
        {"label_separator": "space"},
        {"question_id": ARCHIVE_IDS[:3], "tags": [["tea", "brewing"], ["coffee", "grinders"], ["tea", "storage"]]},
    ),
    ("json-list-nested/latest.json", {}, {"question_id": ["41", "42"], "tags": [["backup"], ["sync", "mobile"]]}),
    (
        "label-is-one-object/posts.json",
        with_columns(tag_ids="node"),
        {"tag_ids": [["5"], ["8"], ["5"]], "tags": [["户外"], ["键盘"], ["户外"]]},
    ),
    ("label-is-one-object/posts.json", with_columns(tag_ids="node.title"), {"tag_ids": [["户外"], ["键盘"], ["户外"]]}),
    (
        "label-objects-dropped/docs.jsonl",
        {"tags": [MISREAD / "label-objects-dropped/tags.csv"], **with_columns(tag_ids="subjects", title="text")},
        {"tags": [["knots"], ["knots", "sails"]]},
    ),
    (
        "label-objects-lose-names/issues.json",
        {},
        {"tag_ids": [["9001"], ["9002", "9003"]], "tags": [["crash"], ["docs", "question"]]},
    ),
    ("path-labels-flat/train.tsv", {}, {"tags": [["乐器", "吉他"], ["乐器", "钢琴"]]}),
    (
        "pecos-text/train.txt",
        {"tags": [MISREAD / "pecos-text/labels.txt"]},
        {"tags": [["snow", "ice"], ["ice"], ["wind"]], "question_id": [None] * 3},
    ),
    (
        "sql-null-becomes-tag/export.tsv",
        {},
        {"tags": [["doors", "diy"], [], ["paint"]], "description": ["It is brass.", "", ""]},
    ),
    (
        "text-is-token-list/train.json",
        with_columns(title="doc_token", tag_ids="doc_label"),
        {"title": ["how do I wax skis", "sharpening hockey skates"], "tags": [["Ski"], ["Skate"]]},
    ),
    (
        "tsv-quote-swallows-rows/questions.tsv",
        {},
        {"tags": [["shelves"], ["joinery"], ["glue"], ["saws"], ["sanding"]]},
    ),
    ("single-files/two.zip", {}, {"question_id": [*ARCHIVE_IDS, "201", "202", "203", "204", "205"]}),
    ("single-files/two.zip/part1.csv", {}, {"question_id": ARCHIVE_IDS}),
    ("single-files/folder.zip", {}, {"question_id": ARCHIVE_IDS}),
    ("single-files/q.tar.gz", {}, {"question_id": ARCHIVE_IDS}),
    ("single-files/sjis.csv", {}, {"tags": [["写真", "カメラ"], ["料理", "パン"], ["旅行"]]}),
    ("single-files/euckr.csv", {}, {"tags": [["사진", "카메라"], ["요리", "빵"]]}),
    ("single-files/quote.tsv", {}, {"title": ['"Al dente" means what', '"Proofing', "Rice", 'A 12" wok', "Oil"]}),
    (
        "single-files/pandas_default.json",
        {},
        {"question_id": ["1", "2", "3"], "tags": [["wok", "cast iron"], ["baker's yeast", "c++"], []]},
    ),
    ("single-files/float_ids.csv", {}, {"question_id": ["12", "13"], "tag_ids": [["3"], ["4"]]}),
    ("single-files/zh_punct.csv", {"label_separator": "punctuation"}, {"tags": [*ZH_LABELS, ["旅行"]]}),
    (
        "single-files/one_semicolon.csv",
        {"label_separator": "punctuation"},
        {"tags": [["bread", "yeast"]] * 8 + [["rice", "pan"]]},
    ),
    ("single-files/zh_wide.csv", {}, {"tags": ZH_LABELS}),
    ("single-files/zh_space.csv", {"label_separator": "space"}, {"tags": ZH_LABELS}),
    ("single-files/tuple.csv", {}, {"tags": [["wok", "cast iron"], ["baker's yeast", "c++"], []]}),
    ("single-files/np2.csv", {}, {"tags": [["wok", "iron"], ["3"], []]}),
    ("single-files/null.csv", {}, {"tags": [["wok", "iron"], [], [], []], "description": [""] * 4}),
    ("single-files/objs.jsonl", {}, {"tags": [["wok", "iron"], ["bread"]], "title": ["a wok", "b bread"]}),
    ("single-files/tag123.csv", {}, {"tags": [["wok", "iron"], ["bread", "yeast", "oven"]]}),
    ("single-files/onehot.csv", with_columns(tag_ids="wok,bread,rice"), {"tags": [["wok"], ["bread", "rice"]]}),
    ("single-files/onehot.csv", with_columns(tag_ids="wok..rice"), {"tags": [["wok"], ["bread", "rice"]]}),
]


@pytest.mark.parametrize(("name", "arguments", "expected"), QUESTION_CASES, ids=[case[0] for case in QUESTION_CASES])
def test_questions(name, arguments, expected):
    parsed = parse_files(MISREAD / name, **arguments)
    assert {column: parsed.get_column(column) for column in expected} == expected
    assert not parsed.rejects


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("headerless-row-taken-as-header/train.tsv", r"no header.*--column title=1"),
        ("headerless-tsv/train.txt", r"no header.*--column title=1"),
        ("single-files/cut.zip", "complete and readable"),
        ("single-files/bad.csv.xz", "complete and readable"),
        ("single-files/utf8_onebad_en.csv", r"not valid utf-8 at line 32\b.*--encoding"),
        ("single-files/inch.csv", "line 2 has an unclosed quote"),
        ("single-files/zh_punct.csv", "--label-separator .*punctuation"),
        ("single-files/one_semicolon.csv", "--label-separator .*punctuation"),
        ("single-files/zh_space.csv", "--label-separator space"),
    ],
)
def test_refusals(name, message):
    with pytest.raises(QtagError, match=message) as error:
        parse_files(MISREAD / name)
    assert "\n" not in str(error.value)


FOOD_PATHS = ["Food", "Food > Baking", "Food > Baking > Bread"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("single-files/tags_pandas.csv", FOOD_PATHS),
        ("single-files/tags_parent_float.csv", FOOD_PATHS),
        ("single-files/tags_zero.csv", FOOD_PATHS),
        ("skos-xl-labels/vocab.ttl", ["cereals", "cereals > barley"]),
        (
            "paths-ids-wrong-parent/tags.csv",
            ["Boats", "Boats > Parts", "Boats > Parts > Rudders", "Cars", "Cars > Parts", "Cars > Parts > Clutches"],
        ),
        (
            "paths-same-leaf-merged/tags.txt",
            [
                f"Pets{path}"
                for path in (
                    "",
                    " > Cats",
                    " > Cats > Feeding",
                    " > Cats > Other",
                    " > Dogs",
                    " > Dogs > Other",
                    " > Dogs > Walking",
                )
            ],
        ),
    ],
)
def test_tags(name, expected):
    parsed = parse_files(tags=[MISREAD / name])
    assert parsed.list_tag_paths() == expected
    assert all(len(tag.parent_ids) <= 1 for tag in parsed.catalogue.tags)
    assert parse_files(tags=[MISREAD / name], stored=parsed.catalogue.tags).catalogue.tags == parsed.catalogue.tags


def test_path_labels_create_a_hierarchy(tmp_path):
    assert parse_files(MISREAD / "path-labels-flat/train.tsv").list_tag_paths() == [
        "乐器",
        "乐器 > 吉他",
        "乐器 > 钢琴",
    ]
    content = "title,tags\na,Cats > Other\nb,Dogs > Other|Dogs\n"
    parsed = parse_content(tmp_path / "q.csv", content)
    assert parsed.list_tag_paths() == ["Cats", "Cats > Other", "Dogs", "Dogs > Other"]
    reparsed = parse_content(tmp_path / "q.csv", content, stored=parsed.catalogue.tags)
    assert (reparsed.rows, reparsed.catalogue.tags) == (parsed.rows, parsed.catalogue.tags)


def test_utf8_with_few_accents():
    assert parse_files(MISREAD / "single-files/utf8_read_as_1252.csv").rows[0]["title"] == "What about Eötvös balance"


def test_row_split_by_a_line_break_is_rejected():
    parsed = parse_files(MISREAD / "single-files/short.csv")
    assert parsed.get_column("question_id") == ["1", "3"]
    assert [row.reason for row in parsed.rejects] == ["fewer cells than columns"] * 2


def test_case_variants_are_one_tag():
    path = MISREAD / "case-variant-labels/questions.csv"
    assert [name.lower() for name in parse_files(path).list_tag_paths()] == ["compost", "lawn", "ponds", "roses"]
    assert len(parse_files(path, stored=[Tag("7", "cOmPoSt")]).catalogue) == 4
    late_tags = Catalogue([Tag("1", "Bees"), Tag("2", "IT"), Tag("3", "It")])
    assert late_tags.resolve_label_ids(pa.array([["label:BEES", "bees", "it"]])).to_pylist() == [["1", "1", "it"]]


def test_label_before_its_tag():
    directory = MISREAD / "label-before-its-tag"
    parsed = parse_files(directory / "questions.csv", [directory / "tags_day1.csv"])
    catalogue = parse_files(tags=[directory / "tags_day2.csv"], stored=parsed.catalogue.tags).catalogue
    indices = catalogue.resolve_labels(pa.array(parsed.get_column("tag_ids"))).values.tolist()
    assert (len(indices), indices.count(catalogue.index_by_id["5"])) == (125, 5)


def test_synonym_reversal():
    directory = MISREAD / "synonym-reversal-ignored"
    parsed = parse_files(directory / "questions.csv", [directory / "tags.csv", directory / "synonyms_old.csv"])
    catalogue = parse_files(tags=[directory / "synonyms_new.csv"], stored=parsed.catalogue.tags).catalogue
    indices = catalogue.resolve_labels(pa.array(parsed.get_column("tag_ids"))).values
    assert {catalogue.ids[index] for index in indices} == {"roses", "lawn", "compost", "ponds"}


def test_time_zones():
    with open(MISREAD / "time-zone-misread/first.csv") as file:
        texts = [row["updated_at"] for row in csv.DictReader(file)]
    texts += [f"2025/06/10 09:00 {zone}" for zone in ("JST", "CEST", "PDT", "UTC-3", "(UTC+08:00)", "+0800 CST", "UTC")]
    texts.append("Tue Jun 10 2025 09:00:00 GMT+0800 (China Standard Time)")
    expected_hours = [1, 3.5, 1, 0, 7, 16, 12, 1, 1, 9, 1]
    midnight = datetime(2025, 6, 10, tzinfo=UTC)
    assert [(parse_date(text, False) - midnight).total_seconds() / 3600 for text in texts] == expected_hours
    assert [parse_date(f"2025-06-10 09:00 {zone}", False) for zone in ("CST", "IST", "BST")] == [None] * 3


@pytest.mark.parametrize("name", ["garden [2025]", "which site?", "c# 100%", "a*b {c}", "v1.zip"])
def test_special_characters_in_paths(tmp_path, name):
    (directory := tmp_path / name).mkdir()
    (directory / f"{name}.csv").write_text("id,title\n1,wok\n")
    for location in (directory, directory / f"{name}.csv", directory / "*.csv"):
        assert parse_files(location).get_column("title") == ["wok"]
    archive = shutil.make_archive(str(tmp_path / f"{name} 2"), "zip", directory)
    assert parse_files(archive).get_column("title") == ["wok"]


def test_tags_file_among_question_files_is_refused(tmp_path):
    (tmp_path / "questions.csv").write_text("id,title\n1,a\n")
    (tmp_path / "tags.csv").write_text("id,name,description\n1,wok,A round pan\n")
    with pytest.raises(QtagError, match=r"tags\.csv looks like a tags file"):
        parse_files(tmp_path)


def test_dump_in_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "dump.zip", "w") as archive:
        for path in (MISREAD / "dump-folder-posts-with-deleted/dump").iterdir():
            archive.write(path, f"site/{path.name}")
            archive.writestr(f"__MACOSX/site/._{path.name}", b"\0")
    assert parse_files(tmp_path / "dump.zip").get_column("question_id") == ["1", "2"]


@pytest.mark.parametrize(
    ("name", "content", "options", "expected_tags"),
    [
        ("q.csv", 'id,title,tags\n1,a,"[{""id"": 1, ""name"": ""x, y""}]"\n2,b,[]\n', {}, [["x, y"], []]),
        ("q.csv", "id,title,tags\n1,a,\"[{'name': 'x', 'default': False}]\"\n", {}, [["x"]]),
        ("q.csv", 'id,title,node\n1,a,"{""title"": ""x y""}"\n', with_columns(tag_ids="node.title"), [["x y"]]),
        ("q.csv", 'id,title,tags\n1,a,"c(""x"", ""y z"")"\n2,b,x\n3,c,"c(""x"")"\n', {}, [["x", "y z"], ["x"], ["x"]]),
        ("q.csv", 'id,title,tags\n1,a,"{x,""y z"",NULL}"\n', {}, [["x", "y z"]]),
        ("q.csv", "id,title,tags\n1,a,null|java\n2,b,null\n3,c,\\N\n", {}, [["null", "java"], ["null"], []]),
        ("q.csv", "id,title,tags\n1,a,NA|EU\n2,b,NA\n", {}, [["NA", "EU"], ["NA"]]),
        ("q.csv", "id,title,tags\n1,a,3.0\n2,b,web\n", {}, [["3.0"], ["web"]]),
        ("q.csv", "id,title,label_0,label_1\n1,a,0,1\n", {}, [["label_1"]]),
        ("q.csv", "id,title,type,tags\n1,a,A,x\n2,b,C,y\n3,c,answer,z\n", {}, [["x"], ["y"]]),
        ("q.csv", "id,parent_id,title,body,tags\n1,,a,b,x\n2,1,,c,\n", {}, [["x"]]),
        ("q.csv", "id,title,body,tags\n1,a,b,x\n2,c\n3,d,e\n", {}, [["x"], [], []]),
        ("q.csv", "id,title,tags\n1,a,Food > Cast iron\n", {}, [["Cast iron"]]),
        ("q.txt", "2\ta b\n0\tc d\n", {"tags": [MISREAD / "pecos-text/labels.txt"]}, [["wind"], ["snow"]]),
        ("q.jsonl", '{"title": "a", "tags": [["x", 0.9], ["y", 1.0]]}', {}, [["x", "y"]]),
        ("q.json", '{"id": 1, "title": "site", "text": "about", "posts": [{"title": "a", "tags": "x"}]}', {}, [["x"]]),
        ("q.txt", "0::1.0,2::0.5\ta b\n\tc d\n", {}, [["0", "2"], []]),
        ("q.jsonl", '{"title": "a", "labels": {"nodes": [{"name": "x"}]}}', {}, [["x"]]),
        ("q.jsonl", '{"title": "a", "tags": [{"k": "x"}]}', with_columns(tag_ids="tags.k"), [["x"]]),
        ("q.json", '{"id": 1, "title": "a", "tags": [{"id": 2, "title": "x"}]}', {}, [["x"]]),
        ("q.json", '{"a": [{"title": "a", "tags": "x"}], "b": [{"title": "b", "tags": "y"}]}', {"sheet": "b"}, [["y"]]),
        (
            "q.json",
            json.dumps({"hits": {"hits": [{"_id": "1", "_source": {"title": "a", "tags": ["x"]}}]}}),
            with_columns(title="_source.title", tag_ids="_source.tags"),
            [["x"]],
        ),
    ],
)
def test_other_layouts(tmp_path, name, content, options, expected_tags):
    parsed = parse_content(tmp_path / name, content, **options)
    assert (parsed.get_column("tags"), parsed.rejects) == (expected_tags, [])


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("q.jsonl", '{"title": "a", "tags": [{"k": "x"}]}', {}, r"keys k has no id or name.*tag_ids=tags\.KEY"),
        ("q.jsonl", '{"title": {"en": "a", "de": "b"}}', {}, r"keys en, de has no text.*title=title\.KEY"),
        ("q.jsonl", '{"title": "a", "node": {"name": "x"}}', with_columns(tag_ids="node.nmae"), "no field 'node.nmae'"),
        ("q.json", '{"a": [{"title": "a"}, {"title": "c"}], "b": [{"title": "b"}]}', {}, r"\['a', 'b'\].*--sheet"),
        ("q.tsv", "Can I change my name?\tquestion\nIt crashes\tbug\n", {}, "no header"),
        ("q.tsv", "It crashes\tbug\tui\nCan I\tquestion\tcontent\n", {}, "no header"),
        ("tags.txt", "Food\n  Baking\n", {}, "no tags.name column"),
        ("q.tsv", "1\tHow do I season a wok?\n2\tWhy is my bread dense?\n", {}, "no header"),
    ],
)
def test_other_refusals(tmp_path, name, content, options, message):
    with pytest.raises(QtagError, match=message):
        parse_content(tmp_path / name, content, **options)
