"""Loads and runs a pretrained sentence encoder."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from qtag.model.runtime.arrays import Array
from qtag.schemas.errors import QtagError


@lru_cache(maxsize=1)
def load_encoder(name: str) -> Any:
    """Return the SentenceTransformer with this Hugging Face name, or in this directory."""
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise QtagError('The sentence encoder is not installed. Run `pip install ".[encoder]"`.') from None
    try:
        return SentenceTransformer(name)
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise QtagError(
            f"Cannot load the encoder {name!r}: {cause} Specify a Hugging Face model name or a directory."
        ) from None


def embed_texts(encoder: Any, texts: Sequence[str], max_tokens: int) -> Array:
    """Return a unit-length embedding of the first `max_tokens` tokens of each text."""
    encoder.max_seq_length = max_tokens
    return encoder.encode(list(texts), batch_size=64, normalize_embeddings=True, show_progress_bar=False)
