import sys

from qtag.model.text.batch import hash_tokens
from qtag.model.text.han import is_han


def test_hash_tokens_gives_a_character_one_hash_as_word_and_as_unit():
    assert hash_tokens(["学习"]).units.tolist() == hash_tokens(["学 习"]).words.tolist()


def test_hash_tokens_hashes_a_suffix_separately():
    tokens = hash_tokens(["custom~er custom custom~iz"])
    assert len({*tokens.words, *tokens.units}) == 1 and len(set(tokens.suffixes)) == 3


def test_hash_tokens_agrees_with_is_han_on_every_code_point():
    surrogates = range(0xD800, 0xE000)
    characters = [chr(code) for code in range(ord("!"), sys.maxunicode + 1) if code not in surrogates]
    assert hash_tokens([" ".join(characters)]).is_han.tolist() == list(map(is_han, characters))
