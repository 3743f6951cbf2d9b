"""Replays se-physics-titles night by night: false alarms, delivered precision, and alarms on two corrupted nights."""

import datetime
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from common import create_parser, log_progress

from qtag.jobs.evaluate import NightlyResult, evaluate_night
from qtag.jobs.ingest import ingest
from qtag.jobs.ingestion.inputs import Inputs
from qtag.jobs.prepare import prepare
from qtag.jobs.promote import promote
from qtag.jobs.runtime.context import JobContext
from qtag.jobs.tag import tag
from qtag.jobs.train import train
from qtag.model.runtime.formatting import format_table
from qtag.model.runtime.runner import Runner
from qtag.schemas.settings import Settings

TARGET_PRECISION = 0.8
_SETTINGS = Settings().with_overrides({"scoring.target_precision": TARGET_PRECISION})


def ingest_table(job: JobContext, questions: pa.Table, tags_file: Path | None = None) -> None:
    path = f"{job.store.uri}-input.parquet"
    pq.write_table(questions, path)
    ingest(job, Inputs([path], [str(tags_file)] if tags_file else []))


def open_store_copy(source_directory: Path, name: str) -> JobContext:
    directory = source_directory.with_name(name)
    shutil.rmtree(directory, ignore_errors=True)
    return JobContext(str(shutil.copytree(source_directory, directory)), _SETTINGS)


def create_initial_store(directory: Path, questions: pa.Table, tags_file: Path) -> None:
    """Train the default model and publish it, unless the store is cached."""
    job = JobContext(str(directory), _SETTINGS)
    if not job.store.list_model_versions():
        ingest_table(job, questions, tags_file)
        prepare(job)
        train(job, Runner())
    promote(job)
    print(tag(job).format_text(), flush=True)


def replay_night(
    job: JobContext, date: datetime.date, questions: pa.Table, tags_file: Path | None = None
) -> NightlyResult:
    ingest_table(job, questions, tags_file)
    tag(job, date)
    result = evaluate_night(job, date)
    log_progress(date, result.questions, result.metrics, result.alarms)
    return result


def replace_column(table: pa.Table, name: str, values: Any) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, values)


def summarize_nights(name: str, nights: list[NightlyResult]) -> dict[str, Any]:
    def compute_weighted_mean(key: str, weights: list[int]) -> float | None:
        values = [night.metrics[key] or 0 for night in nights]
        return float(np.average(values, weights=weights)) if sum(weights) else None

    question_counts = [night.questions for night in nights]
    accepted_counts = [night.metrics["accepted_tags"] for night in nights]
    return {
        "input": name,
        "nights": len(nights),
        "questions": sum(question_counts),
        "F_rank": compute_weighted_mean("f_rank", question_counts),
        "accepted tags": sum(accepted_counts),
        "precision": compute_weighted_mean("precision", accepted_counts),
        "coverage": compute_weighted_mean("coverage", question_counts),
        "alarms": [alarm.kind for night in nights for alarm in night.alarms],
    }


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--first-night", type=datetime.date.fromisoformat, default=datetime.date(2018, 3, 1))
    parser.add_argument("--nights", type=int, default=30)
    parser.add_argument("--history", type=int, default=20_000, help="how many earlier questions to start with")
    arguments = parser.parse_args()
    physics, cooking, first_night = (
        arguments.data / "se-physics-titles",
        arguments.data / "se-cooking",
        arguments.first_night,
    )
    questions = pq.read_table(physics / "questions.parquet").sort_by("created_at")
    dates = questions["created_at"].cast(pa.date32())
    initial_store = arguments.work.resolve() / f"nights-{first_night}-{arguments.history}" / "initial"
    initial_store.parent.mkdir(parents=True, exist_ok=True)
    history = questions.filter(pc.less(dates, first_night))[-arguments.history :]
    create_initial_store(initial_store, history, physics / "tags.parquet")

    night = questions.filter(pc.equal(dates, first_night))
    shuffled = replace_column(night, "tag_ids", night["tag_ids"].take(np.random.default_rng(0).permutation(len(night))))
    # Titles only and under the night's own ids, so that only the topic differs.
    off_topic = pq.read_table(cooking / "questions.parquet", columns=["title", "tag_ids"])[: len(night)]
    off_topic = off_topic.append_column("question_id", night["question_id"])
    rows = []
    for name, table, tags_file in (("shuffled", shuffled, None), ("cooking", off_topic, cooking / "tags.parquet")):
        result = replay_night(open_store_copy(initial_store, name), first_night, table, tags_file)
        rows.append(summarize_nights(name, [result]))

    job = open_store_copy(initial_store, "replay")
    nights = [
        replay_night(job, date, questions.filter(pc.equal(dates, date)))
        for date in (first_night + datetime.timedelta(index) for index in range(arguments.nights))
    ]
    print(format_table([summarize_nights("as posted", nights), *rows]))


if __name__ == "__main__":
    main()
