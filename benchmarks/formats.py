"""Time and memory of `ingest` for each input format, at --questions rows and at ten times as many."""

import shutil
from functools import partial
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pandas as pd
from common import create_parser, log_progress
from resource_usage import measure_usage
from synthetic import generate_training_site

from qtag.jobs.ingest import ingest
from qtag.jobs.ingestion.inputs import Inputs
from qtag.jobs.runtime.context import JobContext
from qtag.model.runtime.formatting import format_table


def write_stack_exchange_xml(questions: pd.DataFrame, path: Path) -> None:
    lines = (
        f"<row Id={quoteattr(question_id)} Title={quoteattr(title)} Body={quoteattr(body)} Tags={quoteattr(tags)} />\n"
        for question_id, title, body, tags in questions.values
    )
    path.write_text("".join(lines))


def write_fasttext(questions: pd.DataFrame, path: Path) -> None:
    lines = (
        f"__label__{tags.replace('|', ' __label__')} {title} {body}\n" for _, title, body, tags in questions.values
    )
    path.write_text("".join(lines))


WRITER_BY_SUFFIX = {
    "parquet": pd.DataFrame.to_parquet,
    "csv": partial(pd.DataFrame.to_csv, index=False),
    "csv.gz": partial(pd.DataFrame.to_csv, index=False, compression={"method": "gzip", "compresslevel": 1}),
    "jsonl": partial(pd.DataFrame.to_json, orient="records", lines=True),
    "json": partial(pd.DataFrame.to_json, orient="records"),
    "xlsx": partial(pd.DataFrame.to_excel, index=False),
    "xml": write_stack_exchange_xml,
    "txt": write_fasttext,
}


def measure_format(questions: pd.DataFrame, suffix: str, work_directory: Path) -> dict[str, object]:
    """Ingest a tenth of `questions`, and then all of them, each into an empty store."""
    store, input_file = work_directory / "store-formats", work_directory / f"questions.{suffix}"
    row: dict[str, object] = {"format": suffix}
    for row_count in (len(questions) // 10, len(questions)):
        shutil.rmtree(store, ignore_errors=True)
        WRITER_BY_SUFFIX[suffix](questions[:row_count], input_file)
        usage = measure_usage(lambda: ingest(JobContext(str(store)), Inputs([str(input_file)])))
        row |= {f"{row_count:,}: {name}": value for name, value in usage.items()}
    log_progress(row)
    return row


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--questions", type=int, default=10_000)
    arguments = parser.parse_args()
    site = generate_training_site(arguments.work, "en", 10 * arguments.questions, tag_count=1000)
    questions = site.questions.select(["question_id", "title", "description", "tag_ids"]).to_pandas()
    questions = questions.assign(tag_ids=questions.tag_ids.map("|".join), description=questions.description.fillna(""))
    measure_format(questions, "csv", arguments.work)  # warms up the JVM
    print(format_table([measure_format(questions, suffix, arguments.work) for suffix in WRITER_BY_SUFFIX]))


if __name__ == "__main__":
    main()
