import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtag.model.text.han import is_han
from qtag.model.text.lexicon import FORMAT_1_LEXICON
from qtag.model.text.tokenizer import Tokenizer, build_dictionary
from qtag.schemas.settings import TextSettings

TEXT = st.text(st.one_of(st.characters(exclude_categories=()), st.sampled_from("<>&;#+. \n知乎问题abc")), max_size=80)


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("C++, C#, F# or .NET? node.js 3.11", "c++ c# f# or .net node.js 3.11"),
        ("List<String> when a < b", "list string when a b"),
        ("Tom &amp; Jerry&#39;s a&copy=1", "tom jerry s a copy 1"),
        ("如何学习Ｐｙｔｈｏｎ和C++？", "如何 学习 python 和 c++"),
        ("Привет crème ラーメンが हिन्दी", "привет crème ラー ーメ メン が हिन्दी"),
        ("Python을 빵을 ขนมปัง", "python 을 빵 빵을 ขน นม มปั ปัง"),
        ("C#10 F#8.0 C++20 .NET6 vue.js3 issue#10", "c# 10 f# 8.0 c++ 20 .net 6 vue.js 3 issue 10"),
        ("Python3.11 iPhone15Pro h2o B12 3fa9c1", "python 3.11 iphone 15 pro h2o b12 3fa9c1"),
        ("w34 w12", "w34 w12"),
        ("?!… 🙂", ""),
    ],
)
def test_tokenizer_splits_titles(tokenize, title, expected):
    assert tokenize(title) == expected.split()


def test_dictionary_keeps_tag_names_and_user_words_as_single_tokens(tokenize):
    tokenizer = Tokenizer(TextSettings(), build_dictionary(["天使投资人（人物）"], ["蓝瘦香菇"]))
    assert "天使投资人" not in tokenize("我是天使投资人")
    assert {"天使投资人", "蓝瘦香菇"} <= set(tokenize("天使投资人也蓝瘦香菇", tokenizer=tokenizer))


def test_rjieba_agrees_with_jieba(tokenize, site):
    titles = [title for title in site.questions["title"].to_pylist() if is_han(title)]
    reference = Tokenizer(TextSettings(segmenter="jieba", stem=False))
    is_equal = [tokenize(title) == tokenize(title, tokenizer=reference) for title in titles]
    assert len(is_equal) > 300 and np.mean(is_equal) > 0.99


@given(TEXT, TEXT)
def test_tokenizer_output_has_consistent_word_and_unit_counts(title, description):
    tokenizer = Tokenizer(TextSettings())
    batch = tokenizer.tokenize_batch([title], [description])
    words = f"{batch.titles[0]} {batch.descriptions[0]}".split()
    assert batch.word_counts.tolist() == [len(words)]
    assert len(batch.tokens.units) == sum(len(word) if is_han(word) else 1 for word in words)
    cleaned_title, _ = tokenizer.clean_question(title, None)
    assert " ".join(word.token for word in tokenizer.split_words(cleaned_title)) == batch.titles[0]


def test_stemming_merges_inflections_but_not_derivations_or_acronyms():
    tokenize = Tokenizer(TextSettings()).tokenize
    assert tokenize("eggs baked running berries customers studies") == tokenize("egg baking run berry customer study")
    assert len(set(tokenize("customs customers university universe organ organization ios io").split())) == 8


def test_format_1_lexicon_selects_the_tokens_of_format_1():
    tokenizer = Tokenizer(TextSettings(), lexicon=FORMAT_1_LEXICON)
    assert tokenizer.tokenize("customers iOS Python3 貓 빵을 ขนมปัง") == "custom io python3 貓 빵을 ขนมปัง"


@given(st.text(st.characters(max_codepoint=127), max_size=60))
def test_ascii_fast_path_equals_general_path(text):
    tokenizer = Tokenizer(TextSettings(stem=False))
    assert tokenizer.tokenize(f"{text} é") == f"{tokenizer.tokenize(text)} é".lstrip()
