import pytest

from qtag.model.text.batch import Batch
from qtag.model.text.name_matching import NAME_FEATURES, NameIndex
from qtag.model.text.vocabulary import Vocabulary


def test_match_names_finds_names_aliases_and_nested_names():
    names = [["cast iron"], ["iron"], ["wok", "炒 锅"], ["rice"], []]
    index = NameIndex(names, Vocabulary.from_counts({"cast": 3, "iron": 9, "wok": 2}, []))
    tags, features = index.match_names(Batch(["a cast iron pan"], ["或者 炒锅"]))
    matches = {
        tag: dict(zip(NAME_FEATURES, row, strict=True))
        for tag, row in zip(tags[0], features[0], strict=True)
        if tag >= 0
    }
    assert set(matches) == {0, 1, 2}
    assert [matches[tag]["whole_in_title"] for tag in range(3)] == [1, 1, 0]
    assert matches[2]["whole_in_text"] == 1
    assert [matches[tag]["inside_longer_name"] for tag in range(3)] == [0, 1, 0]


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("how do i write a python script", []),
        ("python 里 x 和 y 怎么 交换", []),
        ("如何 补充 维生素 c", []),
        ("晚上 海边 散步 安全 吗", []),
        ("custom~er", []),
        ("custom", ["custom"]),
        ("a 股 怎么 买", ["a 股"]),
        ("上海市 的 中文 字体 设计", ["上海", "中文字体设计"]),
    ],
)
def test_lone_letter_and_pair_across_words_match_no_name(title, expected):
    names = ["a 股", "x 是 个 怎样 的 人", "c 编程语言", "c", "custom", "上海", "中文字体设计"]
    vocabulary = Vocabulary.from_counts(dict.fromkeys("股是个怎样的人编程语言", 100), [])
    (tags,) = NameIndex([[name] for name in names], vocabulary).find_best_tags(Batch([title], [""]))
    assert [names[tag] for tag in sorted(tags) if tag >= 0] == expected
