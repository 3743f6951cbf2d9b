from collections import Counter

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from qtag.model.preparation.word_counts import count_words
from qtag.model.text.han import is_han
from qtag.model.text.tokenizer import Tokenizer
from qtag.schemas.settings import TextSettings

TEXT = st.text(st.one_of(st.characters(exclude_categories=()), st.sampled_from("<>&;#+. \n知乎问题abc")), max_size=80)


@given(st.lists(TEXT, max_size=5))
def test_count_words_equals_counter(titles):
    rows = Tokenizer(TextSettings(stem=False)).tokenize_batch(titles, titles).titles
    words = " ".join(rows).split()
    expected = Counter(words) + Counter("".join(word for word in words if len(word) > 1 and is_han(word)))
    counts = count_words(pa.array(rows, pa.string()))
    assert {row["word"]: row["count"] for row in counts.to_pylist()} == expected
