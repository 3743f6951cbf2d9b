"""`qtag erase`: deletes questions, and removes their text from every file of the store before it returns."""

from argparse import ArgumentParser
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from qtag.jobs.console.command import Command
from qtag.jobs.runtime.result import Result, format_counts
from qtag.jobs.runtime.writer import Lease, Writer
from qtag.schemas.errors import QtagError
lazy from qtag.jobs.ingestion.question_ids import read_question_ids
lazy from qtag.jobs.maintenance.erasure import erase_questions
lazy from qtag.jobs.reporting.page import save_report
lazy from qtag.jobs.runtime.context import JobContext
lazy from qtag.model.runtime import files


@dataclass(frozen=True)
class EraseResult(Result):
    erased: int
    not_found: int
    scrubbed_exports: int
    removed_datasets: list[str]
    models: dict[str, int | None]

    def format_text(self) -> str:
        lines = [
            f"Questions: {format_counts(erased=self.erased, not_found=self.not_found)}.",
            f"Their text is in no table, export, dataset or report. Exports rewritten: {self.scrubbed_exports}. "
            f"Datasets removed: {len(self.removed_datasets)}.",
        ]
        for version, count in self.models.items():
            usage = "may have been fitted on some" if count is None else f"was fitted on {count:,}"
            lines.append(f"Model {version} {usage} of them.")
        if self.models:
            lines.append(
                "A model holds no question, but its vocabulary may hold single words from them, such as a name: any word "
                "that occurs at least dataset.min_word_count times in training. To remove those, run `qtag prepare`, "
                "`qtag train` and `qtag promote`, and then delete that version from models/ and evaluations/."
            )
        return "\n".join(lines)


@Writer("erase", *Lease)
def erase(job: JobContext, ids: Sequence[str] = (), questions: Sequence[str] = ()) -> EraseResult:
    """Erase the questions with these `ids`, and those that the `questions` files list."""
    if not (ids or questions):
        raise QtagError("There is nothing to erase. Pass question ids, or --questions with a file of them.")
    question_ids = read_question_ids(job.spark, ids, questions).localCheckpoint()
    report_file = job.store.report_file
    had_report = files.exists(report_file)
    files.remove_path(report_file)
    erasure = erase_questions(job, question_ids)
    if had_report:
        with suppress(QtagError):  # damage elsewhere in the store must not make a complete erasure look failed
            save_report(job.store, job.registry, report_file)
    return EraseResult(*erasure)


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="question ids")
    parser.add_argument("--questions", action="append", default=[], metavar="F", help="a file of ids; repeats")


COMMAND = Command(
    "erase", "delete questions, and remove their text from every file", erase, _add_arguments, "1042 1043"
)

if __name__ == "__main__":
    COMMAND.run_as_script()
