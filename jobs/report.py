"""`qtag report`: writes one self-contained HTML page on the live model."""

from argparse import ArgumentParser
from dataclasses import dataclass

from qtag.jobs.console.command import Command
from qtag.jobs.runtime.result import Result
lazy from qtag.jobs.reporting.page import save_report
lazy from qtag.jobs.runtime.context import JobContext
lazy from qtag.model.runtime import files


@dataclass(frozen=True)
class ReportResult(Result):
    report: str


def write_report(job: JobContext, output: str | None = None) -> ReportResult:
    job.store.check_exists()
    output_file = files.to_absolute_uri(output or job.store.report_file)
    save_report(job.store, job.registry, output_file)
    return ReportResult(output_file)


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--output", metavar="F", help="default: report.html in the store")


COMMAND = Command("report", "write the HTML report", write_report, _add_arguments)

if __name__ == "__main__":
    COMMAND.run_as_script()
