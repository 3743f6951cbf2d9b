"""Synthetic sites shaped like the PROFIT paper's Dataset II, for speed benchmarks. Must not import Spark or qtag.jobs."""

from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from common import Site

from qtag.model.synthetic.site import BLOCK_ROWS, SyntheticSite

TAG_COUNT = 13_258
TRAINING_QUESTION_COUNT = 70_000
# A network's speed does not depend on how well it is trained.
SHORT_TRAINING: dict[str, Any] = {"train.max_steps": 60, "vectors.tokens": 0, "blend.held_out_questions": 3000}
PAPER_LAYER_SIZES: dict[str, Any] = {
    "vectors.width": 256,
    "network.filters": 256,
    "network.widths": [2, 3, 4, 5, 7],
    "network.hidden": 1024,
}
_FIRST_TRAINING_BLOCK = 10_000
_VALIDATION_QUESTION_COUNT = 1000


def generate_training_site(
    work_directory: Path, language: str, question_count: int = TRAINING_QUESTION_COUNT, tag_count: int = TAG_COUNT
) -> Site:
    """Generate questions to train on. They come from other blocks than the questions that `qtag synth` writes."""
    generator = SyntheticSite(tag_count, language, 0)
    blocks = [
        generator.generate_block(_FIRST_TRAINING_BLOCK + index) for index in range(ceil(question_count / BLOCK_ROWS))
    ]
    questions = pa.Table.from_batches(blocks).slice(0, question_count)
    splits = pa.array(np.where(np.arange(len(questions)) < _VALIDATION_QUESTION_COUNT, "validation", "train"))
    name = f"synthetic-{language}-{question_count}-{tag_count}"
    return Site(name, questions.append_column("split", splits), generator.build_catalogue(), work_directory)
