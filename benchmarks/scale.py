"""Time and memory of `ingest` and `tag` as the corpus grows, and of a nightly run that updates 1% of it."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common import create_parser, log_progress
from pyspark.sql import functions as F
from resource_usage import measure_usage
from stores import deploy_model, generate_inputs
from synthetic import SHORT_TRAINING, TAG_COUNT, TRAINING_QUESTION_COUNT, generate_training_site

from qtag.jobs.ingest import ingest
from qtag.jobs.ingestion.inputs import Inputs
from qtag.jobs.runtime.context import JobContext
from qtag.jobs.spark.conversion import to_spark_uri
from qtag.jobs.tag import tag
from qtag.model.runtime.formatting import format_table

MINIMAL_TRAINING = SHORT_TRAINING | {"linear.negatives": 0.1, "train.max_steps": 5}


def write_edits(job: JobContext, output_directory: Path) -> Inputs:
    """Write new titles for 1% of the stored questions."""
    sample = job.tables.read_questions().rows.where(F.xxhash64("question_id") % 100 == 0)
    edits = sample.select("question_id", F.concat("title", F.lit("呢")).alias("title"))
    edits.write.parquet(to_spark_uri(str(output_directory.resolve())), mode="overwrite")
    return Inputs([str(output_directory)])


def measure_steps(
    job: JobContext, inputs: Inputs, model_directory: str, work_directory: Path
) -> Iterator[tuple[str, dict[str, float]]]:
    """Yield the name and resource usage of each step, starting from an empty store."""
    yield "ingest", measure_usage(lambda: ingest(job, inputs))
    deploy_model(job, model_directory)
    yield "tag", measure_usage(lambda: tag(job))
    edits = write_edits(job, work_directory / "edits")
    counts: dict[str, Any] = {}
    yield "ingest 1%", measure_usage(lambda: counts.update(updated=ingest(job, edits).updated))
    yield "tag 1%", measure_usage(lambda: counts.update(tagged=tag(job).tagged))
    assert counts["tagged"] == counts["updated"], f"expected only the updated questions to be tagged, got {counts}"


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000_000, 3_000_000, 10_000_000])
    parser.add_argument("--tags", type=int, default=TAG_COUNT)
    parser.add_argument("--rough", action="store_true", help="shorten the training further, for a very large --tags")
    arguments, rows = parser.parse_args(), []
    training_size, overrides = (
        (20_000, MINIMAL_TRAINING) if arguments.rough else (TRAINING_QUESTION_COUNT, SHORT_TRAINING)
    )
    site = generate_training_site(arguments.work, "zh", training_size, arguments.tags)
    model_directory = site.train_model("blend", overrides)
    del site  # its questions would count towards the driver's memory
    for size in arguments.sizes:
        store = arguments.work / f"store-zh-{size}-{arguments.tags}"
        shutil.rmtree(store, ignore_errors=True)
        inputs = generate_inputs(arguments.work, "zh", size, arguments.tags)
        for step, usage in measure_steps(JobContext(str(store)), inputs, model_directory, arguments.work):
            rows.append({"questions": size, "step": step, **usage, "µs per stored question": usage["s"] / size * 1e6})
            log_progress(rows[-1])
    print(format_table(rows))


if __name__ == "__main__":
    main()
