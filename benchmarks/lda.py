"""Compares `l-lda` with tomotopy's labelled LDA: the same number of Gibbs sweeps, from tokenized text, on one thread."""

import shutil
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import TOP_K, Site, create_parser, measure_f_rank, to_tag_matrix

from qtag.model.runtime.formatting import format_table
from qtag.model.runtime.runner import Runner
from qtag.model.taggers.base import FitContext
from qtag.model.taggers.lda.tagger import LabelledLda
from qtag.schemas.settings import Settings

TEST_ROW_COUNT = 300  # tomotopy's inference is slow


class Measurement(NamedTuple):
    f_rank: float
    training_seconds: float
    tagging_seconds: float


def read_site_sample(data_directory: Path, work_directory: Path) -> Site:
    """Return se-cooking's training split and its first TEST_ROW_COUNT test questions, with an empty cache."""
    site = Site.from_directory(data_directory / "se-cooking", work_directory)
    splits = np.array(site.questions["split"].to_pylist())
    is_selected = splits == "train"
    is_selected[np.flatnonzero(splits == "test")[:TEST_ROW_COUNT]] = True
    shutil.rmtree(work_directory / "lda", ignore_errors=True)
    return Site("lda", site.questions.filter(is_selected), site.catalogue, work_directory)


def measure_qtag(site: Site, settings: Settings) -> Measurement:
    dataset, test = site.prepare_dataset(settings), site.select_split("test")
    batch = dataset.context.tokenizer.tokenize_batch(test.titles, test.descriptions)
    # l-lda has no members and no warm start, so it never calls open_model.
    fit_context = FitContext(settings, str(site.cache_directory / "checkpoints"), open_model=None)  # type: ignore[arg-type]
    start_time = time.perf_counter()
    tagger = LabelledLda(dataset.context, LabelledLda.fit(dataset, Runner(), fit_context))
    fit_end_time = time.perf_counter()
    f_rank = measure_f_rank(tagger.rank_tags(batch, TOP_K).tags, test.labels)
    return Measurement(f_rank, fit_end_time - start_time, time.perf_counter() - fit_end_time)


def measure_tomotopy(site: Site, settings: Settings) -> Measurement:
    (run,) = site.train_peer("tomotopy", [{"iterations": settings.lda.iterations}])
    f_rank = measure_f_rank(to_tag_matrix(run["test"]), site.select_split("test").labels)
    return Measurement(f_rank, run["training_seconds"], run["test_seconds"])


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    site, settings = read_site_sample(arguments.data, arguments.work), Settings().with_overrides({"vectors.tokens": 0})
    measure_qtag(site, settings)  # compiles the numba kernels
    row_names = ("F_rank", "training s", f"tagging {TEST_ROW_COUNT} questions, s")
    values = zip(row_names, measure_qtag(site, settings), measure_tomotopy(site, settings), strict=True)
    rows = [
        {"": name, "l-lda": qtag_value, "tomotopy": peer_value, "ratio": peer_value / qtag_value}
        for name, qtag_value, peer_value in values
    ]
    print(format_table(rows))


if __name__ == "__main__":
    main()
