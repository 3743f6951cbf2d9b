"""A network's hyperparameters, and the encoding of its inputs. Does not import torch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from qtag.model.data.feature_context import FeatureContext
from qtag.model.numeric.ragged import Ragged
from qtag.model.numeric.ranking import NO_TAG
from qtag.model.text.batch import Batch
from qtag.model.text.name_matching import NameMatches
from qtag.schemas.settings import GraphMode, Settings

MAX_NAME_WORDS = 5


@dataclass(frozen=True)
class NetworkConfig:
    """The defaults are those of the PROFIT paper. Saved models store the field names."""

    width: int  # of a word vector
    filters: int = 256  # for each window width
    widths: tuple[int, ...] = (2, 3, 4, 5, 7)  # of the convolution windows
    hidden: int = 1024
    attention: int = 200
    dropout: float = 0.5
    word_dropout: float = 0.0
    title_words: int = 30
    description_words: int = 150
    description: bool = True
    graph: GraphMode = "top-down"
    # Apply batch norm after pooling, which needs no padding and makes the backward pass sparse.
    pool_first: bool = False
    # Keep tag vectors at `width`, add a learned vector to each, and project the question to that width.
    narrow_tags: bool = False
    # Add the weighted mean of the question's word vectors, which is similar to the tag names even before training.
    word_mean: bool = False
    subwords: bool = False
    name_matches: bool = False
    epochs: int = 20
    batch_size: int = 128
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    one_cycle: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "widths", tuple(self.widths))

    @property
    def field_count(self) -> int:
        """The number of text fields that the network reads: the title, and optionally the description."""
        return 1 + self.description

    def with_overrides(self, settings: Settings) -> Self:
        """Return a copy with every hyperparameter that `settings` specifies."""
        overrides = settings.network.model_dump(exclude_none=True, exclude={"table_megabytes"})
        overrides |= settings.train.model_dump(exclude_none=True, include={"epochs", "batch_size", "learning_rate"})
        return replace(self, **overrides)


class NetworkInputs(NamedTuple):
    fields: list[Ragged]  # word indices of the titles and, if `config.description`, of the descriptions
    matches: NameMatches | None


def encode_inputs(batch: Batch, context: FeatureContext, config: NetworkConfig) -> NetworkInputs:
    """Return the truncated word indices of `batch` and, if `config.name_matches`, its matches with trained tags' names."""
    words = batch.get_cached(context.vocabulary.encode_batch)
    title_rows = np.arange(len(batch)) * 2
    fields = [words.take_rows(title_rows, config.title_words)]
    if config.description:
        # The title replaces an empty description.
        has_description = words.lengths[1::2] > 0
        fields.append(words.take_rows(title_rows + has_description, config.description_words))
    if not config.name_matches:
        return NetworkInputs(fields, None)
    tags, features = batch.get_cached(context.name_index.match_names)
    return NetworkInputs(fields, NameMatches(np.where(tags < context.trained_tag_count, tags, NO_TAG), features))


def create_thread_safe_encoder(context: FeatureContext, config: NetworkConfig) -> Callable[[Batch], NetworkInputs]:
    """Return `encode_inputs` for `context` and `config`, as a function that several threads may call."""
    if config.name_matches:
        _ = context.name_index  # build it in this thread, since the segmenter and the stemmer are not thread-safe
    return partial(encode_inputs, context=context, config=config)
