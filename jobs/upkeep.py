"""`qtag upkeep`: compacts the Delta tables, and removes expired data and the text of deleted questions."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from qtag.jobs.console.command import Command
from qtag.jobs.runtime.result import Result
from qtag.jobs.runtime.writer import Writer
lazy from qtag.jobs.maintenance.phases import maintain_datasets, maintain_input_tables, maintain_releases
lazy from qtag.jobs.reporting.page import save_report
lazy from qtag.jobs.runtime.context import JobContext
lazy from qtag.model.runtime import files


@dataclass(frozen=True)
class UpkeepResult(Result):
    compacted: list[str]
    removed_exports: list[str]
    removed_models: list[str]
    removed_datasets: list[str]


@Writer("upkeep")
def run_upkeep(job: JobContext, now: datetime | None = None) -> UpkeepResult:
    cutoff = (now or datetime.now(UTC)) - timedelta(hours=job.settings.retention.hours)
    job.registry.get_live_version()  # a damaged registry fails before anything is removed
    input_tables = maintain_input_tables(job, cutoff)
    output_tables, exports, models = maintain_releases(job, cutoff)
    if files.exists(job.store.report_file):  # it may show a title that has since been deleted
        save_report(job.store, job.registry, job.store.report_file)
    datasets = maintain_datasets(job, cutoff)  # last, because it may have to wait for a long training
    return UpkeepResult(input_tables + output_tables, exports, models, datasets)


COMMAND = Command("upkeep", "compact the tables, and remove old exports, datasets and models", run_upkeep)

if __name__ == "__main__":
    COMMAND.run_as_script()
