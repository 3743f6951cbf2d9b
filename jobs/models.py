"""`qtag models`: lists a store's model versions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from qtag.jobs.console.command import Command
from qtag.jobs.runtime.result import Result, convert_to_json
from qtag.model.runtime.formatting import format_table
lazy from qtag.jobs.runtime.context import JobContext

if TYPE_CHECKING:  # a dataclass evaluates its annotations, which would resolve a lazy import
    from qtag.jobs.storage.registry import ModelSummary


@dataclass(frozen=True)
class ModelsResult(Result):
    models: list[ModelSummary]

    def to_json(self) -> Any:
        return convert_to_json(self.models)

    def format_text(self) -> str:
        rows = self.to_json()
        for row in rows:
            row["data_version"] = [f"{table} v{version}" for table, version in (row["data_version"] or {}).items()]
        return format_table(rows)


def list_models(job: JobContext) -> ModelsResult:
    job.store.check_exists()
    return ModelsResult(job.registry.list_models())


COMMAND = Command("models", "list the model versions", list_models)
