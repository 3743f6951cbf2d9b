"""`qtag tag`: scores every question whose predictions are stale, and exports."""

import datetime
from argparse import ArgumentParser

from qtag.jobs.console.arguments import parse_iso_date
from qtag.jobs.console.command import Command
from qtag.jobs.runtime.writer import Lease, Writer
lazy from qtag.jobs.publishing.publish import PublishResult, publish_release
lazy from qtag.jobs.runtime.context import JobContext


@Writer("tag", Lease.RELEASE)
def tag(job: JobContext, date: datetime.date | None = None, rescore_all: bool = False) -> PublishResult:
    """Publish the live model with the current tags and the live scoring settings, except for those that this job sets."""
    version = job.registry.resolve_version("live")
    verified = job.registry.build_release(version, job.tables.read_catalogue(), job.settings.scoring)
    return publish_release(job, verified, date, rescore_all)


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--date", type=parse_iso_date, metavar="D", help="for `tagged_on` (default: today, in UTC)")
    parser.add_argument("--all", dest="rescore_all", action="store_true", help="score every question again")


COMMAND = Command("tag", "tag what is new or stale, and export", tag, _add_arguments, "--set scoring.top_k=3")

if __name__ == "__main__":
    COMMAND.run_as_script()
