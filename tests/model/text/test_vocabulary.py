from qtag.model.text.batch import Batch
from qtag.model.text.vocabulary import UNKNOWN, Vocabulary


def test_vocabulary_encodes_an_unknown_chinese_word_as_characters():
    vocabulary = Vocabulary.from_counts({"学": 5, "习": 4, "wok": 3}, [])
    batch = Batch(["学习 wok pan"], [""])
    words = [vocabulary.words[index] for index in vocabulary.encode_batch(batch).values]
    assert words == ["学", "习", "wok", vocabulary.words[UNKNOWN]]
    assert vocabulary.count_unknown_words(batch).tolist() == [2]
