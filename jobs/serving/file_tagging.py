"""Tags the questions of files in batches, without a JVM, and writes one file of predictions."""

import datetime
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from qtag.jobs.ingestion.inputs import Inputs
from qtag.jobs.runtime.result import Result, format_counts
from qtag.jobs.serving.prediction_files import SCHEMA, PredictionWriter, get_writer_class
from qtag.jobs.serving.question_reader import QuestionBatch, QuestionReader
from qtag.model.numeric.ranking import NO_TAG
from qtag.model.predictor import Predictor
from qtag.model.runtime import files
from qtag.schemas.errors import QtagError

_BULK_BATCH_COUNT = 4  # a smaller input does not repay the start-up time of bulk scoring


@dataclass(frozen=True)
class FileResult(Result):
    output: str
    model_version: str
    read: int  # tagged + skipped + rejected
    tagged: int
    skipped: int  # deleted, or with no tag to suggest
    rejected: int
    rejected_by_reason: dict[str, int]

    def format_text(self) -> str:
        counts = format_counts(read=self.read, tagged=self.tagged, skipped=self.skipped, rejected=self.rejected)
        reasons = [f"  rejected: {count:,} with {reason}" for reason, count in self.rejected_by_reason.items()]
        return "\n".join([f"Questions: {counts}, by {self.model_version}.", *reasons, f"Tags: {self.output}"])


def _write_predictions(predictor: Predictor, batches: Iterable[QuestionBatch], writer: PredictionWriter) -> int:
    """Return the number of questions that got at least one tag."""

    def encode_texts(texts: Iterable[str]) -> pa.Array:
        return pa.array(list(map(writer.encode_text, texts)), pa.string())

    tag_ids, names = encode_texts(predictor.catalogue.ids), encode_texts(tag.name for tag in predictor.catalogue.tags)
    constants = writer.encode_text(predictor.model.manifest.version), datetime.datetime.now(datetime.UTC).date()
    tagged_count = 0
    for index, batch in enumerate(batches):
        if index == _BULK_BATCH_COUNT:
            predictor.model.tagger.prepare_for_bulk_scoring()
        ranking = predictor.predict(batch.titles, batch.descriptions).ranking
        is_tag = ranking.tags != NO_TAG
        (rows, ranks), tags = np.nonzero(is_tag), ranking.tags[is_tag]
        columns = [
            encode_texts(batch.question_ids).take(rows),
            (ranks + 1).astype(np.int32),
            tag_ids.take(tags),
            names.take(tags),
            ranking.scores[is_tag],
            predictor.acceptance.accept(ranking)[is_tag],
            *(pa.repeat(value, len(rows)) for value in constants),
        ]
        writer.write_batch(pa.record_batch(columns, schema=SCHEMA))
        tagged_count += int(is_tag.any(1).sum())
    return tagged_count


def _check_output(output: str, reader: QuestionReader) -> None:
    filesystem, path = files.get_filesystem(output)
    if filesystem.isdir(path):
        raise QtagError(f"--output {output} is a directory. Name a file.")
    if reader.contains_file(output):
        raise QtagError(f"--output {output} is one of the input files, which it would replace. Name another file.")


def tag_files(predictor: Predictor, inputs: Inputs, output: str, max_rejected_share: float) -> FileResult:
    """`output` is replaced only if every input was read, and at most `max_rejected_share` of the rows are invalid."""
    writer_class, reader = get_writer_class(output), QuestionReader(inputs)
    _check_output(output, reader)
    with files.create_file(output) as file, closing(writer_class(file)) as writer:
        tagged_count = _write_predictions(predictor, reader.iter_batches(), writer)
        reader.check_rejected_share(max_rejected_share)
    rejected_count = reader.reject_counts.total()
    return FileResult(
        output=output,
        model_version=predictor.model.manifest.version,
        read=reader.row_count,
        tagged=tagged_count,
        skipped=reader.row_count - tagged_count - rejected_count,
        rejected=rejected_count,
        rejected_by_reason=dict(reader.reject_counts),
    )
