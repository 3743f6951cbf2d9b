"""Helpers that run commands on a JobContext."""

import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from support import read_export, write_jsonl

from qtag.jobs.ingest import ingest
from qtag.jobs.ingestion.inputs import Inputs
from qtag.jobs.train import train
from qtag.model.runtime.runner import Runner


def override_settings(job, **values):
    """A keyword's `__` stands for the dot in a setting's key."""
    job.settings = job.settings.with_overrides({key.replace("__", "."): value for key, value in values.items()})


def ingest_rows(job, questions=(), tags=(), feedback=(), **flags):
    with tempfile.TemporaryDirectory() as directory:
        files = {
            kind: [write_jsonl(f"{directory}/{kind}.jsonl", rows)]
            for kind, rows in (("questions", questions), ("tags", tags), ("feedback", feedback))
            if rows
        }
        return ingest(job, Inputs(**files, **flags))


def train_version(job, model):
    """Train without Spark, and return the new model version."""
    override_settings(job, train__model=model)
    return train(job, Runner()).model_version


def read_accepted_pairs(store):
    accepted = read_export(store, "predictions").query("accepted")
    return set(zip(accepted.question_id, accepted.tag_id, strict=True))


def apply_changes(pairs, changes):
    """Return the (question_id, tag_id) pairs after an export's `changes`, each of which must have an effect."""
    added, removed = (
        {(row.question_id, row.tag_id) for row in changes.itertuples() if row.action == action}
        for action in ("add", "remove")
    )
    assert len(added) + len(removed) == len(changes) and not added & pairs and removed <= pairs
    return (pairs - removed) | added


def find_files_containing(directory, text):
    """Return the files that contain `text`, in their bytes or, for Parquet, in their decoded rows."""

    def contains_text(path):
        if text.encode() in path.read_bytes():
            return True
        return path.suffix == ".parquet" and text in str(pq.ParquetFile(path).read().to_pylist())

    return [
        path.relative_to(directory) for path in Path(directory).rglob("*") if path.is_file() and contains_text(path)
    ]
