"""Text that is easy to misread, from `tests/data/misread` and of the same kinds, through trained models."""

import csv
import json
from itertools import product

import pyarrow as pa
import pytest
from support import QUICK_SETTINGS, ROOT, train_test_model

from qtag.model import load
from qtag.model.analysis.explanation import explain_suggestions
from qtag.model.predictor import Predictor
from qtag.model.preparation.builder import prepare_in_memory
from qtag.model.taxonomy.catalogue import Catalogue, Tag
from qtag.model.trained_model import TrainedModel

MISREAD = ROOT / "tests" / "data" / "misread"
CHINESE_TOPICS = ["买房", "猫", "钢琴", "上海", "A股", "Python", "iPhone", "CSS", "wok"]
CHINESE_TEMPLATES = ["{} 怎么入门？", "请教一个问题，{}应该怎么选", "晚上想了解{}", "{}需要准备什么", "海边的{}安全吗"]


def read_csv_rows(name):
    with (MISREAD / name).open(encoding="utf-8") as file:
        return [(row["title"], row.get("body"), row["tags"].split("|")) for row in csv.DictReader(file)]


def read_questions(name):
    rows = map(json.loads, (MISREAD / name).read_text("utf-8").splitlines())
    return [(row["title"], row["description"]) for row in rows]


def generate_rows(topics, templates):
    return [(template.format(topic), None, [topic]) for topic, template in product(topics, templates)]


def train_predictor(rows, directory, model="linear"):
    """Train on (title, description, tag names) rows, and return the predictor of the saved model."""
    titles, descriptions, labels = map(list, zip(*rows, strict=True))
    columns = {"title": titles, "description": pa.array(descriptions, pa.string()), "tag_ids": labels}
    questions = pa.table({"question_id": list(map(str, range(len(rows)))), "split": ["train"] * len(rows), **columns})
    catalogue = Catalogue(Tag(name, name) for name in sorted(set().union(*labels)))
    settings = QUICK_SETTINGS.with_overrides({"vectors.tokens": 0})
    dataset = prepare_in_memory(questions, catalogue, settings, str(directory / "dataset"))
    train_test_model(dataset, directory, model).save(str(directory / "model"))
    return load(directory / "model")


def get_first_tag(predictor, title, description=None):
    first, second, *_ = predictor.suggest(title, description)
    assert first["score"] > second["score"]
    return first["tag_id"]


@pytest.fixture(scope="module")
def chinese_predictor(tmp_path_factory):
    return train_predictor(generate_rows(CHINESE_TOPICS, CHINESE_TEMPLATES), tmp_path_factory.mktemp("chinese"))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("soft-hyphen-cuts-word/questions.jsonl", ["Python"]),
        ("traditional-chinese/questions.jsonl", ["买房", "猫"]),
        ("inline-image-hides-text/questions.jsonl", ["钢琴"]),
        ("unclosed-comment-hides-text/questions.jsonl", ["钢琴"]),
        ("single-files/base64_image.jsonl", ["wok"]),
    ],
)
def test_question_file_gets_expected_first_tags(chinese_predictor, name, expected):
    assert [get_first_tag(chinese_predictor, *question) for question in read_questions(name)] == expected


@pytest.mark.parametrize(
    ("name", "number", "rest"),
    [("Python", "3", "怎么安装"), ("iPhone", "15", "拍照怎么样"), ("CSS", "3", "动画怎么写")],
)
def test_version_number_is_read_as_with_a_space(chinese_predictor, name, number, rest):
    assert get_first_tag(chinese_predictor, f"{name}{number} {rest}") == name
    assert chinese_predictor.suggest(f"{name}{number} {rest}") == chinese_predictor.suggest(f"{name} {number} {rest}")


@pytest.mark.parametrize("title", ['<a href="#"></a>', "asdfghjkl", "12345", "Привет"])
def test_text_without_a_known_word_gets_no_tags(chinese_predictor, title):
    assert chinese_predictor.suggest(title) == []
    assert chinese_predictor.suggest(title, "钢琴")


def test_name_across_a_word_boundary_adds_no_score_and_is_not_explained(chinese_predictor):
    def explain_shanghai(title):
        predictor = Predictor(chinese_predictor.model, chinese_predictor.scoring.model_copy(update={"top_k": 20}))
        return next(tag for tag in explain_suggestions(predictor, title) if tag["tag_id"] == "上海")

    across, reordered, named = map(explain_shanghai, ["晚上海边散步安全吗", "海边晚上散步安全吗", "上海散步安全吗"])
    assert (across["why"]["names"], named["why"]["names"]) == ([], ["上海"])
    assert across["score"] == pytest.approx(reordered["score"], abs=0.005)


def test_new_tag_is_matched_by_its_name_but_not_by_a_shared_stem(blend_directory, site):
    catalogue = Catalogue([*site.catalogue.tags, Tag("new", "customs")])
    predictor = Predictor(TrainedModel.open(blend_directory, catalogue))
    assert get_first_tag(predictor, "customs") == "new"
    assert "new" not in [tag["tag_id"] for tag in predictor.suggest("How do I use customers?")]


def test_sharp_before_a_digit_is_kept(tmp_path):
    predictor = train_predictor(read_csv_rows("sharp-lost-before-digit/questions.csv"), tmp_path)
    titles = ["how to sort list in C#10", "why parse error in C#8.0", "why parse error in C"]
    assert [get_first_tag(predictor, title) for title in titles] == ["c#", "c#", "c"]


def test_tag_names_with_one_stem_stay_distinct(tmp_path):
    topics = ["window", "windows", "testing", "tests"]
    rows = read_csv_rows("stemming-merges-tag-names/questions.csv") + generate_rows(topics, ["why {}", "cannot {}"] * 3)
    predictor = train_predictor(rows, tmp_path)
    names = ["iOS", "IO", *topics]
    assert [get_first_tag(predictor, f"why socket error in {name}") for name in names] == list(map(str.lower, names))


def test_thai_topic_word_predicts_its_tag(tmp_path):
    rows = read_csv_rows("single-files/thai.csv")
    predictor = train_predictor(rows[:500], tmp_path)
    assert [[get_first_tag(predictor, title)] for title, _, _ in rows[500:]] == [tags for _, _, tags in rows[500:]]


@pytest.mark.parametrize(
    ("topics", "templates", "test_template"),
    [
        (
            ["빵", "파이썬", "자동차"],
            ["{}을 어떻게 고르나요", "{}에 대해 질문", "좋은 {} 추천", "{}도 비싼가요"],
            "{}이랑 뭐가 좋아요",
        ),
        (
            ["りんご", "カメラ", "自動車"],
            ["{}はどこで買えますか", "{}の選び方", "安い{}を探す", "{}について"],
            "おすすめの{}ショップ",
        ),
    ],
    ids=["korean", "japanese"],
)
def test_topic_with_an_unseen_suffix_predicts_its_tag(tmp_path, topics, templates, test_template):
    predictor = train_predictor(generate_rows(topics, templates), tmp_path)
    assert [get_first_tag(predictor, test_template.format(topic)) for topic in topics] == topics


def test_german_inflections_and_compounds_predict_their_tag(tmp_path):
    templates = [
        "Wo finde ich etwas über das Thema {} und was kostet das?",
        "Welche Erfahrungen habt ihr mit {} gemacht?",
        "Ich suche seit Wochen nach einer Anleitung für {}",
        "Warum ist {} eigentlich so teuer geworden?",
    ]
    predictor = train_predictor(generate_rows(["Fahrrad", "Haus", "Versicherung"], templates), tmp_path)
    expected = {"Häuser": "Haus", "Fahrradreifen": "Fahrrad", "Versicherungskosten": "Versicherung"}
    assert predictor.context.tokenizer.lexicon.languages == ("de",)
    assert {word: get_first_tag(predictor, f"Warum {word}?") for word in expected} == expected
    assert explain_suggestions(predictor, "Fahrradreifen")[0]["why"]["phrases"] == ["fahrrad"]


def test_thirty_questions_generalize_to_a_derived_word_without_a_description(tmp_path):
    rows = [row for row in read_csv_rows("single-files/thirty.csv") if "breadish" not in row[0]]
    first, *_ = train_predictor(rows, tmp_path, "blend").suggest("my breadish loaf")
    assert first["tag_id"] == "bread" and first["score"] > 0.3
