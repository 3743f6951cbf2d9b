import pytest

from qtag.model.text.tokenizer import Tokenizer
from qtag.schemas.settings import TextSettings


@pytest.fixture(scope="session")
def tokenize():
    """Return a function that gives the tokens of a title or a description, by default without stemming."""
    unstemmed_tokenizer = Tokenizer(TextSettings(stem=False))

    def tokenize_field(title="", description=None, tokenizer=unstemmed_tokenizer):
        batch = tokenizer.tokenize_batch([title], [description])
        return (batch.titles[0] if description is None else batch.descriptions[0]).split()

    return tokenize_field
