"""Times `qtag prepare` without word vectors, against the same job with a row-by-row jieba UDF as its tokenizer."""

import copy
from unittest.mock import patch

from common import create_parser, measure_seconds
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from stores import open_synthetic_store

from qtag.jobs.experiments.datasets import write_examples
from qtag.jobs.prepare import prepare
from qtag.jobs.runtime.context import JobContext
from qtag.model.preparation.builder import FITTED_SPLITS, DatasetBuilder
from qtag.model.runtime import files
from qtag.model.runtime.formatting import format_table
from qtag.model.text.batch import Batch
from qtag.model.text.tokenizer import Tokenizer


class IdentityTokenizer:
    """Replaces the builder's tokenizer when the UDF has already tokenized the text."""

    def tokenize_batch(self, titles: list[str], descriptions: list[str]) -> Batch:
        return Batch(titles, descriptions, titles)


def write_examples_with_jieba(
    questions: DataFrame, builder: DatasetBuilder, directory: str, split_sizes: dict[str, int]
) -> None:
    """Replace `write_examples`, tokenizing each title and description in a plain Python UDF."""
    jieba_settings = builder.tokenizer.settings.model_copy(update={"segmenter": "jieba"})
    tokenizer = Tokenizer(jieba_settings, builder.tokenizer.dictionary_words)
    tokenize = F.udf(lambda text: tokenizer.tokenize(tokenizer.clean_question(None, text)[1]), "string", useArrow=False)
    tokenize = tokenize.asNondeterministic()  # otherwise Spark calls it twice per text: in a filter, and for the result
    identity_builder = copy.copy(builder)
    identity_builder.tokenizer = IdentityTokenizer()  # type: ignore[assignment]
    # One split at a time, because Spark does not push the split filter below a nondeterministic UDF.
    for split in FITTED_SPLITS:
        rows = questions.where(F.col("split") == split)
        rows = rows.withColumns({name: tokenize(name) for name in ("title", "description")})
        with patch("qtag.jobs.experiments.datasets.FITTED_SPLITS", [split]):
            write_examples(rows, identity_builder, directory, split_sizes)


def time_prepare_job(job: JobContext) -> float:
    files.remove_path(job.store.datasets)
    return measure_seconds(lambda: prepare(job))


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--questions", type=int, default=1_000_000)
    arguments = parser.parse_args()
    job = open_synthetic_store(arguments.work, "zh", arguments.questions)
    job.settings = job.settings.with_overrides({"vectors.tokens": 0})
    results = {"qtag, cold JVM, s": time_prepare_job(job), "qtag s": time_prepare_job(job)}
    with patch("qtag.jobs.prepare.write_examples", write_examples_with_jieba):
        results["jieba UDF s"] = time_prepare_job(job)
    print(format_table([results | {"ratio": results["jieba UDF s"] / results["qtag s"]}]))


if __name__ == "__main__":
    main()
