"""`qtag rollback`: makes the previous model live again, and publishes its tags."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from qtag.jobs.console.command import Command
from qtag.jobs.runtime.result import INLINE, Result
from qtag.jobs.runtime.writer import Lease, Writer
lazy from qtag.jobs.publishing.publish import publish_release
lazy from qtag.jobs.runtime.context import JobContext

if TYPE_CHECKING:  # a dataclass evaluates its annotations, which would resolve a lazy import
    from qtag.jobs.publishing.publish import PublishResult


@dataclass(frozen=True)
class RollbackResult(Result):
    barred: str
    published: PublishResult = field(metadata=INLINE)

    def format_text(self) -> str:
        return f"Barred {self.barred}.\n{self.published.format_text()}"


@Writer("rollback", Lease.RELEASE)
def rollback(job: JobContext) -> RollbackResult:
    job.registry.get_rollback_target()  # fails before Spark starts
    barred_version, target = job.registry.begin_rollback(job.tables.read_catalogue(), job.settings.scoring)
    published = publish_release(job, target)
    job.registry.finish_rollback()
    return RollbackResult(barred_version, published)


COMMAND = Command("rollback", "make the previous model live, and publish its tags", rollback)

if __name__ == "__main__":
    COMMAND.run_as_script()
